// Replaces Node's clocks, timers and I/O while simulations run. Each stand-in is the original for code outside them.
import { syncBuiltinESMExports } from 'node:module';
import { performance as ownPerformance } from 'node:perf_hooks';
import { promisify } from 'node:util';
import { listModule } from '../heap/builtins.ts';
import { mocks } from '../heap/mocks.ts';
import { checkWatched, sharing } from '../heap/patches.ts';
import { isExempt, type Place, realIo } from './real-io.ts';
import { type VirtualClock, VirtualTimer } from './virtual-clock.ts';

/** What the stand-ins need of a run. */
export interface World {
  readonly clock: VirtualClock;
  random(): number;
  refuse(call: string): never;
}

export const world = { current: null as World | null };

// biome-ignore lint/suspicious/noExplicitAny: each has the parameters of the function that it replaces
type Behaviour = (world: World, ...args: any[]) => unknown;
type Options = { signal?: AbortSignal; ref?: boolean } | undefined;

const REAL = Symbol('the original');
const standIns = new WeakSet<object>();

function standInFor(original: object, behaviour: Behaviour, traps?: ProxyHandler<object>): object {
  const apply = (target: object, self: unknown, args: unknown[]): unknown => {
    const result = world.current === null ? REAL : behaviour(world.current, ...args);
    return result === REAL ? Reflect.apply(target as () => unknown, self, args) : result;
  };
  const standIn = new Proxy(original, { apply, ...traps });
  standIns.add(standIn);
  return standIn;
}

const clear: Behaviour = ({ clock }, handle) => {
  const timer = Object(handle) === handle ? handle : clock.byId.get(Number(handle));
  return timer instanceof VirtualTimer ? void timer.close() : REAL;
};

const TIMERS: Record<string, Behaviour> = {
  setTimeout: ({ clock }, callback, delay, ...args) => clock.setTimer(callback, args, delay, false),
  setInterval: ({ clock }, callback, delay, ...args) => clock.setTimer(callback, args, delay, true),
  setImmediate: ({ clock }, callback, ...args) => clock.setImmediate(callback, args),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

function promised(start: (ring: () => void) => VirtualTimer, value: unknown, options: Options): Promise<unknown> {
  const { signal, ref } = options ?? {};
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      timer.close();
      const error = new Error('The operation was aborted', { cause: signal?.reason });
      reject(Object.assign(error, { name: 'AbortError', code: 'ABORT_ERR' }));
    };
    const timer = start(() => {
      signal?.removeEventListener('abort', abort);
      resolve(value);
    });
    if (ref === false) timer.unref();
    if (signal?.aborted) abort();
    else signal?.addEventListener('abort', abort, { once: true });
  });
}

const delay = ({ clock }: World, ms: unknown, value: unknown, options: Options): Promise<unknown> =>
  promised((ring) => clock.setTimer(ring, [], ms, false), value, options);
const turn = ({ clock }: World, value: unknown, options: Options): Promise<unknown> =>
  promised((ring) => clock.setImmediate(ring, []), value, options);

async function* intervals(world: World, ms: number, value: unknown, options: Options): AsyncGenerator<unknown> {
  const period = Math.max(Math.trunc(ms) || 1, 1);
  for (let due = world.clock.time + period; ; due += period)
    yield due > world.clock.time || options?.signal?.aborted
      ? await delay(world, due - world.clock.time, value, options)
      : value;
}

function timeoutSignal({ clock }: World, ms: number): AbortSignal {
  const controller = new AbortController();
  const abort = (): void =>
    controller.abort(new DOMException('The operation was aborted due to timeout', 'TimeoutError'));
  clock.setTimer(abort, [], ms, false).unref();
  return controller.signal;
}

