import { followAddress, goToLock, recall } from "./address.js";
import { button, element, folded, hint, onKeys, panel, section } from "./dom.js";
import { detailsOf } from "./lock.js";
import { placeList } from "./places.js";
import { header, unpack } from "./shell.js";
import { counts, Table, times } from "./table.js";
import { percent } from "./words.js";

const profile = /** @type {Profile} */ (await unpack());

/** @param {string} word */
function onAnyStack(word) {
  const fits = profile.frames.map(([name, place]) =>
    `${name} ${place}`.toLowerCase().includes(word),
  );
  /** @param {LockRow} lock */
  return (lock) => lock.seen.some((frame) => fits[frame]);
}

/** @type {{ restore: () => void }[]} */
const tables = [];

const inCalls = times(
  "In calls",
  (/** @type {LockRow} */ lock) => lock.callCpu ?? null,
  () => true,
  "CPU time in the calls that did not wait",
);

/** @type {Table<LockRow>} */
const lockTable = new Table(
  "locks",
  "locks, functions and files",
  [
    { title: "Lock", value: (lock) => lock.name },
    times(
      "Waited",
      (lock) => lock.wait,
      (lock) => lock.waitEstimated,
      "Time lost, summed over threads",
    ),
    ...(profile.locks.some((lock) => lock.callCpu) ? [inCalls] : []),
    {
      title: "Share",
      help: "Its part of all waiting",
      value: (lock) => lock.wait,
      text: (lock) => percent(lock.wait, profile.wait),
      bar: (lock) => lock.wait / Math.max(1, profile.wait),
    },
    times(
      "Wall",
      (lock) => lock.wall,
      (lock) => lock.wallEstimated,
      "The time with at least one waiter",
    ),
    counts("Locked", (lock) => lock.locked, "Acquisitions"),
    counts("Changed", (lock) => lock.changed, "Changes of owner"),
    counts("Contended", (lock) => lock.contended, "Acquisitions that had to wait"),
    times("Max wait", (lock) => lock.longest),
    times(
      "Held",
      (lock) => lock.held,
      (lock) => lock.heldEstimated,
      "Time inside the lock, which is no loss in itself; ~ marks an estimate",
    ),
  ],
  profile.locks,
  { onChoose: (lock) => open(lock), finder: onAnyStack },
);

const details = element("section", { id: "details", "aria-label": "Details" });

/** Shows the lock that the address names. One that has nearly all of the waiting is the report. */
function showDetails() {
  const lock = recall("lock")
    ? profile.locks[Number(recall("lock")) - 1]
    : profile.locks.find((each) => each.wait > 0.9 * profile.wait);
  lockTable.mark(lock);
  const title = element(
    "h2",
    { tabindex: "-1" },
    lock ? `${lock.name}: ${lock.kind}` : "All locks",
  );
  const other = lock
    ? button("Show all locks", () => open())
    : hint("Choose a lock in the table to see its holders and waiters.");
  details.replaceChildren(
    element("div", { class: "bar" }, title, other),
    ...detailsOf(profile, lock),
  );
  return title;
}

/** @param {LockRow} [lock] */
function open(lock) {
  goToLock(lock ? String(profile.locks.indexOf(lock) + 1) : "all");
  showDetails().focus({ preventScroll: true });
  details.scrollIntoView();
}

function heading() {
  const lead = profile.summary.slice(0, 2).join(" ");
  const rest = profile.summary.slice(2);
  const started =
    profile.started > 0 ? `Started ${new Date(profile.started).toLocaleString()}.` : "";
  const notes = hint([...rest, ...profile.notes, started].join(" "));
  const toSleep = button("See where they slept", () => {
    sleep?.scrollIntoView();
    sleep?.querySelector("h2")?.focus({ preventScroll: true });
  });
  return header(profile.headline, profile.warnings, lead, notes, sleep ? toSleep : "");
}

/** @param {SleepPart} part */
function sleepPart({ title, advice, lists }) {
  const panels = lists.map((list) =>
    panel(list.title, placeList(profile, { wait: list.total }, list.places)),
  );
  return element(
    "div",
    {},
    element("h3", {}, title),
    advice ? element("ul", { class: "findings" }, element("li", {}, element("p", {}, advice))) : "",
    element("div", { class: "pair" }, ...panels),
  );
}

