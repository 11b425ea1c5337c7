// Scheduling latency: how long a task is runnable before it runs.
//
// To read the clock costs more than a switch, so a busy thread times only a sample of the waits. Each that is timed stands
// for all since the one before. The others pay one decrement.
import { now } from '../platform/clock.ts';
import { reals, reserve } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { threadCount } from '../threads/table.ts';
import { simulation, state } from './state.ts';
import type { Task } from './task.ts';

/** A task's flag: its wait is being timed. */
export const TIMED = 1 << 30;

export interface Histogram {
  count: number;
  /** In milliseconds, as the bounds are. */
  sum: number;
  /** Each counts all that took at most `le`. The last has no bound. */
  buckets: { le: number; count: number }[];
}

const BOUNDS = [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, Number.POSITIVE_INFINITY];
/** A histogram is a number for each bucket, and then the sum. Only its own thread writes it. */
const SUM = BOUNDS.length;
const PRIORITY_COUNT = 4;
const HISTOGRAMS = reserve(MAX_THREADS * PRIORITY_COUNT * (SUM + 1) * 2) >> 1;
const histogramOf = (thread: number, priority: number): number =>
  HISTOGRAMS + (thread * PRIORITY_COUNT + priority) * (SUM + 1);

/** A thread aims to time so many waits in a window of so many milliseconds. */
const QUOTA = 32;
const WINDOW = 50;
const MAX_STRIDE = 2 ** 20;

const sampler = {
  /** The mean number of waits that a sample stands for, and the number that the next one does. */
  stride: 1,
  weight: 1,
  taken: 0,
  windowStart: Number.NEGATIVE_INFINITY,
  phase: 0.5,
};

export type Timing = [since: number, weight: number];
/** Of the tasks that are TIMED. */
export const timings = new WeakMap<Task, Timing>();

/** The task has become runnable. */
export function beginWait(task: Task): void {
  if (--state.untilTimed < 0) timeWait(task);
}

/** For the wait that has used up `state.untilTimed`. */
export function timeWait(task: Task): void {
  if (task.flags & TIMED || simulation.current !== null) {
    state.untilTimed = 0;
    return;
  }
  const time = now();
  task.flags |= TIMED;
  timings.set(task, [time, sampler.weight]);
  if (++sampler.taken < QUOTA) drawNext();
  else beginWindow(time, time - sampler.windowStart < WINDOW ? 2 * sampler.stride : sampler.stride);
}

const GOLDEN_RATIO = 0.618033988749895;

/** The gaps vary, so that they cannot fall into step with the program. They take none of the scheduler's random numbers. */
function drawNext(): void {
  sampler.phase = (sampler.phase + GOLDEN_RATIO) % 1;
  state.untilTimed = (sampler.phase * (2 * sampler.stride - 1)) | 0;
  sampler.weight = state.untilTimed + 1;
}

function beginWindow(time: number, stride: number): void {
  sampler.stride = Math.max(1, Math.min(stride, MAX_STRIDE)) | 0;
  sampler.windowStart = time;
  sampler.taken = 0;
  drawNext();
}

/** Once a slice. After a burst, the few waits that follow it must be timed too. */
export function relaxSampling(time: number): void {
  const elapsed = time - sampler.windowStart;
  if (elapsed > 2 * WINDOW && sampler.stride > 1)
    beginWindow(time, (sampler.stride * sampler.taken * WINDOW) / (QUOTA * elapsed));
}

export function takeTiming(task: Task): Timing {
  const timing = timings.get(task) as Timing;
  task.flags &= ~TIMED;
  timings.delete(task);
  return timing;
}

/** A task that is TIMED is about to run. */
export function endTimedWait(task: Task, priority: number): void {
  const [since, weight] = takeTiming(task);
  const ms = Math.max(now() - since, 0);
  const histogram = histogramOf(THREAD, priority);
  let bucket = 0;
  while (ms > BOUNDS[bucket]) bucket++;
  reals[histogram + bucket] += weight;
  reals[histogram + SUM] += ms * weight;
}

/** Of all threads. */
export function readLatency(priority: number): Histogram {
  const threads = threadCount();
  const total = (index: number): number => {
    let sum = 0;
    for (let thread = 0; thread < threads; thread++) sum += reals[histogramOf(thread, priority) + index];
    return sum;
  };
  let count = 0;
  const buckets = BOUNDS.map((le, index) => {
    count += total(index);
    return { le, count };
  });
  return { count, sum: total(SUM), buckets };
}

export const addHistograms = (a: Histogram, b: Histogram): Histogram => ({
  count: a.count + b.count,
  sum: a.sum + b.sum,
  buckets: a.buckets.map(({ le, count }, index) => ({ le, count: count + b.buckets[index].count })),
});
