// `go`: makes a task, and decides whether it gets a heap of its own.
import { AsyncResource } from 'node:async_hooks';
import { inspect } from 'node:util';
import type { Position } from '../abi/image.ts';
import { type Code, compiledCodeOf, type Environment } from '../code/code.ts';
import type { Module } from '../code/module.ts';
import { envOf } from '../code/stamp.ts';
import { IsolationError } from '../errors.ts';
import type { Obstacle } from '../heap/obstacle.ts';
import { ordinaryHooks } from '../heap/ordinary.ts';
import { checkWatched, sharing } from '../heap/patches.ts';
import { obstacleToFreedom, obstacleToSharing } from '../heap/sharing.ts';
import { settings } from '../platform/settings.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { cancelForAnyReason } from './cancel.ts';
import { currentHeap, joinHeap, loopHeap } from './heaps.ts';
import { currentLocals } from './locals.ts';
import { listenToEnd } from './outcome.ts';
import { arrived, enqueue, fresh } from './run-queues.ts';
import { state } from './state.ts';
import { DETACHED, FREE, Task } from './task.ts';
import { Listener } from './wait-queue.ts';

export interface TaskOptions {
  name?: string;
  signal?: AbortSignal;
  /** Throw IsolationError, naming the capture, if the task could not run on another core. */
  parallel?: true;
}

/** Set by `--explain`. */
export const spawnHooks: {
  onSite?: (module: Module, at: Position) => void;
  onSpawn?: (code: Code | null, obstacle: Obstacle | undefined) => void;
} = {};

ordinaryHooks.isInFreeTask = () => state.current !== null && (state.current.flags & FREE) !== 0;

/** A handle. */
export interface TaskHandle<R> extends Promise<R> {
  cancel(reason?: unknown): void;
}

/** Starts a task that shares what it captures. It runs on any core when nobody could tell. */
export function go<R>(body: () => R, options?: TaskOptions): TaskHandle<Awaited<R>> {
  return launch(taskFor(body, options, false)) as unknown as TaskHandle<Awaited<R>>;
}

/** Makes a task that will run the function. It does not run until it is launched. */
export function taskFor(body: unknown, options: TaskOptions | undefined, detached: boolean): Task {
  if (typeof body !== 'function') throw new TypeError(`A task's body must be a function, not ${inspect(body)}`);
  const code = compiledCodeOf(body);
  if (code?.twin !== undefined) return taskForCode(code, envOf(body), options, detached);
  if (!code && !settings.loaderActive) {
    throw new Error(
      "Heddle's loader is not active. Start the program with `heddle run app.ts` or `node --import heddle/register app.ts`",
    );
  }
  noticePatches();
  return newTask(code ?? null, body, obstacleToSharing(body), options, detached);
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
  spawnHooks.onSpawn?.(code, obstacle);
  if (obstacle && options?.parallel) throw new IsolationError(`This task cannot run in parallel: ${obstacle}`);
  const task = new Task(code, start, (obstacle ? 0 : FREE) | (detached && !options?.signal ? DETACHED : 0));
  if (obstacle) {
    joinHeap(task, currentHeap());
    if (task.heap === loopHeap) task.more.resource = new AsyncResource('HeddleTask');
  }
  const locals = currentLocals();
  if (locals !== undefined) task.more.locals = locals;
  if (options?.name !== undefined) task.more.name = options.name;
  if (options?.signal) cancelOnAbort(task, options.signal);
  counters[COUNTERS.tasks]++;
  return task;
}

export function launch(task: Task): Task {
  const parent = state.current;
  // Tasks that share a heap start in the order of their `go`, as async functions would.
  if (parent === null || task.heap !== null) enqueue(arrived, task);
  else launchChild(parent, task);
  return task;
}

function launchChild(parent: Task, task: Task): void {
  parent.profile.forks = true;
  state.spawns++;
  fresh.push(task);
}

/** The commonest `go`: a free task with no task-locals starts another. */
export function isPlainSpawn(code: Code, env: Environment): boolean {
  const parent = state.current;
  if (
    parent === null ||
    (parent.flags & FREE) === 0 ||
    parent.extras?.locals !== undefined ||
    spawnHooks.onSpawn !== undefined
  )
    return false;
  return code.freeIn >= sharing.epoch && code.quickCheck?.(env) === true;
}

export function spawnPlain(code: Code, env: Environment, detached: boolean): Task {
  const task = new Task(code, env, detached === true ? FREE | DETACHED : FREE);
  counters[COUNTERS.tasks]++;
  launchChild(state.current as Task, task);
  return task;
}

function cancelOnAbort(task: Task, signal: AbortSignal): void {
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

export type OptionRules = Record<string, [expected: string, test: (value: unknown) => boolean]>;

export const SIGNAL_RULE: OptionRules[string] = ['an AbortSignal', (value) => value instanceof AbortSignal];
const TASK_OPTIONS: OptionRules = {
  name: ['a string', (value) => typeof value === 'string'],
  parallel: ['a boolean', (value) => typeof value === 'boolean'],
  signal: SIGNAL_RULE,
};

export function checkOptions(options: object, rules: OptionRules): void {
  if (typeof options !== 'object' || options === null)
    throw new TypeError(`Options must be an object, not ${inspect(options)}`);
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(rules, name))
      throw new TypeError(`Unknown option "${name}". The options are ${Object.keys(rules).join(', ')}`);
    const [expected, test] = rules[name];
    if (value !== undefined && !test(value))
      throw new TypeError(`The option "${name}" must be ${expected}, not ${inspect(value)}`);
  }
}
