// `go`: makes a task, and decides whether it gets a heap of its own.
import { AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import type { Position } from '../abi/image.ts';
import { type Code, compiledCodeOf, type Environment } from '../code/code.ts';
import type { Module } from '../code/module.ts';
import { envOf } from '../code/stamp.ts';
import { isolationError, type Obstacle } from '../heap/obstacle.ts';
import { ordinaryHooks } from '../heap/ordinary.ts';
import { checkWatched, sharing } from '../heap/patches.ts';
import { obstacleToFreedom, obstacleToSharing } from '../heap/sharing.ts';
import { settings } from '../platform/settings.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { cancelForAnyReason } from './cancel.ts';
import { Context, currentContext } from './context.ts';
import { type FairGroup, Group, PRIORITIES, type Priority } from './fair-group.ts';
import { currentHeap, joinHeap, loopHeap } from './heaps.ts';
import { beginWait } from './latency.ts';
import { currentLocals } from './locals.ts';
import { BOOLEAN_RULE, checkOptions, type OptionRules, SIGNAL_RULE, STRING_RULE } from './options.ts';
import { listenToEnd } from './outcome.ts';
import { openQueues, queuesFor, type RunQueues, usual } from './run-queues.ts';
import { state } from './state.ts';
import { DETACHED, FREE, Task, UNWATCHED } from './task.ts';
import { Listener } from './wait-queue.ts';

export interface TaskOptions {
  name?: string;
  signal?: AbortSignal;
  /** Inherited by its children, like `group`. */
  priority?: Priority;
  group?: FairGroup;
  /** Throw IsolationError, naming the capture, if the task could not run on another core. */
  parallel?: true;
}

/** Set by `--explain`. */
export const spawnHooks: {
  onFirstUse?: () => void;
  onSite?: (module: Module, at: Position) => void;
  onSpawn?: (code: Code | null, obstacle: Obstacle | undefined) => void;
} = {};

ordinaryHooks.isInFreeTask = () =>
  state.current !== null && (state.current.flags & FREE) !== 0 && state.current.heap?.visible !== true;

/** A handle. */
export interface TaskHandle<R> extends Promise<R> {
  cancel(reason?: unknown): void;
}

/** Starts a task that shares what it captures. It runs on any core when nobody could tell. */
export function go<R>(body: () => R, options?: TaskOptions): TaskHandle<Awaited<R>> {
  return launch(taskFor(body, options, false)) as unknown as TaskHandle<Awaited<R>>;
}

export function checkBody(body: unknown, what: string): asserts body is object {
  if (typeof body !== 'function') throw new TypeError(`${what} must be a function, not ${inspect(body)}`);
  if (settings.loaderActive) return;
  throw new Error(
    "Heddle's loader is not active. Start the program with `heddle run app.ts` or `node --import heddle/register app.ts`",
  );
}

/** Makes a task that will run the function. It does not run until it is launched. */
export function taskFor(body: unknown, options: TaskOptions | undefined, detached: boolean): Task {
  checkBody(body, "A task's body");
  const code = compiledCodeOf(body);
  if (code?.twin !== undefined) return taskForCode(code, envOf(body), options, detached);
  noticePatches();
  // Only a function that names itself can reach its own properties.
  const isBare = code !== undefined && code.info.selfKey === undefined && code.info.layout === undefined;
  const obstacle = isBare ? obstacleToFreedom(code, envOf(body)) : obstacleToSharing(body);
  return newTask(code ?? null, body, obstacle, options, detached);
}

export function taskForCode(code: Code, env: Environment, options: TaskOptions | undefined, detached: boolean): Task {
  noticePatches();
  return newTask(code, env, obstacleToFreedom(code, env), options, detached);
}

/** Only code in the event loop's heap can name a built-in to patch it. */
function noticePatches(): void {
  if (state.current === null || state.current.heap === loopHeap) checkWatched();
}

function newTask(
  code: Code | null,
  start: unknown,
  obstacle: Obstacle | undefined,
  options: TaskOptions | undefined,
  detached: boolean,
): Task {
  if (options !== undefined) checkOptions(options, TASK_OPTIONS);
  spawnHooks.onFirstUse?.();
  spawnHooks.onSpawn?.(code, obstacle);
  if (obstacle && options?.parallel) throw isolationError(`This task cannot run in parallel: ${obstacle}`);
  const inherited = currentContext();
  const process = inherited?.process ?? null;
  const unheld = !detached ? 0 : process !== null || options?.signal ? UNWATCHED : DETACHED;
  const task = new Task(code, start, (obstacle ? 0 : FREE) | unheld);
  const queues = queuesFrom(inherited, options);
  task.setContext(queues === (inherited?.queues ?? usual) ? inherited : new Context(process, queues));
  if (obstacle) {
    joinHeap(task, currentHeap());
    if (task.heap === loopHeap) task.more.resource = new AsyncResource('HeddleTask');
  }
  const locals = currentLocals();
  if (locals !== undefined) task.more.locals = locals;
  if (options?.name !== undefined) task.more.name = options.name;
  if (options?.signal) cancelOnAbort(task, options.signal);
  counters[COUNTERS.tasks]++;
  process?.adopt(task);
  return task;
}

export function launch(task: Task): Task {
  const parent = state.current;
  // Tasks that share a heap start in the order of their `go`, as async functions would.
  if (parent === null || task.heap !== null) openQueues(task).arrived.push(task);
  else launchChild(parent, task, openQueues(task));
  return task;
}

function launchChild(parent: Task, task: Task, queues: RunQueues): void {
  parent.profile.forks = true;
  state.spawns++;
  queues.fresh.push(task);
}

/** The commonest `go`: a free task with nothing to pass on starts another. */
export function isPlainSpawn(code: Code, env: Environment): boolean {
  const parent = state.current;
  if (
    parent === null ||
    (parent.flags & FREE) === 0 ||
    parent.context !== null ||
    parent.extras?.locals !== undefined ||
    spawnHooks.onSpawn !== undefined
  )
    return false;
  return code.freeIn >= sharing.epoch && code.quickCheck?.(env) === true;
}

export function spawnPlain(code: Code, env: Environment, detached: boolean): Task {
  const task = new Task(code, env, detached === true ? FREE | DETACHED : FREE);
  counters[COUNTERS.tasks]++;
  beginWait(task);
  launchChild(state.current as Task, task, usual);
  return task;
}

/** A signal is of its thread, so these cannot go to another node. */
export const signalledTasks = new WeakSet<Task>();

export function cancelOnAbort(task: Task, signal: AbortSignal): void {
  if (task.context?.process) signalledTasks.add(task);
  const stop = whenAborted(signal, (reason) => cancelForAnyReason(task, reason));
  listenToEnd(task, new Listener(stop));
}

/** Returns the function that stops listening. */
export function whenAborted(signal: AbortSignal, action: (reason: unknown) => void): () => void {
  const listener = (): void => action(signal.reason);
  if (signal.aborted) listener();
  else signal.addEventListener('abort', listener);
  return () => signal.removeEventListener('abort', listener);
}

export const TASK_OPTIONS: OptionRules = {
  name: STRING_RULE,
  parallel: BOOLEAN_RULE,
  signal: SIGNAL_RULE,
  priority: [`one of ${PRIORITIES.join(', ')}`, (value) => PRIORITIES.includes(value as Priority)],
  group: ['what fairGroup() gave', (value) => value instanceof Group],
};

/** The queues of a task that is started with these options. */
export function queuesFrom(inherited: Context | null, options: TaskOptions | undefined): RunQueues {
  const { priority, group } = inherited?.queues ?? usual;
  if (options === undefined) return inherited?.queues ?? usual;
  return queuesFor(
    options.priority ? PRIORITIES.indexOf(options.priority) : priority,
    (options.group as Group | undefined) ?? group,
  );
}
