// This thread's timers. Those that are due in the same tick share one wait queue, so a million sleepers cost a few
// thousand entries in the heap of deadlines.
import type { Frame } from '../code/frames.ts';
import { now, setTimeout } from '../platform/clock.ts';
import { throwIfCancelled } from './cancel.ts';
import { MAX_DELAY, wakeUp } from './idle.ts';
import { Deadline, defineRepeat } from './repeat.ts';
import type { Task } from './task.ts';
import { Listener, type Waiter, WaitQueue } from './wait-queue.ts';

const TICKS_PER_MS = 16;
/** Longer delays round up to a whole millisecond, which bounds the queues that cancelled timers leave behind. */
const FINE_DELAY = 128;

class TimerQueue extends WaitQueue {
  readonly tick: number;

  constructor(tick: number) {
    super('a timer', null);
    this.tick = tick;
  }

  /** Only a task that sleeps has the queue itself as its wait. */
  override repeat(task: Task): Frame {
    return sleepAgain(task, new Deadline(this.tick / TICKS_PER_MS - now()));
  }
}

export function sleepFor(ms: number): unknown {
  throwIfCancelled();
  return timerQueue(now() + Math.max(ms, 0), ms).park(undefined);
}

const sleepAgain = defineRepeat(({ timeLeft }: Deadline) => sleepFor(timeLeft));

/** The timers that are set by one clock. */
export class Timeline {
  readonly queues = new Map<number, WaitQueue>();
  /** A binary min-heap of the keys of `queues`. */
  readonly ticks: number[] = [];
  /** These are rare, and are left to the event loop. One for each tenth of the delay is close enough. */
  readonly weakQueues = new Map<number, WaitQueue>();
  longArmedAt = Number.NEGATIVE_INFINITY;
}

let timeline = new Timeline();

/** For a simulation, just before it changes the clock. Returns the timeline that was in use. */
export function swapTimeline(next: Timeline): Timeline {
  const old = timeline;
  arm(unarmed, now());
  arm(unarmedLong, now());
  timeline = next;
  return old;
}

/** The queue that is woken at the deadline, and never before. */
function timerQueue(deadline: number, delay: number): WaitQueue {
  const tick = delay < FINE_DELAY ? Math.ceil(deadline * TICKS_PER_MS) : Math.ceil(deadline) * TICKS_PER_MS;
  // Code outside tasks may be the caller. The scheduler sets the event loop's alarm as it goes idle again.
  wakeUp();
  const { queues, ticks } = timeline;
  let queue = queues.get(tick);
  if (queue === undefined) {
    queue = new TimerQueue(tick);
    if (tick === Number.POSITIVE_INFINITY) return queue;
    queues.set(tick, queue);
    let index = ticks.length;
    for (; index > 0 && ticks[(index - 1) >> 1] > tick; index = (index - 1) >> 1)
      ticks[index] = ticks[(index - 1) >> 1];
    ticks[index] = tick;
  }
  return queue;
}

/** Calls back at a deadline. It keeps the program alive until then. */
export class Alarm extends Listener {
  readonly #queue: WaitQueue;

  constructor(deadline: number, ring: () => void) {
    super(ring);
    this.#queue = timerQueue(Math.max(deadline, 0), deadline - now());
    this.#queue.add(this, undefined);
  }

  cancel(): void {
    this.#queue.remove(this);
  }
}

/** The time limit of a task's wait. Most waits are over before it matters. */
export abstract class Timeout implements Waiter {
  next: Waiter | null = null;
  previous: Waiter | null = null;
  value: unknown = undefined;
  timerQueue: WaitQueue | null = null;
  /** It does not keep the program alive. */
  isWeak = false;
  /** Once it is armed. */
  deadline: number | undefined = undefined;
  readonly waitingTask: Task;
  readonly delay: number;

  constructor(task: Task, delay: number) {
    this.waitingTask = task;
    this.delay = delay;
  }

  get timeLeft(): number {
    return this.deadline === undefined ? this.delay : this.deadline - now();
  }

  /** The time is up. */
  abstract wake(): void;

  accept(): boolean {
    this.wake();
    return true;
  }

  sharedClaim(): number {
    return 0;
  }

  disarm(): void {
    this.timerQueue?.remove(this);
  }
}

const unarmed = new WaitQueue('a timer', null);
/** A timeout of a second or more is armed up to a millisecond late, by when most have been withdrawn. */
const unarmedLong = new WaitQueue('a timer', null);
const LONG_DELAY = 1000;
/** Those with no limit, which need no arming. They are in a queue so that their tasks can be found. */
const endless = new WaitQueue('a timer', null);

/** The delay counts from the scheduler's next look at the clock, which spares a look here. */
export function setTimeoutLazily(timeout: Timeout): void {
  wakeUp();
  const { delay } = timeout;
  timeout.timerQueue = delay < LONG_DELAY ? unarmed : delay < Number.POSITIVE_INFINITY ? unarmedLong : endless;
  timeout.timerQueue.add(timeout, undefined);
}

function weakTimerQueue(deadline: number, delay: number): WaitQueue {
  if (delay > MAX_DELAY / 2) return new WaitQueue('a timer', null);
  const { weakQueues } = timeline;
  const step = 2 ** Math.max(Math.floor(Math.log2(delay / 10)) || 0, 0);
  const time = Math.ceil(deadline / step) * step;
  if (!weakQueues.has(time)) {
    weakQueues.set(time, new WaitQueue('a timer', null));
    const ring = (): void => {
      weakQueues.get(time)?.wakeAll();
      weakQueues.delete(time);
    };
    // Node's timers may ring up to a millisecond early.
    setTimeout(ring, time - now() + 1).unref();
  }
  return weakQueues.get(time) as WaitQueue;
}

function arm(waiting: WaitQueue, time: number): void {
  for (let first = waiting.first(); first !== null; first = waiting.first()) {
    const timeout = first as Timeout;
    waiting.remove(timeout);
    timeout.deadline = time + Math.max(timeout.delay, 0);
    timeout.timerQueue = (timeout.isWeak ? weakTimerQueue : timerQueue)(timeout.deadline, timeout.delay);
    timeout.timerQueue.add(timeout, undefined);
  }
}

export function fireTimers(time: number): void {
  if (!unarmed.isEmpty) arm(unarmed, time);
  if (!unarmedLong.isEmpty && time - timeline.longArmedAt > 1) {
    timeline.longArmedAt = time;
    arm(unarmedLong, time);
  }
  const { ticks } = timeline;
  while (ticks.length > 0 && ticks[0] <= time * TICKS_PER_MS) takeFirst().wakeAll();
}

/** Infinity if nobody waits for a timer. */
export function nextDeadline(): number {
  if (!unarmedLong.isEmpty) arm(unarmedLong, now());
  const { queues, ticks } = timeline;
  while (ticks.length > 0 && queues.get(ticks[0])?.isEmpty) takeFirst();
  return ticks.length > 0 ? ticks[0] / TICKS_PER_MS : Number.POSITIVE_INFINITY;
}

function takeFirst(): WaitQueue {
  const { queues, ticks } = timeline;
  const queue = queues.get(ticks[0]) as WaitQueue;
  queues.delete(ticks[0]);
  const last = ticks.pop() as number;
  let index = 0;
  for (let child = 1; child < ticks.length; child = 2 * index + 1) {
    if (child + 1 < ticks.length && ticks[child + 1] < ticks[child]) child++;
    if (ticks[child] >= last) break;
    ticks[index] = ticks[child];
    index = child;
  }
  if (ticks.length > 0) ticks[index] = last;
  return queue;
}
