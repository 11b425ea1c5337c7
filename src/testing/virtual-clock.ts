// A simulation's time, and Node's timers as they run by it.
import { AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import type { Clock } from '../platform/clock.ts';
import { MAX_DELAY } from '../scheduler/idle.ts';

/** Midnight UTC on 1 January 2000, as in Go's synctest. */
const EPOCH = 946_684_800_000;
/** Computing takes no time, until this much fuel has been spent without a pause. It then counts as so many milliseconds. */
const LONG_WORK = 10_000_000;
const LONG_WORK_MS = 10;
/** So that code which is not compiled can spin until a time has come. */
const READING_FUEL = 100;

type Callback = (...args: unknown[]) => unknown;

/** It stands in for both a Timeout and an Immediate. */
export class VirtualTimer {
  deadline = 0;
  /** It is an interval, or another timer or Heddle has set it. So there may be no end of such timers. */
  isRoutine = false;
  readonly #clock: VirtualClock;
  readonly #id: number;
  readonly #callback: Callback;
  readonly #args: unknown[];
  readonly #delay: number;
  readonly #repeats: boolean;
  readonly #scope = new AsyncResource('HeddleTimer');
  #hasRef = true;
  #isClosed = false;

  constructor(clock: VirtualClock, callback: unknown, args: unknown[], delay: number, repeats: boolean) {
    if (typeof callback !== 'function')
      throw new TypeError(`A timer's callback must be a function, not ${inspect(callback)}`);
    this.#clock = clock;
    this.#id = ++clock.lastId;
    this.#callback = callback as Callback;
    this.#args = args;
    this.#delay = delay;
    this.#repeats = repeats;
    this.refresh();
  }

  fire(): void {
    if (this.#repeats) this.refresh();
    else this.#clock.byId.delete(this.#id);
    this.#clock.isFiring = true;
    try {
      this.#scope.runInAsyncScope(this.#callback, this, ...this.#args);
    } finally {
      this.#clock.isFiring = false;
    }
  }

  refresh(): this {
    if (this.#isClosed) return this;
    this.#clock.remove(this);
    this.deadline = this.#clock.time + this.#delay;
    this.isRoutine = this.#repeats || this.#clock.isFiring;
    this.#clock.add(this);
    return this;
  }

  close(): this {
    this.#isClosed = true;
    this.#clock.remove(this);
    this.#clock.byId.delete(this.#id);
    return this;
  }

  hasRef(): boolean {
    return this.#hasRef;
  }

  ref(): this {
    this.#hasRef = true;
    return this;
  }

  unref(): this {
    this.#hasRef = false;
    return this;
  }

  [Symbol.toPrimitive](): number {
    this.#clock.byId.set(this.#id, this);
    return this.#id;
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

export class VirtualClock implements Clock {
  time = 0;
  isFiring = false;
  /** Far above those of Node's own timers. */
  lastId = 2 ** 40;
  /** The timers that have been turned into numbers. */
  readonly byId = new Map<number, VirtualTimer>();
  /** The next to fire is last. Those with one deadline fire in the order in which they were set. */
  readonly #timers: VirtualTimer[] = [];
  #work = 0;

  readonly now = (): number => this.time;
  readonly startTimer = ((callback: unknown, delay: unknown, ...args: unknown[]) =>
    Object.assign(this.setTimer(callback, args, delay, false), { isRoutine: true })) as unknown as Clock['startTimer'];

  /** For the program. */
  read(): number {
    this.spend(READING_FUEL);
    return this.time;
  }

  readDate(): number {
    return EPOCH + Math.floor(this.read());
  }

  spend(fuel: number): void {
    this.#work += fuel;
    if (this.#work >= LONG_WORK) this.advanceTo(this.time + LONG_WORK_MS);
  }

  advanceTo(time: number): void {
    this.time = Math.max(time, this.time);
    this.#work = 0;
  }

  /** As in Node, a delay out of range is 1. */
  setTimer(callback: unknown, args: unknown[], delay: unknown, repeats: boolean): VirtualTimer {
    const ms = Math.trunc(Number(delay));
    return new VirtualTimer(this, callback, args, ms >= 1 && ms <= MAX_DELAY ? ms : 1, repeats);
  }

  setImmediate(callback: unknown, args: unknown[]): VirtualTimer {
    return new VirtualTimer(this, callback, args, 0, false);
  }

  /** The first index whose timer is due by the time. */
  #indexFor(time: number): number {
    let [low, high] = [0, this.#timers.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#timers[middle].deadline > time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  add(timer: VirtualTimer): void {
    this.#timers.splice(this.#indexFor(timer.deadline), 0, timer);
  }

  remove(timer: VirtualTimer): void {
    const timers = this.#timers;
    for (let index = this.#indexFor(timer.deadline); timers[index]?.deadline === timer.deadline; index++)
      if (timers[index] === timer) return void timers.splice(index, 1);
  }

  get nextDeadline(): number {
    return this.#timers.at(-1)?.deadline ?? Number.POSITIVE_INFINITY;
  }

  /** A timeout with no ref counts, because what it guards would keep a real program running. */
  get isAlive(): boolean {
    return this.#timers.some((timer) => timer.hasRef() || !timer.isRoutine);
  }

  /** Takes out the first timer, if it is due. */
  takeDue(): VirtualTimer | undefined {
    return this.nextDeadline <= this.time ? this.#timers.pop() : undefined;
  }
}
