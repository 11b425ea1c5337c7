// Stands in for src/platform/clock.ts: a virtual clock, and an event loop that ends by Node's rules.
import { setImmediate as afterMicrotasks } from 'node:timers/promises';
import { takeNotification } from './atomics.ts';
import { block, randomBelow, start, step } from './lockstep.ts';

const time = new Float64Array(start.time);

/** Time passes only when it is read, now and then by a leap. */
export function now(): number {
  time[0] += randomBelow(100) === 0 ? 1 : 0.01;
  return time[0];
}

const timers = new Set<{ callback: () => void; deadline: number }>();

export function setTimeout(callback: () => void, ms: number): object {
  const timer = { callback, deadline: time[0] + ms };
  timers.add(timer);
  return timer;
}

export const setImmediate = (callback: () => void): object => setTimeout(callback, 0);
export const { nextTick } = process;
export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));
export const clearTimeout = (timer: never): void => void timers.delete(timer);

const referenced = new Set<object>();

/** It never fires: the scheduler uses one only to keep its thread alive. */
export function setInterval(): object {
  const interval = { ref: () => referenced.add(interval), unref: () => referenced.delete(interval) };
  interval.ref();
  return interval;
}

function takeTimer(): (() => void) | undefined {
  const [first] = [...timers].sort((a, b) => a.deadline - b.deadline);
  if (!first) return undefined;
  timers.delete(first);
  time[0] = Math.max(time[0], first.deadline);
  return first.callback;
}

/** Returns where Node would emit `beforeExit`. A `waitAsync` does not keep the loop alive, even once notified. */
export async function runEventLoop(): Promise<void> {
  for (;;) {
    await afterMicrotasks();
    step();
    if (timers.size + referenced.size === 0) return;
    const callback = takeNotification() ?? takeTimer();
    if (callback) callback();
    else block();
  }
}
