// The timers of `node:timers/promises`, which give out no handle, and would outlive their process. Rule 10.
import { wrapExports } from '../heap/originals.ts';
import { clearTimeout, setTimeout } from '../platform/clock.ts';
import type { Pid } from './pid.ts';

/** In milliseconds. A shorter one is left to ring in vain. */
const LONG_DELAY = 100;

let last: { promise: Promise<unknown>; timer: NodeJS.Timeout } | undefined;
const timersByProcess = new WeakMap<Pid, Set<NodeJS.Timeout>>();

/** On a worker. The stand-in does what the original does, and remembers its timer. */
export function wrapPromisedTimers(): void {
  const apply = (original: () => unknown, self: unknown, args: unknown[]): unknown => {
    const [delay, value, options] = args;
    if (typeof delay !== 'number' || delay < LONG_DELAY || options !== undefined)
      return Reflect.apply(original, self, args);
    let timer!: NodeJS.Timeout;
    const promise = new Promise((resolve) => {
      timer = setTimeout(resolve, delay, value);
    });
    last = { promise, timer };
    return promise;
  };
  wrapExports('timers/promises', { setTimeout: apply });
}

/** The process's own code has just been given the promise. A package's timers belong to the thread. */
export function adoptPromisedTimer(promise: Promise<unknown>, pid: Pid): void {
  // A guest's async functions go on after its end, and must reach their clean-up.
  if (last?.promise !== promise || pid.guest !== null) return;
  const { timer } = last;
  last = undefined;
  const isFirst = !timersByProcess.has(pid);
  const timers = timersByProcess.get(pid) ?? new Set();
  timersByProcess.set(pid, timers.add(timer));
  const forget = (): void => void timers.delete(timer);
  promise.then(forget, forget);
  if (isFirst) pid.whenEnded(() => timers.forEach(clearTimeout));
}
