// What a worker does before a task first uses a package or its thread's state. The task keeps its own heap meanwhile.
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { SUSPEND } from '../code/frames.ts';
import { importAwaiting } from '../heap/packages.ts';
import type { Owner } from '../scheduler/context.ts';
import { currentHeap, Heap, NEEDING_THREAD, touchThread, unblock } from '../scheduler/heaps.ts';
import { wakeUp } from '../scheduler/idle.ts';
import { openQueues } from '../scheduler/run-queues.ts';
import { state } from '../scheduler/state.ts';
import type { Task } from '../scheduler/task.ts';

/**
 * Follows a process into a package's timers and promises, to say whose error one of theirs is. It decides nothing else,
 * because a pool's callback runs in the context of whoever opened the connection.
 */
const callers = new AsyncLocalStorage<Owner | undefined>();

export const processBehindCallback = (): Owner | undefined => callers.getStore();

/** What `body` starts is the thread's. */
export const outsideProcesses = <R>(body: () => R): R =>
  callers.getStore() === undefined ? body() : callers.run(undefined, body);

export function touchOnWorker(): typeof SUSPEND | undefined {
  const task = state.current as Task;
  const owner = task.context?.process;
  if (!owner || task.extras?.resource !== undefined) return touchThread();
  task.more.resource = callers.run(owner, () => new AsyncResource('HeddleProcess'));
  // A package with a top-level `await` cannot be loaded in mid-call, nor while a heap holds the event loop.
  const importing = currentHeap().visible ? undefined : importAwaiting();
  // The scheduler enters the resource when it next runs the task.
  task.wait = NEEDING_THREAD;
  if (importing === undefined) openQueues(task).woken.unshift(task);
  else {
    const gate = new Heap();
    gate.blocked.push(task);
    importing.then(() => {
      unblock(gate);
      wakeUp();
    });
  }
  return SUSPEND;
}
