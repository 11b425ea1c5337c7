// Structured concurrency. The body runs as a sibling of the caller, so that it can be cancelled like the scope's tasks
// while the caller waits for them all.
import { Cancelled, TimedOut } from '../errors.ts';
import { now } from '../platform/clock.ts';
import { cancelForAnyReason, cancellation, throwIfCancelled } from '../scheduler/cancel.ts';
import { currentContext } from '../scheduler/context.ts';
import { Deque } from '../scheduler/deque.ts';
import { startSibling, waiting } from '../scheduler/fibers.ts';
import { currentHeap } from '../scheduler/heaps.ts';
import { checkOptions, DELAY_RULE, LIMIT_RULE, type OptionRules, SIGNAL_RULE } from '../scheduler/options.ts';
import { listenToEnd, observe, outcomeFor } from '../scheduler/outcome.ts';
import { type go, launch, type TaskOptions, taskFor, whenAborted } from '../scheduler/spawn.ts';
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

/** The queue in which the caller waits. */
class Nursery extends WaitQueue {
  readonly #heap = currentHeap();
  /** The body and the tasks, until each ends. */
  readonly #members = new Set<Task>();
  readonly heldBack = new Deque<Task>();
  readonly #cleanUps: (() => void)[] = [];
  readonly #body: Task;
  #room: number;
  #cancelled: { failure: Failure; reason: unknown } | undefined;

  constructor(body: unknown, { timeout, signal, limit = Number.POSITIVE_INFINITY }: ScopeOptions) {
    super("a scope's tasks", null);
    this.#room = limit;
    const scope = {
      go: (child: unknown, options?: TaskOptions) => this.#go(child, options),
      cancel: (reason: unknown) => this.#cancelFor(reason),
    };
    this.#body = startSibling(this.#heap, currentContext(), body, scope);
    this.#watch(this.#body);
    if (signal) this.#cleanUps.push(whenAborted(signal, (reason) => this.#cancelFor(reason)));
    if (timeout === undefined) return;
    const alarm = new Alarm(now() + timeout, () =>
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

function open(_self: unknown, body: unknown, options: ScopeOptions = {}): unknown {
  checkFunction("A scope's body", body);
  checkOptions(options, SCOPE_OPTIONS);
  throwIfCancelled();
  return new Nursery(body, options).park(undefined);
}

/** Returns when the body and all its tasks have ended. The first failure cancels the rest and is thrown. */
export const scope: <R>(body: (tasks: Scope) => R, options?: ScopeOptions) => Promise<Awaited<R>> = waiting(
  'scope',
  open,
  true,
);
