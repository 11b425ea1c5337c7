// Where parcels of tasks wait for a thread: each processor's ring, and the global queue for what a ring cannot hold.
import { randomBelow } from '../platform/random.ts';
import { reserve } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { queueOf } from './lanes.ts';
import { Ring } from './ring.ts';
import { TASKS, takerCount, wakeOneHungry } from './roles.ts';
import { COUNTERS, counters, threadCount } from './table.ts';

const RING_SLOTS = 256;
const RING_WORDS = Ring.wordsFor(RING_SLOTS);
const RINGS = reserve(MAX_THREADS * RING_WORDS);
const rings = Array.from({ length: MAX_THREADS }, (_, thread) => new Ring(RINGS + thread * RING_WORDS, RING_SLOTS));
export const ownRing = rings[THREAD];

const globalQueue = queueOf(TASKS);

export const stealHooks: { onSteal?: (victim: number) => void } = {};

export function offerParcels(parcels: number[]): void {
  const overflow = parcels.filter((parcel) => !ownRing.push(parcel));
  if (overflow.length > 0) globalQueue.push(overflow);
  wakeOneHungry(TASKS);
}

/** This thread's share of the global queue. */
export const takeGlobal = (): number[] => globalQueue.take(takerCount(TASKS) + 1);

export function hasParcels(): boolean {
  for (let thread = threadCount() - 1; thread >= 0; thread--) if (!rings[thread].isEmpty) return true;
  return !globalQueue.isEmpty;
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
    stealHooks.onSteal?.((first + i) % count);
    if (!victim.isEmpty) wakeOneHungry(TASKS);
  }
  return parcels;
}
