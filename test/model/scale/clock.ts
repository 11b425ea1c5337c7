// Stands in for src/platform/clock.ts: this processor's clock, and its event loop.
import { setImmediate as afterMicrotasks } from 'node:timers/promises';
import { takeNotification } from './atomics.ts';
import { sleepUntil, spend } from './machine.ts';

/** With the scheduler's own instructions since the last look. */
export const now = (): number => spend(1e-4);
export const { nextTick } = process;

const timers = new Set<{ callback: () => void; deadline: number }>();

export function setTimeout(callback: () => void, ms: number): object {
  const timer = { callback, deadline: spend(0) + ms };
  timers.add(timer);
  return timer;
}

export const setImmediate = (callback: () => void): object => setTimeout(callback, 0.001);
export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));
export const clearTimeout = (timer: never): void => void timers.delete(timer);
/** It never fires: the scheduler uses one only to keep its thread alive. */
export const setInterval = (): object => ({ ref() {}, unref() {} });

/** `onDrained` runs whenever there is no timer left. */
export async function runEventLoop(onDrained = () => {}): Promise<never> {
  for (;;) {
    await afterMicrotasks();
    const [first] = [...timers].sort((a, b) => a.deadline - b.deadline);
    const callback = takeNotification() ?? (first?.deadline <= spend(0) && timers.delete(first) && first.callback);
    if (callback) callback();
    else {
      if (first === undefined) onDrained();
      // That may have let another processor run.
      const late = takeNotification();
      if (late) late();
      else sleepUntil(first?.deadline ?? Number.POSITIVE_INFINITY);
    }
  }
}
