// What the server tells the page. Times are in milliseconds. All text is the program's, and is never markup.

export interface ProgramView {
  script: string;
  /** Where it started, with a separator at the end. */
  folder: string;
  pid: number;
  node: string;
  /** As `Date.now` gives it, like every `time`. */
  startTime: number;
}

export interface ThreadSample {
  thread: number;
  role: string;
  /** The share of the time in which it ran anything, and in which it ran tasks. */
  load: number;
  taskLoad: number;
  queue: number;
  /** One task has run all the while, with no chance to preempt it. */
  isStuck: boolean;
}

export const RATES = ['steals', 'migrations', 'preemptions'] as const;

export interface Sample {
  time: number;
  threads: ThreadSample[];
  tasks: number;
  processes: number;
  /** For each second. */
  rates: Record<(typeof RATES)[number], number>;
}

export const SAMPLE_INTERVAL = 500;
export const KEPT_SAMPLES = 600;

export interface Crash {
  /** It counts all crashes, from 1. */
  serial: number;
  time: number;
  thread: number;
  name: string | undefined;
  text: string;
}

export const KEPT_CRASHES = 50;

/** The tasks of one `go` that had the same fate. */
export interface SiteView {
  site: string;
  /** Empty if they could run in parallel. */
  reason: string;
  tasks: number;
}

/** An event of the stream. The first has all the samples and crashes that are kept, and the others those since. */
export interface News {
  program: ProgramView;
  samples: Sample[];
  crashes: Crash[];
  /** The busiest of those that did not run in parallel. */
  sites: SiteView[];
  otherSites: number;
  parallelTasks: number;
  exitCode?: number;
}

export interface ProcessRow {
  id: number;
  /** Its label, or else where its body is. */
  name: string;
  thread: number;
  state: string;
  cpu: number;
  reductions: number;
  mailbox: number;
}

export const SORT_KEYS = ['id', 'name', 'cpu', 'reductions', 'mailbox'] as const;
export type SortKey = (typeof SORT_KEYS)[number];
export const MOST_ROWS = 500;
export const LONGEST_SEARCH = 100;

export interface Query {
  sort: SortKey;
  isDescending: boolean;
  search: string;
  limit: number;
}

/** Those that gave no answer in time. What lives on them is missing. */
export interface Survey {
  silentThreads: number[];
}

export interface ProcessTable extends Survey {
  rows: ProcessRow[];
  matches: number;
}

export interface ProcessDetail extends ProcessRow {
  age: number;
  registeredNames: string[];
  links: number;
  monitors: number;
  trapsExits: boolean;
  /** Each has a line that says what it does, and then its stack. */
  tasks: string[];
  /** Too many to show, or on other threads. */
  hasMoreTasks: boolean;
}

export interface Lookup extends Survey {
  process?: ProcessDetail;
}

export interface TreeNode {
  /** What its supervisor calls it. */
  label: string;
  restarts: number;
  /** A process is `elsewhere` if it is on another node, between two threads or on a silent one. */
  process: ProcessRow | 'down' | 'elsewhere';
  /** Only for a supervisor. */
  children?: TreeNode[];
  otherChildren?: number;
}

export interface Tree extends Survey {
  roots: TreeNode[];
  otherSupervisors: number;
}
