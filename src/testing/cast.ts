// The tasks of one run. It takes those that can run out of the scheduler's queues, so that the seed can choose among them.
import type { Heap } from '../scheduler/heaps.ts';
import { contenders } from '../scheduler/run-queues.ts';
import { serveBest } from '../scheduler/sharing-time.ts';
import { BODY, BOUND, DONE, Failure, FIBER, OBSERVED, RETURNED, STARTED, type Task } from '../scheduler/task.ts';
import { Actor } from './actor.ts';
import type { Strategy } from './strategy.ts';

export function emptyQueues(take: (task: Task) => void): void {
  for (const queues of contenders) for (let task = queues.take(); task !== undefined; task = queues.take()) take(task);
  if (contenders.length > 1) serveBest();
}

/** The tasks of the program around the simulation that can run. They wait until it is over. */
export const outsiders: Task[] = [];

const isLiving = ({ flags }: Task): boolean => (flags & (DONE | RETURNED)) === 0;
const mayFailUnseen = ({ flags, value }: Task): boolean =>
  (flags & (DONE | OBSERVED)) === DONE && value instanceof Failure;

export class Cast {
  readonly ready: Actor[] = [];
  /** It keeps failed tasks too, or their failures would be reported whenever they were collected. */
  readonly #actors = new Map<Task, Actor>();
  readonly #bodies = new Map<object, Actor>();
  readonly #lastToStart = new Map<Heap, Actor>();
  readonly #strategy: Strategy;
  #count = 0;
  #sweepAt = 1000;

  constructor(strategy: Strategy) {
    this.#strategy = strategy;
  }

  get actors(): Actor[] {
    return [...this.#actors.values()];
  }

  get living(): Actor[] {
    return this.actors.filter(({ task }) => isLiving(task as Task));
  }

  get bodies(): Actor[] {
    return [...this.#bodies.values()].filter(({ task }) => isLiving(task as Task));
  }

  has(task: Task): boolean {
    return this.#actors.has(task);
  }

  /** The main program has none. */
  bodyOf(pid: object | undefined): Actor | undefined {
    return pid && this.#bodies.get(pid);
  }

  add(task: Task): Actor {
    if (this.#actors.size >= this.#sweepAt) this.#sweep();
    const actor = new Actor(task, this.#count++, this.#strategy.newPriority());
    const owner = task.flags & FIBER ? task.extras?.owner : undefined;
    if (task.flags & BODY) this.#bodies.set(actor.pid as object, actor);
    else actor.parent = (owner && this.#actors.get(owner)) ?? this.bodyOf(actor.pid);
    this.#actors.set(task, actor);
    return actor;
  }

  #sweep(): void {
    for (const [task, actor] of this.#actors) {
      if (isLiving(task) || mayFailUnseen(task) || (task.flags & BODY && actor.pid?.resident)) continue;
      this.#actors.delete(task);
      if (task.flags & BODY) this.#bodies.delete(actor.pid as object);
    }
    for (const [heap, { hasRun }] of this.#lastToStart) if (hasRun) this.#lastToStart.delete(heap);
    this.#sweepAt = 1000 + 2 * this.#actors.size;
  }

  collect(): void {
    emptyQueues(this.welcome);
  }

  readonly welcome = (task: Task): void => {
    const known = this.#actors.get(task);
    if (known !== undefined) this.ready.push(known);
    else if ((task.flags & (STARTED | FIBER | BOUND)) === STARTED) outsiders.push(task);
    else this.#introduce(this.add(task), task.heap);
  };

  /** Tasks that share a heap start in order, as async functions and promise callbacks do. */
  #introduce(actor: Actor, heap: Heap | null): void {
    const last = heap && this.#lastToStart.get(heap);
    if (last && !last.hasRun) last.successor = actor;
    else this.ready.push(actor);
    if (heap !== null) this.#lastToStart.set(heap, actor);
  }

  takeAt(index: number): Actor {
    const actor = this.ready[index];
    this.ready[index] = this.ready[this.ready.length - 1];
    this.ready.pop();
    return actor;
  }

  noteRun(actor: Actor): void {
    actor.hasRun = true;
    actor.label = actor.pid?.resident?.label ?? actor.label;
    if (actor.successor !== undefined) this.ready.push(actor.successor);
    actor.successor = undefined;
  }
}
