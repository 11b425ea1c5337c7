// This processor's private queues, in the order in which it serves them.
import { Deque } from './deque.ts';
import { wakeScheduler } from './processor.ts';
import { state } from './state.ts';
import { OUTSIDE, type Task } from './task.ts';

/** Go's `runnext`: the task that the running one woke last. It inherits the slice. */
const slot: { next: Task | null } = { next: null };
export const woken = new Deque<Task>();
/** Started by a task on this thread. Newest first, which keeps a fork-join tree small. */
export const fresh = new Deque<Task>();
/** Started outside any task, or brought from another thread. */
export const arrived = new Deque<Task>();
export const preempted = new Deque<Task>();

export function ready(task: Task): void {
  if (slot.next === null && state.current !== null && state.awake === true) slot.next = task;
  else readySlowly(task);
}

function readySlowly(task: Task): void {
  if (state.current === null || state.current.flags & OUTSIDE) return enqueue(woken, task);
  demoteNext();
  slot.next = task;
}

export function enqueue(queue: Deque<Task>, task: Task): void {
  queue.push(task);
  if (state.awake === false) wakeScheduler();
}

export function nextTask(): Task | undefined {
  const task = slot.next;
  if (task === null) return woken.length > 0 ? woken.shift() : fresh.length > 0 ? fresh.pop() : nextOfTheRest();
  slot.next = null;
  return task;
}

const nextOfTheRest = (): Task | undefined => arrived.shift() ?? preempted.shift();

/** Ends the privilege of `runnext`. */
export function demoteNext(): void {
  if (slot.next !== null) woken.push(slot.next);
  slot.next = null;
}

export const runnableCount = (): number =>
  (slot.next === null ? 0 : 1) + woken.length + fresh.length + arrived.length + preempted.length;

/** A task that starts others waits while this many have not started, for up to `PATIENCE` slices. */
export const CROWD = 1000;
const PATIENCE = 40;
const LOWER_QUEUES = [fresh, arrived, preempted];
let turns = 0;
let lastServed = 0;

/** Once a slice, the oldest task of one of the lower queues joins the woken ones, so that none starves. */
export function giveOldestATurn(): void {
  demoteNext();
  turns++;
  for (let i = 1; i <= LOWER_QUEUES.length; i++) {
    const index = (lastServed + i) % LOWER_QUEUES.length;
    const task = LOWER_QUEUES[index].peek();
    const addsToCrowd = fresh.length > CROWD && task?.profile.forks && LOWER_QUEUES[index] === preempted;
    if (!task || (addsToCrowd && turns % PATIENCE !== 0)) continue;
    woken.push(LOWER_QUEUES[index].shift() as Task);
    lastServed = index;
    return;
  }
}
