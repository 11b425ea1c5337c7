// A primitive that the runtime holds on a task's behalf, and so must let go of if the task's thread dies.
import { objectOf } from '../heap/records.ts';
import { SELF } from '../platform/incarnation.ts';
import { words } from '../platform/region.ts';
import { definePrimitive, HOLDER, Primitive } from './primitive.ts';

export abstract class Holdable extends Primitive {
  /** Until it inflates. */
  #holder = 0;

  /**
   * The incarnation of the holding task's thread, or 0. Only that task's thread, or whoever ends the hold, writes it.
   * @internal
   */
  get holder(): number {
    return this.address === 0 ? this.#holder : words[this.address + HOLDER];
  }

  /** @internal */
  set holder(holder: number) {
    if (this.address === 0) this.#holder = holder;
    else words[this.address + HOLDER] = holder;
  }

  /**
   * Returns itself, held by the running task.
   * @internal
   */
  held(): this {
    this.holder = SELF;
    return this;
  }

  /** @internal */
  awaits(): object[] {
    return [this];
  }

  /**
   * Its holder will never run again.
   * @internal
   */
  abstract abandon(): void;

  /** @internal */
  override moveTo(address: number): void {
    super.moveTo(address);
    if (this.#holder !== 0) words[address + HOLDER] = this.#holder;
  }
}

export function defineHoldable(type: new () => Holdable): void {
  definePrimitive(type, (address, { incarnation }) => {
    if (words[address + HOLDER] === incarnation) (objectOf(address) as Holdable).abandon();
  });
}
