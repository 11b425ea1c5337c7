// How a task ends, and who hears of it.
//
// A failure that nobody awaits ends the program, but only once nobody *can* await it: otherwise whether a task failed
// before or after its parent reached the `await` would decide the result.

import type { Frame } from '../code/frames.ts';
import { Cancelled } from '../errors.ts';
import { copy } from '../heap/copy.ts';
import { consume, packAwaited, packOrExcuse } from '../heap/pack.ts';
import { isLackOfRoom } from '../platform/allocator.ts';
import { THREAD } from '../platform/settings.ts';
import { defineMessage } from '../threads/inbox.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { throwIfCancelled } from './cancel.ts';
import type { Owner } from './context.ts';
import { isObservedElsewhere, isSharedElsewhere, observeFuture, publishOutcome, shareFuture } from './futures.ts';
import { type Heap, loopHeap } from './heaps.ts';
import { sendOutcomeHome } from './migration.ts';
import { defineRepeat } from './repeat.ts';
import { state } from './state.ts';
import {
  BODY,
  DETACHED,
  DONE,
  Failure,
  FIBER,
  FREE,
  IN_HEAP,
  KILLED,
  MEMBER,
  OBSERVED,
  RETURNED,
  SHARED,
  type Task,
  UNWATCHED,
} from './task.ts';
import { type Listener, type QueueOwner, WaitQueue } from './wait-queue.ts';

const RETURN = "return this task's result";
const ENDED = Symbol('ended');

/** The task's own code has ended. The outcome is a result or a Failure. */
export function finishTask(task: Task, outcome: unknown): void {
  if ((task.flags & (DETACHED | IN_HEAP | BODY)) !== DETACHED || outcome !== undefined)
    return finishAnyTask(task, outcome);
  task.flags |= DONE;
  counters[COUNTERS.tasks]--;
}

function finishAnyTask(task: Task, outcome: unknown): void {
  const { flags, extras } = task;
  if (task.heap !== null) task.heap.members--;
  if (flags & FIBER) extras?.owner?.extras?.fibers?.delete(task);
  else counters[COUNTERS.tasks]--;
  if (flags & BODY) {
    task.flags |= RETURNED;
    task.context?.process?.onBodyEnded(task, outcome);
  } else handOver(task, flags & UNWATCHED && !(outcome instanceof Failure) ? undefined : outcome);
}

/** Gives the outcome to whoever holds the task's handle. */
export function handOver(task: Task, outcome: unknown): void {
  const { flags, extras } = task;
  if (flags & DETACHED) {
    task.flags |= DONE;
    if (outcome instanceof Failure && (flags & KILLED) === 0)
      reportFailure(flags & FREE ? (copyOutcome(outcome) as Failure).error : outcome.error, null);
  } else if (extras !== null && extras.ticket !== 0) sendOutcomeHome(task, outcome);
  else settle(task, flags & FREE ? copyOutcome(outcome) : outcome);
}

/** An outcome that cannot be copied becomes the error that says so. */
export function copyOutcome(outcome: unknown): unknown {
  try {
    return outcome instanceof Failure ? new Failure(copy(outcome.error, RETURN)) : copy(outcome, RETURN);
  } catch (error) {
    return new Failure(error);
  }
}

/** Like `copyOutcome`, for another thread. With `mayRefuse`, it throws if there is no room. */
export function packOutcome(outcome: unknown, mayRefuse = false): [failed: number, packed: number] {
  try {
    return outcome instanceof Failure ? [1, packAwaited(outcome.error, RETURN)] : [0, packAwaited(outcome, RETURN)];
  } catch (error) {
    if (mayRefuse && isLackOfRoom(error)) throw error;
    return [1, packOrExcuse(error, RETURN)];
  }
}

/** Gives the handle its outcome. */
export function settle(task: Task, outcome: unknown): void {
  const hasFuture = task.extras !== null && task.extras.future !== 0;
  if (hasFuture && isSharedElsewhere(task)) task.flags |= SHARED;
  task.flags |= DONE;
  task.value = outcome;
  if (task.flags & SHARED) task.more.snapshot = task.flags & FREE ? outcome : copyOutcome(outcome);
  if (hasFuture) publishOutcome(task);
  if (outcome instanceof Failure && (task.flags & (OBSERVED | FIBER | KILLED)) === 0)
    watchUnobserved(task, outcome.error);
  task.joiners?.wakeAll(task.flags & SHARED ? ENDED : outcome);
  task.joiners = null;
  if (task.flags & MEMBER) task.context?.process?.release(task);
}

export function shareOutcome(task: Task): void {
  task.flags |= SHARED;
  if (task.extras?.future) shareFuture(task);
  if (task.flags & DONE) task.more.snapshot = copyOutcome(task.value);
}

/** A finished task's outcome, as code in the heap may have it. */
export function outcomeFor(task: Task, heap: Heap | null): unknown {
  if (task.extras?.future && isSharedElsewhere(task)) task.share();
  const isOwn = (task.flags & SHARED) === 0 || ((task.flags & FREE) === 0 && task.heap === heap);
  return isOwn ? task.value : copyOutcome(task.more.snapshot);
}

