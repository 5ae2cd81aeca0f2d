// What report_page.cpp and diff_page.cpp put into a page. Times are nanoseconds, and text is already made printable.

/** The function, its file and line, and the text of that line if it is known. */
type Frame = [name: string, place: string, source: string];

/** `frames` are positions in Profile.frames, innermost first; empty if the place is not known. */
type Place = [frames: number[], wait: number, label: string, notes?: string[]];

/** `to` is 0 where the edges are not known. */
type Bin = [count: number, total: number, from: number, to: number];

interface Waiting {
  waits: Bin[];
  overTime: [step: number, wait: number][];
  /** By line. */
  heldBy: Place[];
  waitedIn: Place[];
  /** The hottest instances. */
  members: Place[];
  /** Of a sampled lock that names its owner. */
  holdingThreads: Place[];
  /** What the holders were doing, from the work up to the function that took the lock. */
  doing: Place[];
  /** Sentences, or empty. */
  fullness: string;
  insideNote: string;
  /** Every stack. */
  inside: Place[];
  holders: Place[];
  waiters: Place[];
}

/** A figure is null where it cannot be known of that kind of lock. */
interface LockRow {
  name: string;
  kind: string;
  holdersTitle: string;
  wait: number;
  waitEstimated: boolean;
  wall: number;
  wallEstimated: boolean;
  locked: number | null;
  changed: number | null;
  contended: number | null;
  longest: number | null;
  held: number | null;
  heldEstimated: boolean;
  initialized: boolean;
  origin: number[];
  /** Its origins, if it has several. */
  paths: Place[];
  /** Lines of text. */
  figures: string[];
  /** The frames on any of its stacks. */
  seen: number[];
  holds: Bin[];
  waiting?: Waiting;
  /** The CPU time in its calls, where that of all locks matters. */
  callCpu?: number;
  /** What is not its own waiting: the CPU time in its calls, and the waits of other processes. */
  otherCosts: { title: string; total: number; places: Place[] }[];
}

/** Sleep that may be a lock, or that another process ends. */
interface SleepPart {
  title: string;
  advice: string;
  lists: { title: string; total: number; places: Place[] }[];
}

interface ThreadRow {
  tid: number;
  name: string;
  wait: number;
  life: number;
  /** Null if its waiting was only sampled. */
  waits: number | null;
}

interface SleeperRow {
  name: string;
  kind: string;
  slept: number;
  longest: number | null;
  estimated: boolean;
  waits: number | null;
  timeouts: number | null;
  signals: number | null;
}

/**
 * `lock` is a position in Profile.locks, and `frame` may be -1. A wait's `holder` is a position in
 * Timeline.events, or else counts down from -1 through Timeline.reasons.
 */
type TimelineEvent = [
  track: number,
  isHold: boolean,
  start: number,
  length: number,
  lock: number,
  frame: number,
  holder: number,
  remark: string,
];

interface Timeline {
  note: string;
  /** The time on CLOCK_MONOTONIC from which the events are counted. */
  origin: number;
  /** Why waits have no holder. */
  reasons: string[];
  tracks: string[];
  events: TimelineEvent[];
}

interface Profile {
  headline: string;
  /** Milliseconds since 1970, or 0. */
  started: number;
  warnings: string[];
  notes: string[];
  summary: string[];
  trouble: string;
  sleepParts: SleepPart[];
  /** What is missing for names. A line that begins with a space is a command. */
  symbols: string[];
  /** The title of trouble that comes first, or nothing. */
  alarm: string;
  runtime: number;
  step: number;
  wait: number;
  locks: LockRow[];
  findings: { lock: number; text: string }[];
  threads: ThreadRow[];
  sleepers: SleeperRow[];
  timeline: Timeline | null;
  frames: Frame[];
  /** The functions in which threads start. */
  starts: string[];
}

/** One run's waiting at a stack, as its part of that side's mean for the same work. */
type Cost = [frames: number[], cost: number, isAfter: boolean];

interface Comparison {
  sides: string[];
  warnings: string[];
  verdict: string;
  remarks: string[];
  /** `locks` has a position in Comparison.locks for each row, or is empty. */
  tables: { titles: string[]; rows: string[][]; locks: number[]; footnote: string }[];
  locks: { name: string; isUnclear: boolean; holders: Cost[]; waiters: Cost[] }[];
  frames: Frame[];
  starts: string[];
}
