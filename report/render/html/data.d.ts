// What html.cpp puts into the page. Times are nanoseconds, and text is already made printable.

/** The function, its file and line, and the text of that line if it is known. */
type Frame = [name: string, place: string, source: string];

/** `frames` are positions in Profile.frames, innermost first; empty if the place is not known. */
type Place = [frames: number[], wait: number, meanHold: number, activity?: string];

type Bin = [count: number, total: number];

interface Waiting {
  waits: Bin[];
  overTime: [step: number, wait: number][];
  /** The top few lines. */
  heldBy: Place[];
  waitedIn: Place[];
  /** Of a sampled lock that names its owner. Each has the thread for its activity. */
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
  holds: Bin[];
  waiting?: Waiting;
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

/** `lock` is a position in Profile.locks. `frame`, and the track of a wait's holder, may be -1. */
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
  /** The text on sleep that may be a lock. */
  queues: string;
  hasDeadlock: boolean;
  runtime: number;
  step: number;
  wait: number;
  locks: LockRow[];
  findings: { lock: number; text: string }[];
  threads: ThreadRow[];
  sleepers: SleeperRow[];
  timeline: Timeline | null;
  frames: Frame[];
}
