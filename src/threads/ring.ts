// A processor's shared run queue: a ring of parcels that only its owner adds to, and that any thread takes from.
// HEAD and TAIL only grow, and wrap around at 32 bits.
import { compareAndSwap, load, store } from '../platform/atomics.ts';
import { CACHE_LINE } from '../platform/region.ts';

/** Advanced by compare-and-swap, after the slots have been read. Pairs with the owner's load in `push`. */
const HEAD = 0;
/** Stored by the owner, after the slot. Pairs with the load in `takeHalf`. */
const TAIL = 1;
const SLOTS = CACHE_LINE;

export class Ring {
  readonly #address: number;
  readonly #capacity: number;

  static wordsFor(capacity: number): number {
    return SLOTS + capacity;
  }

  /** The capacity is a power of two. */
  constructor(address: number, capacity: number) {
    this.#address = address;
    this.#capacity = capacity;
  }

  get isEmpty(): boolean {
    return load(this.#address + HEAD) === load(this.#address + TAIL);
  }

  /** For the owner only. False if the ring is full. */
  push(parcel: number): boolean {
    const tail = load(this.#address + TAIL);
    if (((tail - load(this.#address + HEAD)) | 0) >= this.#capacity) return false;
    store(this.#slot(tail), parcel);
    store(this.#address + TAIL, (tail + 1) | 0);
    return true;
  }

  /** The oldest half, rounded up, or a smaller share if there are more than two `sharers`. */
  takeHalf(sharers = 2): number[] {
    for (;;) {
      const head = load(this.#address + HEAD);
      const length = (load(this.#address + TAIL) - head) | 0;
      // Others moved both ends between the two loads.
      if (length > this.#capacity) continue;
      const parcels: number[] = [];
      for (let i = 0; i < length / Math.max(sharers, 2); i++) parcels.push(load(this.#slot(head + i)));
      if (length === 0 || compareAndSwap(this.#address + HEAD, head, (head + parcels.length) | 0)) return parcels;
    }
  }

  #slot(position: number): number {
    return this.#address + SLOTS + (position & (this.#capacity - 1));
  }
}
