// What a task inherits from the one that starts it, beside its task-locals: its process, priority and group.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { Handle } from '../heap/handle.ts';
import type { Heap } from './heaps.ts';
import type { RunQueues } from './run-queues.ts';
import { state } from './state.ts';
import type { Task } from './task.ts';

/** A process that Node's own objects call back, such as a request's. It may end before those are done with it. */
export interface Guest {
  readonly isStopping: boolean;
  /** Code that still has its context then counts as the thread's own. */
  readonly hasEnded: boolean;
  /** It has been killed or has timed out, so such code is ended if it sticks. */
  readonly isCondemned: boolean;
  readonly heap: Heap;
  callBack(run: () => unknown): unknown;
}

/** A process, as the scheduler sees it on any thread. */
export interface Owner extends Handle {
  /** Set only on the thread that it is a guest of. */
  readonly guest: Guest | null;
  /** The task has begun on this thread. It may leave, but its handle stays. */
  adopt(task: Task): void;
  release(task: Task): void;
  /** Nobody awaits the error. */
  fail(error: unknown): void;
  /** The same, when the program is ending anyway. */
  report(error: unknown): void;
  // These are about the task that runs the process's body, and are called on its thread.
  bodyArgument(): unknown;
  onBodyCancelled(reason: unknown): void;
  onBodyEnded(body: Task, outcome: unknown): void;
  /** What must move with the body's heap, or nothing if the process cannot move now or has too many messages. */
  belongings(maxMessages: number): unknown;
  depart(): void;
  arrive(body: Task, belongings: unknown): void;
  /** The body has come from another thread, new or not. */
  afterArrival(): void;
  kill(): void;
}

/** Tasks of the main program at normal priority have none. */
export class Context {
  readonly process: Owner | null;
  readonly queues: RunQueues;

  constructor(process: Owner | null, queues: RunQueues) {
    this.process = process;
    this.queues = queues;
    if (process !== null) state.hasProcesses = true;
  }
}

/** For a process's callbacks, which run outside tasks. Made on first use, because it slows every promise. */
let storage: AsyncLocalStorage<Context> | undefined;

export const currentContext = (): Context | null =>
  state.current === null ? callbackContext() : state.current.context;

function callbackContext(): Context | null {
  const context = storage?.getStore() ?? null;
  return context?.process?.guest?.hasEnded === true ? null : context;
}

/** The process whose code is running, even if it has ended. */
export const processOfCode = (): Owner | null | undefined =>
  (state.current === null ? storage?.getStore() : state.current.context)?.process;

/** Runs `body` as code of no process. */
export function outsideContext<R>(body: () => R): R {
  const task = state.current;
  const context = task?.context ?? null;
  if (task !== null && context !== null) task.context = new Context(null, context.queues);
  try {
    return storage === undefined ? body() : storage.exit(body);
  } finally {
    if (task !== null) task.context = context;
  }
}

export function inContext<R>(context: Context, body: () => R): R {
  storage ??= new AsyncLocalStorage();
  return storage.run(context, body);
}
