// Taken before the program runs, so that its fake timers do not drive the scheduler.
import { performance } from 'node:perf_hooks';
import timers from 'node:timers';

/** Milliseconds, monotonic, and the same on every thread. */
export let now: () => number = performance.now.bind(performance);
export const { nextTick } = process;
export const { setImmediate, setInterval, clearTimeout } = timers;

let startTimer = timers.setTimeout;

export interface Clock {
  now: () => number;
  startTimer: typeof startTimer;
}

/** For a simulation. Returns the clock that was in use. */
export function swapClock(clock: Clock): Clock {
  const old = { now, startTimer };
  ({ now, startTimer } = clock);
  return old;
}

/** A deadline may have passed by now, and Node warns of a negative delay. */
export const setTimeout = <A extends unknown[]>(ring: (...args: A) => void, ms = 0, ...args: A): NodeJS.Timeout =>
  startTimer(ring, Math.max(ms, 0), ...args);

export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));
