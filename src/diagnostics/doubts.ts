// Only V8 knows whether anybody can still reach a channel. So the runtime lets go of a task that it *doubts*, and the task
// lives on only through its channel or its handle. If V8 collects it, it had leaked, and its ghost takes its place.
//
// Whatever wakes, cancels or lists a doubted task first *recalls* it, so no other code sees one.
import { release, retain } from '../heap/records.ts';
import type { Pid } from '../process/pid.ts';
import { freeNodes, reseat, unseat } from '../scheduler/shared-waiters.ts';
import { MEMBER, type Task } from '../scheduler/task.ts';
import { type Wait, type Waiter, WaitQueue, waitHooks } from '../scheduler/wait-queue.ts';
import { doubtedRecords, type Primitive } from '../sync/primitive.ts';

/** Where a task waits. A primitive in shared memory must have no holder but this thread's object. */
export interface Places {
  queues: WaitQueue[];
  shared: [primitive: Primitive, waiter: Waiter][];
}

const doubts = new Set<Doubt>();
/** A shared primitive has no list of its waiters on this thread, and now must keep them alive. */
const sharedWaiters = new WeakMap<Primitive, Waiter[]>();
/** By their reason, the queues in which ghosts wait for good. */
const graves = new Map<string, WaitQueue>();
/** The ghosts that have not been reported. */
export const newGhosts: Task[] = [];

/** A doubted task's wait. Only the task holds it. */
class DoubtedWait implements Wait {
  readonly real: Wait;
  readonly places: Places;
  readonly #doubt: Doubt;

  constructor(real: Wait, places: Places, doubt: Doubt) {
    this.real = real;
    this.places = places;
    this.#doubt = doubt;
  }

  get reason(): string {
    return this.real.reason;
  }

  /** The queue may have inflated since. */
  get isGranting(): boolean {
    return this.real instanceof WaitQueue && this.real.isGranting;
  }

  recall(): Wait {
    this.#doubt.recall();
    return this.real;
  }

  withdraw(task: Task): boolean {
    return this.recall().withdraw(task);
  }

  finish(task: Task, value: unknown): unknown {
    const real = this.recall();
    task.wait = null;
    return real.finish(task, value);
  }

  conclude(task: Task): void {
    this.recall().conclude?.(task);
  }

  abandon(task: Task): void {
    this.recall().abandon?.(task);
  }
}

/** It is also the wait of the ghost, which stands in the list of its process's tasks meanwhile. */
class Doubt implements Wait {
  readonly reason: string;
  readonly #task: WeakRef<Task>;
  readonly #wait: WeakRef<DoubtedWait>;
  readonly #ghost: Task;
  readonly #nodes: number[];
  readonly #records: number[];

  constructor(task: Task, places: Places, ghost: Task) {
    const wait = new DoubtedWait(task.wait as Wait, places, this);
    this.reason = wait.reason;
    this.#task = new WeakRef(task);
    this.#wait = new WeakRef(wait);
    this.#ghost = ghost;
    this.#nodes = places.shared.map(([, waiter]) => unseat(waiter));
    this.#records = places.shared.map(([{ address }]) => retain(address));
    for (const [primitive, waiter] of places.shared) {
      if (!sharedWaiters.has(primitive)) sharedWaiters.set(primitive, []);
      sharedWaiters.get(primitive)?.push(waiter);
      doubtedRecords.set(primitive.address, recallFrom);
    }
    task.wait = wait;
    ghost.wait = this;
    replaceMember(task, ghost);
  }

  recall(): void {
    if (!doubts.delete(this)) return;
    const [task, wait] = [this.#task.deref(), this.#wait.deref()];
    if (task === undefined) this.#bury();
    else this.#restore(task, wait as DoubtedWait);
    for (const record of this.#records) release(record);
  }

  #restore(task: Task, { real, places }: DoubtedWait): void {
    task.wait = real;
    for (const queue of places.queues) queue.listAgain();
    task.joiners?.listAgain();
    for (const [, waiter] of places.shared) reseat(waiter);
    replaceMember(this.#ghost, task);
    for (const [primitive] of places.shared) recallFrom(primitive);
  }

  #bury(): void {
    freeNodes(this.#nodes);
    for (const record of this.#records) doubtedRecords.delete(record);
    if (!graves.has(this.reason)) graves.set(this.reason, new WaitQueue(`${this.reason} (leaked)`, null));
    const grave = graves.get(this.reason) as WaitQueue;
    grave.add(this.#ghost, undefined);
    this.#ghost.wait = grave;
    newGhosts.push(this.#ghost);
  }

  withdraw(): boolean {
    return false;
  }

  finish(): undefined {}
}

function replaceMember(old: Task, next: Task): void {
  const members = old.flags & MEMBER ? (old.context?.process as Pid | undefined)?.members : null;
  if (members?.delete(old)) members.add(next);
}

/** The primitive is about to be used, or to be given to another thread. */
function recallFrom(primitive: Primitive): void {
  const waiters = sharedWaiters.get(primitive) ?? [];
  sharedWaiters.delete(primitive);
  doubtedRecords.delete(primitive.address);
  for (const { waitingTask } of waiters) waitingTask?.wait?.recall?.();
}

/** The caller lets go of the local queues. */
export function doubt(task: Task, places: Places, ghost: Task): void {
  doubts.add(new Doubt(task, places, ghost));
  waitHooks.recallAll = recallAll;
}

export const hasDoubts = (): boolean => doubts.size > 0;

export function recallAll(): void {
  for (const each of doubts) each.recall();
}
