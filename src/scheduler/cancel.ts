// Cancellation: rule 9 of the contract.
import { inspect } from 'node:util';
import { Cancelled } from '../errors.ts';
import { copy } from '../heap/copy.ts';
import { settings } from '../platform/settings.ts';
import { YIELDING } from './await.ts';
import { startChore } from './fibers.ts';
import { cancelThroughFuture } from './futures.ts';
import { currentHeap, type Heap, isAlone } from './heaps.ts';
import { cancelAbroad } from './migration.ts';
import { state } from './state.ts';
import {
  AWAY,
  BODY,
  CANCELLED,
  DONE,
  Failure,
  FREE,
  KILLED,
  OVERDUE,
  PARKED,
  RETURNED,
  SHARED,
  SHIELDED,
  type Task,
  YIELD_AT_AWAIT,
} from './task.ts';

export const isCancelPending = ({ flags }: Task): boolean => (flags & (CANCELLED | SHIELDED)) === CANCELLED;

export function cancellation(reason: unknown): Cancelled {
  // The frames that matter are the cancelled task's, which are added when it throws.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  const error = new Cancelled('The task was cancelled', reason === undefined ? undefined : { cause: reason });
  Error.stackTraceLimit = stackTraceLimit;
  return error;
}

/** Every wait starts with this, before it consumes anything. */
export function throwIfCancelled(): void {
  const task = state.current as Task;
  if ((task.flags & CANCELLED) !== 0) throwIfCancelPending(task);
}

export function throwIfCancelPending(task: Task): void {
  if (!isCancelPending(task)) return;
  // Its handler gets a new grace.
  task.flags &= ~OVERDUE;
  task.more.periodsSinceCancel = 0;
  throw cancellation(task.more.cancelReason);
}

/** A reason that must cancel, whatever it is. */
export const cancelForAnyReason = (task: Task, reason: unknown): void =>
  cancelTask(
    task,
    task.flags & (FREE | SHARED) && Object(reason) === reason && !(reason instanceof Error)
      ? new Error(inspect(reason))
      : reason,
  );

export function cancelTask(task: Task, given: unknown): void {
  if (task.flags & (DONE | RETURNED | CANCELLED | KILLED)) return;
  const reason = task.flags & (FREE | SHARED) ? copy(given, 'cancel a task with this reason') : given;
  task.flags |= CANCELLED;
  if (reason !== undefined) task.more.cancelReason = reason;
  if (task.flags & AWAY) return task.more.ticket === 0 ? cancelThroughFuture(task, reason) : cancelAbroad(task, reason);
  if (task.flags & BODY) task.context?.process?.onBodyCancelled(reason);
  const controller = task.extras?.controller;
  // The signal's listeners are code of the task's heap, so they wait their turn there.
  if (controller) startChore(task.heap as Heap, () => controller.abort(cancellation(reason)));
  for (const fiber of task.extras?.fibers ?? []) cancelTask(fiber, reason);
  if (task.flags & PARKED && isCancelPending(task) && task.wait?.withdraw(task)) {
    task.wait = YIELDING;
    task.wake(new Failure(cancellation(reason)));
  }
}

/** About a millisecond, counted in periods so that one garbage collection cannot use it up. */
const GRACE_PERIODS = 24;

/** The task has run out of fuel. Short code gets to reach its next wait, so that it loses nothing that it has taken. */
export function interruptIfCancelled(task: Task): void {
  if (!isCancelPending(task) || ++task.more.periodsSinceCancel < (settings.stress ? 200 : 1) * GRACE_PERIODS) return;
  if (task.flags & OVERDUE && isAlone(task)) task.value = new Failure(cancellation(task.extras?.cancelReason));
  else task.flags |= OVERDUE | YIELD_AT_AWAIT;
}

export function shield(): void {
  const task = state.current as Task;
  if (task.flags & SHIELDED) task.more.shields++;
  task.flags |= SHIELDED;
}

export function unshield(): void {
  const task = state.current as Task;
  if (task.extras !== null && task.extras.shields > 0) task.extras.shields--;
  else task.flags &= ~SHIELDED;
}

const NEVER_ABORTED = new AbortController().signal;

/** Aborts when the calling task is cancelled. Outside a task, and in clean-up, it never does. */
export function currentSignal(): AbortSignal {
  const task = state.current;
  if (task === null) return NEVER_ABORTED;
  if (task.flags & SHIELDED) return new AbortController().signal;
  const { more } = task;
  if (task.flags & CANCELLED && !more.controller?.signal.aborted)
    return AbortSignal.abort(cancellation(more.cancelReason));
  currentHeap();
  more.controller ??= new AbortController();
  return more.controller.signal;
}
