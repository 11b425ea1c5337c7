// Where parcels of tasks wait for a thread: each processor's ring, and the global queue for what a ring cannot hold.
import { load, store } from '../platform/atomics.ts';
import { randomBelow } from '../platform/random.ts';
import { reserve } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { Ring } from './ring.ts';
import { LIST_WORDS, listLength, listPush, listShift } from './shared-list.ts';
import { COUNTERS, counters, threadCount, wakeOneHungry } from './table.ts';

const RING_SLOTS = 256;
const RING_WORDS = Ring.wordsFor(RING_SLOTS);
const RINGS = reserve(MAX_THREADS * RING_WORDS);
const rings = Array.from({ length: MAX_THREADS }, (_, thread) => new Ring(RINGS + thread * RING_WORDS, RING_SLOTS));
export const ownRing = rings[THREAD];

const GLOBAL_LOCK = reserve(2 + LIST_WORDS);
/** The list's length, for a look without the lock. */
const GLOBAL_LENGTH = GLOBAL_LOCK + 1;
const GLOBAL_LIST = GLOBAL_LOCK + 2;

export function offerParcels(parcels: number[]): void {
  const overflow = parcels.filter((parcel) => !ownRing.push(parcel));
  if (overflow.length > 0) {
    lock(GLOBAL_LOCK);
    for (const parcel of overflow) listPush(GLOBAL_LIST, parcel);
    store(GLOBAL_LENGTH, listLength(GLOBAL_LIST));
    unlock(GLOBAL_LOCK);
  }
  wakeOneHungry();
}

/** This thread's share of the global queue. */
export function takeGlobal(): number[] {
  const parcels: number[] = [];
  if (load(GLOBAL_LENGTH) === 0) return parcels;
  lock(GLOBAL_LOCK);
  for (let count = Math.ceil(listLength(GLOBAL_LIST) / threadCount()); count > 0; count--)
    parcels.push(listShift(GLOBAL_LIST));
  store(GLOBAL_LENGTH, listLength(GLOBAL_LIST));
  unlock(GLOBAL_LOCK);
  return parcels;
}

export function hasParcels(): boolean {
  for (let thread = threadCount() - 1; thread >= 0; thread--) if (!rings[thread].isEmpty) return true;
  return load(GLOBAL_LENGTH) > 0;
}

/** From its own ring, then the global queue, then half of a random victim's ring. */
export function findParcels(): number[] {
  let parcels = ownRing.takeHalf();
  if (parcels.length === 0) parcels = takeGlobal();
  const count = threadCount();
  const first = randomBelow(count);
  for (let i = 0; i < count && parcels.length === 0; i++) {
    const victim = rings[(first + i) % count];
    parcels = victim.takeHalf();
    if (parcels.length === 0) continue;
    counters[COUNTERS.steals]++;
    if (!victim.isEmpty) wakeOneHungry();
  }
  return parcels;
}
