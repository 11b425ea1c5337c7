// `perThread`: the one kind of state that may differ with where a task runs. Rule 7 of the contract.
//
// The value belongs to the heap that the thread's event loop sees, so a task that uses it stays on its thread.

import { stamping } from '../code/code.ts';
import { stamp, type Twin } from '../code/stamp.ts';
import { attempt } from '../heap/attempts.ts';
import { copy } from '../heap/copy.ts';
import { Handle } from '../heap/handle.ts';
import { obstacleToTravel } from '../heap/isolation.ts';
import type { Obstacle } from '../heap/obstacle.ts';
import { discard, pack, unpack } from '../heap/pack.ts';
import { createRecord, defineRecordKind, emptyRecord } from '../heap/records.ts';
import { load, store } from '../platform/atomics.ts';
import { words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { outsideContext } from '../scheduler/context.ts';
import { exposeCurrentHeap, touchThread } from '../scheduler/heaps.ts';
import { checkOptions, FUNCTION_RULE } from '../scheduler/options.ts';
import { shelter } from '../scheduler/rejections.ts';
import { defineRemote } from '../scheduler/remote.ts';
import { awaitCall, defineSequel } from '../scheduler/sequels.ts';
import { checkFunction } from '../sync/arguments.ts';
import { presentThreads } from '../threads/table.ts';
import { outsideProcesses, touchOnWorker } from './first-touch.ts';

export interface PerThread<T> {
  (): T;
  /** Visits the value of every thread that has made one: to merge metrics, or to clear caches. */
  each<R>(body: (value: T) => R): Promise<Awaited<R>[]>;
}

interface Recipe {
  create: () => unknown;
  dispose: ((value: unknown) => unknown) | undefined;
}

// A record: the packed recipe, then for each thread whether it has a value.
const RECIPE = 0;
const HAS_VALUE = 1;

/** What a shutdown must run on this thread, newest last. */
export const disposals: (() => unknown)[] = [];
/** How many values this thread has made. */
export const perThreadValues = { count: 0 };
/** A value must outlive this thread's last use of its handle: another thread may send the handle again. */
const inUse = new Set<Slot>();

/** Its instances are functions, with this prototype. */
class Slot extends Handle {
  declare recipe: Recipe;
  declare made: { value: unknown } | undefined;
  declare address: number;
  declare isMaking: boolean;

  get(): unknown {
    if (this.made !== undefined) return this.made.value;
    if (this.isMaking) throw new Error("A perThread's create function uses its own value");
    const wasPaused = stamping.isPaused;
    // What it opens belongs to the thread, not to the process that came first.
    this.isMaking = stamping.isPaused = true;
    try {
      this.made = { value: outsideContext(() => outsideProcesses(this.recipe.create)) };
    } finally {
      this.isMaking = false;
      stamping.isPaused = wasPaused;
    }
    const { made, recipe } = this;
    perThreadValues.count++;
    if (recipe.dispose) disposals.push(() => recipe.dispose?.(made.value));
    this.announce();
    return made.value;
  }

  announce(): void {
    if (this.address === 0 || this.made === undefined) return;
    inUse.add(this);
    store(this.address + HAS_VALUE + THREAD, 1);
  }

  each(body: unknown): unknown {
    checkFunction("each's body", body);
    const hasValue = (thread: number): boolean =>
      thread === THREAD ? this.made !== undefined : this.address !== 0 && load(this.address + HAS_VALUE + thread) === 1;
    const action = 'visit each thread with this function';
    copy(body, action);
    const threads = presentThreads().filter(hasValue);
    return shelter(Promise.all(threads.map((thread) => visit(thread, this, copy(body, action)))));
  }

  override share(): boolean {
    return this.obstacle() === undefined;
  }

  override obstacle(): Obstacle | undefined {
    if (this.address !== 0 || checking.has(this)) return undefined;
    checking.add(this);
    const obstacle = obstacleToTravel(this.recipe);
    checking.delete(this);
    if (obstacle === undefined && checking.size === 0) this.toRecord();
    return obstacle;
  }

  toRecord(): number {
    if (this.address !== 0) return this.address;
    this.address = createRecord(KIND, HAS_VALUE + MAX_THREADS, this);
    const undo = (): void => {
      emptyRecord(this.address, this);
      this.address = 0;
    };
    attempt({ undo, finish: () => this.announce() }, () => {
      words[this.address + RECIPE] = pack(copy(this.recipe, 'share this perThread'));
    });
    return this.address;
  }
}

/** A recipe may name its own handle. */
const checking = new Set<Slot>();

for (const name of ['call', 'apply', 'bind'] as const)
  Object.defineProperty(Slot.prototype, name, { value: Function.prototype[name] });

const thenGet = defineSequel((slot: Slot) => slot.get());
const twin: Twin = (slot: Slot) => thenGet(THREAD === 0 ? touchThread() : touchOnWorker(), slot, undefined);

function newSlot(recipe: Recipe | undefined, address: number): Slot {
  const get = (): unknown => {
    exposeCurrentHeap();
    return slot.get();
  };
  const slot: Slot = Object.assign(Object.setPrototypeOf(get, Slot.prototype), {
    recipe,
    made: undefined,
    address,
    isMaking: false,
  });
  return stamp(slot, { twin }, slot);
}

const KIND = defineRecordKind({
  revive: (address) => newSlot(undefined, address),
  fill(slot, address) {
    (slot as Slot).recipe = unpack(words[address + RECIPE]) as Recipe;
  },
  destroy: (address) => discard(words[address + RECIPE]),
  inherit: (address, { thread }) => store(address + HAS_VALUE + thread, 0),
});

const visit = defineRemote((slot: Slot, body: unknown) => awaitCall(body, [slot.get()]));

/** One value for each thread, made on first use: a cache, a connection pool. `dispose` runs at a shutdown. */
export function perThread<T>(create: () => T, options: { dispose?(value: T): unknown } = {}): PerThread<T> {
  checkFunction("perThread's create", create);
  checkOptions(options, { dispose: FUNCTION_RULE });
  return newSlot({ create, dispose: options.dispose as Recipe['dispose'] }, 0) as unknown as PerThread<T>;
}
