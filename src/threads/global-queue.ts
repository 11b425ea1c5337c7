// A queue of parcels that any thread adds to and takes from, under a lock.
import { load, store } from '../platform/atomics.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { LIST_WORDS, listLength, listPush, listShift, listUnshift } from './shared-list.ts';

const LOCK = 0;
/** The list's length, for a look without the lock. */
const LENGTH = 1;
const LIST = 2;

export class GlobalQueue {
  static readonly WORDS = LIST + LIST_WORDS;
  readonly #address: number;

  constructor(address: number) {
    this.#address = address;
  }

  get isEmpty(): boolean {
    return this.length === 0;
  }

  get length(): number {
    return load(this.#address + LENGTH);
  }

  /** Returns the new length. */
  push(parcels: number[], atFront = false): number {
    lock(this.#address + LOCK);
    for (const parcel of parcels) (atFront ? listUnshift : listPush)(this.#address + LIST, parcel);
    return this.#unlock();
  }

  /** One share among `sharers`, rounded up, and at most `most`. */
  take(sharers: number, most = Number.POSITIVE_INFINITY): number[] {
    const parcels: number[] = [];
    if (this.isEmpty) return parcels;
    lock(this.#address + LOCK);
    const count = Math.min(Math.ceil(listLength(this.#address + LIST) / sharers), most);
    while (parcels.length < count) parcels.push(listShift(this.#address + LIST));
    this.#unlock();
    return parcels;
  }

  #unlock(): number {
    const length = listLength(this.#address + LIST);
    store(this.#address + LENGTH, length);
    unlock(this.#address + LOCK);
    return length;
  }
}
