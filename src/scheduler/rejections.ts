// Node reports a rejected promise that has no handler once the event loop turns. These keep it from doing so wrongly.
import { Cancelled } from '../errors.ts';
import { THREAD } from '../platform/settings.ts';
import { type Context, currentContext, type Owner, processOfCode } from './context.ts';
import { startChore } from './fibers.ts';
import { currentHeap, type Heap } from './heaps.ts';
import { state } from './state.ts';

/** A task that has been preempted may be about to add a handler, so the rejection waits for its next `await`. */
export function rejectInTurn(
  heap: Heap,
  reject: (error: unknown) => void,
  error: unknown,
  context: Context | null,
): void {
  if (error instanceof Cancelled) overlookCancellations();
  blame(error, context);
  if (heap.visible) return reject(error);
  startChore(heap, () => {
    state.promisesDue = true;
    reject(error);
  });
}

/** Stands in for a promise of the event loop's that the running task has made, and does not await at once. */
export function shelter<T>(value: T): T | Promise<unknown> {
  if (!(value instanceof Promise) || value.constructor !== Promise) return value;
  const heap = currentHeap();
  const context = currentContext();
  if (heap.visible && !context?.process) return value;
  return new Promise((resolve, reject) => value.then(resolve, (error) => rejectInTurn(heap, reject, error, context)));
}

const culprits = new WeakMap<object, Owner>();
let lastBlamed: { error: unknown; culprit: Owner } | undefined;

/** Notes whose error it is, in case it reaches the event loop. */
export function blame(error: unknown, context: Context | null): void {
  const culprit = context?.process;
  if (!culprit) return;
  if (Object(error) === error) culprits.set(error as object, culprit);
  else lastBlamed = { error, culprit };
}

/** The process in which an error that has reached the event loop arose. */
export const culpritOf = (error: unknown): Owner | null =>
  culprits.get(error as object) ??
  processOfCode() ??
  (lastBlamed && Object.is(lastBlamed.error, error) ? lastBlamed.culprit : null);

let isOverlooking = THREAD !== 0;

/** A Cancelled that nobody awaits is no failure, whatever chain of promises it ends up in. Workers filter their own. */
function overlookCancellations(): void {
  if (isOverlooking) return;
  isOverlooking = true;
  const emit = process.emit as (...args: unknown[]) => boolean;
  // A listener would switch off Node's report of every other rejection.
  process.emit = function (this: unknown, ...args: unknown[]) {
    return (args[0] === 'unhandledRejection' && args[1] instanceof Cancelled) || emit.apply(this, args);
  } as typeof process.emit;
}
