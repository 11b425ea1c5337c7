// This thread's timers. Those that are due in the same tick share one wait queue, so a million sleepers cost a few
// thousand entries in the heap of deadlines.
import { wakeUp } from './idle.ts';
import { WaitQueue } from './wait-queue.ts';

const TICKS_PER_MS = 16;
/** Longer delays round up to a whole millisecond, which bounds the queues that cancelled timers leave behind. */
const FINE_DELAY = 128;

const queues = new Map<number, WaitQueue>();
/** A binary min-heap of the keys of `queues`. */
const ticks: number[] = [];

/** The queue that is woken at the deadline, and never before. */
export function timerQueue(deadline: number, delay: number): WaitQueue {
  const tick = delay < FINE_DELAY ? Math.ceil(deadline * TICKS_PER_MS) : Math.ceil(deadline) * TICKS_PER_MS;
  // Code outside tasks may be the caller. The scheduler sets the event loop's alarm as it goes idle again.
  wakeUp();
  let queue = queues.get(tick);
  if (queue === undefined) {
    queue = new WaitQueue('a timer', null);
    if (tick === Number.POSITIVE_INFINITY) return queue;
    queues.set(tick, queue);
    let index = ticks.length;
    for (; index > 0 && ticks[(index - 1) >> 1] > tick; index = (index - 1) >> 1)
      ticks[index] = ticks[(index - 1) >> 1];
    ticks[index] = tick;
  }
  return queue;
}

export function fireTimers(time: number): void {
  while (ticks.length > 0 && ticks[0] <= time * TICKS_PER_MS) takeFirst().wakeAll();
}

/** Infinity if nobody waits for a timer. */
export function nextDeadline(): number {
  while (ticks.length > 0 && queues.get(ticks[0])?.isEmpty) takeFirst();
  return ticks.length > 0 ? ticks[0] / TICKS_PER_MS : Number.POSITIVE_INFINITY;
}

function takeFirst(): WaitQueue {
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
