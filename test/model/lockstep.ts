// Runs the model's threads one at a time. At each `step`, a seeded choice says who goes next, so a seed fixes the run.
// Only the thread whose turn it is touches these words, and handing over the turn publishes them.
import { workerData } from 'node:worker_threads';
import type { ThreadStart } from './check.ts';

export const start: ThreadStart = workerData.model;
export const THREADS = [0, 1, 2];
export const ME: number = workerData.heddle.thread;

const control = new Int32Array(start.control);
const RANDOM = 0;
const STEPS = 1;
const SWITCHES = 2;
/** A hash of who ran at each step of this schedule. */
const TRACE = 3;
/** One step in this many ends a turn. */
const TURN_LENGTH = 4;
const STEP_LIMIT = 5;
// A word for each thread.
const HAS_TURN = 8;
const IS_BLOCKED = 12;
/** It is passed over until this step, as if the system had descheduled it. */
const STALLED_UNTIL = 16;

const MAX_STEPS = 200_000;
/** The longest outlasts another thread's spin and all its way to sleep. */
const LONGEST_STALLS = [400, 400, 3000];

if (ME === 0) for (const worker of THREADS.slice(1)) control[IS_BLOCKED + worker] = 1;

export function randomBelow(limit: number): number {
  control[RANDOM] += 0x9e3779b9;
  let bits = control[RANDOM] ^ Math.imul(start.seed, 0x632be5ab);
  bits = Math.imul(bits ^ (bits >>> 16), 0x21f0aaad);
  bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
  return ((bits ^ (bits >>> 15)) >>> 0) % limit;
}

export const oneOf = <T>(choices: T[]): T => choices[randomBelow(choices.length)];

export function beginSchedule(): void {
  control[TRACE] = 0;
  control[TURN_LENGTH] = oneOf([3, 8, 8, 20, 20, 50]);
  control[STEP_LIMIT] = control[STEPS] + MAX_STEPS;
}

export const progress = () => ({ steps: control[STEPS], switches: control[SWITCHES], trace: control[TRACE] });

/** Another thread may run here. */
export function step(): void {
  if (++control[STEPS] > control[STEP_LIMIT]) throw new Error('Livelock: the schedule does not end');
  control[TRACE] = Math.imul(control[TRACE], 31) + ME + 1;
  if (randomBelow(control[TURN_LENGTH]) !== 0) return;
  if (randomBelow(4) === 0) control[STALLED_UNTIL + ME] = control[STEPS] + randomBelow(oneOf(LONGEST_STALLS));
  passTurn();
}

/** Returns after another thread has called `unblock`. */
export function block(): void {
  control[IS_BLOCKED + ME] = 1;
  passTurn();
}

export function unblock(thread: number): void {
  control[IS_BLOCKED + thread] = 0;
}

function passTurn(): void {
  const able = THREADS.filter((thread) => control[IS_BLOCKED + thread] === 0);
  if (able.length === 0) throw new Error('Missed wake-up: every thread sleeps, and the program has not ended');
  const awake = able.filter((thread) => control[STALLED_UNTIL + thread] <= control[STEPS]);
  const next = oneOf(awake.length > 0 ? awake : able);
  if (next === ME) return;
  control[SWITCHES]++;
  Atomics.store(control, HAS_TURN + next, 1);
  Atomics.notify(control, HAS_TURN + next);
  awaitTurn();
}

export function awaitTurn(): void {
  while (Atomics.exchange(control, HAS_TURN + ME, 0) === 0) Atomics.wait(control, HAS_TURN + ME, 0);
}
