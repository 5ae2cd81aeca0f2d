// Moving about a timeline, and saying what is in it.

import { recall, remember } from "./address.js";
import { button, element, hint, onKeys, readout } from "./dom.js";
import { Tracks } from "./tracks.js";
import { count, counted, duration, percent } from "./words.js";

/**
 * @param {TimelineEvent} wait
 * @param {TimelineEvent} hold
 */
function coverage([, , start, length], hold) {
  const covered = Math.min(start + length, hold[2] + hold[3]) - Math.max(start, hold[2]);
  const part = `${duration(covered)} of that (${percent(covered, length)})`;
  return covered > length / 2
    ? `For ${part} it was`
    : `Most of it went to other holds, or to waiting for a CPU. For only ${part} it was`;
}

class TimelineView {
  /**
   * @param {Profile} profile
   * @param {Timeline} timeline
   * @param {TimelineEvent[]} events in order of their start
   */
  constructor(profile, timeline, events) {
    this.profile = profile;
    this.timeline = timeline;
    this.tracks = new Tracks(timeline.tracks, events);
    this.longest = events.filter((event) => !event[1]).sort((a, b) => b[3] - a[3]);
    /** A position in `longest`. */
    this.visited = -1;
    this.first = events[0]?.[2] ?? 0;
    this.whole =
      events.reduce((last, event) => Math.max(last, event[2] + event[3]), this.first + 1) -
      this.first;
    this.start = this.first;
    this.span = this.whole;
    /** @type {TimelineEvent[]} an event, and if it is a wait the hold that it was behind */
    this.marked = [];
    /** From then on, only a click or a key marks another. */
    this.hasChoice = false;
    this.ticks = element("div", { class: "ticks" });
    this.readout = readout();
    this.followPointer(this.tracks.root);

    const [start = this.first, span = this.whole] =
      recall("view.time").match(/\d+/g)?.map(Number) ?? [];
    const rank = Number(recall("view.wait"));
    if (Number.isInteger(rank) && rank > 0) this.visit(rank - 1);
    this.show(start, span);
  }

  /** @param {HTMLElement} area */
  followPointer(area) {
    /** @type {{ across: number, start: number } | undefined} */
    let grip;
    area.addEventListener("wheel", (event) => {
      if (document.activeElement !== area) return;
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 0.7 : 1 / 0.7, this.tracks.across(event));
    });
    area.addEventListener("pointerdown", (event) => {
      // A redraw removes what was touched, and the rest of the gesture would go with it.
      area.setPointerCapture(event.pointerId);
      grip = { across: this.tracks.across(event), start: this.start };
      const chosen = this.tracks.eventAt(event, this);
      this.hasChoice ||= chosen !== undefined;
      this.describe(chosen);
    });
    area.addEventListener("pointermove", (event) => {
      if (grip)
        this.show(grip.start - (this.tracks.across(event) - grip.across) * this.span, this.span);
      else if (!this.hasChoice && (event.movementX || event.movementY))
        this.describe(this.tracks.eventAt(event, this));
    });
    for (const end of ["pointerup", "pointercancel"]) {
      area.addEventListener(end, () => {
        grip = undefined;
      });
    }
  }

  /** @param {TimelineEvent} event */
  clause([track, isHold, , length, lock, frame, , remark]) {
    const [name = "an unknown place", place = name] = this.profile.frames[frame] ?? [];
    const what = `${isHold ? "held" : "waited for"} ${this.profile.locks[lock]?.name}`;
    const where = place === name ? name : `${name} ${place}`;
    return `${this.timeline.tracks[track]} ${what} for ${duration(length)}${remark} in ${where}`;
  }

  /** @param {number} time */
  clock(time) {
    return `${((this.timeline.origin + time) / 1e9).toFixed(6)} s`;
  }

  /**
   * @param {TimelineEvent | undefined} event
   * @param {string} [lead]
   */
  describe(event, lead = "") {
    if (!event || (event === this.marked[0] && !lead)) return;
    const [, isHold, start, , , , holder] = event;
    const hold = isHold ? undefined : this.timeline.events[holder];
    this.marked = hold ? [event, hold] : [event];
    const behind = hold
      ? ` ${coverage(event, hold)} behind the holder: ${this.clause(hold)}.`
      : ` Its holder is not known: ${this.timeline.reasons[-1 - holder]}.`;
    this.readout.textContent = `${lead}${this.clause(event)}, from ${this.clock(start)}.${isHold ? "" : behind}`;
    this.tracks.draw(this, this.marked);
  }

  /** @param {number} position in `longest`, where it goes round */
  visit(position) {
    const { length } = this.longest;
    const wait = this.longest.at(position % length);
    if (!wait) return;
    this.hasChoice = true;
    this.visited = (position + length) % length;
    remember("view.wait", String(this.visited + 1));
    this.describe(wait, `Wait ${count(this.visited + 1)} of ${count(length)}: `);
    this.tracks.bringUp(this.marked);
    this.show(wait[2] - wait[3], 3 * wait[3]);
  }

  /** @param {number} direction */
  step(direction) {
    this.visit(Math.max(-1, this.visited + direction));
    this.readout.parentElement?.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {number} factor
   * @param {number} [across] the fraction of the width that stays in place
   */
  zoom(factor, across = 0.5) {
    this.show(this.start + across * this.span * (1 - factor), this.span * factor);
  }

  /**
   * @param {number} start
   * @param {number} span
   */
  show(start, span) {
    this.span = Math.round(Math.min(Math.max(span, 1000), this.whole));
    this.start = Math.round(
      Math.max(this.first, Math.min(start, this.first + this.whole - this.span)),
    );
    remember("view.time", this.span < this.whole ? `${this.start}.${this.span}` : "");
    const labels = [1, 2, 3, 4].map((i) => `+${duration((i * this.span) / 4)}`);
    labels.unshift(this.clock(this.start));
    this.ticks.replaceChildren(...labels.map((label) => element("span", {}, label)));
    this.tracks.draw(this, this.marked);
  }
}

