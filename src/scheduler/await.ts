// What `await` does inside a task.
import { SUSPEND } from '../code/frames.ts';
import { settings } from '../platform/settings.ts';
import { isCancelPending, throwIfCancelled } from './cancel.ts';
import type { Deque } from './deque.ts';
import { isMidSection, taskBehind } from './fibers.ts';
import { waitFor } from './leases.ts';
import { join } from './outcome.ts';
import { openQueues } from './run-queues.ts';
import { limitFuel, simulation, state } from './state.ts';
import { Failure, OVERDUE, type Task, YIELD_AT_AWAIT } from './task.ts';
import { briefWait } from './wait-queue.ts';

export const YIELDING = briefWait('its turn');

const isObject = (value: unknown): value is object =>
  typeof value === 'object' ? value !== null : typeof value === 'function';

/** Returns the awaited value, or SUSPEND. The task is later resumed with a value that may itself need awaiting. */
export function awaitValue(value: unknown): unknown {
  // V8 compiles these comparisons to an instruction or two each, and a bare test of a boolean field to ten.
  const isPlain = value === undefined || typeof value === 'number';
  if (state.mustYield === false) return isPlain ? value : awaitThenable(value);
  return awaitAndYield(value);
}

function awaitAndYield(value: unknown): unknown {
  let result: unknown;
  try {
    result = awaitThenable(value);
  } catch (error) {
    result = new Failure(error);
  }
  return result === SUSPEND ? result : yieldIfDue(result);
}

/** An await whose value is known. */
export function yieldIfDue(value: unknown): unknown {
  return state.mustYield === false ? value : yieldAtAwait(value);
}

function yieldAtAwait(result: unknown): unknown {
  const task = state.current as Task;
  // A loop whose awaits never wait has no other place to be cancelled.
  if (task.flags & OVERDUE && isCancelPending(task)) throwIfCancelled();
  if (simulation.current?.switchesAtAwait() === false) return result;
  if (task.flags & YIELD_AT_AWAIT) {
    task.flags &= ~YIELD_AT_AWAIT;
    limitFuel(-1);
  }
  return yieldWith(task, result, openQueues(task).woken);
}

export function awaitThenable(value: unknown): unknown {
  if (!isObject(value)) return value;
  const { then } = value as Partial<PromiseLike<unknown>>;
  return typeof then === 'function' ? awaitWith(value, then) : value;
}

function awaitWith(value: object, then: PromiseLike<unknown>['then']): unknown {
  const task = taskBehind(value);
  if (task !== undefined) return join(task);
  const promise =
    value instanceof Promise ? value : new Promise((resolve, reject) => then.call(value, resolve, reject));
  const queue = waitFor(promise);
  // Before the check: a promise that a cancelled task walks away from must not count as unhandled.
  promise.then(
    (result) => queue.fulfil(result),
    (error) => queue.wakeAll(new Failure(error)),
  );
  state.promisesDue = state.usesEventLoop = true;
  return queue.begin();
}

function yieldWith(task: Task, value: unknown, queue: Deque<Task>): typeof SUSPEND {
  task.wait = YIELDING;
  task.value = value;
  queue.push(task);
  return SUSPEND;
}

export function yieldToOthers(): typeof SUSPEND {
  throwIfCancelled();
  const task = state.current as Task;
  return yieldWith(task, undefined, openQueues(task).preempted);
}

/** For a task that is about to run. A real wait does as well as the yield that it was asked for. */
export function yieldsAtAwait(task: Task): boolean {
  if ((task.flags & YIELD_AT_AWAIT) === 0 && !settings.stress) return simulation.current !== null;
  if (isMidSection(task)) return true;
  task.flags &= ~YIELD_AT_AWAIT;
  return false;
}
