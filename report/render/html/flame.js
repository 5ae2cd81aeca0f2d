import { button, element, hint, onKeys } from "./dom.js";
import { duration, percent } from "./words.js";

/** A function on one path of calls. The last box of each path is a lock. */
class Box {
  /**
   * @param {string} name
   * @param {Box} [parent]
   */
  constructor(name, parent) {
    this.name = name;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.wait = 0;
    this.place = "";
    this.placeWait = 0;
    this.isLock = false;
    /** @type {Map<string, Box>} */
    this.children = new Map();
  }

  /**
   * @param {string} name
   * @param {number} wait
   * @param {string} place
   */
  add(name, wait, place) {
    const child = this.children.get(name) ?? new Box(name, this);
    this.children.set(name, child);
    child.wait += wait;
    if (wait > child.placeWait) [child.place, child.placeWait] = [place, wait];
    return child;
  }
}

const NARROWEST = 0.003;
const ROW_HEIGHT = 22;

/** @param {string} name */
function shadeOf(name) {
  let hash = 0;
  for (const character of name) hash = (hash * 31 + (character.codePointAt(0) ?? 0)) % 997;
  return hash % 24;
}

/** Callers are above what they call, and a box is as wide as its waiting. */
class FlameGraph {
  /**
   * @param {Box} top
   * @param {string} view
   */
  constructor(top, view) {
    this.top = top;
    this.zoomed = top;
    this.focused = top;
    /** @type {Map<Box, HTMLElement>} */
    this.drawn = new Map();
    this.area = element("div", {
      class: `flame ${view}`,
      role: "group",
      "aria-label": `Flame graph of ${view}`,
    });
    this.readout = element("p", { class: "readout" });
    onKeys(this.area, {
      ArrowUp: () => this.focus(this.focused.parent),
      ArrowDown: () =>
        this.focus([...this.drawn.keys()].find((box) => box.parent === this.focused)),
      ArrowLeft: () => this.focus(this.neighbour(-1)),
      ArrowRight: () => this.focus(this.neighbour(1)),
      Escape: () => this.zoom(top),
    });
    this.draw();
  }

  /** @param {number} direction */
  neighbour(direction) {
    const row = [...this.drawn.keys()].filter((box) => box.depth === this.focused.depth);
    return row[row.indexOf(this.focused) + direction];
  }

  /** @param {Box | undefined} box */
  focus(box) {
    if (!box) return;
    this.drawn.get(this.focused)?.setAttribute("tabindex", "-1");
    this.focused = box;
    this.drawn.get(box)?.setAttribute("tabindex", "0");
    this.drawn.get(box)?.focus();
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = this.focused = box;
    this.draw();
    this.focus(box);
  }

  /**
   * @param {Box} box
   * @param {number} left
   * @param {number} width
   */
  place(box, left, width) {
    const label = `${box.name} ${box.place}: ${duration(box.wait)}, ${percent(box.wait, this.top.wait)}`;
    const made = button(box.name, () => this.zoom(box), {
      class: box.isLock ? "lock" : box.depth < this.zoomed.depth ? "above" : "",
      tabindex: box === this.focused ? "0" : "-1",
      title: label,
    });
    made.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${box.depth * ROW_HEIGHT}px;--shade:${shadeOf(box.name)}`;
    for (const event of ["focus", "mouseenter"]) {
      made.addEventListener(event, () => this.readout.replaceChildren(label));
    }
    this.drawn.set(box, made);
  }

  /**
   * @param {Box} box
   * @param {number} left
   */
  placeWithChildren(box, left) {
    this.place(box, left, box.wait / this.zoomed.wait);
    let edge = left;
    for (const child of [...box.children.values()].sort((a, b) => b.wait - a.wait)) {
      const width = child.wait / this.zoomed.wait;
      if (width < NARROWEST) break;
      this.placeWithChildren(child, edge);
      edge += width;
    }
  }

  draw() {
    this.drawn.clear();
    for (let box = this.zoomed.parent; box; box = box.parent) this.place(box, 0, 1);
    this.placeWithChildren(this.zoomed, 0);
    const depth = [...this.drawn.keys()].reduce((most, box) => Math.max(most, box.depth), 0);
    this.area.style.height = `${(depth + 1) * ROW_HEIGHT}px`;
    this.area.replaceChildren();
    for (const made of this.drawn.values()) this.area.append(made);
  }
}

/**
 * @param {Profile} profile
 * @param {LockRow[]} locks
 * @param {"holders" | "waiters" | "inside"} view
 */
export function flameGraph(profile, locks, view) {
  const top = new Box("all waiting");
  for (const lock of locks) {
    for (const [frames, wait, , activity] of lock.waiting?.[view] ?? []) {
      if (wait === 0) continue;
      top.wait += wait;
      let box = frames.length === 0 && !activity ? top.add("(not placed)", wait, "") : top;
      for (const frame of [...frames].reverse()) {
        const [name = "", place = ""] = profile.frames[frame] ?? [];
        box = box.add(name, wait, place === name ? "" : place);
      }
      if (activity) box = box.add(`(${activity})`, wait, "");
      box.add(`[${lock.name}]`, wait, "").isLock = true;
    }
  }
  if (top.wait === 0) return hint("Nobody waited.");
  const graph = new FlameGraph(top, view);
  return element("div", { id: view }, graph.area, graph.readout);
}
