// A *record* is a counted block of shared memory that stands for one thing on every thread.
// It is held by each thread that has an object for it, and by each packed value that names it. The last frees it.

import { allocate, allocateZeroed, free } from '../platform/allocator.ts';
import { add } from '../platform/atomics.ts';
import { Ledger } from '../platform/ledger.ts';
import { words } from '../platform/region.ts';

const HOLDERS = -2;
const KIND = -1;
const HEADER = 2;

/** A worker that has died, while the main thread settles what it has left behind. */
export interface Estate {
  thread: number;
  incarnation: number;
  /** What its work fails with. */
  error: Error;
  /** The records of the processes that lived there. */
  processes: Set<number>;
}

export interface RecordKind {
  /** Makes this thread's object for the record. */
  revive(address: number): object;
  /** Completes that object with what may point back to it. */
  fill?(object: object, address: number): void;
  /** Lets go of what the record holds. It runs on any thread, with no object. */
  destroy(address: number): void;
  /** Undoes what a dead worker, which still holds the record, had to do with it. */
  inherit?(address: number, estate: Estate): void;
  container?: Container;
}

/** A kind whose packed values may name its own record. The record's first word is the lock that guards them. */
export interface Container {
  /** A look without the lock. */
  isEmpty(address: number): boolean;
  /** Under the lock: at most so many of its values. */
  contents(address: number, most: number): number[];
  /** Where a value names the container itself, that is no hold. */
  isOwnNameFree?: true;
  /** For one that nothing can reach. */
  clear(address: number): void;
}

/** Set by `cycles.ts`. It lets go of a container that an object has held. */
export const recordHooks = { releaseContainer: releaseSearched };

const kinds: RecordKind[] = [];
const objects = new Map<number, WeakRef<object>>();
/** A row for each hold that an object has on its record. */
const holds = new Ledger();
const finalizer = new FinalizationRegistry<number>((row) => {
  const address = words[row];
  holds.remove(row);
  // The record may have been revived since, and then has a newer object.
  if (existingObjectOf(address) === undefined) objects.delete(address);
  if (holdsValues(address)) recordHooks.releaseContainer(address);
  else releaseSearched(address);
});

/** Call it while the runtime loads, so that the number is the same on every thread. */
export const defineRecordKind = (kind: RecordKind): number => kinds.push(kind) - 1;

/** The records that objects still hold, though the attempt to fill them has failed. */
const unfilled = new WeakMap<object, number>();

/** A zeroed record that `object` holds. */
export function createRecord(kind: number, size: number, object: object, allocateBlock = allocate): number {
  const old = unfilled.get(object);
  if (old !== undefined) words.fill(0, old, old + size);
  const address = old ?? allocateZeroed(HEADER + size, allocateBlock) + HEADER;
  words[address + KIND] = kind;
  return old ?? attach(address, object);
}

/** Undoes `createRecord`, and what has been put in the record since. The object's next record will be the same. */
export function emptyRecord(address: number, object: object): void {
  kinds[words[address + KIND]].destroy(address);
  words[address + KIND] = UNFILLED;
  unfilled.set(object, address);
}

const UNFILLED = defineRecordKind({ revive: () => ({}), destroy() {} });

export const existingObjectOf = (address: number): object | undefined => objects.get(address)?.deref();

/** This thread's object for a record that the caller holds. */
export function objectOf(address: number): object {
  let object = existingObjectOf(address);
  if (object === undefined) {
    const kind = kinds[words[address + KIND]];
    object = kind.revive(address);
    attach(address, object);
    kind.fill?.(object, address);
  }
  return object;
}

function attach(address: number, object: object): number {
  objects.set(address, new WeakRef(object));
  finalizer.register(object, holds.add(retain(address)));
  return address;
}

/** The holds of a worker that has ended. They are now the caller's. */
export const closeRecords = (thread: number): number[] => holds.close(thread);

export const inheritRecord = (address: number, estate: Estate): void =>
  kinds[words[address + KIND]].inherit?.(address, estate);

export const containerOf = (address: number): Container | undefined => kinds[words[address + KIND]].container;

const holdsValues = (address: number): boolean => containerOf(address)?.isEmpty(address) === false;

export const holdersOf = (address: number): number => words[address + HOLDERS];

export function retain(address: number): number {
  add(address + HOLDERS, 1);
  return address;
}

/** Destroying a record may release others. They wait here, so that a long chain needs no deep stack. */
const dying: number[] = [];

/**
 * The other holds on a container may all be of its own cycle, and the caller may have a lock. So unless this thread has an
 * object for it, the hold passes to an object that nobody has, and the search comes when that is collected.
 */
export function release(address: number): void {
  if (holdsValues(address) && holdersOf(address) > 1 && !objects.has(address))
    finalizer.register({}, holds.add(address));
  else releaseSearched(address);
}

/** For a hold whose end can leave no cycle behind. */
export function releaseSearched(address: number): void {
  if (add(address + HOLDERS, -1) !== 1 || dying.push(address) > 1) return;
  for (const record of dying) {
    kinds[words[record + KIND]].destroy(record);
    free(record - HEADER);
  }
  dying.length = 0;
}
