import { element, hint, onKeys } from "./dom.js";
import { count, duration, percent, sum } from "./words.js";

/**
 * @typedef {object} Bar
 * @property {number[]} parts stacked from the bottom, each in the colour of its position
 * @property {string} label
 */

/**
 * @param {string} title
 * @param {Bar[]} bars
 * @param {(height: number) => string} scale names the height of the highest bar
 * @param {string[]} ticks spread evenly along the bottom
 */
function barChart(title, bars, scale, ticks) {
  const highest = Math.max(...bars.map((bar) => sum(bar.parts)));
  const readout = element("p", { class: "readout", "aria-live": "polite" });
  let current = bars.findIndex((bar) => sum(bar.parts) === highest);
  const columns = bars.map((bar, position) => {
    const column = element("div");
    bar.parts.forEach((part, i) => {
      if (part > 0)
        column.append(
          element("span", { class: `series${i}`, style: `height:${(100 * part) / highest}%` }),
        );
    });
    column.addEventListener("mouseenter", () => point(position));
    return column;
  });
  /** @param {number} position */
  function point(position) {
    columns[current]?.classList.remove("current");
    current = Math.max(0, Math.min(position, bars.length - 1));
    columns[current]?.classList.add("current");
    readout.textContent = bars[current]?.label ?? "";
  }
  const area = element(
    "div",
    {
      class: "bars",
      tabindex: "0",
      role: "img",
      "aria-label": title,
      "data-scale": scale(highest),
    },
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
    area,
    element("div", { class: "ticks" }, ...ticks.map((tick) => element("span", {}, tick))),
    readout,
  );
}

/**
 * A bar for each doubling of length.
 * @param {string} noun such as "waits"
 * @param {Bin[]} bins
 */
export function histogram(noun, bins) {
  /** @type {Map<number, Bin>} */
  const doublings = new Map();
  for (const [number, total] of bins) {
    const power = Math.floor(Math.log2(Math.max(1, total / number)));
    const [before, beforeTotal] = doublings.get(power) ?? [0, 0];
    doublings.set(power, [before + number, beforeTotal + total]);
  }
  if (doublings.size === 0) return hint(`There is no histogram of these ${noun}.`);
  // A multiple of four bars, so that the five ticks fall between them.
  const first = Math.max(0, Math.min(...doublings.keys()) - 1);
  const length = 4 * Math.ceil((Math.max(...doublings.keys()) + 1 - first) / 4);
  const whole = sum(bins.map(([, total]) => total));
  const bars = Array.from({ length }, (_, i) => {
    const [number, total] = doublings.get(first + i) ?? [0, 0];
    const range = `${duration(2 ** (first + i))} to ${duration(2 ** (first + i + 1))}`;
    return {
      parts: [number],
      label: `${range}: ${count(number)} ${noun}, ${percent(total, whole)} of the time`,
    };
  });
  const ticks = [0, 1, 2, 3, 4].map((i) => duration(2 ** (first + (i * length) / 4)));
  return barChart(`Lengths of ${noun}`, bars, (height) => `${count(height)} ${noun}`, ticks);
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
  const threads = (wait) => `${Number((wait / profile.step).toPrecision(2))} threads waiting`;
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
