// How a serving thread shows that its event loop turns. The timer also makes the monitor notice a stuck callback.
import { now, setImmediate } from '../platform/clock.ts';
import { reals, reserve } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { Alarm } from '../scheduler/timers.ts';

/** In milliseconds. */
export const PULSE = 200;

/** For each thread, when its next pulse is due, or 0 while it has no connection. An index into `reals`. */
const DUE = (reserve(2 * MAX_THREADS + 1) + 1) >> 1;
reals[DUE + THREAD] = 0;

export const isOverdue = (thread: number): boolean => reals[DUE + thread] !== 0 && now() > reals[DUE + thread] + PULSE;

/** Each says whether it needs another pulse. */
const watchers = new Set<() => boolean>();
let alarm: Alarm | undefined;

export function keepPulse(watcher: () => boolean): void {
  watchers.add(watcher);
  if (alarm !== undefined) return;
  reals[DUE + THREAD] = now() + PULSE;
  alarm = new Alarm(reals[DUE + THREAD], () => setImmediate(pulse));
}

function pulse(): void {
  reals[DUE + THREAD] = 0;
  alarm = undefined;
  const due = [...watchers];
  watchers.clear();
  for (const watcher of due) if (watcher()) keepPulse(watcher);
}
