// A task: Go's G. The same object is the user's handle, the scheduler's record, and its own entry in a wait queue.
import type { AsyncResource } from 'node:async_hooks';
import { type Code, Profile } from '../code/code.ts';
import type { Frame } from '../code/frames.ts';
import { Handle } from '../heap/handle.ts';
import { cancelTask } from './cancel.ts';
import type { Context } from './context.ts';
import { promiseOfTask } from './fibers.ts';
import { futureOf } from './futures.ts';
import type { Heap } from './heaps.ts';
import { shareOutcome } from './outcome.ts';
import { ready, usual } from './run-queues.ts';
import type { Wait, Waiter, WaitQueue } from './wait-queue.ts';

export const STARTED = 1 << 0;
export const PARKED = 1 << 1;
export const DONE = 1 << 2;
/** It has a heap of its own, so its result is a copy. */
export const FREE = 1 << 3;
/** An async call that its caller did not await. It belongs to the caller's task, and is not counted as one. */
export const FIBER = 1 << 4;
/** The program threw its handle away. */
export const DETACHED = 1 << 5;
/** Somebody has asked for its outcome. */
export const OBSERVED = 1 << 6;
/** More than one heap may hold its handle. */
export const SHARED = 1 << 7;
/** It runs on another thread. This object only waits for the outcome. */
export const AWAY = 1 << 8;
export const HOLDING = 1 << 9;
export const YIELD_AT_AWAIT = 1 << 10;
export const CANCELLED = 1 << 11;
/** It has run for long since it was cancelled, without waiting. */
export const OVERDUE = 1 << 12;
/** It waits in a `for await`, to which a closed channel is no error. */
export const ITERATING = 1 << 13;
/** It waits for code outside every task. */
export const OUTSIDE = 1 << 14;
/** It is one of several in a `Promise.race`, so it may never end. */
export const RIVAL = 1 << 15;
/** It should move to the thread that keeps waking it. */
export const FOLLOWING = 1 << 16;
/** It has come from another thread. */
export const VISITING = 1 << 17;
/** Its `heap` is set. */
export const IN_HEAP = 1 << 18;
/** It is in clean-up, which cancellation does not interrupt. */
export const SHIELDED = 1 << 19;
/** Its priority or group is not the usual one. */
export const RANKED = 1 << 20;
/** It runs the body of a process. */
export const BODY = 1 << 21;
/** Its process keeps it in a list. */
export const MEMBER = 1 << 22;
/** Like DETACHED, for a member: its process needs the handle. */
export const UNWATCHED = 1 << 23;
export const KILLED = 1 << 24;
/** It was sent to a thread to do something there. */
export const BOUND = 1 << 25;
/** A body whose code has ended. It is DONE only when its process has died, and its outcome is known. */
export const RETURNED = 1 << 26;
/** Clean-up started it, so the stopping of its process does not cancel it. */
export const SPARED = 1 << 27;
/** These two bits name the threads that it must run on, if not the usual ones: see `placement.ts`. */
export const PLACED = 3 << 28;
// The last bit is TIMED, of `latency.ts`.

/** An error as an outcome, or as the input of a task that must throw it. */
export class Failure {
  readonly error: unknown;

  constructor(error: unknown) {
    this.error = error;
  }
}

/** The values of the task-locals, innermost first. */
export type Locals = { key: object; value: unknown; outer: Locals } | undefined;

