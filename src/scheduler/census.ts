import type { Deque } from './deque.ts';
import { hasHandlesAway } from './migration.ts';
import { contenders, runnableCount } from './run-queues.ts';
import { DONE, type Task } from './task.ts';
import { WaitQueue } from './wait-queue.ts';

const listOf = (queue: Deque<Task>): Task[] => Array.from({ length: queue.length }, (_, index) => queue.at(index));

/** This thread's tasks, but for those that wait their turn in a heap. Call it while none is running. */
export function allTasks(): Task[] {
  const runnable = contenders.flatMap((queues) => {
    queues.demoteNext();
    return [queues.woken, queues.fresh, queues.arrived, queues.preempted].flatMap(listOf);
  });
  return [...WaitQueue.parkedTasks(), ...runnable].filter(({ flags }) => (flags & DONE) === 0);
}

/** Whether any task but the running one lives here, or will send its outcome here. */
export const hasTasks = (): boolean => runnableCount() > 0 || hasHandlesAway() || WaitQueue.hasWaiters();
