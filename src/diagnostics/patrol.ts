// Once a second each thread glances at a sample of its parked tasks. Only one that has waited long, on something that could
// be a deadlock or a leak, makes it look closer.
import { AsyncResource } from 'node:async_hooks';
import { existingObjectOf } from '../heap/records.ts';
import { setInterval } from '../platform/clock.ts';
import { outsideInterrupt } from '../platform/interrupt.ts';
import { Asking } from '../process/questions.ts';
import { recordAwaitedBy, sampleWaiters } from '../scheduler/shared-waiters.ts';
import { simulation } from '../scheduler/state.ts';
import { PARKED, type Task } from '../scheduler/task.ts';
import { secondsWaited, updateWaitClock } from '../scheduler/wait-clock.ts';
import { type Waiter, WaitQueue, waitHooks } from '../scheduler/wait-queue.ts';
import { Holdable } from '../sync/holdable.ts';
import { searchForCycles } from './cycles.ts';
import { mayHaveLeaked, searchForLeaks } from './leaks.ts';
import { LONG_WAIT } from './wait-graph.ts';

const INTERVAL = 1000;
const SAMPLE = 512;
/** A queue's oldest waiters come first. */
const PER_QUEUE = 4;

const noContext = new AsyncResource('HeddlePatrol');

function patrol(): void {
  if (simulation.isUnderWay) return;
  updateWaitClock();
  let hasLeakSuspect = false;
  let latestInCycle = Number.POSITIVE_INFINITY;
  function glance(waiter: Waiter, owner: unknown): void {
    const task = waiter.waitingTask;
    const seconds = task && task.flags & PARKED ? secondsWaited(task) : 0;
    if (seconds < LONG_WAIT) return;
    hasLeakSuspect ||= mayHaveLeaked(task as Task, owner);
    if (waiter instanceof Asking || (owner instanceof Holdable && owner.holder !== 0))
      latestInCycle = Math.min(latestInCycle, seconds);
  }
  for (const queue of WaitQueue.sample(SAMPLE).map(WaitQueue.at)) {
    let waiter = queue.first();
    for (let count = 0; waiter !== null && count < PER_QUEUE; waiter = waiter.next, count++)
      glance(waiter, queue.owner);
  }
  for (const waiter of sampleWaiters(SAMPLE)) glance(waiter, existingObjectOf(recordAwaitedBy(waiter)));
  // Too many questions are waiting for a stuck thread. The next patrol tries again.
  if (latestInCycle < Number.POSITIVE_INFINITY) searchForCycles(latestInCycle).catch(ignoreIfCrowded);
  searchForLeaks(hasLeakSuspect);
}

function ignoreIfCrowded(error: unknown): void {
  if (!(error instanceof RangeError)) throw error;
}

let hasStarted = false;

export function startPatrol(): void {
  if (hasStarted || process.env.HEDDLE_DETECT === '0') return;
  hasStarted = true;
  waitHooks.onListed = undefined;
  updateWaitClock();
  outsideInterrupt(() => noContext.runInAsyncScope(() => setInterval(patrol, INTERVAL).unref()));
}

/** A program may use locks and channels with no task at all. */
export function patrolFromFirstWait(): void {
  if (process.env.HEDDLE_DETECT !== '0') waitHooks.onListed = startPatrol;
}
