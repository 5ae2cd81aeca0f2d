import { button, element, hint, section } from "./dom.js";
import { detailsOf } from "./lock.js";
import { Table } from "./table.js";
import { count, duration, percent } from "./words.js";

/** @returns {Promise<Profile>} */
function unpack() {
  const packed = atob(document.getElementById("data")?.textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; ++i) bytes[i] = packed.charCodeAt(i);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const profile = await unpack();

/** @param {LockRow} lock */
function functionsOf(lock) {
  const { heldBy = [], waitedIn = [], doing = [] } = lock.waiting ?? {};
  const places = [...heldBy, ...waitedIn, ...doing];
  const frames = [...lock.origin, ...places.flatMap((place) => place[0])];
  return frames.map((frame) => profile.frames[frame]?.slice(0, 2).join(" ")).join(" ");
}

/** @type {Table<LockRow>} */
const lockTable = new Table(
  "locks, functions and files",
  [
    { title: "Lock", value: (lock) => lock.name },
    {
      title: "Waited",
      help: "Time lost, summed over threads",
      value: (lock) => lock.wait,
      text: (lock) => duration(lock.wait, lock.waitEstimated),
    },
    {
      title: "Share",
      help: "Its part of all waiting",
      value: (lock) => lock.wait,
      text: (lock) => percent(lock.wait, profile.wait),
      bar: (lock) => lock.wait / Math.max(1, profile.wait),
    },
    {
      title: "Wall",
      help: "The time with at least one waiter",
      value: (lock) => lock.wall,
      text: (lock) => duration(lock.wall, lock.wallEstimated),
    },
    {
      title: "Locked",
      help: "Acquisitions",
      value: (lock) => lock.locked ?? -1,
      text: (lock) => count(lock.locked),
    },
    {
      title: "Changed",
      help: "Changes of owner",
      value: (lock) => lock.changed ?? -1,
      text: (lock) => count(lock.changed),
    },
    {
      title: "Contended",
      help: "Acquisitions that had to wait",
      value: (lock) => lock.contended ?? -1,
      text: (lock) => count(lock.contended),
    },
    {
      title: "Max wait",
      value: (lock) => lock.longest ?? -1,
      text: (lock) => duration(lock.longest),
    },
    {
      title: "Held",
      help: "Time inside the lock, which is no loss in itself; ~ marks an estimate",
      value: (lock) => lock.held ?? -1,
      text: (lock) => duration(lock.held, lock.heldEstimated),
    },
  ],
  profile.locks,
  { onChoose: (lock) => open(lock), keywords: functionsOf },
);

const details = element("section", { id: "details" });

/** @param {LockRow} [lock] */
function choose(lock) {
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
  choose(lock).focus({ preventScroll: true });
  details.scrollIntoView();
}

function header() {
  const root = document.documentElement;
  const switchTheme = () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
  };
  const [lead = "", ...rest] = profile.summary;
  const started =
    profile.started > 0 ? `Started ${new Date(profile.started).toLocaleString()}.` : "";
  return element(
    "header",
    {},
    element(
      "div",
      { class: "bar" },
      element("h1", {}, `mutrace: ${profile.headline}`),
      button("Light or dark", switchTheme),
    ),
    ...profile.warnings.map((warning) => element("p", { class: "alert" }, warning)),
    element("p", { class: "lead" }, lead),
    hint([...rest, ...profile.notes, started].join(" ")),
  );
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
    more.length > 0
      ? element("details", {}, element("summary", {}, `The next ${more.length}`), list(more))
      : "",
  );
}

function threads() {
  /** @type {Table<ThreadRow>} */
  const table = new Table(
    "threads",
    [
      {
        title: "Thread",
        value: (thread) => (thread.tid === 0 ? thread.name : `${thread.name} ${thread.tid}`),
      },
      {
        title: "Waited",
        value: (thread) => thread.wait,
        text: (thread) => duration(thread.wait, thread.waits === null),
      },
      {
        title: "Of its life",
        value: (thread) => thread.wait / Math.max(1, thread.life),
        text: (thread) => percent(Math.min(thread.wait, thread.life), thread.life),
        bar: (thread) => thread.wait / Math.max(1, thread.life),
      },
      { title: "Life", value: (thread) => thread.life, text: (thread) => duration(thread.life) },
      {
        title: "Waits",
        value: (thread) => thread.waits ?? -1,
        text: (thread) => count(thread.waits),
      },
    ],
    profile.threads,
  );
  return section("threads", "Threads that waited", table.root);
}

function sleepers() {
  /** @type {Table<SleeperRow>} */
  const table = new Table(
    "names",
    [
      { title: "Name", value: (row) => row.name },
      { title: "Kind", value: (row) => row.kind },
      {
        title: "Slept",
        value: (row) => row.slept,
        text: (row) => duration(row.slept, row.estimated),
      },
      {
        title: "Longest",
        value: (row) => row.longest ?? -1,
        text: (row) => duration(row.longest),
      },
      { title: "Waits", value: (row) => row.waits ?? -1, text: (row) => count(row.waits) },
      { title: "Timeouts", value: (row) => row.timeouts ?? -1, text: (row) => count(row.timeouts) },
      { title: "Signals", value: (row) => row.signals ?? -1, text: (row) => count(row.signals) },
    ],
    profile.sleepers,
  );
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
      profile.hasDeadlock ? "Deadlock" : "Unfinished or misused",
      element("pre", { class: profile.hasDeadlock ? "alert" : "" }, profile.trouble),
    )
  : "";

// Where one lock has nearly all of the waiting, that lock is the report.
choose(profile.locks.find((lock) => lock.wait > 0.9 * profile.wait));
document
  .getElementById("report")
  ?.append(
    header(),
    profile.hasDeadlock ? trouble : "",
    findings(),
    section("locks", "Locks", lockTable.root),
    profile.queues
      ? section("queues", "Sleep that may be a lock", element("pre", {}, profile.queues))
      : "",
    details,
    profile.hasDeadlock ? "" : trouble,
    profile.threads.length > 0 ? threads() : "",
    profile.sleepers.length > 0 ? sleepers() : "",
  );

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  lockTable.search.focus();
});
