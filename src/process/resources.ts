// What a process has of its thread's event loop: timers, sockets and callbacks. They end with it. Rule 10.

import { EventEmitter } from 'node:events';
import { compiledCodeOf, stamping } from '../code/code.ts';
import { IsolationError } from '../errors.ts';
import { HAS_PACKAGE, isolationHooks } from '../heap/isolation.ts';
import { Mark, UNMARKED } from '../heap/marks.ts';
import { packageFunctions } from '../heap/shapes.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { type Context, currentContext, inContext } from '../scheduler/context.ts';
import { exposeCurrentHeap, type Heap, outside } from '../scheduler/heaps.ts';
import { blame, shelter } from '../scheduler/rejections.ts';
import { state } from '../scheduler/state.ts';
import { asCallbackOf } from './async-callbacks.ts';
import { unregister } from './names.ts';
import type { Pid } from './pid.ts';
import { adoptPromisedTimer } from './promised-timers.ts';
import type { Ties } from './ties.ts';

/** The event loop holds those that are active. The rest may be collected, and are then swept out. */
export interface Resources {
  held: WeakRef<object>[];
  sweepAt: number;
}

/** In order of preference: a stream's `close` would wait for its peer, and an async one may reject. */
const CLOSERS = ['destroy', 'terminate', 'kill', 'close', Symbol.dispose];

const closerOf = (value: object): PropertyKey | undefined =>
  CLOSERS.find((key) => typeof Reflect.get(value, key) === 'function');

/** Compiled code passes it what Node has just made for it. */
export function own<T>(value: T): unknown {
  if (typeof value !== 'object' || value === null) return value;
  const context = currentContext();
  if (value instanceof Promise) {
    if (context?.process && !stamping.isPaused) adoptPromisedTimer(value, context.process as Pid);
    return state.current === null ? value : shelter(value);
  }
  if (context?.process && !stamping.isPaused) adopt(value, context);
  return value;
}

function adopt(value: object, context: Context): void {
  if (!(value instanceof EventEmitter || 'hasRef' in value) || closerOf(value) === undefined) return;
  const pid = context.process as Pid;
  if (!pid.isDead && (pid.process === null || isWatched(value))) return;
  closeWith(pid, value);
  if (pid.process !== null && value instanceof EventEmitter) watchEvents(value, context);
}

/** It may have come too late: a callback's clean-up goes on after its process has died. */
export function closeWith(pid: Pid, value: object): void {
  if (pid.process !== null) closeAtEnd(pid.process.ties, value);
  else if (pid.isDead || pid.resident !== null) close(value);
}

export function closeAtEnd(ties: Ties, value: object): void {
  ties.resources ??= { held: [], sweepAt: 0 };
  const { resources } = ties;
  if (resources.held.push(new WeakRef(value)) > resources.sweepAt) {
    resources.held = resources.held.filter((held) => held.deref() !== undefined);
    resources.sweepAt = 2 * resources.held.length + 16;
  }
}

/** `pipeline` and its kin give back what they were given, which may be the thread's or have an owner. */
const isWatched = (value: object): boolean =>
  value === process.stdout || value === process.stderr || Object.hasOwn(value, 'emit');

/** Its listeners run as part of the process, whoever made them. So do those of the sockets that it hands out. */
function watchEvents(emitter: EventEmitter, context: Context): void {
  const inherited = emitter.emit;
  function emit(this: EventEmitter, event: string, ...args: unknown[]): boolean {
    if ((event === 'connection' || event === 'response') && args[0] instanceof EventEmitter) adopt(args[0], context);
    const run = (): boolean => inherited.call(this, event, ...args);
    return state.current === null ? (callBack(context, run) as boolean) : run();
  }
  Object.defineProperty(emitter, 'emit', { value: emit, writable: true, configurable: true });
}

/** Set by the guards. */
export const callbackHooks = { around: <R>(_context: Context, run: () => R): R => run() };

