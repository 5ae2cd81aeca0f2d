import { recall, remember } from "./address.js";
import { button, element, hint, onKeys, readout, say } from "./dom.js";
import { percent } from "./words.js";

/** @typedef {import("./stacks.js").Box} Box */
/** @typedef {(box: Box) => { label: string, mark?: string, style?: string }} Look */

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
   * @param {Look} look
   */
  constructor(top, view, look) {
    this.top = top;
    this.view = view;
    this.look = look;
    this.zoomed = (recall(`view.${view}`).match(/\d+/g) ?? []).reduce(
      (box, position) => box.widestFirst()[Number(position)] ?? box,
      top,
    );
    this.focused = this.zoomed;
    /** @type {Map<Box, HTMLElement>} */
    this.drawn = new Map();
    this.area = element("div", {
      class: `flame ${view}`,
      role: "group",
      "aria-label": `Flame graph of ${view}`,
    });
    this.readout = readout();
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
    remember(`view.${this.view}`, box.route().join("."));
    this.draw();
    this.focus(box);
  }

  /**
   * @param {Box} box
   * @param {number} left
   * @param {number} width
   */
  place(box, left, width) {
    const look = this.look(box);
    const { mark = "", style = `--shade:${shadeOf(box.name)}` } = look;
    const joined = `; ${percent(box.joined, box.wait)} of that is from stacks that were cut below it`;
    const label = look.label + (box.joined > 0 ? joined : "");
    const made = button(mark + box.name, () => this.zoom(box), {
      class: box.isLock ? "lock" : box.depth < this.zoomed.depth ? "above" : "",
      tabindex: box === this.focused ? "0" : "-1",
      "aria-label": label,
    });
    made.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${box.depth * ROW_HEIGHT}px;${style}`;
    for (const event of ["focus", "mousemove"]) {
      made.addEventListener(event, () => say(this.readout, label));
    }
    made.classList.toggle("joined", box.joined > 0);
    made.addEventListener("focus", () => {
      if (!made.matches(":focus-visible")) return;
      // The readout lies over the foot of the window.
      made.style.scrollMarginBottom = `${this.readout.offsetHeight + 4}px`;
      made.scrollIntoView({ block: "nearest" });
    });
    this.drawn.set(box, made);
  }

  /**
   * @param {Box} box
   * @param {number} left
   */
  placeWithChildren(box, left) {
    this.place(box, left, box.wait / this.zoomed.wait);
    let edge = left;
    for (const child of box.widestFirst()) {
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

export const ZOOMING =
  "Click a box, or use the arrow keys and Enter, to zoom in. Esc, or the top box, zooms out.";

/**
 * @param {Box} top
 * @param {string} view
 * @param {Look} look
 */
export function flameGraph(top, view, look) {
  if (top.wait === 0) return hint("Nobody waited.");
  const graph = new FlameGraph(top, view, look);
  return element("div", { id: view }, graph.area, graph.readout);
}
