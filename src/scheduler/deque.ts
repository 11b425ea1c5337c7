const INITIAL_CAPACITY = 16;
const KEPT_CAPACITY = 2 ** 14;

/** A double-ended queue in a growing ring. Taking from an empty one gives `undefined`. */
export class Deque<T> {
  length = 0;
  private items: (T | undefined)[] = new Array(INITIAL_CAPACITY);
  /** The capacity, less one. */
  private mask = INITIAL_CAPACITY - 1;
  private first = 0;

  push(item: T): void {
    if (this.length > this.mask) this.resize(2 * this.length);
    this.items[(this.first + this.length++) & this.mask] = item;
  }

  unshift(item: T): void {
    if (this.length > this.mask) this.resize(2 * this.length);
    this.first = (this.first - 1) & this.mask;
    this.items[this.first] = item;
    this.length++;
  }

  pop(): T | undefined {
    return this.length === 0 ? undefined : this.take((this.first + --this.length) & this.mask);
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const index = this.first;
    this.first = (index + 1) & this.mask;
    this.length--;
    return this.take(index);
  }

  at(index: number): T {
    return this.items[(this.first + index) & this.mask] as T;
  }

  /** It takes time in proportion to the index. */
  removeAt(index: number): T {
    const item = this.at(index);
    for (let i = index; i > 0; i--) this.items[(this.first + i) & this.mask] = this.at(i - 1);
    this.shift();
    return item;
  }

  peek(): T | undefined {
    return this.items[this.first];
  }

  private take(index: number): T | undefined {
    const item = this.items[index];
    this.items[index] = undefined;
    if (this.length === 0 && this.mask > KEPT_CAPACITY) this.resize(INITIAL_CAPACITY);
    return item;
  }

  private resize(capacity: number): void {
    const items: (T | undefined)[] = new Array(capacity);
    for (let i = 0; i < this.length; i++) items[i] = this.items[(this.first + i) & this.mask];
    this.items = items;
    this.mask = capacity - 1;
    this.first = 0;
  }
}
