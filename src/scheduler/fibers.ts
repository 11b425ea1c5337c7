// An async call that is not awaited runs as a *fiber*: a sibling of its caller, in the same heap, behind a promise.
// Plain code waits on channels, locks and tasks the same way, so each of those operations is written once, as a twin.
import { AsyncResource } from 'node:async_hooks';
import { SUSPEND } from '../code/frames.ts';
import { OnObject, stamp, type Twin } from '../code/stamp.ts';
import { type Context, currentContext } from './context.ts';
import { currentHeap, type Heap, hold, joinHeap, loopHeap, NEEDING_THREAD } from './heaps.ts';
import { currentLocals } from './locals.ts';
import { finishTask, heapOf, join, listenToEnd } from './outcome.ts';
import { rejectInTurn } from './rejections.ts';
import { openQueues, ready } from './run-queues.ts';
import { callFirst } from './sequels.ts';
import { AWAITED, finishOrAdopt, takeFrames, traced } from './stack.ts';
import { simulation, state } from './state.ts';
import {
  CANCELLED,
  DONE,
  Failure,
  FIBER,
  KILLED,
  OBSERVED,
  OUTSIDE,
  RANKED,
  RETURNED,
  RIVAL,
  SHIELDED,
  SPARED,
  STARTED,
  Task,
  YIELD_AT_AWAIT,
} from './task.ts';
import { briefWait, Listener } from './wait-queue.ts';

const FORK_STACK_BYTES = 600;
/** The wait of a caller whose fiber was preempted before its first await. */
const FORKING = briefWait('an async call to reach its first await');

/** It has stopped between two awaits. */
export const isMidSection = ({ wait, flags }: Task): boolean =>
  (wait === null || wait === FORKING || wait === NEEDING_THREAD) && (flags & (DONE | RETURNED)) === 0;

/** Lets a task await a fiber's promise without a trip through the event loop. */
class FiberPromise extends OnObject {
  readonly #fiber: Task;

  constructor(promise: Promise<unknown>, fiber: Task) {
    super(promise);
    this.#fiber = fiber;
  }

  static fiberOf(value: object): Task | undefined {
    return #fiber in value ? value.#fiber : undefined;
  }
}

export const { fiberOf } = FiberPromise;

/** The fibers whose promises have been given callbacks. */
export const withCallbacks = new WeakSet<Task>();

const ignore = (): void => {};

/** The task whose outcome awaiting the value gives, if there is one. Asking counts as handling a promise. */
export function taskBehind(value: object): Task | undefined {
  if (value instanceof Task) return value;
  const fiber = value instanceof Promise ? FiberPromise.fiberOf(value) : undefined;
  if (fiber && fiber.flags & DONE && fiber.value instanceof Failure) (value as Promise<unknown>).catch(ignore);
  return fiber;
}

export function promiseOfFiber(fiber: Task): Promise<unknown> {
  let resolve!: (value: unknown) => void;
  let reject!: (error: unknown) => void;
  const promise = new Promise((...settlers) => {
    [resolve, reject] = settlers;
  });
  const settle = (outcome: unknown): void => {
    // Code that awaits the promise from outside tasks is of the dead process too.
    if (fiber.flags & KILLED) return;
    if ((fiber.flags & OBSERVED) === 0) state.promisesDue = true;
    if (!(outcome instanceof Failure)) return resolve(outcome);
    if (fiber.flags & OBSERVED) promise.catch(ignore);
    rejectInTurn(fiber.flags & OBSERVED ? loopHeap : (heapOf(fiber) as Heap), reject, outcome.error, fiber.context);
  };
  if (fiber.flags & DONE) settle(fiber.value);
  else listenToEnd(fiber, new Listener(settle));
  simulation.current?.track(fiber);
  new FiberPromise(promise, fiber);
  return promise;
}

/** A fiber shares its parent's cancellation, and its shelter from it. */
function newFiber(parent: Task | null, heap: Heap | null): Task {
  const inherited = parent === null ? OUTSIDE : parent.flags & (CANCELLED | SHIELDED | SPARED);
  const fiber = new Task(null, undefined, STARTED | FIBER | inherited);
  fiber.setContext(currentContext());
  if (parent !== null) {
    fiber.more.owner = parent.extras?.owner ?? parent;
    fiber.more.cancelReason = parent.extras?.cancelReason;
  }
  if (heap !== null) {
    joinHeap(fiber, heap);
    fiber.more.locals = currentLocals();
    if (heap === loopHeap) fiber.more.resource = new AsyncResource('HeddleTask');
  }
  return fiber;
}

function adopt(fiber: Task): void {
  fiber.context?.process?.adopt(fiber);
  if (fiber.extras?.owner) addDependant(fiber.extras.owner, fiber);
}

export function addDependant({ more }: Task, dependant: Task): void {
  more.fibers ??= new Set();
  more.fibers.add(dependant);
}

/** Runs the twin in the fiber, on the caller's native stack, until it first stops. */
function runFirstSection(fiber: Task, twin: Twin, env: unknown, self: unknown, depth: number, args: unknown[]): void {
  const { current, mustYield } = state;
  if (current !== null) fiber.more.below = current;
  state.current = fiber;
  state.mustYield = true;
  try {
    const result = twin(env, self, depth, ...args);
    if (result === SUSPEND) takeFrames(fiber);
    else finishOrAdopt(fiber, result);
  } catch (error) {
    finishTask(fiber, new Failure(traced(error)));
  }
  if (current !== null) fiber.more.below = null;
  state.current = current;
  state.mustYield = mustYield;
  if ((fiber.flags & DONE) === 0) adopt(fiber);
}

