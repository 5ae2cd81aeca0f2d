import { followAddress, goToLock, recall } from "./address.js";
import { element, hint, panel, section } from "./dom.js";
import { flameGraph, ZOOMING } from "./flame.js";
import { header, unpack } from "./shell.js";
import { treeOf } from "./stacks.js";
import { duration, percent } from "./words.js";

const comparison = /** @type {Comparison} */ (await unpack());

/**
 * @param {Comparison["tables"][number]} table
 * @param {number} position
 */
function tableOf({ titles, rows, locks, footnote }, position) {
  const [title = ""] = titles;
  // A spread goes under its mean, which leaves room for the change on a narrow screen.
  /** @type {<Cell>(make: (i: number) => Cell) => Cell[]} */
  const inColumns = (make) => titles.flatMap((each, i) => (each === "Spread" ? [] : [make(i)]));
  const heads = inColumns((i) => element("th", { scope: "col" }, titles[i] || "Side"));
  const lines = rows.map((row) => {
    const cells = inColumns((i) =>
      element("td", {}, row[i] ?? "", titles[i + 1] === "Spread" ? hint(row[i + 1] ?? "") : ""),
    );
    return element("tr", {}, ...cells);
  });
  for (const [i, line] of lines.entries()) {
    if (locks[i] !== undefined) line.dataset.lock = String(locks[i] + 1);
  }
  const table = element(
    "table",
    { class: "compared", "aria-label": title },
    element("thead", {}, element("tr", {}, ...heads)),
    element("tbody", {}, ...lines),
  );
  return element(
    "section",
    { id: `table${position}`, "aria-label": title },
    element("div", { class: "scroll", tabindex: "0" }, table),
    hint(footnote),
  );
}

/** @type {import("./flame.js").Look} */
function lookOfChange(box) {
  const before = box.wait - box.after;
  const lean = (box.after - before) / box.wait;
  const change =
    before === 0
      ? "new"
      : `${lean < 0 ? "-" : "+"}${percent(Math.abs(box.after - before), before)}`;
  const isSlight = Math.abs(lean) < 0.05;
  return {
    label: `${box.name}: ${duration(before)} before, ${duration(box.after)} after (${change})`,
    mark: isSlight ? "" : lean > 0 ? "▲ " : "▼ ",
    style: `--tint:var(--${lean > 0 ? "grew" : "shrank"});--strength:${isSlight ? 0 : 20 + 80 * Math.abs(lean)}%`,
  };
}

const choice = element(
  "select",
  {},
  element("option", { value: "all" }, "All locks"),
  ...comparison.locks.map((lock, i) => element("option", { value: String(i + 1) }, lock.name)),
);
const tables = comparison.tables.map(tableOf);
const graphs = element("div", { class: "changes" });

function showGraphs() {
  const chosen = comparison.locks[Number(recall("lock")) - 1];
  const locks = chosen ? [chosen] : comparison.locks;
  choice.value = chosen ? recall("lock") : "all";
  for (const line of tables.flatMap((table) => [...table.querySelectorAll("tr")]))
    line.setAttribute("aria-current", String(line.dataset.lock === choice.value));
  /** @param {"holders" | "waiters"} view */
  const graph = (view) => {
    const stacks = locks.flatMap((lock) =>
      lock[view].map(([frames, wait, isAfter]) => ({
        frames,
        lock: lock.name,
        wait,
        after: isAfter ? wait : 0,
      })),
    );
    return flameGraph(treeOf(comparison, stacks), view, lookOfChange);
  };
  const unclear = locks.filter((lock) => lock.isUnclear).map((lock) => lock.name);
  graphs.replaceChildren(
    unclear.length > 0
      ? element(
          "p",
          { class: "alert" },
          `The colours may be wrong for ${unclear.join(", ")}: its verdict is unclear.`,
        )
      : "",
    panel("Holders: the code that made others wait", graph("holders")),
    panel("Waiters: the code that waited", graph("waiters")),
  );
}

choice.addEventListener("change", () => {
  goToLock(choice.value);
  showGraphs();
});
showGraphs();
document
  .getElementById("report")
  ?.append(
    header(
      "comparison",
      comparison.warnings,
      comparison.verdict,
      ...comparison.remarks.map((remark) => element("p", {}, remark)),
      ...comparison.sides.map(hint),
    ),
    ...tables,
    section(
      "details",
      "Where the waiting for the same work changed",
      element("label", {}, "Lock ", choice),
      hint(
        `A box is as wide as its waiting before and after together. Red and ▲ grew; blue and ▼ shrank. These are means, which noise moves too. ${ZOOMING}`,
      ),
      graphs,
    ),
  );
followAddress(showGraphs);
