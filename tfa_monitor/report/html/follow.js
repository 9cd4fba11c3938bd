// A page that was opened from a disk may not fetch a file, but it may load one as a script.
const own = document.currentScript;

function follow(stamp) {
  if (stamp === own.dataset.stamp) return;
  // A new finding or row would push the reader's place down, so it is kept by its section.
  const section = [...document.querySelectorAll("section")].find((each) => each.getBoundingClientRect().bottom > 0);
  const place = scrollY && section ? { id: section.id, top: section.getBoundingClientRect().top } : {};
  history.scrollRestoration = "manual";
  history.replaceState(place, "");
  location.reload();
}

addEventListener("load", () => {
  const section = history.state?.id && document.getElementById(history.state.id);
  if (section) scrollBy(0, section.getBoundingClientRect().top - history.state.top);
  history.replaceState(null, "");
  history.scrollRestoration = "auto";
});

setInterval(() => {
  const script = document.createElement("script");
  script.nonce = own.nonce;
  script.src = `${own.dataset.file}?${Date.now()}`;
  script.onload = script.onerror = () => script.remove();
  document.head.append(script);
}, 1000);
