// The picture of a timeline: a row for each thread, with its holds above its waits.

import { element } from "./dom.js";

const MOST_TRACKS = 100;
/** With more, the marked events' threads come first, to be in sight together. */
const FEW_TRACKS = 12;
const COLUMNS = 1000;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function drawing(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** @typedef {{ start: number, span: number }} Period */

/**
 * Events that end in a column already drawn are skipped, so the picture never grows with them.
 * @param {TimelineEvent[]} events in order of their start
 * @param {Period} period
 * @param {number} narrowest
 */
function outline(events, period, narrowest = 1) {
  let path = "";
  let drawnTo = -1;
  for (const [, isHold, start, length] of events) {
    const left = Math.max(0, ((start - period.start) / period.span) * COLUMNS);
    const right = Math.min(COLUMNS, ((start + length - period.start) / period.span) * COLUMNS);
    if (right < left || right <= drawnTo) continue;
    drawnTo = Math.max(right, left + narrowest);
    path += `M${left.toFixed(1)} ${isHold ? 1 : 5}H${drawnTo.toFixed(1)}v4H${left.toFixed(1)}z`;
  }
  return path;
}

class Track {
  /**
   * @param {number} number
   * @param {string} name
   */
  constructor(number, name) {
    this.number = number;
    /** @type {TimelineEvent[]} */
    this.holds = [];
    /** @type {TimelineEvent[]} */
    this.waits = [];
    this.busy = 0;
    this.picture = drawing("svg", { viewBox: `0 0 ${COLUMNS} 10`, preserveAspectRatio: "none" });
    this.root = element("div", { class: "track" }, element("span", {}, name), this.picture);
  }

  /**
   * @param {Period} period
   * @param {TimelineEvent[]} marked
   */
  draw(period, marked) {
    const own = marked.filter((event) => event[0] === this.number);
    this.root.classList.toggle("marked", own.length > 0);
    this.picture.replaceChildren(
      drawing("path", { class: "holds", d: outline(this.holds, period) }),
      drawing("path", { class: "waits", d: outline(this.waits, period) }),
      ...own.map((event) =>
        drawing("path", {
          class: `chosen ${event[1] ? "holds" : "waits"}`,
          d: outline([event], period, 4),
        }),
      ),
    );
  }
}

export class Tracks {
  /**
   * @param {string[]} names
   * @param {TimelineEvent[]} events in order of their start
   */
  constructor(names, events) {
    /** @type {Map<number, Track>} */
    this.all = new Map();
    for (const event of events) {
      const [number, isHold, , length] = event;
      const track = this.all.get(number) ?? new Track(number, names[number] ?? "");
      this.all.set(number, track);
      (isHold ? track.holds : track.waits).push(event);
      track.busy += length;
    }
    this.busiest = [...this.all.values()]
      .sort((a, b) => b.busy - a.busy)
      .slice(0, MOST_TRACKS)
      .sort((a, b) => a.number - b.number);
    this.shown = this.busiest;
    this.root = element("div", {
      class: "tracks",
      tabindex: "0",
      role: "img",
      "aria-label": "Timeline of waits and holds",
    });
    this.bringUp([]);
  }

  /** @param {TimelineEvent[]} events */
  bringUp(events) {
    const first = events.flatMap((event) => this.all.get(event[0]) ?? []);
    this.shown = [
      ...new Set(this.all.size > FEW_TRACKS ? [...first, ...this.busiest] : this.busiest),
    ];
    this.root.replaceChildren(...this.shown.map((track) => track.root));
    this.root.scrollTop = 0;
  }

  /**
   * @param {Period} period
   * @param {TimelineEvent[]} marked
   */
  draw(period, marked) {
    for (const track of this.shown) track.draw(period, marked);
  }

  /**
   * @param {MouseEvent} pointer
   * @returns {number} how far along the time it is, from 0 to 1
   */
  across(pointer) {
    const box = this.shown[0]?.picture.getBoundingClientRect();
    return box ? (pointer.clientX - box.left) / box.width : 0;
  }

  /**
   * @param {MouseEvent} pointer
   * @param {Period} period
   */
  eventAt(pointer, period) {
    const time = period.start + this.across(pointer) * period.span;
    const slack = (3 * period.span) / COLUMNS;
    for (const track of this.shown) {
      const { top, bottom } = track.picture.getBoundingClientRect();
      if (pointer.clientY < top || pointer.clientY >= bottom) continue;
      const isUpper = pointer.clientY < (top + bottom) / 2;
      return (isUpper ? track.holds.concat(track.waits) : track.waits.concat(track.holds)).find(
        ([, , start, length]) => start - slack <= time && time <= start + length + slack,
      );
    }
    return undefined;
  }
}
