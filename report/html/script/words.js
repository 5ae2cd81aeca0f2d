// Figures, spelt as in the text report.

/**
 * @param {number | null} nanoseconds
 * @param {boolean} [estimated]
 */
export function duration(nanoseconds, estimated = false) {
  if (nanoseconds === null) return "-";
  const mark = estimated ? "~" : "";
  if (nanoseconds === 0) return `${mark}0`;
  if (nanoseconds < 999.5) return `${mark}${Math.round(nanoseconds)} ns`;
  let value = nanoseconds;
  for (const unit of ["us", "ms"]) {
    value /= 1000;
    if (value < 999.5) return `${mark}${value.toFixed(value < 9.95 ? 1 : 0)} ${unit}`;
  }
  value /= 1000;
  return `${mark}${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} s`;
}

const wholeNumbers = new Intl.NumberFormat("en-US");

/** @param {number | null} number */
export function count(number) {
  return number === null ? "-" : wholeNumbers.format(number);
}

/**
 * @param {number} number
 * @param {string} noun in the singular
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * With three digits, for an edge that a rounder figure would put in the wrong place.
 * @param {number} nanoseconds
 */
export function exactDuration(nanoseconds) {
  const thousands = [999.5, 999.5e3, 999.5e6].filter((edge) => nanoseconds >= edge).length;
  const unit = ["ns", "us", "ms", "s"][thousands];
  return `${Number((nanoseconds / 1000 ** thousands).toPrecision(3))} ${unit}`;
}

/**
 * @param {number} part
 * @param {number} whole
 * @param {boolean} [estimated]
 */
export function percent(part, whole, estimated = false) {
  const fraction = whole > 0 ? part / whole : 0;
  if (fraction > 0 && fraction < 0.0005) return "<0.1%";
  return `${estimated ? "~" : ""}${(fraction * 100).toFixed(fraction > 0 && fraction < 0.0995 ? 1 : 0)}%`;
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
