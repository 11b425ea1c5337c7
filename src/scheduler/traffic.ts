// Of two threads whose processes talk to each other, says which should give its own up. Both come to the same answer.
import { CACHE_LINE, reserve, words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';

/** For each thread, the sends and receives that it has done, modulo 2³². Only that thread writes it. */
const OPERATIONS = reserve(MAX_THREADS * CACHE_LINE);
const operationsOf = (thread: number): number => OPERATIONS + thread * CACHE_LINE;

/** Two threads are compared anew when they have done so many between them. */
const WINDOW = 2000;
const MAJORITY = 2;

/** By the other thread: both counts at the last comparison, and its outcome. */
const comparisons: { own: number; theirs: number; pull: -1 | 0 | 1 }[] = [];

export function countOperations(count: number): void {
  words[operationsOf(THREAD)] += count;
}

/** 1 if the thread has lately done far more than this one, -1 if far less, and else 0. */
export function pullOf(thread: number): -1 | 0 | 1 {
  comparisons[thread] ??= { own: 0, theirs: 0, pull: 0 };
  const last = comparisons[thread];
  const own = (words[operationsOf(THREAD)] - last.own) >>> 0;
  const theirs = (words[operationsOf(thread)] - last.theirs) >>> 0;
  if (own + theirs < WINDOW) return last.pull;
  last.own = (last.own + own) | 0;
  last.theirs = (last.theirs + theirs) | 0;
  last.pull = theirs > MAJORITY * own ? 1 : own > MAJORITY * theirs ? -1 : 0;
  return last.pull;
}
