// Finds this thread's tasks. There is no list of them, so that starting and parking one need keep none.
import type { Deque } from './deque.ts';
import { type Heap, loopHeap } from './heaps.ts';
import { hasHandlesAway } from './migration.ts';
import { contenders, runnableCount } from './run-queues.ts';
import { state } from './state.ts';
import { AWAY, DONE, HOLDING, PARKED, RETURNED, type Task } from './task.ts';
import { WaitQueue } from './wait-queue.ts';

/** A `blocked` task could run, but another holds its heap. A `held` one has not started, by its scope's limit. */
export type TaskState = 'running' | 'runnable' | 'blocked' | 'held' | 'parked';
export type TaskVisitor = (task: Task, state: TaskState) => void;

/** The running task, and those below it on the native stack: an async call runs there until its first await. */
export function runningTasks(): Task[] {
  const tasks: Task[] = [];
  for (let task = state.current; task !== null; task = task.extras?.below ?? null) tasks.push(task);
  return tasks;
}

/** Visits each task and fiber once, and changes nothing. It takes no memory for each. */
export function forEachTask(visitor: TaskVisitor): void {
  const heldHeaps = new Set<Heap>([loopHeap]);
  function visit(task: Task, state: TaskState): void {
    if (task.flags & (DONE | RETURNED | AWAY)) return;
    visitor(task, state);
    if (task.heap !== null && (task.flags & HOLDING || state === 'running')) heldHeaps.add(task.heap);
    if (task.extras?.caller) visit(task.extras.caller, 'blocked');
  }
  function visitAll(queue: Deque<Task>, state: TaskState): void {
    for (let index = 0; index < queue.length; index++) visit(queue.at(index), state);
  }
  for (const task of runningTasks()) visit(task, 'running');
  for (const { next, woken, fresh, arrived, preempted } of contenders) {
    if (next !== null) visit(next, 'runnable');
    for (const queue of [woken, fresh, arrived, preempted]) visitAll(queue, 'runnable');
  }
  for (const { blocked } of heldHeaps) visitAll(blocked, 'blocked');
  WaitQueue.forEachWaiter(({ waitingTask: task, isExtra }) => {
    if (task === undefined || isExtra || (task.flags & PARKED) === 0) return;
    visit(task, 'parked');
    if (task.wait?.heldBack) visitAll(task.wait.heldBack, 'held');
  });
}

/** Those that are in one of the states. */
export function tasksThatAre(...states: TaskState[]): Task[] {
  const tasks: Task[] = [];
  forEachTask((task, state) => states.includes(state) && tasks.push(task));
  return tasks;
}

/** This thread's tasks, but for those that are running or wait their turn in a heap or a scope. */
export const allTasks = (): Task[] => tasksThatAre('parked', 'runnable');

/** Whether any task but the running one lives here, or will send its outcome here. */
export const hasTasks = (): boolean => runnableCount() > 0 || hasHandlesAway() || WaitQueue.hasWaiters();
