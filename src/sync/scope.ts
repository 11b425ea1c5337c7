// Structured concurrency. The body runs as a sibling of the caller, so that it can be cancelled like the scope's tasks
// while the caller waits for them all.
import type { Frame } from '../code/frames.ts';
import { Cancelled, TimedOut } from '../errors.ts';
import { now } from '../platform/clock.ts';
import { cancelForAnyReason, cancellation, isCancelPending, throwIfCancelled } from '../scheduler/cancel.ts';
import { currentContext } from '../scheduler/context.ts';
import { Deque } from '../scheduler/deque.ts';
import { startSibling, waiting } from '../scheduler/fibers.ts';
import { currentHeap, type Heap } from '../scheduler/heaps.ts';
import { checkOptions, DELAY_RULE, LIMIT_RULE, type OptionRules, SIGNAL_RULE } from '../scheduler/options.ts';
import { listenToEnd, observe, outcomeFor } from '../scheduler/outcome.ts';
import { Deadline, defineRepeat } from '../scheduler/repeat.ts';
import { type go, launch, type TaskOptions, taskFor, whenAborted } from '../scheduler/spawn.ts';
import { state } from '../scheduler/state.ts';
import { Failure, KILLED, type Task } from '../scheduler/task.ts';
import { Alarm } from '../scheduler/timers.ts';
import { Listener, WaitQueue } from '../scheduler/wait-queue.ts';
import { checkFunction } from './arguments.ts';

export interface Scope {
  go: typeof go;
  cancel(reason?: unknown): void;
}

export interface ScopeOptions {
  timeout?: number;
  signal?: AbortSignal;
  /** How many of its tasks may run at once. The others start in order as these end. */
  limit?: number;
}

const SCOPE_OPTIONS: OptionRules = { timeout: DELAY_RULE, signal: SIGNAL_RULE, limit: LIMIT_RULE };

/** All that a nursery is, as it goes to another node. */
export type SavedNursery = [
  body: Task,
  members: Task[],
  held: Task[],
  room: number,
  cancelled: [error: unknown, reason: unknown] | undefined,
  limit: [deadline: Deadline, timeout: number] | undefined,
];

/** The queue in which the caller waits. */
export class Nursery extends WaitQueue {
  readonly scope = {
    go: (child: unknown, options?: TaskOptions) => this.#go(child, options),
    cancel: (reason: unknown) => this.#cancelFor(reason),
  };
  #heap!: Heap;
  /** The body and the tasks, until each ends. */
  readonly #members = new Set<Task>();
  readonly heldBack = new Deque<Task>();
  readonly #cleanUps: (() => void)[] = [];
  #body!: Task;
  #room = 0;
  #limit: SavedNursery[5];
  #hasSignal = false;
  #cancelled: { failure: Failure; reason: unknown } | undefined;

  constructor() {
    super("a scope's tasks", null);
  }

  open(body: unknown, { timeout, signal, limit = Number.POSITIVE_INFINITY }: ScopeOptions): unknown {
    this.#heap = currentHeap();
    this.#room = limit;
    this.#hasSignal = signal !== undefined;
    this.#body = startSibling(this.#heap, currentContext(), body, this.scope);
    this.#watch(this.#body);
    if (signal) this.#cleanUps.push(whenAborted(signal, (reason) => this.#cancelFor(reason)));
    if (timeout !== undefined) this.#limitTo(new Deadline(timeout), timeout);
    return this.park(undefined);
  }

  /** The tasks that wait for room. */
  get held(): Task[] {
    return Array.from({ length: this.heldBack.length }, (_, index) => this.heldBack.at(index));
  }

  override awaits(): object[] {
    return [...this.#members];
  }

  save(): SavedNursery {
    const cancelled: SavedNursery[4] = this.#cancelled && [this.#cancelled.failure.error, this.#cancelled.reason];
    return [this.#body, [...this.#members], this.held, this.#room, cancelled, this.#limit];
  }

  /** None of its tasks has run on this node yet. */
  restore([body, members, held, room, cancelled, limit]: SavedNursery): void {
    this.#heap = body.heap as Heap;
    this.#body = body;
    this.#room = room;
    this.#cancelled = cancelled && { failure: new Failure(cancelled[0]), reason: cancelled[1] };
    for (const task of members) this.#watch(task);
    for (const task of held) this.heldBack.push(task);
    if (limit) this.#limitTo(...limit);
  }

  override repeat(caller: Task): Frame | undefined {
    return this.#hasSignal || this.isEmpty ? undefined : waitAgain(caller, this);
  }

  /** The scope may have ended before its caller has come to wait again. */
  waitAgain(): unknown {
    const caller = state.current as Task;
    if (this.#members.size > 0) {
      if (isCancelPending(caller)) this.withdraw(caller);
      return this.park(undefined);
    }
    if (this.#cancelled) throw this.#cancelled.failure.error;
    return this.#body.value;
  }

  #limitTo(deadline: Deadline, timeout: number): void {
    this.#limit = [deadline, timeout];
    const alarm = new Alarm(now() + deadline.timeLeft, () =>
      this.#fail(new TimedOut(`The scope did not end within ${timeout} ms`)),
    );
    this.#cleanUps.push(() => alarm.cancel());
  }

  /** A cancelled caller still waits for the scope's tasks to end. So does a killed one, whose tasks must not clean up. */
  override withdraw(caller: Task): boolean {
    if ((caller.flags & KILLED) === 0) this.#cancelFor(caller.extras?.cancelReason);
    return false;
  }

  #go(body: unknown, options: TaskOptions | undefined): Task {
    if (this.#members.size === 0) throw new Error('Cannot start a task in a scope that has ended');
    const task = taskFor(body, options, false);
    this.#watch(task);
    if (this.#cancelled) cancelForAnyReason(task, this.#cancelled.reason);
    if (this.#room-- > 0) return launch(task);
    this.heldBack.push(task);
    return task;
  }

  #watch(task: Task): void {
    observe(task);
    this.#members.add(task);
    listenToEnd(task, new Listener(() => this.#onEnd(task)));
  }

  #onEnd(task: Task): void {
    this.#members.delete(task);
    if (task.value instanceof Failure) {
      const { error } = outcomeFor(task, this.#heap) as Failure;
      if (task === this.#body || !(error instanceof Cancelled)) this.#fail(error);
    }
    if (task !== this.#body && this.#room++ < 0) launch(this.heldBack.shift() as Task);
    if (this.#members.size > 0) return;
    for (const cleanUp of this.#cleanUps) cleanUp();
    this.wakeAll(this.#cancelled?.failure ?? this.#body.value);
  }

  #fail(error: unknown): void {
    this.#cancel(error, error);
  }

  #cancelFor(reason: unknown): void {
    this.#cancel(cancellation(reason), reason);
  }

  /** The first cancellation wins. */
  #cancel(error: unknown, reason: unknown): void {
    if (this.#cancelled) return;
    this.#cancelled = { failure: new Failure(error), reason };
    for (const task of this.#members) cancelForAnyReason(task, reason);
  }
}

const waitAgain = defineRepeat((nursery: Nursery) => nursery.waitAgain());

function open(_self: unknown, body: unknown, options: ScopeOptions = {}): unknown {
  checkFunction("A scope's body", body);
  checkOptions(options, SCOPE_OPTIONS);
  throwIfCancelled();
  return new Nursery().open(body, options);
}

/** Returns when the body and all its tasks have ended. The first failure cancels the rest and is thrown. */
export const scope: <R>(body: (tasks: Scope) => R, options?: ScopeOptions) => Promise<Awaited<R>> = waiting(
  'scope',
  open,
  true,
);
