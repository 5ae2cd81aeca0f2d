import { element, hint, onKeys, readout, say } from "./dom.js";
import { count, counted, duration, exactDuration, percent, sum } from "./words.js";

/**
 * @typedef {object} Bar
 * @property {number[]} parts stacked from the bottom, each in the colour of its position
 * @property {string} label
 * @property {number} [width] beside the others
 */

/**
 * @param {string} title
 * @param {Bar[]} bars
 * @param {(height: number) => string} scale names the height of the highest bar
 * @param {string[]} ticks spread evenly along the bottom
 */
function barChart(title, bars, scale, ticks) {
  const highest = Math.max(...bars.map((bar) => sum(bar.parts)));
  const said = readout();
  let current = bars.findIndex((bar) => sum(bar.parts) === highest);
  const columns = bars.map((bar, position) => {
    const column = element("div", { style: `flex-grow:${bar.width ?? 1}` });
    bar.parts.forEach((part, i) => {
      if (part > 0)
        column.append(
          element("span", { class: `series${i}`, style: `height:${(100 * part) / highest}%` }),
        );
    });
    column.addEventListener("mousemove", () => point(position));
    return column;
  });
  /** @param {number} position */
  function point(position) {
    columns[current]?.classList.remove("current");
    current = Math.max(0, Math.min(position, bars.length - 1));
    columns[current]?.classList.add("current");
    say(said, bars[current]?.label ?? "");
  }
  const area = element(
    "div",
    { class: "bars", tabindex: "0", role: "img", "aria-label": title },
    ...columns,
  );
  area.addEventListener("focus", () => point(current));
  onKeys(area, {
    ArrowLeft: () => point(current - 1),
    ArrowRight: () => point(current + 1),
    Home: () => point(0),
    End: () => point(bars.length),
  });
  return element(
    "div",
    {},
    element("p", { class: "hint scale" }, `A bar's height is from 0 to ${scale(highest)}.`),
    area,
    element("div", { class: "ticks" }, ...ticks.map((tick) => element("span", {}, tick))),
    said,
  );
}

/**
 * In order and apart: bins of several locks or runs that overlap become one. A profile that gives no
 * edges has its bins drawn around their means.
 * @param {Bin[]} bins
 */
function rangesOf(bins) {
  const all = bins.map(([number, total, from, to]) => {
    const mean = Math.max(1, total / number);
    return to > 0
      ? { number, total, from: Math.max(from, 0.5), to, hasEdges: true }
      : { number, total, from: mean / 1.03, to: mean * 1.03, hasEdges: false };
  });
  /** @type {typeof all} */
  const ranges = [];
  for (const range of all.sort((a, b) => a.from - b.from)) {
    const last = ranges.at(-1);
    if (!last || range.from > 0.98 * last.to) {
      ranges.push(range);
      continue;
    }
    last.number += range.number;
    last.total += range.total;
    last.to = Math.max(last.to, range.to);
    last.hasEdges &&= range.hasEdges;
  }
  return ranges;
}

/**
 * The recorded bins, on a logarithmic scale.
 * @param {string} noun such as "wait"
 * @param {Bin[]} bins
 */
export function histogram(noun, bins) {
  const ranges = rangesOf(bins);
  if (ranges.length === 0) return hint(`There is no histogram of these ${noun}s.`);
  const whole = sum(ranges.map((range) => range.total));
  const knowsEdges = ranges.every((range) => range.hasEdges);
  /** @type {(from: number, to: number) => string} */
  const between = (from, to) => `${exactDuration(from)} to ${exactDuration(to)}`;
  /** @type {Bar[]} */
  const bars = [];
  const first = (ranges[0]?.from ?? 1) / 2;
  let edge = first;
  /** @param {number} to */
  const addGap = (to) => {
    if (to < 1.02 * edge) return;
    const label = knowsEdges ? `${between(edge, to)}: no ${noun}s` : "";
    bars.push({ parts: [0], label, width: 10 * Math.log2(to / edge) });
  };
  for (const { number, total, from, to, hasEdges } of ranges) {
    addGap(from);
    const lengths = hasEdges ? between(from, to) : `${exactDuration(total / number)} on average`;
    bars.push({
      parts: [number],
      label: `${lengths}: ${counted(number, noun)}, ${percent(total, whole)} of the time`,
      width: 10 * Math.log2(to / from),
    });
    edge = to;
  }
  addGap(2 * edge);
  const ticks = [0, 1, 2, 3, 4].map((i) => duration(first * ((2 * edge) / first) ** (i / 4)));
  const all = sum(ranges.map((range) => range.number));
  /** @param {number} height */
  const scale = (height) => `${counted(height, noun)}, of ${count(all)} in all`;
  return barChart(`Lengths of ${noun}s`, bars, scale, ticks);
}

const NAMED_SERIES = 4;

/**
 * How many threads were waiting, on average, in each step of the run.
 * @param {Profile} profile
 * @param {LockRow[]} locks
 */
export function waitingOverTime(profile, locks) {
  const charted = locks
    .filter((lock) => lock.waiting?.overTime.length)
    .sort((a, b) => b.wait - a.wait);
  if (charted.length === 0 || profile.step === 0)
    return hint("This profile does not say when the waiting happened.");
  const names = charted.slice(0, NAMED_SERIES).map((lock) => lock.name);
  if (charted.length > NAMED_SERIES) names.push("other locks");
  const length = Math.min(4096, Math.max(1, Math.ceil(profile.runtime / profile.step)));
  const steps = Array.from({ length }, () => names.map(() => 0));
  charted.forEach((lock, rank) => {
    const series = Math.min(rank, NAMED_SERIES);
    for (const [step, wait] of lock.waiting?.overTime ?? []) {
      const parts = steps[Math.min(step, length - 1)] ?? [];
      parts[series] = (parts[series] ?? 0) + wait;
    }
  });
  /** @param {number} wait */
  const threads = (wait) => {
    const number = Number((wait / profile.step).toPrecision(2));
    return `${number} thread${number === 1 ? "" : "s"} waiting`;
  };
  const bars = steps.map((parts, step) => {
    const most = sum(parts) > 0 ? `, most for ${names[parts.indexOf(Math.max(...parts))]}` : "";
    return { parts, label: `At ${duration(step * profile.step)}: ${threads(sum(parts))}${most}` };
  });
  const ticks = [0, 1, 2, 3, 4].map((i) => duration((i * length * profile.step) / 4));
  const whole = sum(locks.map((lock) => lock.wait));
  const missing = whole - sum(steps.map(sum));
  return element(
    "div",
    {},
    element(
      "ul",
      { class: "legend" },
      ...names.map((name, i) => element("li", {}, element("span", { class: `series${i}` }), name)),
    ),
    barChart("Waiting over time", bars, threads, ticks),
    missing > whole / 50
      ? hint(`${percent(missing, whole)} of the waiting has no known time, and is not drawn.`)
      : "",
  );
}
