// The contents, the sign on what scrolls sideways, and the dialog that enlarges a panel.
const dialog = document.querySelector("dialog");
const contents = document.querySelector("nav");
const targetOf = (link) => document.getElementById(decodeURIComponent(link.hash.slice(1)));

function enlarge(picture) {
  const copy = picture.cloneNode();
  copy.style.setProperty("--ratio", picture.naturalWidth / picture.naturalHeight);
  dialog.querySelector(".enlarged").replaceChildren(copy);
  dialog.querySelector("strong").textContent = picture.closest("section").querySelector("h3").textContent;
  dialog.showModal();
  copy.parentElement.scrollTo(0, 0);
}

function openSectionOf(link) {
  targetOf(link)?.closest("details")?.setAttribute("open", "");
}

function markPlaceInContents() {
  const links = [...contents.children];
  const current = links.findLast((link) => targetOf(link).getBoundingClientRect().top < 80) ?? links[0];
  if (current.hasAttribute("aria-current")) return;
  for (const link of links) link.removeAttribute("aria-current");
  current.setAttribute("aria-current", "location");
  contents.scrollLeft = current.offsetLeft - (contents.clientWidth - current.offsetWidth) / 2;
}

addEventListener("click", ({ target }) => {
  if (target.closest(".panel")) enlarge(target.closest(".panel").firstElementChild);
  if (target.closest("a[href^='#']")) openSectionOf(target.closest("a"));
  if (target === dialog) dialog.close(); // its backdrop
});
addEventListener("scroll", markPlaceInContents, { passive: true });
addEventListener("beforeprint", () => {
  for (const section of document.querySelectorAll("details")) section.open = true;
});
const widths = new ResizeObserver((entries) => {
  // In the next frame, since the sign changes the size that is observed.
  requestAnimationFrame(() => {
    for (const { target } of entries) {
      target.classList.remove("goes-on");
      target.classList.toggle("goes-on", target.scrollWidth > target.clientWidth + 1);
    }
  });
});
for (const box of document.querySelectorAll("nav, .tfa-table")) widths.observe(box);
openSectionOf(location);
markPlaceInContents();
