// What a process has of its thread's event loop: timers, sockets and callbacks. They end with it. Rule 10.
import { EventEmitter, errorMonitor } from 'node:events';
import { stamping } from '../code/code.ts';
import { Mark, UNMARKED } from '../heap/marks.ts';
import { type Context, currentContext, inContext } from '../scheduler/context.ts';
import { blame, shelter } from '../scheduler/rejections.ts';
import { state } from '../scheduler/state.ts';
import { unregister } from './names.ts';
import type { Pid } from './pid.ts';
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
  if (value instanceof Promise) return state.current === null ? value : shelter(value);
  const context = currentContext();
  const ties = (context?.process as Pid | undefined)?.process?.ties;
  const isHandle = value instanceof EventEmitter || 'hasRef' in value;
  if (!ties || !isHandle || stamping.isPaused || closerOf(value) === undefined) return value;
  ties.resources ??= { held: [], sweepAt: 0 };
  const { resources } = ties;
  if (resources.held.push(new WeakRef(value)) > resources.sweepAt) {
    resources.held = resources.held.filter((held) => held.deref() !== undefined);
    resources.sweepAt = 2 * resources.held.length + 16;
  }
  if (value instanceof EventEmitter) value.on(errorMonitor, (error) => blame(error, context));
  return value;
}

const ignore = (): void => {};

function close(resource: object): void {
  // Its listeners are dead, and an error from closing it is nobody's.
  if (resource instanceof EventEmitter) resource.on('error', ignore);
  (resource as { closeAllConnections?(): void }).closeAllConnections?.();
  try {
    Promise.resolve(Reflect.get(resource, closerOf(resource) as PropertyKey).call(resource)).catch(ignore);
  } catch {
    // It was closed already.
  }
}

export function releaseResources({ names, owned, resources }: Ties): void {
  for (const name of names ?? []) unregister(name);
  for (const handle of owned ?? []) handle[Symbol.dispose]();
  for (const held of resources?.held ?? []) {
    const resource = held.deref();
    if (resource) close(resource);
  }
}

type Callback = (...args: unknown[]) => unknown;

/** When the event loop calls the closure, it runs as part of its process, and not at all once that has died. */
class Guard implements ProxyHandler<Callback> {
  readonly #context: Context;
  proxy: Callback | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  apply(closure: Callback, self: unknown, args: unknown[]): unknown {
    // One that has been shared may be another process's callback by now.
    if (state.current !== null || Mark.epochOf(this.proxy as Callback) !== UNMARKED)
      return Reflect.apply(closure, self, args);
    if ((this.#context.process as Pid).process === null) return undefined;
    try {
      return inContext(this.#context, () => Reflect.apply(closure, self, args));
    } catch (error) {
      blame(error, this.#context);
      throw error;
    }
  }
}

/** Only a process whose heap the event loop can see may have given it a callback. */
export function guardCallbacks(): void {
  stamping.guard = <F extends object>(closure: F): F => {
    if (state.current !== null && state.current.heap?.visible !== true) return closure;
    const context = currentContext();
    if (!context?.process) return closure;
    const guard = new Guard(context);
    guard.proxy = new Proxy(closure as Callback, guard);
    if (Object.hasOwn(closure, 'prototype')) (closure as Callback).prototype.constructor = guard.proxy;
    return guard.proxy as F;
  };
}
