// Sets the guards up. Every thread loads this, so that all have the same kinds of letter.
import { builtinHooks, builtinOf } from '../heap/builtins.ts';
import { now } from '../platform/clock.ts';
import { THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { wrapPromisedTimers } from '../process/promised-timers.ts';
import { callbackHooks } from '../process/resources.ts';
import type { Context } from '../scheduler/context.ts';
import { wakeUp } from '../scheduler/idle.ts';
import { placementHooks } from '../scheduler/placement.ts';
import { processorHooks } from '../scheduler/processor.ts';
import { staffLanes } from '../threads/lanes.ts';
import { watchHooks } from '../threads/watch.ts';
import { workerHooks } from '../threads/workers.ts';
import { blocking, wrapBlockers } from './blocking.ts';
import { acceptInterrupts } from './interrupt.ts';
import { hostPrivately, noteRunning } from './memory.ts';
import { warmUp } from './standby.ts';
import { runTerminably } from './termination.ts';

/** To guard a callback costs 10 µs, so a thread guards at most one in this many milliseconds, after a burst. */
const CALLBACK_INTERVAL = 0.33;
const CALLBACK_BURST = 100;
let guardedUntil = 0;

function guard(run: () => void): boolean {
  const hasReturned = runTerminably(run);
  if (!hasReturned) blocking.isWaiting = false;
  return hasReturned;
}

function aroundCallback<R>({ process }: Context, run: () => R): R {
  const start = now();
  guardedUntil = Math.max(guardedUntil, start - CALLBACK_BURST * CALLBACK_INTERVAL);
  let result: R | undefined;
  if (guardedUntil > start) result = run();
  else {
    guardedUntil += CALLBACK_INTERVAL;
    const runAndKeep = (): void => {
      result = run();
    };
    if (!guard(runAndKeep)) wakeUp();
  }
  noteRunning(process as Pid, now() - start);
  return result as R;
}

if (THREAD === 0) {
  watchHooks.beforeMonitor = acceptInterrupts;
  watchHooks.onSpareStarted = warmUp;
  workerHooks.afterExit = () => {
    staffLanes();
    wakeUp();
  };
} else {
  acceptInterrupts();
  builtinHooks.beforeUse = (name) => {
    wrapBlockers(name);
    if (name === 'timers/promises') wrapPromisedTimers();
  };
  placementHooks.onTenant = hostPrivately;
  callbackHooks.around = aroundCallback;
  processorHooks.afterPeriod = ({ context }, ms) => noteRunning((context?.process ?? null) as Pid | null, ms);
  processorHooks.guard = (run) => {
    // To list the built-ins takes regular expressions, so a rescue must not be the first to need them.
    builtinOf(undefined);
    return guard(run);
  };
}
