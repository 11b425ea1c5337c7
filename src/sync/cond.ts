import { inspect } from 'node:util';
import { shield, throwIfCancelled, unshield } from '../scheduler/cancel.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { defineCleanUp, defineSequel } from '../scheduler/sequels.ts';
import { WaitQueue } from '../scheduler/wait-queue.ts';
import { isLocked, lock, Mutex } from './mutex.ts';
import { definePrimitive, defineSignal, Primitive } from './primitive.ts';

/** Wakes a waiter that was the only one to be woken. */
const CHOSEN = defineSignal('chosen');

/** `wasHeld` says that the wait is inside `Mutex.run`. */
type Released = [mutex: Mutex, wasHeld: boolean];

const thenUnshield = defineSequel(([mutex, wasHeld]: Released) => {
  if (wasHeld) mutex.held();
  unshield();
});
/** Even a cancelled waiter gets the lock back, because its caller will unlock it. */
const thenRelock = defineCleanUp(
  (released: Released) => {
    shield();
    return thenUnshield(lock(released[0]), released, undefined);
  },
  false,
  ([mutex], notHeld) => notHeld.add(mutex),
);

/** A condition variable. A handle. */
export class Cond extends Primitive {
  readonly #mutex: Mutex;
  readonly #waiters = new WaitQueue('a Cond', this);
  /** Unlocks the mutex, waits for a signal, and locks it again. */
  declare wait: () => Promise<void>;

  constructor(mutex: Mutex) {
    super();
    if (!(mutex instanceof Mutex)) throw new TypeError(`A Cond needs a Mutex, not ${inspect(mutex, { depth: 0 })}`);
    this.#mutex = mutex;
  }

  signal(): void {
    this.enter();
    this.#waiters.wakeOne(CHOSEN);
    this.leave();
  }

  broadcast(): void {
    this.enter();
    this.#waiters.wakeAll();
    this.leave();
  }

  /** @internal */
  override interpret(): undefined {}

  /** @internal */
  takeBack(_queue: WaitQueue, value: unknown): void {
    if (value === CHOSEN) this.signal();
  }

  /** @internal */
  queues(): WaitQueue[] {
    return [this.#waiters];
  }

  /** @internal */
  override seed(): unknown[] {
    return [this.#mutex];
  }

  /** @internal */
  override share(): boolean {
    return super.share() && this.#mutex.share();
  }

  static {
    definePrimitive(Cond);
    defineWaiting(Cond, 'wait', (cond) => {
      throwIfCancelled();
      if (!isLocked(cond.#mutex)) throw new Error('Cannot wait on a Cond whose mutex is not locked');
      return thenRelock([cond.#mutex, cond.#mutex.holder !== 0], () => {
        cond.enter();
        const suspend = cond.#waiters.park(undefined);
        cond.leave();
        cond.#mutex.unlock();
        return suspend;
      });
    });
  }
}
