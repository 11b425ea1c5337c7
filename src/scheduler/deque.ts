const INITIAL_CAPACITY = 16;
const KEPT_CAPACITY = 2 ** 14;

/** A double-ended queue in a growing ring. Taking from an empty one gives `undefined`. */
export class Deque<T> {
  length = 0;
  #items: (T | undefined)[] = new Array(INITIAL_CAPACITY).fill(undefined);
  #first = 0;

  push(item: T): void {
    if (this.length === this.#items.length) this.#resize(2 * this.length);
    this.#items[(this.#first + this.length++) & (this.#items.length - 1)] = item;
  }

  unshift(item: T): void {
    if (this.length === this.#items.length) this.#resize(2 * this.length);
    this.#first = (this.#first - 1) & (this.#items.length - 1);
    this.#items[this.#first] = item;
    this.length++;
  }

  pop(): T | undefined {
    return this.length === 0 ? undefined : this.#take((this.#first + --this.length) & (this.#items.length - 1));
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const index = this.#first;
    this.#first = (index + 1) & (this.#items.length - 1);
    this.length--;
    return this.#take(index);
  }

  peek(): T | undefined {
    return this.#items[this.#first];
  }

  #take(index: number): T | undefined {
    const item = this.#items[index];
    this.#items[index] = undefined;
    if (this.length === 0 && this.#items.length > KEPT_CAPACITY) this.#resize(INITIAL_CAPACITY);
    return item;
  }

  #resize(capacity: number): void {
    const items = new Array(capacity).fill(undefined);
    for (let i = 0; i < this.length; i++) items[i] = this.#items[(this.#first + i) & (this.#items.length - 1)];
    this.#items = items;
    this.#first = 0;
  }
}