const sleep = profile.sleepParts.length
  ? section("queues", "Sleep that may be a lock", ...profile.sleepParts.map(sleepPart))
  : undefined;
sleep?.querySelector("h2")?.setAttribute("tabindex", "-1");

function symbols() {
  const notes = profile.symbols.map((note) =>
    element(note.startsWith(" ") ? "pre" : "p", {}, note.trim()),
  );
  return notes.length > 0 ? section("symbols", "Missing names", ...notes) : "";
}

function findings() {
  const FIRST_FINDINGS = 5;
  const MOST_FINDINGS = 200;
  const items = profile.findings.slice(0, MOST_FINDINGS).map(({ lock, text }) => {
    const row = profile.locks[lock];
    return element(
      "li",
      {},
      button(row?.name ?? "", () => open(row)),
      element("p", {}, text),
    );
  });
  /** @param {Node[]} some */
  const list = (some) => element("ul", { class: "findings" }, ...some);
  const more = items.slice(FIRST_FINDINGS);
  return section(
    "findings",
    "Findings",
    items.length > 0
      ? list(items.slice(0, FIRST_FINDINGS))
      : hint("No lock's figures show a known pattern."),
    more.length > 0 ? folded(`The next ${more.length}`, () => list(more)) : "",
  );
}

function threads() {
  /** @type {Table<ThreadRow>} */
  const table = new Table(
    "threads",
    "threads",
    [
      {
        title: "Thread",
        value: (thread) => (thread.tid === 0 ? thread.name : `${thread.name} ${thread.tid}`),
      },
      times(
        "Waited",
        (thread) => thread.wait,
        (thread) => thread.waits === null,
      ),
      {
        title: "Of its life",
        value: (thread) => thread.wait / Math.max(1, thread.life),
        text: (thread) =>
          percent(Math.min(thread.wait, thread.life), thread.life, thread.waits === null),
        bar: (thread) => thread.wait / Math.max(1, thread.life),
      },
      times("Life", (thread) => thread.life),
      counts("Waits", (thread) => thread.waits),
    ],
    profile.threads,
  );
  tables.push(table);
  return section("threads", "Threads that waited", table.root);
}

function sleepers() {
  /** @type {Table<SleeperRow>} */
  const table = new Table(
    "sleepers",
    "names",
    [
      { title: "Name", value: (row) => row.name },
      { title: "Kind", value: (row) => row.kind },
      times(
        "Slept",
        (row) => row.slept,
        (row) => row.estimated,
      ),
      times("Longest", (row) => row.longest),
      counts("Waits", (row) => row.waits),
      counts("Timeouts", (row) => row.timeouts),
      counts("Signals", (row) => row.signals),
    ],
    [...profile.sleepers].sort((a, b) => b.slept - a.slept),
  );
  tables.push(table);
  return section(
    "sleepers",
    "Condition variables, semaphores, barriers and futexes",
    hint("Sleep on these is taken for idle time, unless it is also shown above."),
    table.root,
  );
}

const trouble = profile.trouble
  ? section(
      "trouble",
      profile.alarm || "Unfinished or misused",
      element("pre", { class: profile.alarm ? "alert" : "" }, profile.trouble),
    )
  : "";

showDetails();
document
  .getElementById("report")
  ?.append(
    heading(),
    profile.alarm ? trouble : "",
    findings(),
    section("locks", "Locks", lockTable.root),
    sleep ?? "",
    details,
    symbols(),
    profile.alarm ? "" : trouble,
    profile.threads.length > 0 ? threads() : "",
    profile.sleepers.length > 0 ? sleepers() : "",
  );

followAddress(() => {
  for (const table of [lockTable, ...tables]) table.restore();
  const hadFocus = details.contains(document.activeElement);
  const title = showDetails();
  if (hadFocus) title.focus({ preventScroll: true });
});

/** @param {string} key */
function pressInTimeline(key) {
  const command = details.querySelector(`[aria-keyshortcuts="${key}"]`);
  if (command instanceof HTMLElement) command.click();
}

onKeys(document.documentElement, {
  "/": () => lockTable.search.focus(),
  ...Object.fromEntries(["n", "p", "+", "-"].map((key) => [key, () => pressInTimeline(key)])),
});