/** An async twin calls it when its caller will not await it. Returns the promise, or SUSPEND. */
export function fork(twin: Twin, env: unknown, self: unknown, depth: number, args: unknown[]): unknown {
  const caller = state.current as Task;
  const fiber = newFiber(caller, currentHeap());
  runFirstSection(fiber, twin, env, self, depth + FORK_STACK_BYTES + AWAITED, args);
  const promise = promiseOfFiber(fiber);
  if (!isMidSection(fiber)) return promise;
  // The fiber was preempted. Both hold the heap, and the caller goes on when the fiber reaches its first await.
  hold(fiber);
  fiber.flags |= YIELD_AT_AWAIT;
  if (fiber.wait === null) ready(fiber);
  fiber.more.caller = caller;
  caller.wait = FORKING;
  caller.value = promise;
  return SUSPEND;
}

/** The fiber has reached its first await, or its end. */
export function returnToCaller({ more }: Task): void {
  ready(more.caller as Task);
  more.caller = undefined;
}

/** Runs `body` later, in the heap. It belongs to no task, so nothing cancels it but its own handle. */
export function startSibling(heap: Heap, context: Context | null, body: unknown, argument?: unknown): Task {
  const fiber = newFiber(null, heap);
  fiber.flags = fiber.flags & ~(OUTSIDE | RANKED);
  fiber.setContext(context);
  callFirst(fiber, body, argument);
  openQueues(fiber).woken.push(fiber);
  adopt(fiber);
  return fiber;
}

/** A sibling that does a moment's work for the runtime. A task that has only these beside it is still alone. */
export function startChore(heap: Heap, chore: () => void): void {
  heap.chores++;
  startSibling(heap, null, () => {
    heap.chores--;
    chore();
  });
}

/** A wait, as a twin runs it. It returns its result or SUSPEND, and runs no code of the user's before an await. */
export type Operation<Self> = (self: Self, argument: never, second: never) => unknown;

/** Most operations do not wait, and then the next can use the same fiber. */
let spareFiber = null as Task | null;

function startOutside<Self>(
  operation: Operation<Self>,
  self: Self,
  argument: unknown,
  second: unknown,
): Promise<never> {
  const fiber = spareFiber ?? newFiber(null, null);
  spareFiber = null;
  state.current = fiber;
  try {
    const result = operation(self, argument as never, second as never);
    if (result === SUSPEND) takeFrames(fiber);
    else spareFiber = fiber;
    return (result === SUSPEND ? promiseOfFiber(fiber) : Promise.resolve(result)) as Promise<never>;
  } catch (error) {
    return new Promise((_resolve, reject) => rejectInTurn(loopHeap, reject, error, null));
  } finally {
    state.current = null;
  }
}

/**
 * Makes the function that plain code calls, which returns a promise, and gives it the operation as its twin.
 * With `runsUserCode`, the operation goes on to call the user's code, so its fiber joins the caller's heap.
 */
export function waiting<Self>(
  name: string,
  operation: Operation<Self>,
  runsUserCode = false,
): (this: Self, ...args: unknown[]) => Promise<never> {
  const twin: Twin = (_env, self, depth, argument, second) =>
    depth & AWAITED ? operation(self, argument as never, second as never) : start(self, argument, second);
  function start(self: Self, argument: unknown, second: unknown): Promise<never> {
    if (state.current === null && !runsUserCode && currentContext() === null)
      return startOutside(operation, self, argument, second);
    // Even if the fiber does not join the heap, its promise belongs there.
    const heap = currentHeap();
    const fiber = newFiber(state.current, runsUserCode ? heap : null);
    runFirstSection(fiber, twin, undefined, self, AWAITED, [argument, second]);
    return promiseOfFiber(fiber) as Promise<never>;
  }
  const { [name]: plain } = {
    [name](this: Self, argument: unknown, second: unknown) {
      return start(this, argument, second);
    },
  };
  return stamp(plain, { twin }, undefined);
}

/** Defines a method that may wait. The class declares its type. */
export function defineWaiting<Self extends object>(
  type: { prototype: Self },
  name: keyof Self & string,
  operation: Operation<Self>,
  runsUserCode = false,
): void {
  Object.defineProperty(type.prototype, name, {
    value: waiting(name, operation, runsUserCode),
    writable: true,
    configurable: true,
  });
}

const joinFromPlainCode = waiting<Task>('then', join);

export function promiseOfTask(task: Task): Promise<unknown> {
  const promise = joinFromPlainCode.call(task);
  const fiber = FiberPromise.fiberOf(promise);
  if (fiber) fiber.flags |= task.flags & RIVAL;
  return promise;
}

/** Compiled code passes the arguments of `Promise.race` through here: a loser left waiting is no deadlock. */
export function markRivals(rivals: unknown[]): unknown[] {
  for (const rival of rivals) {
    const task = rival instanceof Task ? rival : rival instanceof Promise && FiberPromise.fiberOf(rival);
    if (task) task.flags |= RIVAL;
  }
  return rivals;
}
