// Waiting for time to pass.
import { DONE } from '../code/frames.ts';
import { list } from '../heap/builtins.ts';
import { now } from '../platform/clock.ts';
import { yieldToOthers } from '../scheduler/await.ts';
import { defineWaiting, waiting } from '../scheduler/fibers.ts';
import { defineSequel } from '../scheduler/sequels.ts';
import { Alarm, sleepFor } from '../scheduler/timers.ts';
import { NOBODY, type WaitQueue } from '../scheduler/wait-queue.ts';
import { checkDelay, refuse } from './arguments.ts';
import { CLOSED, closedToReceiver, Source } from './channel.ts';
import { definePrimitive } from './primitive.ts';
import { type Chosen, selectAmong } from './select.ts';
import { STEP } from './step.ts';
import type { Receiver } from './types.ts';

export const sleep: (ms: number) => Promise<void> = waiting('sleep', (_self, ms: number) => {
  checkDelay("sleep's delay", ms);
  return sleepFor(ms);
});

/** Lets the other tasks that can run go first. */
export const yieldNow: () => Promise<void> = waiting('yieldNow', yieldToOthers);

const RUNNING = 0;
const SPENT = 1;
const STOPPED = 2;

/**
 * A channel whose values are ticks. Nothing sends them: a receiver looks at the clock, and a thread sets an alarm only
 * while one of its tasks waits. `count` is the number of the last tick taken, modulo 2³².
 */
export class Timer extends Source {
  readonly #start: number;
  readonly #period: number;
  readonly #repeats: boolean;
  #waiters = 0;
  #alarm: Alarm | undefined;

  constructor(start: number, period: number, repeats: boolean) {
    super();
    this.#start = start;
    this.#period = period;
    this.#repeats = repeats;
  }

  get capacity(): number {
    return 1;
  }

  get length(): number {
    this.enter();
    const isDue = this.mode === RUNNING && this.isReady();
    this.leave();
    return isDue ? 1 : 0;
  }

  /** The number of the last tick that has come. */
  #lastTick(): number {
    const elapsed = now() - this.#start;
    return this.#repeats ? Math.floor(elapsed / this.#period) : elapsed >= this.#period ? 1 : 0;
  }

  isReady(): boolean {
    return this.mode === STOPPED || (this.mode === RUNNING && (this.#lastTick() | 0) !== this.count);
  }

  commit(): unknown {
    if (!this.isReady()) return NOBODY;
    if (this.mode === STOPPED) return CLOSED;
    this.#spend();
    return undefined;
  }

  /** As in Go, a slow receiver misses ticks. */
  #spend(): void {
    this.count = this.#lastTick() | 0;
    if (!this.#repeats) this.mode = SPENT;
  }

  override open(): undefined {}

  override countWaiter(change: 1 | -1): void {
    this.#waiters += change;
    this.#setAlarm();
  }

  #setAlarm(): void {
    if (this.#waiters === 0 || this.mode !== RUNNING) {
      this.#alarm?.cancel();
      this.#alarm = undefined;
    } else if (this.#alarm === undefined) {
      const lastTick = this.#lastTick();
      const nextTick = (lastTick | 0) === this.count ? lastTick + 1 : lastTick;
      this.#alarm = new Alarm(this.#start + nextTick * this.#period, () => this.#ring());
    }
  }

  #ring(): void {
    this.#alarm = undefined;
    this.enter();
    if (this.mode === RUNNING && this.isReady() && this.receivers.wakeOne()) this.#spend();
    const isAwaited = !this.receivers.isEmpty;
    this.leave();
    if (isAwaited) this.#setAlarm();
  }

  [STEP](): unknown {
    return asStep(selectAmong(['tick'], [this]), undefined, undefined);
  }

  [Symbol.dispose](): void {
    this.enter();
    this.mode = STOPPED;
    this.receivers.wakeAll(CLOSED);
    this.leave();
  }

  queues(): WaitQueue[] {
    return [this.receivers];
  }

  override seed(): unknown[] {
    return [this.#start, this.#period, this.#repeats];
  }
}

const afterTick = defineSequel((_a, _b, result) => {
  if ((result as Chosen).closed) throw closedToReceiver();
});

const asStep = defineSequel((_a, _b, result) => ((result as Chosen).closed ? DONE : undefined));

definePrimitive(Timer);
// A frame holds it for `using`.
list('heddle:Timer:dispose', Timer.prototype[Symbol.dispose]);
defineWaiting(Timer, 'recv', (timer) => afterTick(selectAmong(['tick'], [timer]), undefined, undefined));

/** A channel that gives one value, once the time has passed. */
export function after(ms: number): Receiver<void> {
  checkDelay("after's delay", ms);
  return new Timer(now(), Math.max(ms, 0), false) as Receiver<void>;
}

/** A channel that gives a value each period. Disposing of it closes it. */
export function ticker(ms: number): Receiver<void> & Disposable {
  if (typeof ms !== 'number' || !(ms > 0)) refuse("A ticker's period", 'a positive number of milliseconds', ms);
  return new Timer(now(), ms, true) as Receiver<void> & Disposable;
}
