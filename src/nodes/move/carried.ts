// The runtime's objects that go with a process to another node, though no copy may hold them.
// On the way each is its kind, what it takes to make it, and its contents.
import type { Code } from '../../code/code.ts';
import type { Frame } from '../../code/frames.ts';
import type { Shape } from '../../heap/shapes.ts';
import { now } from '../../platform/clock.ts';
import type { Belongings } from '../../process/process.ts';
import type { Question } from '../../process/questions.ts';
import { fiberOf, promiseOfFiber } from '../../scheduler/fibers.ts';
import type { Deadline } from '../../scheduler/repeat.ts';
import { BODY, DONE, Failure, type Locals, Task } from '../../scheduler/task.ts';
import { Nursery, type SavedNursery } from '../../sync/scope.ts';
import { Timer } from '../../sync/time.ts';
import { CARRIED } from './orders.ts';

export interface SavedTask {
  flags: number;
  /** Its input, or its outcome. */
  value: unknown;
  frame: Frame | null;
  /** Tasks that share a heap have the same number. -1 for a task that needs no such object. */
  heap: number;
  isAtAwait: boolean;
  hasTouchedThread: boolean;
  priority: number;
  name: string | undefined;
  locals: Locals;
  owner: Task | undefined;
  cancelReason: unknown;
  shields: number;
}

/** All of a frozen process. It names the tasks that have ended only through its heap. */
export type Whole = [tasks: Task[], belongings: Belongings, deadline: Deadline | undefined, questions: Question[]];

type Seed = [kind: string, ...parts: unknown[]];
type ScopeMethod = keyof Nursery['scope'];

/** What the process that is being taken apart has. */
export interface Origin {
  save(task: Task): SavedTask;
  readonly scopeMethods: Map<unknown, [Nursery, ScopeMethod]>;
}

/** What has been made of the process that is being put together. */
export class Destination {
  readonly body: Task;
  readonly tasks = new Map<Task, SavedTask>();
  readonly nurseries = new Map<Nursery, SavedNursery>();

  constructor(body: Task) {
    this.body = body;
  }
}

export const transit = { origin: undefined as Origin | undefined, destination: undefined as Destination | undefined };

function seedOf(value: object): Seed | undefined {
  // A body that is done is that of a process which this one has isolated.
  if (value instanceof Task) return (value.flags & (BODY | DONE)) === BODY ? ['body'] : ['task', value.code];
  if (value instanceof Promise) return fiberOf(value) && ['promise', fiberOf(value)];
  if (value instanceof Nursery) return ['nursery'];
  if (value instanceof Failure) return ['failure'];
  const method = transit.origin?.scopeMethods.get(value);
  if (method) return ['scope', ...method];
  if (!(value instanceof Timer)) return undefined;
  const [start, period, repeats] = value.seed();
  value.enter();
  value.leave();
  return ['timer', now() - (start as number), period, repeats, value.count, value.mode];
}

const MAKERS: Record<string, (...parts: never[]) => object> = {
  body: () => (transit.destination as Destination).body,
  task: (code: Code | null) => new Task(code, undefined, 0),
  promise: promiseOfFiber,
  nursery: () => new Nursery(),
  failure: () => new Failure(undefined),
  scope: (nursery: Nursery, method: ScopeMethod) => nursery.scope[method],
  timer: (age: number, period: number, repeats: boolean, count: number, mode: number) =>
    Object.assign(new Timer(now() - age, period, repeats), { count, mode }),
};

Object.assign(CARRIED.shape, {
  seed: (value) => seedOf(value) as Seed,
  create(kind: string, ...parts: never[]) {
    if (transit.destination === undefined || !Object.hasOwn(MAKERS, kind))
      throw new TypeError('Only a process that moves can bring a task');
    return MAKERS[kind](...parts);
  },
  contents(value) {
    if (value instanceof Task) return [transit.origin?.save(value)];
    return value instanceof Nursery ? [value.save()] : value instanceof Failure ? [value.error] : [];
  },
  fill(value, [saved]) {
    if (value instanceof Task) transit.destination?.tasks.set(value, saved as SavedTask);
    else if (value instanceof Nursery) transit.destination?.nurseries.set(value, saved as SavedNursery);
    else if (value instanceof Failure) Object.assign(value, { error: saved });
  },
} satisfies Shape<object>);

export const isCarried = (value: object): boolean => seedOf(value) !== undefined;
