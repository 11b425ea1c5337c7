import type { Task } from './task.ts';

/** What this thread's compiled code and scheduler share. */
export const state = {
  /** Compiled code spends it, and suspends when it runs out. */
  fuel: 0,
  /** The fuel given out in this period. */
  granted: 0,
  /** Channel and lock operations in this period. */
  operations: 0,
  /** Tasks started in this period. */
  spawns: 0,
  /** So many tasks may become runnable before one is timed. */
  untilTimed: 0,
  current: null as Task | null,
  /** The current task must stop at its next `await`, even one with nothing to wait for. */
  mustYield: false,
  /** The scheduler is running, or has asked the event loop to run it. */
  awake: false,
  /** Promise callbacks are due, which run only once the scheduler returns. */
  promisesDue: false,
  /** Code outside tasks has woken the scheduler, by making a task runnable. */
  isCalledByPlainCode: false,
  /** A task of some process has been on this thread. */
  hasProcesses: false,
  /** A task has given this thread's event loop a callback, or has awaited a promise. */
  usesEventLoop: false,
};

/** What a simulation, while it has this thread, does in the scheduler's place. */
export interface Simulator {
  /** The running task has come to an `await` that need not wait. */
  switchesAtAwait(): boolean;
  /** An async call, or a wait of plain code, has not finished at once. */
  track(fiber: Task): void;
  /** Fails it for a call that is real I/O, and throws. */
  refuse(call: string): never;
  /** Gets the report of a crash, which is due unless the process is joined. */
  report(text: string, isDue: () => boolean): void;
}

export const simulation = {
  current: null as Simulator | null,
  /** One has begun and not ended. It lets the event loop turn now and then, but not the scheduler. */
  isUnderWay: false,
  /** The event loop has yet to make a call of the scheduler that was asked for before the simulation. */
  isSchedulerDue: false,
};

/** Takes back fuel beyond the limit, without counting it as spent. */
export function limitFuel(limit: number): void {
  if (state.fuel <= limit) return;
  state.granted -= state.fuel - limit;
  state.fuel = limit;
}