/** The heap of a task that awaits. An operation on behalf of plain code has none of its own. */
export const heapOf = (task: Task): Heap | null =>
  task.heap ?? (task.flags & FIBER ? (task.extras?.owner?.heap ?? loopHeap) : null);

class Joining implements QueueOwner {
  readonly #task: Task;

  constructor(task: Task) {
    this.#task = task;
  }

  enter(): void {}
  leave(): void {}
  afterWithdrawal(): void {}

  awaits(): object[] {
    return [this.#task];
  }

  interpret(joiner: Task, signal: symbol): unknown {
    return signal === ENDED ? outcomeFor(this.#task, heapOf(joiner)) : signal;
  }

  repeat(joiner: Task): Frame {
    return joinAgain(joiner, this.#task);
  }
}

const joinAgain = defineRepeat(join);

function joinersOf(task: Task): WaitQueue {
  task.joiners ??= new WaitQueue('a task', new Joining(task));
  return task.joiners;
}

export function observe(task: Task): void {
  if (task.flags & OBSERVED) return;
  task.flags |= OBSERVED;
  if (task.extras?.future) observeFuture(task);
  if (task.flags & DONE && task.value instanceof Failure) forgetUnobserved(task);
}

/** Waits for the task on behalf of the current one. */
export function join(task: Task): unknown {
  observe(task);
  throwIfCancelled();
  if ((task.flags & DONE) === 0) return joinersOf(task).park(undefined);
  const outcome = outcomeFor(task, heapOf(state.current as Task));
  if (outcome instanceof Failure) throw outcome.error;
  return outcome;
}

/** Wakes the listener when the task, which must be unfinished, ends. This does not count as awaiting it. */
export const listenToEnd = (task: Task, listener: Listener): void => joinersOf(task).add(listener, undefined);

interface Unobserved {
  error: unknown;
  process: Owner | null;
  /** Kept, if other threads hold the handle too, to see at exit whether one of them awaited it. */
  task: Task | undefined;
}

const unobserved = new Set<Unobserved>();
/** Other threads do not say when they await a task, so the set is searched for those each time that it has doubled. */
const FIRST_SWEEP = 16;
let sweepAt = FIRST_SWEEP;
const unobservedByTask = new WeakMap<Task, Unobserved>();
const collected = new FinalizationRegistry<Unobserved>((entry) => {
  if (unobserved.delete(entry)) reportFailure(entry.error, entry.process);
});

function watchUnobserved(task: Task, error: unknown): void {
  if (error instanceof Cancelled) return;
  // The failure of an isolated process is its caller's to await.
  const process = (task.flags & BODY ? task.extras?.owner?.context : task.context)?.process ?? null;
  if (task.flags & UNWATCHED) return reportFailure(error, process);
  const entry = { error, process, task: undefined };
  unobserved.add(entry);
  unobservedByTask.set(task, entry);
  collected.register(task, entry, entry);
  if (task.extras?.future) keepIfUnobserved(task);
}

export function keepIfUnobserved(task: Task): void {
  const entry = unobservedByTask.get(task);
  if (entry === undefined) return;
  entry.task = task;
  if (unobserved.size < sweepAt) return;
  for (const each of unobserved) if (each.task && isObservedElsewhere(each.task)) drop(each);
  sweepAt = FIRST_SWEEP + 2 * unobserved.size;
}

/** The registry holds the entry, which may hold the task. */
function drop(entry: Unobserved): boolean {
  collected.unregister(entry);
  return unobserved.delete(entry);
}

/** Returns whether the task has failed, and nobody had heard of it. */
export function forgetUnobserved(task: Task): boolean {
  const entry = unobservedByTask.get(task);
  return entry !== undefined && drop(entry);
}

/** For the end of the program. Gives the main program's, and reports the others, which decide no exit code. */
export function unobservedErrors(): unknown[] {
  const entries = [...unobserved].filter(({ task }) => !task || !isObservedElsewhere(task));
  for (const { process, error } of entries) process?.report(error);
  return entries.filter(({ process }) => process === null).map(({ error }) => error);
}

/** Takes out the failures of an ended process's tasks, which nothing can await any more. */
export function takeUnobservedOf(process: Owner): unknown[] {
  if (unobserved.size === 0) return [];
  const entries = [...unobserved].filter((entry) => entry.process === process);
  entries.forEach(drop);
  return entries.filter(({ task }) => !task || !isObservedElsewhere(task)).map(({ error }) => error);
}

/** It ends its process. In the main program it is an unhandled rejection, so the program's handlers and flags apply. */
export function reportFailure(error: unknown, process: Owner | null): void {
  if (error instanceof Cancelled) return;
  if (process !== null) return process.fail(error);
  if (THREAD !== 0) return reportToMainThread(0, packOutcome(new Failure(error))[1]);
  state.promisesDue = true;
  void Promise.reject(error);
}

const reportToMainThread = defineMessage((error) => reportFailure(consume(error), null));
