// Taken before the program runs, so that its fake timers do not drive the scheduler.
import { performance } from 'node:perf_hooks';
import timers from 'node:timers';

/** Milliseconds, monotonic, and the same on every thread. */
export const now: () => number = performance.now.bind(performance);
export const { nextTick } = process;
export const { setImmediate, setTimeout, setInterval, clearTimeout } = timers;
