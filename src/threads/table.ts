// What the threads know of each other, and how one wakes another.
//
// The program ends when the main thread has nothing to wait for and BUSY_WORKERS is 0. So a waker counts a quiet
// worker as busy *before* it wakes it, and the count never touches 0 while there is work.
import { add, compareAndSwap, exchange, load, notify, store } from '../platform/atomics.ts';
import { processorCount } from '../platform/cpus.ts';
import { CACHE_LINE, reals, reserve, words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';

export const RUNNING = 0;
/** Waiting on its event loop. */
export const PARKED = 1;
/** Parked with no timer or I/O pending: only another thread can give it work. */
export const QUIET = 2;

const WORKERS = reserve(2);
const BOOTING = WORKERS + 1;
const BUSY_WORKERS = reserve(1);
/** For each lane: the threads that would take its work, and those of them that are spinning for it. */
const HUNGRY = reserve(4);
const SPINNING = HUNGRY + 2;

/** Work comes in two *lanes*, which different threads take. */
export const TASKS = 0;
export const PROCESSES = 1;
export type Lane = typeof TASKS | typeof PROCESSES;

/** The main thread runs no processes. So that they can use every core, one more worker takes nothing else. */
export const takes = (thread: number, lane: Lane): boolean =>
  lane === TASKS ? thread === 0 || thread < processorCount() : thread > 0;
const OWN_LANES = ([TASKS, PROCESSES] as const).filter((lane) => takes(THREAD, lane));

// Each thread has two cache lines: one that others write, and one that only it writes.
const TABLE = reserve(MAX_THREADS * 2 * CACHE_LINE);
export const stateOf = (thread: number): number => TABLE + thread * 2 * CACHE_LINE;
export const inboxOf = (thread: number): number => stateOf(thread) + 1;
/** How many tasks the thread could run now. Advice, so it is read and written without atomics. */
export const loadOf = (thread: number): number => stateOf(thread) + CACHE_LINE;

export const COUNTERS = { tasks: 0, steals: 1, migrations: 2, preemptions: 3, processes: 4 } as const;
const countersOf = (thread: number): number => (loadOf(thread) + 2) >> 1;
/** This thread's counters, by the indices in COUNTERS. */
export const counters = reals.subarray(countersOf(THREAD), countersOf(THREAD) + 5);

export function total(counter: number): number {
  let sum = 0;
  for (let thread = 0; thread < threadCount(); thread++) sum += reals[countersOf(thread) + counter];
  return sum;
}

/** With the main thread, and those that are still starting. */
export const threadCount = (): number => load(WORKERS) + 1;
export const bootingCount = (): number => load(BOOTING);
export const busyWorkerCount = (): number => load(BUSY_WORKERS);
export const hungryCount = (lane: Lane): number => load(HUNGRY + lane);

/** Only the main thread adds workers. Returns the new one's number. */
export function addWorker(): number {
  add(BOOTING, 1);
  words[loadOf(threadCount())] = -1;
  store(stateOf(threadCount()), QUIET);
  return add(WORKERS, 1) + 1;
}

export const finishBooting = (): void => void add(BOOTING, -1);

export function changeHungry(change: 1 | -1): void {
  for (const lane of OWN_LANES) add(HUNGRY + lane, change);
}

/** At most half as many threads spin as are busy, or else two, which may be waiting for each other. */
export function startSpinning(): boolean {
  const [lane] = OWN_LANES;
  const busy = threadCount() - bootingCount() - Math.max(hungryCount(TASKS), hungryCount(PROCESSES));
  if (2 * load(SPINNING + lane) >= Math.max(busy, 4)) return false;
  for (const own of OWN_LANES) add(SPINNING + own, 1);
  return true;
}

export function stopSpinning(): void {
  for (const lane of OWN_LANES) add(SPINNING + lane, -1);
}

/** Pairs with `park`: the waker publishes its work first, and the sleeper looks for work last. */
export function wake(thread: number): void {
  const state = stateOf(thread);
  if (load(state) === RUNNING) return;
  add(BUSY_WORKERS, 1);
  const previous = exchange(state, RUNNING);
  if (previous !== RUNNING && thread !== THREAD) notify(state);
  if (previous !== QUIET) leaveBusy();
}

export function wakeOneHungry(lane: Lane): void {
  if (load(SPINNING + lane) > 0) return;
  for (let thread = threadCount() - 1; thread >= 0; thread--) {
    if (thread !== THREAD && takes(thread, lane) && load(stateOf(thread)) !== RUNNING && words[loadOf(thread)] >= 0)
      return wake(thread);
  }
}

/** The workers that have something to run. */
export const workingCount = (): number => threadCount() - 1 - bootingCount() - hungryCount(PROCESSES);

/** Whether fewer threads are at work than there are processors. The caller counts itself, or not. */
export function hasIdleProcessor(own: 0 | 1): boolean {
  const workers = workingCount() + load(SPINNING + PROCESSES);
  const others = THREAD === 0 ? workers : workers - own + (load(stateOf(0)) === RUNNING ? 1 : 0);
  return others + own < processorCount();
}

export const park = (): void => store(stateOf(THREAD), PARKED);

export function becomeQuiet(): void {
  if (compareAndSwap(stateOf(THREAD), PARKED, QUIET)) leaveBusy();
}

/** The main thread stays alive while a worker is busy, so it must hear of the last. It is never quiet itself. */
function leaveBusy(): void {
  if (add(BUSY_WORKERS, -1) !== 1 || THREAD === 0) return;
  if (exchange(stateOf(0), RUNNING) !== RUNNING) notify(stateOf(0));
}
