// What is chosen, searched for and zoomed into is kept after the `#`, so that a reload, Back and a
// copied address all show the same. How far the page is scrolled is kept with each step of the
// history: a browser would restore that before there is a page to scroll.

let kept = new URLSearchParams(location.hash.slice(1));
let timer = 0;
let lastWritten = -Infinity;
const firstPlace = history.state;
history.scrollRestoration = "manual";

function writeAddress() {
  clearTimeout(timer);
  lastWritten = performance.now();
  history.replaceState(scrollY, "", location.hash.slice(1) === String(kept) ? null : `#${kept}`);
}

/** Browsers refuse more than about ten changes a second, and a drag makes sixty. */
function writeSoon() {
  clearTimeout(timer);
  const pause = lastWritten + 120 - performance.now();
  if (pause > 0) timer = setTimeout(writeAddress, pause);
  else writeAddress();
}

/** @param {string} key */
export function recall(key) {
  return kept.get(key) ?? "";
}

/**
 * @param {string} key
 * @param {string} value empty to forget it
 */
export function remember(key, value) {
  if (value) kept.set(key, value);
  else kept.delete(key);
  writeSoon();
}

/**
 * A step that Back undoes. The pictures of another lock start afresh.
 * @param {string} lock
 */
export function goToLock(lock) {
  if (lock === recall("lock")) return;
  writeAddress();
  kept = new URLSearchParams([...kept].filter(([key]) => !key.startsWith("view.")));
  kept.set("lock", lock);
  history.pushState(scrollY, "", `#${kept}`);
}

/** @param {unknown} place where the reader was; a link has none, and leads to what it names */
function goTo(place) {
  const timeline = recall("view.wait") && document.getElementById("timeline");
  if (typeof place === "number") scrollTo(0, place);
  else if (timeline) timeline.scrollIntoView();
  else if (recall("lock")) document.getElementById("details")?.scrollIntoView();
}

/**
 * For a page that is complete.
 * @param {() => void} show called when Back, Forward or the user has changed the address
 */
export function followAddress(show) {
  goTo(firstPlace);
  addEventListener("scroll", writeSoon);
  addEventListener("beforeunload", writeAddress);
  // `hashchange` comes later, when the timer may have written over the address that was returned to.
  addEventListener("popstate", ({ state }) => {
    clearTimeout(timer);
    kept = new URLSearchParams(location.hash.slice(1));
    show();
    goTo(state);
  });
}
