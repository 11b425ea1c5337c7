// Sets the guards up. Every thread loads this, so that all have the same kinds of letter.
import { builtinHooks, builtinOf } from '../heap/builtins.ts';
import { staff } from '../net/ports.ts';
import { THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { wrapPromisedTimers } from '../process/promised-timers.ts';
import { callbackHooks } from '../process/resources.ts';
import { placementHooks } from '../scheduler/placement.ts';
import { processorHooks } from '../scheduler/processor.ts';
import { staffLanes } from '../threads/lanes.ts';
import { watchHooks } from '../threads/watch.ts';
import { workerHooks } from '../threads/workers.ts';
import { wrapBlockers } from './blocking.ts';
import { guardCallback } from './callbacks.ts';
import { acceptInterrupts } from './interrupt.ts';
import { audited, endTenancy, hostPrivately, noteRunning } from './memory.ts';
import { wrapOpeners } from './opened-files.ts';
import { warmUp } from './standby.ts';
import { runInTick } from './termination.ts';

if (THREAD === 0) {
  watchHooks.beforeMonitor = acceptInterrupts;
  watchHooks.onSpareStarted = warmUp;
  workerHooks.afterExit = () => {
    staffLanes();
    staff();
  };
} else {
  acceptInterrupts();
  builtinHooks.beforeUse = (name) => {
    wrapBlockers(name);
    if (name === 'timers/promises') wrapPromisedTimers();
    if (name === 'fs' || name === 'fs/promises') wrapOpeners();
  };
  placementHooks.onTenant = hostPrivately;
  placementHooks.onTenantGone = endTenancy;
  placementHooks.audit = ({ context }, run) => audited((context?.process ?? null) as Pid | null, run);
  callbackHooks.around = guardCallback;
  processorHooks.afterPeriod = ({ context }, ms) => noteRunning((context?.process ?? null) as Pid | null, ms);
  processorHooks.guard = (run) => {
    // To list the built-ins takes regular expressions, so a rescue must not be the first to need them.
    builtinOf(undefined);
    runInTick(run);
  };
}
