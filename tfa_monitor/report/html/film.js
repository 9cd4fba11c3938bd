// Gives the checkpoints' film a pause button and a slider. A browser cannot seek in an animated
// WebP, so each frame is cut out as a still one, and painted on a canvas.
const threeBytes = (bytes, at) => bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16);
const fourBytes = (number) => Uint8Array.of(number, number >> 8, number >> 16, number >> 24);

// The layout is that of RFC 9649: a RIFF file with an ANMF chunk for each frame.
function framesOf(dataUri) {
  const file = Uint8Array.from(atob(dataUri.split(",")[1]), (letter) => letter.charCodeAt(0));
  const frames = [];
  for (let at = 12; at < file.length; ) {
    const size = new DataView(file.buffer).getUint32(at + 4, true);
    const chunk = file.subarray(at + 8, at + 8 + size);
    if (String.fromCharCode(...file.subarray(at, at + 4)) === "ANMF") frames.push(frameOf(chunk));
    at += 8 + size + (size % 2);
  }
  return frames;
}

function frameOf(chunk) {
  const hasAlpha = 0x10;
  const body = new Blob(["WEBPVP8X", fourBytes(10), fourBytes(hasAlpha), chunk.subarray(6, 12), chunk.subarray(16)]);
  return {
    still: new Blob(["RIFF", fourBytes(body.size), body], { type: "image/webp" }),
    box: [2 * threeBytes(chunk, 0), 2 * threeBytes(chunk, 3), 1 + threeBytes(chunk, 6), 1 + threeBytes(chunk, 9)],
    milliseconds: threeBytes(chunk, 12),
    replaces: Boolean(chunk[15] & 2), // or else it is laid over the frame before
    isClearedAfter: Boolean(chunk[15] & 1),
  };
}

function addControls(film) {
  const [picture, button, slider, counter] = film.querySelectorAll("img, button, input, output");
  const frames = framesOf(picture.src);
  if (frames.length < 2) return;
  const canvas = document.createElement("canvas");
  const pen = canvas.getContext("2d");
  canvas.width = picture.getAttribute("width");
  canvas.height = picture.getAttribute("height");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", picture.alt);
  const isWhole = ({ replaces, box }) => replaces && box[2] === canvas.width && box[3] === canvas.height;
  let painted = -1;
  let painting = Promise.resolve();

  async function paint() {
    const wanted = slider.valueAsNumber;
    let first = wanted;
    while (first > 0 && first !== painted + 1 && !isWhole(frames[first])) first--;
    if (wanted === painted) return;
    const needed = frames.slice(first, wanted + 1);
    const stills = await Promise.all(needed.map((frame) => createImageBitmap(frame.still)));
    if (first === 0) pen.clearRect(0, 0, canvas.width, canvas.height);
    needed.forEach((frame, index) => {
      const before = frames[first + index - 1];
      if (before?.isClearedAfter) pen.clearRect(...before.box);
      if (frame.replaces) pen.clearRect(...frame.box);
      pen.drawImage(stills[index], ...frame.box);
      stills[index].close();
    });
    painted = wanted;
    counter.value = `${wanted + 1} of ${frames.length}`;
  }

  function setPaused(isPaused) {
    film.classList.toggle("paused", isPaused);
    button.textContent = isPaused ? "Play" : "Pause";
  }

  function play() {
    const { top, bottom } = canvas.getBoundingClientRect();
    if (!film.classList.contains("paused") && bottom > 0 && top < innerHeight) {
      slider.value = (slider.valueAsNumber + 1) % frames.length;
      painting = painting.then(paint);
    }
    setTimeout(play, frames[slider.valueAsNumber].milliseconds);
  }

  button.onclick = () => setPaused(!film.classList.contains("paused"));
  slider.oninput = () => {
    setPaused(true);
    painting = painting.then(paint);
  };
  slider.max = frames.length - 1;
  setPaused(matchMedia("(prefers-reduced-motion: reduce)").matches);
  picture.replaceWith(canvas);
  button.parentElement.hidden = false;
  painting = paint();
  setTimeout(play, frames[0].milliseconds);
}

document.querySelectorAll(".film").forEach(addControls);
