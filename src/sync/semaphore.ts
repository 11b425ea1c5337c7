import { throwIfCancelled } from '../scheduler/cancel.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { state } from '../scheduler/state.ts';
import { WaitQueue } from '../scheduler/wait-queue.ts';
import { checkCount, MAX_COUNT } from './arguments.ts';
import { definePrimitive, Primitive } from './primitive.ts';

/** Counts permits, and serves waiters oldest first, so that small requests cannot starve a large one. A handle. */
export class Semaphore extends Primitive {
  /** A waiter's message is the number of permits that it wants. */
  readonly #waiters = new WaitQueue('a Semaphore', this);
  declare acquire: (permits?: number) => Promise<void>;

  constructor(permits: number) {
    super();
    checkCount("A Semaphore's permits", permits);
    this.count = permits;
  }

  release(permits = 1): void {
    checkCount('The permits to release', permits);
    this.enter();
    const fits = this.count + permits <= MAX_COUNT;
    if (fits) this.count += permits;
    this.#admit();
    this.leave();
    if (!fits) throw new RangeError(`A Semaphore cannot hold more than ${MAX_COUNT} permits`);
  }

  #admit(): void {
    while (!this.#waiters.isEmpty) {
      const wanted = this.#waiters.peek() as number;
      if (wanted > this.count) return;
      this.count -= wanted;
      this.#waiters.wakeOne();
    }
  }

  /** @internal */
  override afterWithdrawal(): void {
    this.#admit();
  }

  /** @internal */
  queues(): WaitQueue[] {
    return [this.#waiters];
  }

  /** @internal */
  override seed(): unknown[] {
    return [0];
  }

  static {
    definePrimitive(Semaphore);
    defineWaiting(Semaphore, 'acquire', (semaphore, permits: number = 1) => {
      checkCount('The permits to acquire', permits);
      throwIfCancelled();
      state.operations++;
      semaphore.enter();
      let result: unknown;
      if (semaphore.count >= permits && semaphore.#waiters.isEmpty) semaphore.count -= permits;
      else result = semaphore.#waiters.park(semaphore.note(permits));
      semaphore.leave();
      return result;
    });
  }
}
