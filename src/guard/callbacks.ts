// A process's callback runs outside the scheduler, and is watched, measured and ended like its tasks all the same.
import { load } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { reals, words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import type { Context } from '../scheduler/context.ts';
import { wakeUp } from '../scheduler/idle.ts';
import { beatOf, deadlineOf, PARKED, stateOf, wakeMonitor } from '../threads/layout.ts';
import { audited, noteRunning } from './memory.ts';
import { runTerminably } from './termination.ts';

/** To be able to end a callback costs 10 µs, so a thread pays for at most one in this many milliseconds, after a burst. */
const INTERVAL = 0.33;
const BURST = 100;
let paidUntil = 0;

export function guardCallback<R>({ process }: Context, run: () => R): R {
  const start = now();
  const deadline = reals[deadlineOf(THREAD)];
  // To the monitor a parked thread has work only while a timer is due.
  const isUnwatched = deadline > start && load(stateOf(THREAD)) === PARKED;
  if (isUnwatched) {
    words[beatOf(THREAD)]++;
    reals[deadlineOf(THREAD)] = start;
    wakeMonitor();
  }
  let result: R | undefined;
  const runAndKeep = (): void =>
    audited(process as Pid, () => {
      result = run();
    });
  paidUntil = Math.max(paidUntil, start - BURST * INTERVAL);
  try {
    if (paidUntil > start) runAndKeep();
    else {
      paidUntil += INTERVAL;
      if (!runTerminably(runAndKeep)) wakeUp();
    }
  } finally {
    if (isUnwatched) reals[deadlineOf(THREAD)] = deadline;
  }
  noteRunning(process as Pid, now() - start);
  return result as R;
}
