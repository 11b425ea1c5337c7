// A simulated machine with many processors. Each has a clock and a cache, and only one runs at a time: the one that is
// furthest behind. So a run is the same on any real machine.
import { workerData } from 'node:worker_threads';
import type { MachineStart } from './simulate.ts';

export const start: MachineStart = workerData.machine;
export const ME: number = workerData.heddle.thread;

// In milliseconds.
/** How far a processor may run ahead of the others. */
const QUANTUM = 0.025;
const WAKING = 0.01;
const HIT = 1e-6;
const MISS = 6e-5;

/** For each processor, when it next has something to do. */
const due = new Float64Array(start.due);
const turns = new Int32Array(start.turns);
let time = 0;
let horizon = 0;

/** Spends the time, and lets those that are behind catch up. */
export function spend(ms: number): number {
  time += ms;
  if (time > horizon) sleepUntil(time);
  return time;
}

/** Returns earlier if another processor calls `rouse`. */
export function sleepUntil(deadline: number): void {
  due[ME] = deadline;
  const earliest = Math.min(...due);
  if (earliest === Number.POSITIVE_INFINITY) throw new Error('Every processor sleeps, and the program has not ended');
  const next = due.indexOf(earliest);
  if (next === ME) return beginTurn();
  Atomics.store(turns, next, 1);
  Atomics.notify(turns, next);
  awaitTurn();
}

export function awaitTurn(): void {
  while (Atomics.exchange(turns, ME, 0) === 0) Atomics.wait(turns, ME, 0);
  beginTurn();
}

function beginTurn(): void {
  time = Math.max(time, due[ME]);
  due[ME] = Number.POSITIVE_INFINITY;
  horizon = Math.min(...due) + QUANTUM;
}

export function rouse(processor: number): void {
  due[processor] = Math.min(due[processor], time + WAKING);
  horizon = Math.min(horizon, due[processor] + QUANTUM);
}

export const [ACCESSES, SHARED_WRITES, CONTENDED] = [0, 1, 2];
export const counts = new Float64Array(start.counts);

// For each cache line: how many shared writes it has had, and the one processor that has it, plus 1, or else SHARED.
export const versions = new Int32Array(start.versions);
const holders = new Int32Array(start.holders);
const SHARED = -1;
/** The version in this processor's cache, plus 1. */
const cached = new Int32Array(versions.length);

/** A *shared write* takes a line from another cache. A *contended* operation finds its line written by another since. */
export function access(byte: number, isWrite: boolean): void {
  // The threads load side by side, in no fixed order.
  if (horizon === 0) return;
  const line = byte >> 6;
  const isOwn = holders[line] === 0 || holders[line] === ME + 1;
  const isContended = !isOwn && cached[line] !== versions[line] + 1;
  counts[ACCESSES]++;
  if (isContended) counts[CONTENDED]++;
  if (isWrite && !isOwn) {
    counts[SHARED_WRITES]++;
    versions[line]++;
  }
  time += isContended || (isWrite && !isOwn) ? MISS : HIT;
  holders[line] = isWrite || isOwn ? ME + 1 : SHARED;
  cached[line] = versions[line] + 1;
}

/** `simulate.ts` puts a call of this around each index into shared memory. */
globalThis.observeIndex = (index: number, bytes: number, isWrite: boolean): number => {
  access(index * bytes, isWrite);
  return index;
};
