// Says where a task has kept something waiting for a second: rule 6 of the contract.
import { writeWhole } from '../platform/output.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { publishStall, type StallEvent } from '../process/events.ts';
import type { Pid } from '../process/pid.ts';
import { type Heap, loopHeap } from '../scheduler/heaps.ts';
import { longHoldListeners, processorHooks } from '../scheduler/processor.ts';
import { callersOfParked } from '../scheduler/stack.ts';
import type { Task } from '../scheduler/task.ts';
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

/** Each stall is an event. Returns whether it was also printed, which it is once for each body. */
function report(kind: StallEvent['kind'], task: Task, warning: string): boolean {
  const stack = callersOfParked(task).map(describeCaller).join('');
  publishStall(kind, task.extras?.name ?? (task.context?.process as Pid | undefined)?.resident?.label, stack);
  if (reported.has(task.code ?? task)) return false;
  reported.add(task.code ?? task);
  writeWhole(2, `${warning}${stack}\n`);
  return true;
}

export function watchStalls(): void {
  /** For each heap, when the last wait that counted as a stall began. */
  const stalledSince = new WeakMap<Heap, number>();
  processorHooks.onBlocking = (task, ms) => {
    const heap = task.heap as Heap;
    if (ms < LONG_HOLD_MS || stalledSince.get(heap) === heap.blockedSince) return;
    stalledSince.set(heap, heap.blockedSince);
    report('shared-data', task, BLOCKING);
  };
  let lastSecond = 0;
  let isStalled = false;
  longHoldListeners.push((task, ms) => {
    const second = Math.floor(ms / LONG_HOLD_MS);
    const isNewSecond = second > lastSecond;
    lastSecond = second;
    isStalled &&= second > 0;
    if (!isNewSecond || isStalled || !isAnythingPending()) return;
    isStalled = true;
    if (!report('event-loop', task, WARNING) || THREAD !== 0) return;
    // Such a program may never reach its exit.
    if (settings.explain) reportSites();
    else writeWhole(2, 'Run with --explain to see which data.\n');
  });
}