/**
 * @param {Profile} profile
 * @param {Timeline} timeline
 * @param {LockRow} [lock] the only one to show
 */
export function timelineOf(profile, timeline, lock) {
  const events = timeline.events.filter((event) => !lock || profile.locks[event[4]] === lock);
  if (events.length === 0) return hint(`${timeline.note} There are none here.`);
  const view = new TimelineView(profile, timeline, events);
  /** @type {[label: string, key: string, action: () => void][]} */
  const commands = [
    ["Next longest wait", "n", () => view.step(1)],
    ["Previous", "p", () => view.step(-1)],
    ["Zoom in", "+", () => view.zoom(0.5)],
    ["Zoom out", "-", () => view.zoom(2)],
    ["Show all", "Escape", () => view.show(view.first, view.whole)],
  ];
  const buttons = commands.map(([label, key, action]) =>
    button(`${label} (${key})`, action, { "aria-keyshortcuts": key }),
  );
  /** @type {(series: string, label: string) => Node} */
  const key = (series, label) => element("li", {}, element("span", { class: series }), label);
  const hidden = view.tracks.all.size - view.tracks.busiest.length;
  const quiet = ` ${counted(hidden, "quieter thread")} come into view with their waits.`;
  const root = element(
    "div",
    { id: "timeline" },
    element(
      "div",
      {},
      element("div", { class: "commands" }, ...buttons),
      view.tracks.root,
      view.ticks,
      view.readout,
    ),
    element(
      "ul",
      { class: "legend" },
      key("series1", "holds that made others wait"),
      key("series0", "waits"),
    ),
    hint(
      `Click a wait to choose it. Drag or use the arrow keys to move. Times are on CLOCK_MONOTONIC. ${timeline.note}${hidden > 0 ? quiet : ""}`,
    ),
  );
  onKeys(root, {
    ...Object.fromEntries(commands.map(([, shortcut, action]) => [shortcut, action])),
    "=": () => view.zoom(0.5),
    ArrowLeft: () => view.show(view.start - view.span / 5, view.span),
    ArrowRight: () => view.show(view.start + view.span / 5, view.span),
  });
  return root;
}
