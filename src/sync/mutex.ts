// Go's mutexes. Neither has an owner, so any task may unlock one.
import { SUSPEND } from '../code/frames.ts';
import { now } from '../platform/clock.ts';
import { awaitValue } from '../scheduler/await.ts';
import { isCancelPending, throwIfCancelled } from '../scheduler/cancel.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { awaitCall, defineCleanUp, defineSequel } from '../scheduler/sequels.ts';
import { state } from '../scheduler/state.ts';
import type { Task } from '../scheduler/task.ts';
import { type Signal, WaitQueue } from '../scheduler/wait-queue.ts';
import { checkFunction } from './arguments.ts';
import { defineHoldable, Holdable } from './holdable.ts';
import { defineSignal } from './primitive.ts';

/** `count` is LOCKED, 0, or the number of readers. */
const LOCKED = -1;
/** The waiter was not handed the lock, and must compete for it. */
const RETRY = defineSignal('retry');

// A waiter's message is the time at which it first waited, in ticks that fit a small integer and are never 0.
const TICKS_PER_MS = 16;
const TICK_MASK = 2 ** 26 - 1;
const ticksNow = (): number => (Math.floor(now() * TICKS_PER_MS) & TICK_MASK) + 1;

/** Lets newcomers overtake until a waiter has waited a millisecond, and then hands over directly. A handle. */
export class Mutex extends Holdable {
  /** @internal */
  readonly waiters = new WaitQueue('a lock', this);
  declare lock: () => Promise<void>;
  /** Holds the lock while `body` runs. */
  declare run: <R>(body: () => R) => Promise<Awaited<R>>;

  tryLock(): boolean {
    this.enter();
    const isFree = this.count === 0;
    if (isFree) this.count = LOCKED;
    this.leave();
    return isFree;
  }

  unlock(): void {
    this.enter();
    const wasLocked = this.count === LOCKED;
    if (wasLocked) {
      this.count = this.holder = 0;
      this.admit();
    }
    this.leave();
    if (!wasLocked) throw new Error('Cannot unlock a mutex that is not locked');
  }

  /**
   * `mode` is the message of the one waiter that is on its way to retry, or 0.
   * @internal
   */
  admit(): void {
    if (this.mode !== 0 || this.waiters.isEmpty) return;
    const since = this.waiters.peek() as number;
    const isStarving = ((ticksNow() - since) & TICK_MASK) >= TICKS_PER_MS;
    if (isStarving) this.count = LOCKED;
    else this.mode = since;
    this.waiters.wakeOne(isStarving ? undefined : RETRY);
  }

  /** @internal */
  override interpret(task: Task, _retry: Signal): unknown {
    this.enter();
    const since = this.mode;
    const isFree = this.count === 0;
    const givesUp = !isFree && isCancelPending(task);
    this.mode = 0;
    if (isFree) this.count = LOCKED;
    else if (!givesUp) this.waiters.park(this.note(since), true);
    this.leave();
    if (givesUp) throwIfCancelled();
    return isFree ? undefined : SUSPEND;
  }

  /** @internal */
  takeBack(_queue: WaitQueue, value: unknown): void {
    this.enter();
    if (value === RETRY) this.mode = 0;
    else this.count = 0;
    if (this.count === 0) this.admit();
    this.leave();
  }

  /** @internal */
  abandon(): void {
    if (isLocked(this)) this.unlock();
  }

  /** @internal */
  queues(): WaitQueue[] {
    return [this.waiters];
  }
}

export function isLocked(mutex: Mutex): boolean {
  mutex.enter();
  mutex.leave();
  return mutex.count === LOCKED;
}

export function lock(mutex: Mutex): unknown {
  throwIfCancelled();
  state.operations++;
  mutex.enter();
  let result: unknown;
  if (mutex.count === 0) mutex.count = LOCKED;
  else result = mutex.waiters.park(mutex.note(ticksNow()));
  mutex.leave();
  return result;
}

const thenUnlock = defineCleanUp(
  (mutex: Mutex) => mutex.unlock(),
  true,
  (mutex, notHeld) => notHeld.has(mutex) || mutex.abandon(),
);
const runLocked = defineSequel((mutex: Mutex, body: unknown) => thenUnlock(mutex.held(), awaitCall, body));
const runBody = defineSequel((body: unknown) => awaitCall(body));
const runAfterAwait = (body: unknown): unknown => runBody(awaitValue(undefined), body, undefined);

function run(mutex: Mutex, body: unknown): unknown {
  checkFunction("Mutex.run's body", body);
  if (lock(mutex) === SUSPEND) return runLocked(SUSPEND, mutex, body);
  // It holds the lock, and may be cancelled or killed at this await.
  return thenUnlock(mutex.held(), runAfterAwait, body);
}

defineHoldable(Mutex);
defineWaiting(Mutex, 'lock', lock);
defineWaiting(Mutex, 'run', run, true);

/** Many readers or one writer. A waiting writer holds back new readers, and each writer lets in those that waited. */
export class RWMutex extends Mutex {
  readonly #readers = new WaitQueue('a read lock', this);
  declare readLock: () => Promise<void>;

  readUnlock(): void {
    this.enter();
    const wasReading = this.count > 0;
    if (wasReading && --this.count === 0) this.#admitWriter();
    this.leave();
    if (!wasReading) throw new Error('Cannot readUnlock a mutex that no reader holds');
  }

  /** @internal */
  override admit(): void {
    this.#admitReaders();
    if (this.count === 0) this.#admitWriter();
  }

  /** @internal */
  override afterWithdrawal(): void {
    if (this.count !== LOCKED && this.waiters.isEmpty) this.#admitReaders();
  }

  /** @internal */
  override takeBack(queue: WaitQueue): void {
    if (queue === this.waiters) this.unlock();
    else this.readUnlock();
  }

  #admitReaders(): void {
    while (this.#readers.wakeOne()) this.count++;
  }

  #admitWriter(): void {
    if (this.waiters.wakeOne()) this.count = LOCKED;
  }

  /** @internal */
  override queues(): WaitQueue[] {
    return [this.waiters, this.#readers];
  }

  static {
    defineHoldable(RWMutex);
    defineWaiting(RWMutex, 'readLock', (mutex) => {
      throwIfCancelled();
      state.operations++;
      mutex.enter();
      let result: unknown;
      if (mutex.count !== LOCKED && mutex.waiters.isEmpty) mutex.count++;
      else result = mutex.#readers.park(undefined);
      mutex.leave();
      return result;
    });
  }
}