function callBack(context: Context, run: () => unknown): unknown {
  const pid = context.process as Pid;
  const { guest } = pid;
  // After a pause, the event loop may come to the callback before the scheduler looks at the clock.
  if (pid.process?.isFenced() === true) return undefined;
  return guest === null ? runAsProcess(context, run) : guest.callBack(run);
}

export function runAsProcess<R>(context: Context, body: () => R): R {
  try {
    return callbackHooks.around(context, () => inContext(context, body));
  } catch (error) {
    blame(error, context);
    throw error;
  }
}

const ignore = (): void => {};

function close(resource: object): void {
  // Its listeners are dead, and an error from closing it is nobody's.
  if (resource instanceof EventEmitter) {
    for (const event of resource.eventNames())
      for (const listener of resource.listeners(event))
        if (compiledCodeOf(listener)?.module.isOwn === false) resource.off(event, listener as Callback);
    resource.on('error', ignore);
  }
  (resource as { closeAllConnections?(): void }).closeAllConnections?.();
  try {
    Promise.resolve(Reflect.get(resource, closerOf(resource) as PropertyKey).call(resource)).catch(ignore);
  } catch {
    // It was closed already.
  }
}

export function releaseResources(pid: Pid, { names, owned, resources }: Ties): void {
  for (const name of names ?? []) unregister(name, pid);
  for (const handle of owned ?? []) handle[Symbol.dispose]();
  for (const held of resources?.held ?? []) {
    const resource = held.deref();
    if (resource) close(resource);
  }
}

type Callback = (...args: unknown[]) => unknown;

/** The contexts of tasks that have gone to another node. */
export const leftBehind = new WeakSet<Context>();

/** It would run on a heap that is no longer the process's, and nothing could be seen of it at the time of the move. */
function failForCallback(pid: Pid): void {
  const error = new IsolationError('The process has moved to another node, and left behind a callback that is now due');
  pid.signal('fail', THREAD, 0, error);
}

/** When the event loop calls the closure, it runs as part of its process, and not at all once that has died, unless as a guest. */
class Guard implements ProxyHandler<Callback> {
  readonly #context: Context;
  proxy: Callback | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  apply(closure: Callback, self: unknown, args: unknown[]): unknown {
    // One that has been shared may be another process's callback by now.
    if (Mark.epochOf(this.proxy as Callback) !== UNMARKED) return Reflect.apply(closure, self, args);
    const pid = this.#context.process as Pid;
    const run = (): unknown => asCallbackOf(pid, () => Reflect.apply(closure, self, args));
    if (state.current !== null) return run();
    if (pid.guest === null && leftBehind.has(this.#context)) return failForCallback(pid);
    if (pid.process === null && pid.guest === null) return undefined;
    return callBack(this.#context, run);
  }
}

/** The event loop cannot see a guest's private heap, and yet its code hands Node callbacks. */
const isInPrivateGuest = (heap: Heap | null, context: Context | null): boolean =>
  heap !== null && !heap.visible && heap === context?.process?.guest?.heap;

/** Only a process whose heap the event loop can see may have given it a callback. A module that ran here is the thread's. */
function mayReachEventLoop(isForeign: boolean): boolean {
  const task = state.current;
  if (task === null ? !outside.heap.visible : isInPrivateGuest(task.heap, task.context)) return true;
  if (!isForeign || task === null || task.heap?.visible === true) return isForeign;
  if (!packageFunctions.haveArrived || !isolationHooks.currentCopies()?.[HAS_PACKAGE]) return false;
  exposeCurrentHeap();
  return true;
}

export function guardCallbacks(): void {
  isolationHooks.exposeHeap = exposeCurrentHeap;
  stamping.guard = <F extends object>(closure: F, isForeign: boolean): F => {
    const context = mayReachEventLoop(isForeign || settings.oneThread) ? currentContext() : null;
    if (!context?.process) return closure;
    const guard = new Guard(context);
    guard.proxy = new Proxy(closure as Callback, guard);
    if (Object.hasOwn(closure, 'prototype')) (closure as Callback).prototype.constructor = guard.proxy;
    return guard.proxy as F;
  };
}
