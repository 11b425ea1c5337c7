// A task is counted where it starts, and counted off where it ends. With its moves, that says what is on each thread.
import { CACHE_LINE, reals, reserve } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { countersOf } from '../threads/layout.ts';
import { COUNTERS, threadCount } from '../threads/table.ts';
import { BODY, type Task } from './task.ts';

/** Two doubles for each thread: the tasks, and the processes, that have come to it, less those that have left. */
const BALANCES = reserve(MAX_THREADS * CACHE_LINE);
const balanceOf = (thread: number): number => (BALANCES + thread * CACHE_LINE) >> 1;
const BALANCE = balanceOf(THREAD);

export function countMove({ flags }: Task, change: 1 | -1): void {
  reals[BALANCE] += change;
  if (flags & BODY) reals[BALANCE + 1] += change;
}

/** Those in parcels: in a ring, a lane's queue or an inbox. The count is taken without stopping anybody. */
export function countInTransit(): { tasks: number; processes: number } {
  const [tasks, processes] = [0, 1].map((index) => {
    let count = 0;
    for (let thread = 0; thread < threadCount(); thread++) count -= reals[balanceOf(thread) + index];
    return Math.max(count, 0);
  });
  return { tasks, processes };
}

/** Takes what was on a dead worker off its counters, and returns that. */
export function writeOffCounts(thread: number): { tasks: number; processes: number } {
  const [tasks, processes] = [COUNTERS.tasks, COUNTERS.processes].map((counter, index) => {
    const count = reals[countersOf(thread) + counter] + reals[balanceOf(thread) + index];
    reals[countersOf(thread) + counter] -= count;
    return count;
  });
  return { tasks, processes };
}
