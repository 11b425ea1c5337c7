// Keeps cancellation from leaking what a package has lent, such as a pool's connection. A *lease* is an object with a
// `release` method that `await object.method()` has given, where the program has no other way to that promise.
import { Exited } from '../errors.ts';
import { throwIfCancelled } from './cancel.ts';
import type { Guest } from './context.ts';
import { state } from './state.ts';
import { KILLED, type Task } from './task.ts';
import { WaitQueue } from './wait-queue.ts';

interface Lease {
  release(error?: Error): unknown;
}

function isLease(value: unknown): value is Lease {
  try {
    return typeof (value as Partial<Lease> | null)?.release === 'function';
  } catch {
    // A proxy may refuse the names that it does not know, as Chai's do.
    return false;
  }
}

/** Later, because the scheduler may be in an interrupt. A failure is nobody's. */
function giveBack(after: Promise<unknown>, lease: Lease, ...error: Error[]): void {
  const release = (): unknown => lease.release(...error);
  after.then(release, release).catch(() => {});
}

/** Nobody is left to take the result. */
export function dropResult(result: unknown): void {
  if (isLease(result)) giveBack(Promise.resolve(), result);
}

const borrowers = new WeakMap<object, Guest>();
const lastCall: { promise: unknown; receiver: unknown } = { promise: undefined, receiver: undefined };

/** A method that is not compiled has returned the value straight to an `await`. */
export function lent(value: unknown, receiver: unknown): unknown {
  if (value instanceof Promise) {
    lastCall.promise = value;
    lastCall.receiver = receiver;
  }
  return value;
}

export class PromiseWait extends WaitQueue {
  constructor() {
    super('a promise', null);
  }

  fulfil(result: unknown): void {
    this.wakeOne(result);
  }

  begin(): unknown {
    throwIfCancelled();
    return this.park(undefined);
  }
}

/** A task that has left `await pool.connect()` can never release what comes of that. */
class Borrowing extends PromiseWait {
  override fulfil(result: unknown): void {
    const guest = this.first()?.waitingTask?.context?.process?.guest;
    if (!this.wakeOne(result)) dropResult(result);
    else if (guest && isLease(result)) borrowers.set(result, guest);
  }

  override abandon(task: Task): void {
    dropResult(task.value);
  }
}

/** A request that is stopping lets a call on its lease end first, so that its clean-up does not release a busy one. */
class Using extends PromiseWait {
  readonly #promise: Promise<unknown>;
  readonly #lease: Lease;
  readonly #guest: Guest;

  constructor(promise: Promise<unknown>, lease: Lease, guest: Guest) {
    super();
    this.#promise = promise;
    this.#lease = lease;
    this.#guest = guest;
  }

  override begin(): unknown {
    return this.#guest.isStopping ? this.park(undefined) : super.begin();
  }

  override withdraw(task: Task): boolean {
    if ((task.flags & KILLED) === 0) return !this.#guest.isStopping && super.withdraw(task);
    this.abandon();
    return super.withdraw(task);
  }

  override finish(_task: Task, value: unknown): unknown {
    if (this.#guest.isStopping) throwIfCancelled();
    return value;
  }

  /** No clean-up of its own will run. The error tells the pool that the lease may be in any state. */
  override abandon(): void {
    if (borrowers.get(this.#lease) === this.#guest && borrowers.delete(this.#lease))
      giveBack(this.#promise, this.#lease, new Exited('killed'));
  }
}

export function waitFor(promise: Promise<unknown>): PromiseWait {
  const { receiver } = lastCall;
  const isLent = promise === lastCall.promise;
  lastCall.promise = lastCall.receiver = undefined;
  if (!isLent) return new PromiseWait();
  const guest = state.current?.context?.process?.guest;
  return guest && borrowers.get(receiver as object) === guest
    ? new Using(promise, receiver as Lease, guest)
    : new Borrowing();
}
