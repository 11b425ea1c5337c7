// Which threads there are, and how one wakes another.
//
// The program ends when the main thread has nothing to wait for and BUSY_WORKERS is 0. So a waker counts a quiet
// worker as busy *before* it wakes it, and the count never touches 0 while there is work.

import { add, compareAndSwap, exchange, load, notify, store } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { randomBelow } from '../platform/random.ts';
import { reals, reserve, words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { stopBusyClock } from './gauges.ts';
import {
  ABSENT,
  COUNTERS,
  countersOf,
  HIGHEST_WORKER,
  loadOf,
  PARKED,
  QUIET,
  RUNNING,
  stateOf,
  unreachableOf,
  wakeMonitor,
} from './layout.ts';
import { ThreadSet } from './thread-set.ts';

const BUSY_WORKERS = reserve(1);

export { COUNTERS };
/** This thread's counters, by the indices in COUNTERS. A worker goes on from those of the last with its number. */
export const counters = reals.subarray(countersOf(THREAD), countersOf(THREAD) + 6);

export function total(counter: number): number {
  let sum = 0;
  for (let thread = 0; thread < threadCount(); thread++) sum += reals[countersOf(thread) + counter];
  return sum;
}

/** All threads have numbers below this. Some of those numbers may be vacant. */
export const threadCount = (): number => load(HIGHEST_WORKER) + 1;
export const busyWorkerCount = (): number => load(BUSY_WORKERS);

export const isPresent = (thread: number): boolean => load(stateOf(thread)) !== ABSENT;
export const isBooting = (thread: number): boolean => words[loadOf(thread)] < 0;
/** It is stuck where no interrupt can run, so it reads no letters. */
export const isUnreachable = (thread: number): boolean => load(unreachableOf(thread)) !== 0;

/** With the main thread, and those that are still starting. */
export const presentThreads = (): number[] =>
  Array.from({ length: threadCount() }, (_, thread) => thread).filter(isPresent);

const SAMPLE = 8;

/** Those to compare loads with: all of a few threads, and some of many. They may not be present. */
export function someThreads(): number[] {
  const count = threadCount();
  const first = count > SAMPLE + 1 ? randomBelow(count) : 0;
  const threads: number[] = [];
  for (let i = 0; i < count && i <= SAMPLE; i++) threads.push((first + i) % count);
  return threads;
}

/** Only the main thread adds and removes workers. */
export function addWorker(thread: number): void {
  words[loadOf(thread)] = -1;
  store(stateOf(thread), QUIET);
  if (thread >= threadCount()) store(HIGHEST_WORKER, thread);
}

export function removeWorker(thread: number): void {
  const previous = exchange(stateOf(thread), ABSENT);
  words[loadOf(thread)] = 0;
  store(unreachableOf(thread), 0);
  stopBusyClock(thread, now());
  if (previous === RUNNING || previous === PARKED) leaveBusy();
}

/** Pairs with `park`: the waker publishes its work first, and the sleeper looks for work last. False if it is absent. */
export function wake(thread: number): boolean {
  const state = stateOf(thread);
  let previous = load(state);
  if (!isAsleep(previous)) return previous !== ABSENT;
  add(BUSY_WORKERS, 1);
  while (isAsleep(previous) && !compareAndSwap(state, previous, RUNNING)) previous = load(state);
  if (isAsleep(previous) && thread !== THREAD) rouse(state);
  if (previous !== QUIET) leaveBusy();
  wakeMonitor();
  return previous !== ABSENT;
}

/** Milliseconds that this thread has spent on waking others, each of which may take its core. The scheduler resets it. */
export const wakingTime = new Float64Array(1);

function rouse(state: number): void {
  const start = now();
  notify(state);
  wakingTime[0] += now() - start;
}

const isAsleep = (state: number): boolean => state === PARKED || state === QUIET;

/** Each is a member from before it parks until it runs again. */
export const sleepers = new ThreadSet();

export function park(): void {
  sleepers.setMember(true);
  store(stateOf(THREAD), PARKED);
}

export function unpark(): void {
  wake(THREAD);
  sleepers.setMember(false);
}

export function becomeQuiet(): void {
  if (compareAndSwap(stateOf(THREAD), PARKED, QUIET)) leaveBusy();
}

/** For a worker that would retire. False if it has been woken. */
export const becomeAbsent = (): boolean => compareAndSwap(stateOf(THREAD), QUIET, ABSENT);

/** The main thread stays alive while a worker is busy, so it must hear of the last. It is never quiet itself. */
function leaveBusy(): void {
  if (add(BUSY_WORKERS, -1) !== 1 || THREAD === 0) return;
  if (exchange(stateOf(0), RUNNING) !== RUNNING) notify(stateOf(0));
}
