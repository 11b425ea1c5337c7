// Ends a task without running any more of its code. The runtime still gives back what it took on the task's behalf.

import { NativeCode } from '../code/frames.ts';
import { Exited } from '../errors.ts';
import { YIELDING } from './await.ts';
import { cancelTask } from './cancel.ts';
import { lockOf, loopHeap, NEEDING_THREAD, unblock } from './heaps.ts';
import { killAbroad } from './migration.ts';
import { finishTask } from './outcome.ts';
import { abandonUnsaved } from './sequels.ts';
import { limitFuel, state } from './state.ts';
import { AWAY, DONE, Failure, FIBER, KILLED, PARKED, RETURNED, type Task } from './task.ts';

/** The scheduler reaps the task when it next comes up. A wake-up that is on its way must arrive first. */
export function killTask(task: Task): void {
  if (task.flags & (DONE | RETURNED | KILLED)) return;
  task.flags |= KILLED;
  if (task.flags & AWAY) return killAbroad(task);
  if (task === state.current) limitFuel(-1);
  for (const dependant of task.extras?.fibers ?? []) {
    if (dependant.flags & FIBER) killTask(dependant);
    else cancelTask(dependant, undefined);
  }
  // It need not wait for a heap that is held. The others that do will queue again.
  if (task.heap !== null) unblock(task.wait === NEEDING_THREAD ? loopHeap : lockOf(task.heap));
  if (task !== state.current) endWait(task);
}

/** For a task that has been killed, perhaps as it ran. */
export function endWait(task: Task): void {
  if (task.flags & PARKED && task.wait?.withdraw(task)) {
    task.wait = YIELDING;
    task.wake(undefined);
  }
}

export function reap(task: Task): void {
  task.wait?.abandon?.(task);
  const notHeld = new Set<unknown>();
  abandonUnsaved(task, notHeld);
  for (let frame = task.frame; frame !== null; frame = frame.parent) {
    if (frame.code instanceof NativeCode) frame.code.abandon?.(frame, notHeld);
  }
  task.frame = task.wait = null;
  task.value = undefined;
  finishTask(task, KILLED_OUTCOME);
}

const KILLED_OUTCOME = new Failure(new Exited('killed'));
