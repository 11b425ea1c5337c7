// Where parcels of tasks wait for a thread: each processor's ring, and the global queue for what a ring cannot hold.
import { randomBelow } from '../platform/random.ts';
import { reserve } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { queueOf } from './lanes.ts';
import { Ring } from './ring.ts';
import { HUNGRY, TASKS, takerCount, tally, wakeOneHungry, wakeSeveralHungry } from './roles.ts';
import { COUNTERS, counters, threadCount } from './table.ts';

import { ThreadSet } from './thread-set.ts';

const RING_SLOTS = 256;
const RING_WORDS = Ring.wordsFor(RING_SLOTS);
const RINGS = reserve(MAX_THREADS * RING_WORDS);
const rings = Array.from({ length: MAX_THREADS }, (_, thread) => new Ring(RINGS + thread * RING_WORDS, RING_SLOTS));
export const ownRing = rings[THREAD];

/** A thread is a member from before it adds to its ring until it has seen that empty. */
const offerers = new ThreadSet();

export const withdrawOffer = (): void => offerers.setMember(offerers.isMember && !ownRing.isEmpty);

const globalQueue = queueOf(TASKS);

export const stealHooks: { onSteal?: (victim: number) => void } = {};

export function offerParcels(parcels: number[]): void {
  offerers.setMember(true);
  const overflow = parcels.filter((parcel) => !ownRing.push(parcel));
  if (overflow.length > 0) globalQueue.push(overflow);
  wakeOneHungry(TASKS);
}

/** This thread's share of the global queue. */
export const takeGlobal = (): number[] => globalQueue.take(takerCount(TASKS) + 1);

export function hasParcels(): boolean {
  for (let thread = offerers.below(threadCount()); thread >= 0; thread = offerers.below(thread))
    if (!rings[thread].isEmpty) return true;
  return !globalQueue.isEmpty;
}

/** From its own ring, then the global queue, then a random victim's ring. */
export function findParcels(): number[] {
  let parcels = ownRing.takeHalf();
  if (parcels.length === 0) parcels = takeGlobal();
  if (parcels.length > 0) return parcels;
  const split = randomBelow(threadCount());
  return steal(split, 0) ?? steal(threadCount(), split) ?? [];
}

const FEW_SHARERS = 8;
const MAX_SHARERS = 32;

/** A thief that took half from many hungry threads would only have to pack most of it again. */
function steal(limit: number, lowest: number): number[] | undefined {
  for (let victim = offerers.below(limit); victim >= lowest; victim = offerers.below(victim)) {
    if (rings[victim].isEmpty) continue;
    const sharers = Math.min(tally(HUNGRY, TASKS), MAX_SHARERS);
    const parcels = rings[victim].takeHalf(sharers);
    if (parcels.length === 0) continue;
    counters[COUNTERS.steals]++;
    stealHooks.onSteal?.(victim);
    if (!rings[victim].isEmpty) (sharers > FEW_SHARERS ? wakeSeveralHungry : wakeOneHungry)(TASKS);
    return parcels;
  }
  return undefined;
}
