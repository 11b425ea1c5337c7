import { SUSPEND } from '../code/frames.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { state } from '../scheduler/state.ts';
import type { Task } from '../scheduler/task.ts';
import { type Waiter, WaitQueue } from '../scheduler/wait-queue.ts';
import { checkCount, MAX_COUNT } from './arguments.ts';
import { definePrimitive, Primitive } from './primitive.ts';

/** A waiter is woken with the number of permits that it got, so that they can be taken back. */
class PermitQueue extends WaitQueue {
  override finish(task: Task, value: unknown): unknown {
    return super.finish(task, typeof value === 'number' ? undefined : value);
  }
}

/** Counts permits, and serves waiters oldest first, so that small requests cannot starve a large one. A handle. */
export class Semaphore extends Primitive {
  /** A waiter's message is the number of permits that it wants. */
  readonly #waiters = new PermitQueue('a Semaphore', this);
  declare acquire: (permits?: number) => Promise<void>;

  constructor(permits: number) {
    super();
    checkCount("A Semaphore's permits", permits);
    this.count = permits;
  }

  /** Takes the permits if that needs no wait. */
  tryAcquire(permits = 1): boolean {
    checkCount('The permits to acquire', permits);
    return this.acquireOr(permits, undefined);
  }

  /**
   * Takes the permits, or else queues the waiter for them.
   * @internal
   */
  acquireOr(permits: number, waiter: Waiter | undefined): boolean {
    this.enter();
    const isGranted = this.count >= permits && this.#waiters.isEmpty;
    if (isGranted) this.count -= permits;
    else if (waiter === state.current) this.#waiters.park(this.note(permits));
    else if (waiter) this.#waiters.add(waiter, this.note(permits));
    this.leave();
    return isGranted;
  }

  /** @internal */
  takeBack(_queue: WaitQueue, permits: unknown): void {
    this.release(permits as number);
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
      this.#waiters.wakeOne(wanted);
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
      return semaphore.acquireOr(permits, state.current as Task) ? undefined : SUSPEND;
    });
  }
}
