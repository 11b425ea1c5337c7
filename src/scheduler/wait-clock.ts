// Since when a task has waited, to the second, at no cost in memory and with no look at the clock.
//
// A task's `depth` counts its frames. While it is suspended and shallow, the rest of that word holds a *stamp*: the second
// of the scheduler's last look at the clock. A stamped word is negative, and taking a frame off leaves the stamp as it is.
import { now } from '../platform/clock.ts';
import { simulation } from './state.ts';
import type { Task } from './task.ts';

const DEPTH_BITS = 7;
const DEPTH_MASK = 2 ** DEPTH_BITS - 1;
/** It leaves room for the frames that the runtime puts on top of a suspended stack. */
const DEEP = DEPTH_MASK - 8;
/** They wrap around after 97 days, so that the word stays a small integer. */
const SECONDS_MASK = 2 ** (30 - DEPTH_BITS) - 1;
const STAMPED = -(2 ** 30);

const clock = { stamp: STAMPED };
const deepStamps = new WeakMap<Task, number>();

export function setWaitClock(time: number): void {
  clock.stamp = STAMPED | (((time / 1000) & SECONDS_MASK) << DEPTH_BITS);
}

/** For whoever will ask how long tasks have waited. The stamps are of real time, so a simulation's must not get in. */
export function updateWaitClock(): void {
  if (simulation.current === null) setWaitClock(now());
}

export const depthOf = ({ depth }: Task): number => (depth < 0 ? depth & DEPTH_MASK : depth);

/** The task has just been suspended. */
export function stampWait(task: Task): void {
  const depth = depthOf(task);
  if (depth < DEEP) task.depth = clock.stamp | depth;
  else stampDeep(task, depth);
}

function stampDeep(task: Task, depth: number): void {
  task.depth = depth;
  deepStamps.set(task, clock.stamp);
}

/** It differs from that of any wait that begins in another second. */
export const stampOf = (task: Task): number =>
  task.depth < 0 ? task.depth & ~DEPTH_MASK : (deepStamps.get(task) ?? clock.stamp);

/** How often the clock's second has changed, as of the last `setWaitClock`. So the wait is less than a second shorter. */
export const secondsWaited = (task: Task): number => ((clock.stamp - stampOf(task)) >> DEPTH_BITS) & SECONDS_MASK;
