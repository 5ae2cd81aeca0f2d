// What is chosen, searched for and zoomed into is kept after the `#`, so that a reload, Back and a
// copied address all show the same.

let kept = new URLSearchParams(location.hash.slice(1));
let timer = 0;
let lastWritten = -Infinity;

function writeAddress() {
  clearTimeout(timer);
  lastWritten = performance.now();
  if (location.hash.slice(1) !== String(kept)) history.replaceState(null, "", `#${kept}`);
}

/** @param {string} key */
export function recall(key) {
  return kept.get(key) ?? "";
}

/**
 * Browsers refuse more than about ten changes a second, and a drag makes sixty.
 * @param {string} key
 * @param {string} value empty to forget it
 */
export function remember(key, value) {
  if (value) kept.set(key, value);
  else kept.delete(key);
  clearTimeout(timer);
  const pause = lastWritten + 120 - performance.now();
  if (pause > 0) timer = setTimeout(writeAddress, pause);
  else writeAddress();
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
  history.pushState(null, "", `#${kept}`);
}

/** @param {() => void} show called when Back, Forward or the user has changed the address */
export function onReturn(show) {
  // `hashchange` comes later, when the timer may have written over the address that was returned to.
  addEventListener("popstate", () => {
    clearTimeout(timer);
    kept = new URLSearchParams(location.hash.slice(1));
    show();
  });
}
