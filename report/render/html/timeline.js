import { button, element, hint, onKeys } from "./dom.js";
import { count, duration } from "./words.js";

const MOST_TRACKS = 64;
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

/** A row for each thread, with its holds above its waits. */
class TimelineView {
  /**
   * @param {Profile} profile
   * @param {Timeline} timeline
   * @param {TimelineEvent[]} events in order of their start
   */
  constructor(profile, timeline, events) {
    this.profile = profile;
    this.timeline = timeline;
    /** @type {Map<number, TimelineEvent[]>} */
    const byTrack = new Map(events.map(([track]) => [track, []]));
    for (const event of events) byTrack.get(event[0])?.push(event);
    /** @param {TimelineEvent[]} some */
    const busy = (some) => some.reduce((total, event) => total + event[3], 0);
    this.hiddenTracks = Math.max(0, byTrack.size - MOST_TRACKS);
    this.rows = [...byTrack]
      .map(([track, own]) => ({ track, own, busy: busy(own) }))
      .sort((a, b) => b.busy - a.busy)
      .slice(0, MOST_TRACKS)
      .sort((a, b) => a.track - b.track);
    this.longest = this.rows
      .flatMap((row) => row.own.filter((event) => !event[1]))
      .sort((a, b) => b[3] - a[3]);
    this.visited = -1;
    this.first = events[0]?.[2] ?? 0;
    this.whole =
      events.reduce((last, event) => Math.max(last, event[2] + event[3]), this.first + 1) -
      this.first;
    this.start = this.first;
    this.span = this.whole;
    /** @type {TimelineEvent | undefined} */
    this.current = undefined;

    this.picture = drawing("svg", {
      viewBox: `0 0 ${COLUMNS} ${this.rows.length * 10}`,
      preserveAspectRatio: "none",
    });
    this.area = element(
      "div",
      { tabindex: "0", role: "img", "aria-label": "Timeline of waits and holds" },
      this.picture,
    );
    this.ticks = element("div", { class: "ticks" });
    this.readout = element("p", { class: "readout", "aria-live": "polite" });
    onKeys(this.area, {
      ArrowLeft: () => this.show(this.start - this.span / 5, this.span),
      ArrowRight: () => this.show(this.start + this.span / 5, this.span),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      n: () => this.visitNext(),
      Escape: () => this.show(this.first, this.whole),
    });
    this.area.addEventListener("wheel", (event) => {
      if (document.activeElement !== this.area) return;
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 0.7 : 1 / 0.7, this.pointAt(event).across);
    });
    this.area.addEventListener("mousemove", (event) => {
      if (event.buttons === 1)
        this.show(this.start - (event.movementX / this.area.clientWidth) * this.span, this.span);
      else this.describe(this.eventAt(event));
    });
    this.show(this.first, this.whole);
  }

  /** @param {MouseEvent} mouse */
  pointAt(mouse) {
    const box = this.area.getBoundingClientRect();
    return {
      across: (mouse.clientX - box.left) / box.width,
      row: ((mouse.clientY - box.top) / box.height) * this.rows.length,
    };
  }

  /** @param {MouseEvent} mouse */
  eventAt(mouse) {
    const { across, row } = this.pointAt(mouse);
    const time = this.start + across * this.span;
    const slack = (2 * this.span) / COLUMNS;
    return this.rows[Math.floor(row)]?.own.find(
      ([, isHold, start, length]) =>
        isHold === row % 1 < 0.5 && start - slack <= time && time <= start + length + slack,
    );
  }

  /** @param {TimelineEvent | undefined} event */
  describe(event) {
    if (!event || event === this.current) return;
    this.current = event;
    const [track, isHold, start, length, lock, frame, holder, remark] = event;
    const { tracks, origin } = this.timeline;
    const place = this.profile.frames[frame]?.slice(0, 2).join(" ") ?? "an unknown place";
    const behind = holder >= 0 ? `, behind ${tracks[holder]}` : "";
    const clock = ((origin + start) / 1e9).toFixed(6);
    this.readout.textContent = `${tracks[track]} ${isHold ? "held" : "waited for"} ${this.profile.locks[lock]?.name} for ${duration(length)}${remark} in ${place}${behind}, from ${clock} s`;
    this.draw();
  }

  visitNext() {
    this.visited = (this.visited + 1) % Math.max(1, this.longest.length);
    const wait = this.longest[this.visited];
    if (!wait) return;
    this.show(wait[2] - wait[3], 3 * wait[3]);
    this.describe(wait);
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
    this.span = Math.min(Math.max(span, 1000), this.whole);
    this.start = Math.max(this.first, Math.min(start, this.first + this.whole - this.span));
    const labels = [1, 2, 3, 4].map((i) => `+${duration((i * this.span) / 4)}`);
    labels.unshift(`${((this.timeline.origin + this.start) / 1e9).toFixed(6)} s`);
    this.ticks.replaceChildren(...labels.map((label) => element("span", {}, label)));
    this.draw();
  }

  /**
   * Events that end in a column already drawn are skipped, so the picture never grows with them.
   * @param {TimelineEvent[]} events
   * @param {number} row
   */
  outline(events, row) {
    let path = "";
    let drawnTo = -1;
    for (const [, isHold, start, length] of events) {
      const left = Math.max(0, ((start - this.start) / this.span) * COLUMNS);
      const right = Math.min(COLUMNS, ((start + length - this.start) / this.span) * COLUMNS);
      if (right < left || right <= drawnTo) continue;
      drawnTo = Math.max(right, left + 1);
      path += `M${left.toFixed(1)} ${row * 10 + (isHold ? 1 : 5)}H${drawnTo.toFixed(1)}v4H${left.toFixed(1)}z`;
    }
    return path;
  }

  draw() {
    /** @param {(event: TimelineEvent) => boolean} belongs */
    const outlines = (belongs) =>
      this.rows.map((row, i) => this.outline(row.own.filter(belongs), i)).join("");
    this.picture.replaceChildren(
      drawing("path", { class: "holds", d: outlines((event) => event[1]) }),
      drawing("path", { class: "waits", d: outlines((event) => !event[1]) }),
      drawing("path", { class: "chosen", d: outlines((event) => event === this.current) }),
    );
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
  const names = view.rows.map((row) => element("div", {}, timeline.tracks[row.track] ?? ""));
  /**
   * @param {string} series
   * @param {Node | string} label
   */
  const key = (series, label) =>
    element("li", {}, series ? element("span", { class: series }) : "", label);
  return element(
    "div",
    { id: "timeline" },
    element(
      "ul",
      { class: "legend" },
      key("series1", "holds that made others wait"),
      key("series0", "waits"),
      key(
        "",
        button("Next longest wait (n)", () => view.visitNext()),
      ),
      key(
        "",
        button("Zoom in (+)", () => view.zoom(0.5)),
      ),
      key(
        "",
        button("Zoom out (-)", () => view.zoom(2)),
      ),
    ),
    element(
      "div",
      { class: "tracks" },
      element("div", { class: "names" }, ...names),
      view.area,
      element("div"),
      view.ticks,
    ),
    view.readout,
    hint(
      `Drag or use the arrow keys to move. Times are on CLOCK_MONOTONIC. ${timeline.note}${view.hiddenTracks > 0 ? ` ${count(view.hiddenTracks)} quieter threads are not drawn.` : ""}`,
    ),
  );
}