/** What most tasks never need. */
export class Extras {
  name: string | undefined = undefined;
  locals: Locals = undefined;
  /** Its AsyncLocalStorage context. Only a task in the event loop's heap can tell. */
  resource: AsyncResource | undefined = undefined;
  /** For a fiber: its task, and the caller that goes on at its first await. */
  owner: Task | undefined = undefined;
  caller: Task | undefined = undefined;
  /** For a fiber in its first section: the task below it on the native stack. */
  below: Task | null = null;
  /** Its unfinished fibers, and the processes that it isolated. They are cancelled with it. */
  fibers: Set<Task> | undefined = undefined;
  cancelReason: unknown = undefined;
  /** How many clean-up blocks it is in, beyond the first. */
  shields = 0;
  periodsSinceCancel = 0;
  controller: AbortController | undefined = undefined;
  /** Once it has left its first thread: see `migration.ts`. */
  ticket = 0;
  /** Once its handle has: see `futures.ts`. */
  future = 0;
  /** From a shared lock's wake-up until it runs: see `shared-waiters.ts`. */
  grant = 0;
  /** The outcome that other heaps get copies of. */
  snapshot: unknown = undefined;
  // For `balance.ts`. Times are in microseconds.
  runTime = 0;
  nextMoveAt = 0;
  wasPinnedMidway = false;
  remoteWakes = 0;
  runTimeBeforeWakes = 0;
  partnerThread = 0;
}

const NO_PROFILE = new Profile(null);

export class Task extends Handle implements Waiter {
  profile: Profile;
  /** Its environment or function at first, then its input or its message while it waits, and last its outcome. */
  value: unknown;
  flags: number;
  frame: Frame | null;
  /** See `wait-clock.ts`. */
  depth: number;
  heap: Heap | null;
  context: Context | null;
  /** Set from when it waits until it runs again. */
  wait: Wait | null;
  next: Waiter | null;
  previous: Waiter | null;
  joiners: WaitQueue | null;
  extras: Extras | null;

  constructor(code: Code | null, value: unknown, flags: number) {
    super();
    this.profile = code === null ? NO_PROFILE : code.profile;
    this.value = value;
    this.flags = flags;
    this.frame = null;
    this.depth = 0;
    this.heap = null;
    this.context = null;
    this.wait = null;
    this.next = null;
    this.previous = null;
    this.joiners = null;
    this.extras = null;
  }

  get more(): Extras {
    this.extras ??= new Extras();
    return this.extras;
  }

  /** The code that it starts in. None for a fiber, or a function that is not compiled. */
  get code(): Code | null {
    return this.profile.code;
  }

  setContext(context: Context | null): void {
    this.context = context;
    if (context !== null && context.queues !== usual) this.flags |= RANKED;
  }

  get waitingTask(): Task {
    return this;
  }

  accept(value: unknown): boolean {
    this.wake(value);
    return true;
  }

  sharedClaim(): number {
    return 0;
  }

  wake(value: unknown): void {
    this.value = value;
    this.flags &= ~PARKED;
    ready(this);
  }

  toRecord(): number {
    this.wait?.recall?.();
    return futureOf(this);
  }

  override share(): boolean {
    if ((this.flags & SHARED) === 0) shareOutcome(this);
    return true;
  }

  override pinsItsHeap(): boolean {
    if (this.flags & SHARED) return false;
    // Its holder may have the outcome, and awaiting it again must give that same object.
    const hasGivenObject = (this.flags & (DONE | OBSERVED)) === (DONE | OBSERVED) && Object(this.value) === this.value;
    return (this.flags & FREE) === 0 || hasGivenObject;
  }

  cancel(reason?: unknown): void {
    cancelTask(this, reason);
  }

  // biome-ignore lint/suspicious/noThenProperty: a task is awaited
  then(onResult?: (result: unknown) => unknown, onError?: (error: unknown) => unknown): Promise<unknown> {
    return promiseOfTask(this).then(onResult, onError);
  }

  catch(onError?: (error: unknown) => unknown): Promise<unknown> {
    return promiseOfTask(this).catch(onError);
  }

  finally(onEnd?: () => void): Promise<unknown> {
    return promiseOfTask(this).finally(onEnd);
  }

  get [Symbol.toStringTag](): string {
    return 'Task';
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `Task { ${this.extras?.name ?? (this.flags & DONE ? '<done>' : '<pending>')} }`;
  }
}
