// Keeps preemption invisible: rule 6 of the contract.
//
// A task that is preempted between two awaits *holds* its heap, and no other task of that heap runs until it lets go.
// The heaps that the event loop can see count as one, and while that is held the scheduler keeps the loop waiting.
import { SUSPEND } from '../code/frames.ts';
import { Deque } from './deque.ts';
import { reopenQueues } from './run-queues.ts';
import { limitFuel, state } from './state.ts';
import { HOLDING, IN_HEAP, type Task } from './task.ts';
import type { Wait } from './wait-queue.ts';

/** A task that is alone in its heap, unseen by the event loop, needs no such object. */
export class Heap {
  /** Its unfinished tasks, and the callbacks that will become some. */
  members = 0;
  /** How many of those are the runtime's own. */
  chores = 0;
  /** Those that a process has given to promises while the heap was visible, which are not among the members. */
  callbacks = 0;
  holders = 0;
  visible = false;
  readonly blocked = new Deque<Task>();
  blockedSince = 0;
  /** How many tasks last had to wait for it, and the periods that its holder has been given for their sake. */
  lastBlocked = 0;
  overtime = 0;
}

/** On the main thread, the main program's heap. */
export const loopHeap = new Heap();
loopHeap.visible = true;

/** The heap of the code that runs outside tasks: the event loop's, or that of a guest which it is calling back. */
export const outside = { heap: loopHeap };

/** The heap of the code that is running. */
export function currentHeap(): Heap {
  const task = state.current;
  if (task === null) return outside.heap;
  if (task.heap === null) joinHeap(task, new Heap());
  return task.heap as Heap;
}

export function joinHeap(task: Task, heap: Heap): void {
  task.heap = heap;
  task.flags |= IN_HEAP;
  heap.members++;
}

/** The heap whose holders keep this one's tasks from running. */
export const lockOf = (heap: Heap): Heap => (heap.visible ? loopHeap : heap);

export const isAlone = ({ heap }: Task): boolean =>
  heap === null || (heap.members - heap.chores === 1 && heap !== loopHeap);

export function hold(task: Task): void {
  task.flags |= HOLDING;
  lockOf(task.heap as Heap).holders++;
}

export function unblock(lock: Heap): void {
  const { blocked } = lock;
  if (blocked.length > 0) lock.lastBlocked = blocked.length;
  // Ahead of the task that has just let go, which would otherwise hold the heap again before they ran.
  for (let task = blocked.pop(); task !== undefined; task = blocked.pop()) reopenQueues(task).woken.unshift(task);
}

/** The wait of a task that needs its thread's state while another holds it. It keeps its own heap meanwhile. */
export const NEEDING_THREAD: Wait = { reason: "its thread's state", withdraw: () => false, finish: touchThread };

/** The running task is about to use what belongs to its thread: a package, a socket, a per-thread value. */
export function touchThread(): typeof SUSPEND | undefined {
  const task = state.current as Task;
  if (task.heap?.visible === true) return undefined;
  // Such code may run long on little fuel.
  limitFuel(0);
  if (loopHeap.holders === 0) return void exposeCurrentHeap();
  currentHeap();
  task.wait = NEEDING_THREAD;
  loopHeap.blocked.push(task);
  return SUSPEND;
}

/** Plain code in a task is about to hand the event loop a callback into the task's heap. */
export function exposeCurrentHeap(): void {
  const heap = currentHeap();
  if (heap.visible) return;
  heap.visible = state.usesEventLoop = true;
  loopHeap.holders += heap.holders;
  heap.holders = 0;
  unblock(heap);
}
