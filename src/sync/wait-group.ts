import { throwIfCancelled } from '../scheduler/cancel.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { WaitQueue } from '../scheduler/wait-queue.ts';
import { checkCount, MAX_COUNT } from './arguments.ts';
import { definePrimitive, Primitive } from './primitive.ts';

/** Waits for a count to reach zero. A handle. */
export class WaitGroup extends Primitive {
  readonly #waiters = new WaitQueue('a WaitGroup', this);
  declare wait: () => Promise<void>;

  add(count = 1): void {
    checkCount("The change to a WaitGroup's count", count, -MAX_COUNT);
    this.#change(count);
  }

  done(): void {
    this.#change(-1);
  }

  #change(amount: number): void {
    this.enter();
    const count = this.count + amount;
    const isValid = count >= 0 && count <= MAX_COUNT;
    if (isValid) this.count = count;
    if (count === 0) this.#waiters.wakeAll();
    this.leave();
    if (!isValid)
      throw new RangeError(`A WaitGroup's count cannot be ${count < 0 ? 'negative' : `more than ${MAX_COUNT}`}`);
  }

  /** @internal */
  queues(): WaitQueue[] {
    return [this.#waiters];
  }

  static {
    definePrimitive(WaitGroup);
    defineWaiting(WaitGroup, 'wait', (group) => {
      throwIfCancelled();
      group.enter();
      const result = group.count === 0 ? undefined : group.#waiters.park(undefined);
      group.leave();
      return result;
    });
  }
}
