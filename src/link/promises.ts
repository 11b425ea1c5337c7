// Twins for the methods of Promise, so that joining tasks needs no event loop, and callbacks keep to rule 6.
import type { Frame } from '../code/frames.ts';
import { stamp, type Twin } from '../code/stamp.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { currentContext } from '../scheduler/context.ts';
import { fiberOf, promiseOfFiber, startSibling, taskBehind, withCallbacks } from '../scheduler/fibers.ts';
import { currentHeap, type Heap } from '../scheduler/heaps.ts';
import { currentLocals, withLocals } from '../scheduler/locals.ts';
import { listenToEnd, observe, outcomeFor } from '../scheduler/outcome.ts';
import { shelter } from '../scheduler/rejections.ts';
import { defineRepeat } from '../scheduler/repeat.ts';
import { AWAITED } from '../scheduler/stack.ts';
import { state } from '../scheduler/state.ts';
import { DONE, Failure, Task } from '../scheduler/task.ts';
import { Listener, WaitQueue } from '../scheduler/wait-queue.ts';

interface Rule {
  /** Whether one outcome is the whole one. */
  decides(outcome: unknown): boolean;
  /** The whole outcome, when none decided. */
  gather(outcomes: unknown[]): unknown;
}

const failed = (outcome: unknown): outcome is Failure => outcome instanceof Failure;

const RULES = {
  all: { decides: failed, gather: (outcomes) => outcomes },
  allSettled: {
    decides: () => false,
    gather: (outcomes) =>
      outcomes.map((value) =>
        failed(value) ? { status: 'rejected', reason: value.error } : { status: 'fulfilled', value },
      ),
  },
  any: {
    decides: (outcome) => !failed(outcome),
    gather: (outcomes) =>
      new Failure(
        new AggregateError(
          (outcomes as Failure[]).map(({ error }) => error),
          'All promises were rejected',
        ),
      ),
  },
  race: { decides: () => true, gather: () => undefined },
} satisfies Record<string, Rule>;

type RuleName = keyof typeof RULES;

/** The queue in which a task waits for several others. It leaves nothing behind on those that lose. */
class Combination extends WaitQueue {
  readonly #listeners: [Task, Listener][] = [];
  readonly #name: RuleName;
  readonly #outcomes: unknown[];
  readonly #pending: (Task | undefined)[];

  /** `outcomes` holds what is known so far, and `pending` the tasks at the other places. */
  constructor(name: RuleName, outcomes: unknown[], pending: (Task | undefined)[], heap: Heap | null) {
    super('several tasks', null);
    this.#name = name;
    this.#outcomes = outcomes;
    this.#pending = pending;
    const rule: Rule = RULES[name];
    let left = 0;
    for (const [index, task] of pending.entries()) {
      if (task === undefined) continue;
      const listener = new Listener(() => {
        const outcome = outcomeFor(task, heap);
        outcomes[index] = outcome;
        if (rule.decides(outcome)) {
          this.#stopListening();
          this.wakeAll(outcome);
        } else if (--left === 0) this.wakeAll(rule.gather(outcomes));
      });
      left++;
      listenToEnd(task, listener);
      this.#listeners.push([task, listener]);
    }
  }

  override withdraw(task: Task): boolean {
    this.#stopListening();
    return super.withdraw(task);
  }

  /** One that has been woken has its outcome. */
  override repeat(task: Task): Frame | undefined {
    return this.isEmpty ? undefined : combineAgain(task, this.#name, this.#outcomes, this.#pending);
  }

  override awaits(): object[] | undefined {
    return this.#name.startsWith('all') ? this.#listeners.map(([task]) => task) : undefined;
  }

  #stopListening(): void {
    for (const [task, listener] of this.#listeners) task.joiners?.remove(listener);
  }
}

/** Gives `undefined` if an item is a promise of the event loop's: then only the native method keeps their order. */
function tasksBehind(items: unknown[]): (Task | undefined)[] | undefined {
  const tasks: (Task | undefined)[] = [];
  for (const item of items) {
    const task = Object(item) === item ? taskBehind(item as object) : undefined;
    if (task === undefined && Object(item) === item && 'then' in (item as object)) return undefined;
    tasks.push(task);
  }
  return tasks;
}

function combine(name: RuleName, items: unknown[], tasks: (Task | undefined)[]): unknown {
  const rule: Rule = RULES[name];
  for (const task of tasks) if (task) observe(task);
  throwIfCancelled();
  const { heap } = state.current as Task;
  const outcomes = tasks.map((task, index) =>
    !task ? items[index] : task.flags & DONE ? outcomeFor(task, heap) : undefined,
  );
  const pending = tasks.map((task) => (task && (task.flags & DONE) === 0 ? task : undefined));
  const decisive = outcomes.findIndex((outcome, index) => !pending[index] && rule.decides(outcome));
  if (decisive < 0 && pending.some(Boolean)) return new Combination(name, outcomes, pending, heap).park(undefined);
  const outcome = decisive < 0 ? rule.gather(outcomes) : outcomes[decisive];
  if (failed(outcome)) throw outcome.error;
  return outcome;
}

const combineAgain = defineRepeat(combine);

type Method = (...args: unknown[]) => unknown;

/** A process cannot go to another node while callbacks point into its heap. */
function pinUntil(promise: Promise<unknown>, heap: Heap): void {
  const release = (): void => void heap.callbacks--;
  heap.callbacks++;
  promise.then(release, release);
}

/** The event loop must not run code in a heap that it cannot see, so each callback becomes a task of that heap. */
function twinOfCallbackMethod(method: Method): Twin {
  return (_env, promise, _depth, ...callbacks) => {
    const heap = currentHeap();
    const locals = currentLocals();
    const behind = promise instanceof Promise && fiberOf(promise);
    if (behind) withCallbacks.add(behind);
    if (heap.visible || !(promise instanceof Promise || promise instanceof Task)) {
      const register = (): unknown => method.apply(promise, callbacks);
      if (promise instanceof Promise && currentContext()?.process) pinUntil(promise, heap);
      return locals === undefined ? register() : withLocals(locals, register);
    }
    const context = currentContext();
    const inHeap = (callback: unknown) => (value: unknown) => {
      const fiber = startSibling(heap, context, callback, value);
      fiber.more.locals = locals;
      return promiseOfFiber(fiber);
    };
    // The heap cannot move while the callbacks point into it.
    const release = (): void => void heap.members--;
    heap.members++;
    const result = method.apply(
      promise,
      callbacks.map((callback) => (typeof callback === 'function' ? inHeap(callback) : callback)),
    );
    promise.then(release, release);
    return shelter(result);
  };
}

export function defineTwinsOfPromises(): void {
  for (const name of Object.keys(RULES) as RuleName[]) {
    const method = Reflect.get(Promise, name) as Method;
    const twin: Twin = (_env, self, depth, items) => {
      const tasks =
        depth & AWAITED && self === Promise && Array.isArray(items) && items.length > 0 && tasksBehind(items);
      return tasks ? combine(name, items, tasks) : shelter(method.call(self, items));
    };
    stamp(method, { twin }, undefined);
  }
  const { reject } = Promise;
  stamp(reject, { twin: (_env, self, _depth, error) => shelter(reject.call(self, error)) }, undefined);
  for (const { prototype } of [Promise, Task]) {
    for (const name of ['then', 'catch', 'finally'] as const) {
      stamp(prototype[name], { twin: twinOfCallbackMethod(prototype[name] as Method) }, undefined);
    }
  }
}
