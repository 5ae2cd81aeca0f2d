// Lists of lines and their callers. What is beyond the first few can be opened.

import { element, folded, hint } from "./dom.js";
import { counted, percent } from "./words.js";

const FIRST_PLACES = 6;
const FIRST_FRAMES = 4;

/**
 * @param {Profile} profile
 * @param {number[]} frames
 */
export function callsOf(profile, frames) {
  /** @param {number} frame */
  const line = (frame) => {
    const [name = "", place = ""] = profile.frames[frame] ?? [];
    const where = element("span", { class: "hint" }, place === name ? "" : place);
    return element("div", {}, element("code", {}, name), " ", where);
  };
  const calls = element("div", { class: "calls" }, ...frames.slice(0, FIRST_FRAMES).map(line));
  const rest = frames.slice(FIRST_FRAMES);
  if (rest.length > 0) {
    const lines = () => element("div", {}, ...rest.map(line));
    calls.append(folded(counted(rest.length, "more caller"), lines));
  }
  return calls;
}

/**
 * @param {Profile} profile
 * @param {{ wait: number, waitEstimated?: boolean }} lock
 * @param {Place[]} places
 * @param {{ estimated?: boolean, quotes?: boolean }} [options]
 */
export function placeList(profile, lock, places, options = {}) {
  const estimated = options.estimated || lock.waitEstimated;
  /** @param {Place} place */
  const item = ([frames, wait, label, notes = []]) => {
    const calls = callsOf(profile, frames);
    if (label || frames.length === 0) calls.prepend(element("div", {}, label || "(not placed)"));
    const source = profile.frames[frames[0] ?? -1]?.[2];
    if (source && options.quotes) calls.append(element("pre", {}, source));
    calls.append(...notes.map(hint));
    return element("li", {}, element("strong", {}, percent(wait, lock.wait, estimated)), calls);
  };
  /** @param {Place[]} some */
  const list = (some) => element("ol", { class: "places" }, ...some.map(item));
  const rest = places.slice(FIRST_PLACES);
  const restWait = rest.reduce((total, place) => total + place[1], 0);
  const summary = `${counted(rest.length, "more place")}, with ${percent(restWait, lock.wait, estimated)}`;
  return element(
    "div",
    {},
    list(places.slice(0, FIRST_PLACES)),
    rest.length > 0 ? folded(summary, () => list(rest)) : "",
  );
}
