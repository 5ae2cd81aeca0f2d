import { histogram, waitingOverTime } from "./charts.js";
import { element, hint, panel } from "./dom.js";
import { flameGraph, ZOOMING } from "./flame.js";
import { callsOf, placeList } from "./places.js";
import { treeOf } from "./stacks.js";
import { timelineOf } from "./timeline.js";
import { duration, percent } from "./words.js";

/** @param {Node[]} panels */
function pair(...panels) {
  return element("div", { class: "pair" }, ...panels);
}

/**
 * @param {Profile} profile
 * @param {LockRow[]} locks
 * @param {"holders" | "waiters" | "inside"} view
 */
function stacksOf(profile, locks, view) {
  const stacks = locks.flatMap((lock) =>
    (lock.waiting?.[view] ?? []).map(([frames, wait, activity]) => ({
      frames,
      lock: lock.name,
      wait,
      activity,
    })),
  );
  const top = treeOf(profile, stacks);
  return flameGraph(top, view, (box) => {
    const figures = `${duration(box.wait)}, ${percent(box.wait, top.wait)}`;
    const places = [...box.places].sort((a, b) => b[1] - a[1]);
    if (places.length < 2)
      return { label: `${[box.name, ...box.places.keys()].join(" ")}: ${figures}` };
    const MOST_LINES = 8;
    const shares = places.map(([place, wait]) => `${percent(wait, top.wait)} at ${place}`);
    const rest = shares.length > MOST_LINES ? ", and other lines" : "";
    return { label: `${box.name}: ${figures} (${shares.slice(0, MOST_LINES).join(", ")}${rest})` };
  });
}

/**
 * Who held it, doing what, and who waited.
 * @param {Profile} profile
 * @param {LockRow} lock
 * @param {Waiting} waiting
 */
function placesOf(profile, lock, waiting) {
  const { fullness, doing, insideNote, holdingThreads, members } = waiting;
  /**
   * @param {string} title
   * @param {Place[]} places
   * @param {Parameters<typeof placeList>[3]} [options]
   */
  const listed = (title, places, options) =>
    places.length > 0 ? [panel(title, placeList(profile, lock, places, options))] : [];
  return [
    fullness ? element("p", {}, `${fullness[0]?.toUpperCase()}${fullness.slice(1)}.`) : "",
    ...listed("While others waited, the holder was", doing, { estimated: true }),
    insideNote ? hint(insideNote) : "",
    ...listed("Held by", holdingThreads, { estimated: true }),
    pair(
      ...listed(lock.holdersTitle, waiting.heldBy, { quotes: true }),
      ...listed("Waited in", waiting.waitedIn),
    ),
    ...listed("The hottest of them", members),
  ];
}

/**
 * @param {Profile} profile
 * @param {LockRow} [lock]
 */
function originOf(profile, lock) {
  if (!lock?.origin.length) return [];
  const verb = lock.initialized ? "Initialized" : "First used";
  return lock.paths.length > 0
    ? [panel(`${verb} on ${lock.paths.length} paths`, placeList(profile, lock, lock.paths))]
    : [panel(`${verb} in`, callsOf(profile, lock.origin))];
}

/**
 * The charts for one lock, or without one, for all.
 * @param {Profile} profile
 * @param {LockRow} [lock]
 * @returns {(Node | string)[]}
 */
export function detailsOf(profile, lock) {
  const locks = lock ? [lock] : profile.locks;
  const waits = locks.flatMap((each) => each.waiting?.waits ?? []);
  const holds = locks.flatMap((each) => each.holds);
  const holdPanel = panel("How long it was held", histogram("hold", holds));
  const figures = lock?.figures.length ? element("pre", {}, lock.figures.join("\n")) : "";
  const costs = lock
    ? lock.otherCosts.map(({ title, total, places }) =>
        panel(title, placeList(profile, { wait: total }, places, { estimated: true })),
      )
    : [];
  if (!locks.some((each) => each.waiting))
    return [hint("Nobody waited."), figures, ...costs, pair(holdPanel, ...originOf(profile, lock))];
  return [
    figures,
    ...(lock?.waiting ? placesOf(profile, lock, lock.waiting) : []),
    ...costs,
    panel("Waiting over time", waitingOverTime(profile, locks)),
    profile.timeline ? panel("Timeline", timelineOf(profile, profile.timeline, lock)) : "",
    locks.some((each) => each.waiting?.doing.length)
      ? panel("Inside: what the holders were doing", stacksOf(profile, locks, "inside"))
      : "",
    panel("Holders: the code that made others wait", stacksOf(profile, locks, "holders")),
    panel("Waiters: the code that waited", stacksOf(profile, locks, "waiters")),
    hint(ZOOMING),
    pair(panel("How long threads waited", histogram("wait", waits)), holdPanel),
    ...originOf(profile, lock),
  ];
}