function hrtime({ clock }: World, [seconds, nanoseconds]: number[] = [0, 0]): number[] {
  const elapsed = Math.round(clock.read() * 1e6) - seconds * 1e9 - nanoseconds;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

const DATE_TRAPS: ProxyHandler<object> = {
  construct: (target, args, newTarget) =>
    Reflect.construct(
      target as DateConstructor,
      args.length === 0 && world.current !== null ? [world.current.clock.readDate()] : args,
      standIns.has(newTarget) ? (target as DateConstructor) : newTarget,
    ),
};

const PROMISED: Record<string, Behaviour> = { setTimeout: delay, setImmediate: turn };

/** `util.promisify` gives what a timer function names. */
const promisingTraps = (name: string): ProxyHandler<object> => ({
  get: (target, key) =>
    key === promisify.custom && name in PROMISED
      ? Reflect.get(process.getBuiltinModule('node:timers/promises'), name)
      : Reflect.get(target, key),
});

type Replacement = [...Place, behaviour: Behaviour, traps?: ProxyHandler<object>];

function replacements(): Replacement[] {
  const promises = process.getBuiltinModule('node:timers/promises');
  const timers = [globalThis, process.getBuiltinModule('node:timers')].flatMap((holder) =>
    Object.entries(TIMERS).map(([key, behaviour]): Replacement => [holder, key, behaviour, promisingTraps(key)]),
  );
  return [
    ...timers,
    [promises, 'setTimeout', delay],
    [promises, 'setImmediate', turn],
    [promises, 'setInterval', intervals],
    [promises.scheduler, 'wait', (world, ms, options) => delay(world, ms, undefined, options)],
    [promises.scheduler, 'yield', (world) => turn(world, undefined, undefined)],
    [AbortSignal, 'timeout', timeoutSignal],
    [Date, 'now', ({ clock }) => clock.readDate()],
    [globalThis, 'Date', ({ clock }) => String(new Date(clock.readDate())), DATE_TRAPS],
    // Fake timers replace the global one.
    ...Array.from(
      new Set([performance, ownPerformance]),
      (holder): Replacement => [holder, 'now', ({ clock }) => clock.read()],
    ),
    [process.hrtime, 'bigint', ({ clock }) => BigInt(Math.round(clock.read() * 1e6))],
    [process, 'hrtime', hrtime],
    [process, 'uptime', ({ clock }) => clock.read() / 1000],
    [Math, 'random', (world) => world.random()],
    ...realIo().map(([name, holder, key]): Replacement => {
      const refuse: Behaviour = (world, ...args) => (isExempt(name, args) ? REAL : world.refuse(name));
      return [holder, key, refuse, { construct: constructOutside(name) }];
    }),
  ];
}

const constructOutside =
  (name: string): ProxyHandler<object>['construct'] =>
  (target, args, newTarget) =>
    world.current?.refuse(`new ${name}`) ?? Reflect.construct(target as () => unknown, args, newTarget);

/** Heddle must first have seen the originals, or it would later take them for patches. */
const LISTED = ['crypto', 'fs', 'fs/promises', 'perf_hooks', 'process', 'timers/promises', 'zlib'];

/** Returns the function that undoes it. */
function replace([holder, key, behaviour, traps]: Replacement): () => void {
  const own = Object.getOwnPropertyDescriptor(holder, key);
  const value = standInFor(Reflect.get(holder, key), behaviour, traps);
  Object.defineProperty(holder, key, { value, writable: true, configurable: true });
  return () => {
    // A test may have set or removed a fake meanwhile.
    if (Reflect.get(holder, key) !== value) return;
    if (own) Object.defineProperty(holder, key, own);
    else Reflect.deleteProperty(holder, key);
  };
}

let areKnownAsMocks = false;

/** For good, because a fake that was set during a simulation puts a stand-in back when it is removed. */
function countAsMocks(): void {
  if (areKnownAsMocks) return;
  areKnownAsMocks = true;
  const { has } = mocks;
  mocks.has = (value) => standIns.has(value as object) || has?.(value) === true;
}

/** Returns the function that puts the originals back. */
export function installStandIns(): () => void {
  LISTED.forEach(listModule);
  countAsMocks();
  const undoings = replacements()
    .filter(([holder, key]) => typeof Reflect.get(holder, key) === 'function')
    .map(replace);
  publish();
  return () => {
    for (const undo of undoings.reverse()) undo();
    publish();
  };
}

/** Brings imports up to date, and drops each verdict that has relied on what was there before. */
function publish(): void {
  syncBuiltinESMExports();
  checkWatched();
  sharing.epoch++;
}
