// The words in which each thread shows itself to the others, and to the monitor.
import { compareAndSwap, load, notify } from '../platform/atomics.ts';
import { CACHE_LINE, THREAD_TABLE } from '../platform/region.ts';

/** The highest number that a worker has had. */
export const HIGHEST_WORKER = THREAD_TABLE;
/** One of the MONITOR_ states. The monitor waits on it. */
export const MONITOR = THREAD_TABLE + CACHE_LINE;
/** Set while the monitor's inspector session is open. */
export const IS_CONNECTED = MONITOR + 1;
/** Set while a debugger may be attached. */
export const IS_DEBUGGED = MONITOR + 2;
/** Set before the monitor starts, if Node has no inspector or denies it. To try from a worker would abort Node. */
export const IS_DENIED = MONITOR + 3;
/** Counts the surveys. */
export const LAST_SURVEY = MONITOR + CACHE_LINE;
/** Set while SIGQUIT is Heddle's to serve. */
export const WANTS_QUIT = LAST_SURVEY + 1;
export const QUITS_SERVED = LAST_SURVEY + 2;

/** The main thread and the monitor each count the SIGQUITs that they hear. The first to hear one serves it. */
export const claimQuit = (number: number): boolean => compareAndSwap(QUITS_SERVED, number - 1, number);

export const MONITOR_AWAKE = 0;
export const MONITOR_ASLEEP = 1;
/** It must look at once. */
export const MONITOR_CALLED = 2;
export const MONITOR_DISMISSED = 3;

/** Pairs with the monitor, which goes to sleep first and looks at the threads last. */
export function wakeMonitor(): void {
  if (load(MONITOR) === MONITOR_ASLEEP && compareAndSwap(MONITOR, MONITOR_ASLEEP, MONITOR_AWAKE)) notify(MONITOR);
}

const lineOf = (thread: number, line: number): number => THREAD_TABLE + (4 * (thread + 1) + line) * CACHE_LINE;

// Written by any thread.
export const stateOf = (thread: number): number => lineOf(thread, 0);
export const inboxOf = (thread: number): number => lineOf(thread, 0) + 1;
/** A bit for each survey that the thread has yet to answer. */
export const askedOf = (thread: number): number => lineOf(thread, 0) + 2;

export const RUNNING = 0;
/** Waiting on its event loop. */
export const PARKED = 1;
/** Parked with no timer or I/O pending: only another thread can give it work. */
export const QUIET = 2;
/** The worker has ended, or is about to. */
export const ABSENT = 3;

// Written only by the thread itself. They are advice, and need no atomics.
/** How many tasks the thread could run now. */
export const loadOf = (thread: number): number => lineOf(thread, 1);
/** It changes whenever the thread's scheduler looks up from its tasks. */
export const beatOf = (thread: number): number => lineOf(thread, 1) + 1;
/** An index into `reals`: when its first timer is due, as of its last parking or rescue. */
export const deadlineOf = (thread: number): number => (lineOf(thread, 1) + 2) >> 1;
/** An index into `reals`. */
export const countersOf = (thread: number): number => (lineOf(thread, 1) + 4) >> 1;
export const COUNTERS = { tasks: 0, steals: 1, migrations: 2, preemptions: 3, processes: 4, handoffs: 5 } as const;
/** An index into `reals`: see `gauges.ts`. */
export const busyClockOf = (thread: number): number => (lineOf(thread, 3) + 14) >> 1;

// Seldom written. The roles are guarded by the lock of `roles.ts`.
export const roleOf = (thread: number): number => lineOf(thread, 2);
export const formerRoleOf = (thread: number): number => lineOf(thread, 2) + 1;
/** Set by the monitor while the thread is stuck and answers no interrupt. */
export const unreachableOf = (thread: number): number => lineOf(thread, 2) + 2;
/** One of the ANSWER_ values: the monitor clears it, interrupts, and the thread sets it. */
export const answerOf = (thread: number): number => lineOf(thread, 2) + 3;

/** The operating system's number for the thread, or 0. */
export const systemIdOf = (thread: number): number => lineOf(thread, 2) + 4;

export const ANSWER_NONE = 0;
export const ANSWER_DONE = 1;
/** It has more to bring out. */
export const ANSWER_AGAIN = 2;
/** It waits, inside the interrupt, until the monitor has ordered the termination of the stuck code. */
export const ANSWER_TERMINATE = 3;
/** The interrupt has come in the middle of the runtime's own code. */
export const ANSWER_NOT_NOW = 4;

/** For each of `roles.ts`'s tallies, the lanes in which the thread is counted. */
export const talliesOf = (thread: number): number => lineOf(thread, 3);

/** The name of the global that the monitor calls. */
export const INTERRUPT_KEY = 'heddle.interrupt';
export const workerName = (program: string, thread: number): string => `${program}:${thread}`;
