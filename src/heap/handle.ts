import type { Obstacle } from './obstacle.ts';

/** On the prototype of a class whose own instances any heap may hold with no more ado: that class. */
export const HANDLE_CLASS: unique symbol = Symbol('handle class');

/** An object that any heap may hold, and that stays `===` to itself wherever it goes. */
export abstract class Handle {
  /** @internal */
  declare [HANDLE_CLASS]?: unknown;

  /**
   * Its record in shared memory. The first call moves its state there.
   * @internal
   */
  abstract toRecord(): number;

  /**
   * A second heap is about to hold it. False if this one is no handle after all, but an object of its heap.
   * @internal
   */
  share(): boolean {
    return true;
  }

  /**
   * Why `share` is false, if it has more to say than that it is an object.
   * @internal
   */
  obstacle(): Obstacle | undefined {
    return undefined;
  }

  /**
   * It is tied to objects of its holder's heap, which therefore cannot move.
   * @internal
   */
  pinsItsHeap(): boolean {
    return !this.share();
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `${this.constructor.name} {}`;
  }
}
