import { histogram, waitingOverTime } from "./charts.js";
import { element, hint } from "./dom.js";
import { flameGraph } from "./flame.js";
import { timelineOf } from "./timeline.js";
import { duration, percent } from "./words.js";

/**
 * @param {string} title
 * @param {(Node | string)[]} children
 */
function panel(title, ...children) {
  return element("div", { class: "panel" }, element("h3", {}, title), ...children);
}

/**
 * @param {Profile} profile
 * @param {number[]} frames
 */
function callsOf(profile, frames) {
  const lines = frames.map((frame) => {
    const [name = "", place = ""] = profile.frames[frame] ?? [];
    return element(
      "div",
      {},
      element("code", {}, name),
      " ",
      element("span", { class: "hint" }, place === name ? "" : place),
    );
  });
  return element("div", { class: "calls" }, ...(lines.length > 0 ? lines : ["(not placed)"]));
}

/**
 * @param {Profile} profile
 * @param {LockRow} lock
 * @param {Place[]} places
 */
function placeList(profile, lock, places) {
  const items = places.map(([frames, wait, meanHold, activity]) => {
    if (activity) {
      const doing = element("div", { class: "calls" }, element("div", {}, activity));
      if (frames.length > 0) doing.append(callsOf(profile, frames));
      return element("li", {}, element("strong", {}, `~${percent(wait, lock.wait)}`), doing);
    }
    const calls = callsOf(profile, frames);
    const source = profile.frames[frames[0] ?? -1]?.[2];
    if (source && (meanHold > 0 || lock.held === null)) calls.append(element("pre", {}, source));
    if (meanHold > 0) calls.append(hint(`mean hold ${duration(meanHold, lock.heldEstimated)}`));
    const share = `${lock.waitEstimated ? "~" : ""}${percent(wait, lock.wait)}`;
    return element("li", {}, element("strong", {}, share), calls);
  });
  return element("ol", { class: "places" }, ...items);
}

/**
 * @param {Profile} profile
 * @param {LockRow} lock
 * @param {Waiting} waiting
 */
function insidePanel(profile, lock, { fullness, doing, insideNote }) {
  const full = fullness
    ? [element("p", {}, `${fullness[0]?.toUpperCase()}${fullness.slice(1)}.`)]
    : [];
  const note = insideNote ? [hint(insideNote)] : [];
  if (doing.length === 0) return [...full, ...note];
  const list = placeList(profile, lock, doing);
  return [...full, panel("While others waited, the holder was", list, ...note)];
}

/**
 * The charts for one lock, or without one, for all.
 * @param {Profile} profile
 * @param {LockRow} [lock]
 * @returns {Node[]}
 */
export function detailsOf(profile, lock) {
  const locks = lock ? [lock] : profile.locks;
  /** @param {Node[]} panels */
  const pair = (...panels) => element("div", { class: "pair" }, ...panels);
  const holds = panel(
    "How long it was held",
    histogram(
      "holds",
      locks.flatMap((each) => each.holds),
    ),
  );
  const origin = lock?.origin.length
    ? [panel(lock.initialized ? "Initialized in" : "First used in", callsOf(profile, lock.origin))]
    : [];
  if (!locks.some((each) => each.waiting)) return [hint("Nobody waited."), pair(holds, ...origin)];

  const places = lock?.waiting
    ? [
        ...insidePanel(profile, lock, lock.waiting),
        ...(lock.waiting.holdingThreads.length > 0
          ? [panel("Held by", placeList(profile, lock, lock.waiting.holdingThreads))]
          : []),
        pair(
          panel(lock.holdersTitle, placeList(profile, lock, lock.waiting.heldBy)),
          panel("Waited in", placeList(profile, lock, lock.waiting.waitedIn)),
        ),
      ]
    : [];
  return [
    ...places,
    panel("Waiting over time", waitingOverTime(profile, locks)),
    ...(profile.timeline ? [panel("Timeline", timelineOf(profile, profile.timeline, lock))] : []),
    ...(locks.some((each) => each.waiting?.doing.length)
      ? [panel("Inside: what the holders were doing", flameGraph(profile, locks, "inside"))]
      : []),
    panel("Holders: the code that made others wait", flameGraph(profile, locks, "holders")),
    panel("Waiters: the code that waited", flameGraph(profile, locks, "waiters")),
    hint(
      "Click a box, or use the arrow keys and Enter, to zoom in. Esc, or the top box, zooms out.",
    ),
    pair(
      panel(
        "How long threads waited",
        histogram(
          "waits",
          locks.flatMap((each) => each.waiting?.waits ?? []),
        ),
      ),
      holds,
    ),
    ...origin,
  ];
}
