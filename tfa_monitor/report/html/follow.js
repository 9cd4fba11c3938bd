// Reloads the live page when it has been written again, and says whether it still follows the run.
// A page that was opened from a disk may not fetch a file, but it may load one as a script.
const notice = document.getElementById("following");
const SILENT_MILLISECONDS = 10000;
const before = history.state ?? {};
let lastBeat;
let heardAt = 0;

// stamp.js calls this. `beat` is the watcher's time, or 0 once it has ended.
function follow(version, beat) {
  // Two machines' clocks may differ, so after the first beat only a change counts.
  if (beat !== lastBeat) heardAt = beat && (lastBeat === undefined ? 1000 * beat : Date.now());
  lastBeat = beat;
  // A copy of an old page, left beside stamp.js, would otherwise reload for ever.
  const isNew = version !== notice.dataset.version && version !== before.reloadedFor;
  if (isNew && !dialog.open) reload(version);
}

function reload(version) {
  // A new finding or row would push the reader's place down, so it is kept by its section.
  const parts = [...document.querySelectorAll("details[open] section, main > details:not(:has(section)), details:not([open])")];
  const part = scrollY > 0 && parts.find((each) => each.getBoundingClientRect().bottom > contents.offsetHeight);
  const sections = [...document.querySelectorAll("details")];
  history.scrollRestoration = "manual";
  history.replaceState(
    {
      reloadedFor: version,
      place: part && { id: part.id, top: part.getBoundingClientRect().top },
      isOpen: Object.fromEntries(sections.map((each) => [each.id, each.open])),
      pausedAt: document.querySelector(".film.paused input")?.value,
    },
    "",
    location.href.split("#")[0],
  );
  location.reload();
}

function restore() {
  for (const section of document.querySelectorAll("details")) {
    section.open = before.isOpen?.[section.id] ?? section.open;
  }
  const slider = document.querySelector(".film input");
  if (slider && before.pausedAt) {
    slider.value = before.pausedAt;
    slider.dispatchEvent(new Event("input"));
  }
  const part = before.place && document.getElementById(before.place.id);
  if (part) scrollBy(0, part.getBoundingClientRect().top - before.place.top);
  history.replaceState({ reloadedFor: before.reloadedFor }, "");
  // Any sooner, and the browser would go back to the old offset.
  addEventListener("load", () => setTimeout(() => (history.scrollRestoration = "auto")));
}

function sayWhetherItFollows() {
  const isFollowing = Date.now() - heardAt < SILENT_MILLISECONDS;
  const text = isFollowing ? "It follows the run." : "It no longer follows the run.";
  if (notice.textContent !== text) notice.textContent = text;
  notice.classList.toggle("stopped", !isFollowing);
}

function poll() {
  const script = document.createElement("script");
  script.src = `${notice.dataset.file}?${Date.now()}`;
  script.onload = script.onerror = () => {
    script.remove();
    sayWhetherItFollows();
  };
  document.head.append(script);
}

restore();
poll();
setInterval(poll, 1000);
