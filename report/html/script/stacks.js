// Stacks, gathered into the tree that a flame graph draws.

/** A function on one path of calls. The last box of each path is a lock. */
export class Box {
  /**
   * @param {string} name
   * @param {Box} [parent]
   */
  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.isLock = false;
    this.wait = 0;
    /** In a comparison, the part that is of the runs after. */
    this.after = 0;
    /** The part that is from stacks which were cut below it. */
    this.joined = 0;
    /** @type {Map<string, number>} the waiting at each of its lines */
    this.places = new Map();
    /** @type {Map<string, Box>} */
    this.children = new Map();
  }

  /**
   * @param {string[][]} steps the name and place of each function, outermost first
   * @param {Stack} stack
   * @param {number} guessed how many of the first steps are taken from other stacks
   */
  addStack(steps, { activity, lock, wait, after = 0 }, guessed) {
    if (wait === 0) return;
    if (activity || steps.length === 0) steps.push([`(${activity || "not placed"})`]);
    /** @type {Box} */
    let box = this;
    box.wait += wait;
    box.after += after;
    for (const [name = "", place = name] of [...steps, [`[${lock}]`]]) {
      const child = box.children.get(name) ?? new Box(name, box);
      box.children.set(name, child);
      box = child;
      box.wait += wait;
      box.after += after;
      if (box.depth <= guessed) box.joined += wait;
      if (place !== name) box.places.set(place, (box.places.get(place) ?? 0) + wait);
    }
    box.isLock = true;
  }

  widestFirst() {
    return [...this.children.values()].sort((a, b) => b.wait - a.wait);
  }

  /** @returns {number[]} its position under each box from the top down */
  route() {
    return this.parent ? [...this.parent.route(), this.parent.widestFirst().indexOf(this)] : [];
  }
}

/**
 * @typedef {object} Stack
 * @property {number[]} frames innermost first
 * @property {string} lock
 * @property {number} wait
 * @property {string} [activity]
 * @property {number} [after]
 */

/**
 * A stack that does not reach the start of its thread was cut. It gets its missing callers for as
 * far as the other stacks show only one, and what is still loose goes under a box that says so.
 * @param {{ frames: Frame[], starts: string[] }} code
 * @param {Stack[]} stacks
 */
export function treeOf(code, stacks) {
  const starts = new Set(code.starts);
  const paths = stacks.map(({ frames }) =>
    frames.map((frame) => code.frames[frame]?.slice(0, 2) ?? []).reverse(),
  );
  /** @type {Map<string | undefined, Set<string>>} */
  const callers = new Map();
  for (const path of paths) {
    path.slice(1).forEach(([name], i) => {
      callers.set(name, (callers.get(name) ?? new Set()).add(path[i]?.[0] ?? ""));
    });
  }
  const top = new Box("all waiting");
  stacks.forEach((stack, i) => {
    const path = paths[i] ?? [];
    const isLoose = () => path.length > 0 && !starts.has(path[0]?.[0] ?? "");
    const known = path.length;
    while (isLoose()) {
      const [caller, other] = callers.get(path[0]?.[0]) ?? [];
      if (!caller || other || path.some(([name]) => name === caller)) break;
      path.unshift([caller]);
    }
    const guessed = path.length - known;
    if (isLoose()) path.unshift(["(cut off)"]);
    top.addStack(path, stack, guessed > 0 ? path.length - known : 0);
  });
  return top;
}
