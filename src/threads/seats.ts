// Numbers for this thread's objects, by which shared memory can name them.
// A Map would do, but each table that it outgrows points to the next, so one old table makes V8 promote them all.
import { samplePlaces } from '../platform/random.ts';

export class Seats<T> {
  private readonly items: (T | undefined)[] = [];
  private readonly vacant: number[] = [];

  get size(): number {
    return this.items.length - this.vacant.length;
  }

  /** Every seat is below this. */
  get end(): number {
    return this.items.length;
  }

  add(item: T): number {
    const seat = this.vacant.pop() ?? this.items.length;
    this.items[seat] = item;
    return seat;
  }

  at(seat: number): T {
    return this.items[seat] as T;
  }

  take(seat: number): T {
    const item = this.items[seat] as T;
    this.items[seat] = undefined;
    this.vacant.push(seat);
    return item;
  }

  /** An empty seat stays taken. */
  put(seat: number, item: T | undefined): void {
    this.items[seat] = item;
  }

  sample(count: number): T[] {
    return samplePlaces(this.items.length, count)
      .map((seat) => this.items[seat])
      .filter((item) => item !== undefined);
  }

  forEach(visit: (item: T) => void): void {
    for (const item of this.items) if (item !== undefined) visit(item);
  }

  all(): T[] {
    return this.items.filter((item) => item !== undefined);
  }
}
