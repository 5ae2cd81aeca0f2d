import { recall, remember } from "./address.js";
import { button, element, onKeys } from "./dom.js";
import { count, counted, duration } from "./words.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string} value what it sorts by; the first text is searched
 * @property {(row: Row) => string} [text]
 * @property {(row: Row) => number} [bar] a fraction to draw behind the text
 * @property {string} [help]
 */

/** @type {<Row>(title: string, of: (row: Row) => number | null, help?: string) => Column<Row>} */
export const counts = (title, of, help = "") => ({
  title,
  help,
  value: (row) => of(row) ?? -1,
  text: (row) => count(of(row)),
});

/** @type {<Row>(title: string, of: (row: Row) => number | null, isRough?: (row: Row) => boolean, help?: string) => Column<Row>} */
export const times = (title, of, isRough, help) => ({
  ...counts(title, of, help),
  text: (row) => duration(of(row), isRough?.(row)),
});

const FIRST_ROWS = 12;
const MORE_ROWS = 200;

/**
 * Sorts and searches all of its rows, and draws only the first, so that it stays quick.
 * @template Row
 */
export class Table {
  /**
   * @param {string} name of the table, and of its keys in the address
   * @param {string} noun what can be searched for
   * @param {Column<Row>[]} columns the first holds the name
   * @param {Row[]} rows
   * @param {{ onChoose?: (row: Row) => void, finder?: (word: string) => (row: Row) => boolean }} [options]
   */
  constructor(name, noun, columns, rows, options = {}) {
    this.name = name;
    this.given = rows;
    this.columns = columns;
    this.rows = [...rows];
    this.options = options;
    this.limit = FIRST_ROWS;
    /** @type {Row | undefined} */
    this.chosen = undefined;
    /** @type {Map<Row, HTMLElement>} */
    this.drawn = new Map();

    const label = `Search ${noun}`;
    this.search = element("input", { type: "search", placeholder: label, "aria-label": label });
    this.search.addEventListener("input", () => {
      this.limit = FIRST_ROWS;
      remember(`${name}.search`, this.search.value);
      this.draw();
    });
    this.heads = columns.map((column, i) =>
      element(
        "th",
        { scope: "col", title: column.help ?? "" },
        button(column.title, () => this.turn(i)),
      ),
    );
    this.body = element("tbody");
    this.status = element("span", { role: "status" });
    this.more = button("Show more", () => {
      const first = this.limit;
      this.limit += MORE_ROWS;
      this.draw();
      this.focusRow(first);
    });
    onKeys(this.search, { ArrowDown: () => this.focusRow(0) });
    onKeys(this.body, { ArrowDown: () => this.step(1), ArrowUp: () => this.step(-1) });
    this.root = element(
      "div",
      {},
      rows.length > 1 ? this.search : "",
      element(
        "div",
        { class: "scroll", ...(options.onChoose ? {} : { tabindex: "0" }) },
        element(
          "table",
          { "aria-label": name },
          element("thead", {}, element("tr", {}, ...this.heads)),
          this.body,
        ),
      ),
      element("p", { class: "hint" }, this.status, " ", this.more),
    );
    this.restore();
  }

  /** As the address has it, or else in the order given, marked on the column that has that order. */
  restore() {
    this.search.value = recall(`${this.name}.search`);
    const [title, direction] = recall(`${this.name}.sort`).split(".");
    const chosen = this.columns.findIndex((column) => column.title === title);
    this.rows = [...this.given];
    /** @param {Column<Row>} column */
    const falls = (column) =>
      this.rows
        .map(column.value)
        .every((value, i, all) => i === 0 || Number(value) <= Number(all[i - 1]));
    const given = this.columns.findIndex((column) => !this.isText(column) && falls(column));
    this.sortBy(chosen >= 0 ? chosen : given, direction === "up");
  }

  /** @param {Column<Row>} column */
  isText(column) {
    return this.rows.slice(0, 1).some((row) => typeof column.value(row) === "string");
  }

  /** @param {Row | undefined} row */
  mark(row) {
    this.chosen = row;
    if (row && !this.drawn.has(row)) this.draw();
    else this.showMark();
  }

  showMark() {
    for (const [row, line] of this.drawn)
      line.setAttribute("aria-current", String(row === this.chosen));
  }

  /**
   * Figures start with the largest, and names with the first.
   * @param {number} position
   */
  turn(position) {
    const column = this.columns[position];
    if (!column) return;
    const was = this.heads[position]?.getAttribute("aria-sort");
    const ascends = was ? was === "descending" : this.isText(column);
    remember(`${this.name}.sort`, `${column.title}.${ascends ? "up" : "down"}`);
    this.sortBy(position, ascends);
  }

  /**
   * @param {number} position
   * @param {boolean} ascends
   */
  sortBy(position, ascends) {
    for (const head of this.heads) head.removeAttribute("aria-sort");
    this.heads[position]?.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    const column = this.columns[position];
    if (column) {
      const isText = this.isText(column);
      const { compare } = new Intl.Collator("en", { numeric: true });
      this.rows.sort((first, second) => {
        const [a, b] = [column.value(first), column.value(second)];
        return (
          (ascends ? 1 : -1) * (isText ? compare(String(a), String(b)) : Number(a) - Number(b))
        );
      });
    }
    this.draw();
  }

  /** @param {number} position */
  focusRow(position) {
    this.body.children[position]?.querySelector("button")?.focus();
  }

  /** @param {number} direction */
  step(direction) {
    const lines = [...this.body.children];
    this.focusRow(lines.findIndex((line) => line.contains(document.activeElement)) + direction);
  }

  /** @param {string} word in lower case */
  finderOf(word) {
    const isElsewhere = this.options.finder?.(word);
    /** @param {Row} row */
    return (row) =>
      String(this.columns[0]?.value(row)).toLowerCase().includes(word) || isElsewhere?.(row);
  }

  /**
   * The rows are one stop for the Tab key, and the arrows move between them.
   * @param {Row} row
   * @param {number} position
   */
  line(row, position) {
    const { onChoose } = this.options;
    const cells = this.columns.map((column, i) => {
      const text = column.text?.(row) ?? String(column.value(row));
      const content =
        i === 0 && onChoose
          ? button(text, () => onChoose(row), { tabindex: position === 0 ? "0" : "-1" })
          : text;
      const cell = element("td", {}, content);
      if (column.bar) cell.style.setProperty("--bar", `${100 * column.bar(row)}%`);
      return cell;
    });
    return element("tr", {}, ...cells);
  }

  draw() {
    const words = this.search.value.toLowerCase().split(" ").filter(Boolean);
    const finders = words.map((word) => this.finderOf(word));
    const found = this.rows.filter((row) => finders.every((finds) => finds(row)));
    const shown = found.filter((row, i) => i < this.limit || row === this.chosen);
    this.drawn = new Map(shown.map((row, i) => [row, this.line(row, i)]));
    this.body.replaceChildren(...this.drawn.values());
    this.showMark();
    this.more.hidden = found.length <= this.limit;
    const isWhole = this.drawn.size === this.rows.length;
    const matching = words.length > 0 ? `${count(found.length)} that match, of ` : "";
    this.status.textContent = isWhole
      ? ""
      : `Showing ${count(this.drawn.size)} of ${matching}${counted(this.rows.length, "row")}.`;
  }
}
