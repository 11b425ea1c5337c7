// What `await` does inside a task.
import { SUSPEND } from '../code/frames.ts';
import { settings } from '../platform/settings.ts';
import { isCancelPending, throwIfCancelled } from './cancel.ts';
import type { Deque } from './deque.ts';
import { isMidSection, taskBehind } from './fibers.ts';
import { join } from './outcome.ts';
import { openQueues } from './run-queues.ts';
import { limitFuel, state } from './state.ts';
import { Failure, OVERDUE, type Task, YIELD_AT_AWAIT } from './task.ts';
import { briefWait, type QueueOwner, WaitQueue } from './wait-queue.ts';

export const YIELDING = briefWait('its turn');

const isObject = (value: unknown): value is object =>
  typeof value === 'object' ? value !== null : typeof value === 'function';

/** Returns the awaited value, or SUSPEND. The task is later resumed with a value that may itself need awaiting. */
export function awaitValue(value: unknown): unknown {
  // V8 compiles these comparisons to an instruction or two each, and a bare test of a boolean field to ten.
  const isPlain = value === undefined || typeof value === 'number';
  return isPlain && state.mustYield === false ? value : awaitSlowly(value);
}

function awaitSlowly(value: unknown): unknown {
  let result: unknown;
  try {
    result = awaitThenable(value);
  } catch (error) {
    if (!state.mustYield) throw error;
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
  if (task.flags & YIELD_AT_AWAIT) {
    task.flags &= ~YIELD_AT_AWAIT;
    limitFuel(-1);
  }
  return yieldWith(task, result, openQueues(task).woken);
}

const onlyAwaited: { promise: unknown } = { promise: undefined };

/** A method that is not compiled has returned the value straight to an `await`, so the program has no other way to it. */
export function lent(value: unknown): unknown {
  if (value instanceof Promise) onlyAwaited.promise = value;
  return value;
}

/** A task that was cancelled in `await pool.connect()` can never release what comes of that. */
const LENDER: QueueOwner = {
  enter() {},
  leave() {},
  afterWithdrawal() {},
  interpret: (_task, symbol) => symbol,
  takeBack(_queue, value) {
    const release = async (lease: { release?: unknown }): Promise<unknown> =>
      typeof lease.release === 'function' && lease.release();
    // Outside the scheduler, which may be in an interrupt. A failure is nobody's.
    if (isObject(value))
      Promise.resolve(value)
        .then(release)
        .catch(() => {});
  },
};

export function awaitThenable(value: unknown): unknown {
  if (!isObject(value)) return value;
  const task = taskBehind(value);
  if (task !== undefined) return join(task);
  const { then } = value as Partial<PromiseLike<unknown>>;
  if (typeof then !== 'function') return value;
  const promise =
    value instanceof Promise ? value : new Promise((resolve, reject) => then.call(value, resolve, reject));
  const owner = value === onlyAwaited.promise ? LENDER : null;
  onlyAwaited.promise = undefined;
  const queue = new WaitQueue('a promise', owner);
  // Before the check: a promise that a cancelled task walks away from must not count as unhandled.
  promise.then(
    (result) => queue.wakeOne(result) || owner?.takeBack?.(queue, result),
    (error) => queue.wakeAll(new Failure(error)),
  );
  state.promisesDue = state.usesEventLoop = true;
  throwIfCancelled();
  return queue.park(undefined);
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
  if ((task.flags & YIELD_AT_AWAIT) === 0 && !settings.stress) return false;
  if (isMidSection(task)) return true;
  task.flags &= ~YIELD_AT_AWAIT;
  return false;
}
