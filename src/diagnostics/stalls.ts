// Says where a task has kept something waiting for a second: rule 6 of the contract.
import { writeWhole } from '../platform/output.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { loopHeap } from '../scheduler/heaps.ts';
import { processorHooks } from '../scheduler/processor.ts';
import { callersOfParked } from '../scheduler/stack.ts';
import { reportSites } from './explain.ts';
import { describeCaller } from './places.ts';

const LONG_HOLD_MS = 1000;

const CAUSE = THREAD === 0 ? 'shares data with the main program' : "uses a package or its thread's state";
const WARNING = `heddle: a task has kept the event loop waiting for a second: it ${CAUSE}, and has not reached an await`;

/** Whether a timer, a socket or a request is open. Standard output and error are handles that never wait. */
function isAnythingPending(): boolean {
  if (THREAD !== 0) return loopHeap.blocked.length > 0;
  const outputs = [process.stdout, process.stderr].filter((stream) => '_handle' in stream);
  return loopHeap.blocked.length > 0 || process.getActiveResourcesInfo().filter(canWait).length > outputs.length;
}

const canWait = (resource: string): boolean => resource !== 'CloseReq' && resource !== 'MessagePort';

const BLOCKING = 'heddle: a task has kept others that share its data waiting for a second: it has not reached an await';

const reported = new WeakSet<object>();

export function watchStalls(): void {
  processorHooks.onBlocking = (task, ms) => {
    if (ms < LONG_HOLD_MS || reported.has(task.code ?? task)) return;
    reported.add(task.code ?? task);
    writeWhole(2, `${BLOCKING}${callersOfParked(task).map(describeCaller).join('')}\n`);
  };
  let lastSecond = 0;
  processorHooks.onLongHold = (task, ms) => {
    const second = Math.floor(ms / LONG_HOLD_MS);
    const isNewSecond = second > lastSecond;
    lastSecond = second;
    const source = task.code ?? task;
    if (!isNewSecond || reported.has(source) || !isAnythingPending()) return;
    reported.add(source);
    writeWhole(2, `${WARNING}${callersOfParked(task).map(describeCaller).join('')}\n`);
    if (THREAD !== 0) return;
    // Such a program may never reach its exit.
    if (settings.explain) reportSites();
    else writeWhole(2, 'Run with --explain to see which data.\n');
  };
}
