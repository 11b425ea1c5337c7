// Frees the channels, tables, results and frozen data that only hold each other, which counting alone never would.
//
// When a thread has collected its object for one, it locks the containers that this reaches, and counts the holds that
// they have on each other. One with no other hold, which no container with another hold reaches, is garbage. What is not
// looked into only seems to be held from outside, so to stop early is safe.
import { reserve } from '../platform/region.ts';
import { lock, tryLock, unlock } from '../platform/word-lock.ts';
import { recordsHeldBy } from './pack.ts';
import { containerOf, holdersOf, recordHooks, releaseSearched, retain } from './records.ts';

/** One search at a time: of two, each would take the other's hold for one from outside. */
const LOCK = reserve(1);
/** It bounds the time for which the locks are held. */
const MAX_STEPS = 4096;

/** Gives each container that it has locked, with those that it was seen to hold. */
function lockReach(start: number): Map<number, number[]> {
  const reach = new Map<number, number[]>();
  const pending = [start];
  let steps = MAX_STEPS;
  for (const address of pending) {
    // One that is locked is in use. To wait for it could deadlock with a select.
    if (steps <= 0 || reach.has(address) || !tryLock(address)) continue;
    const held: number[] = [];
    reach.set(address, held);
    const container = containerOf(address);
    for (const packed of container?.contents(address, steps) ?? []) {
      steps--;
      for (const record of recordsHeldBy(packed)) {
        if (steps-- <= 0) break;
        if (containerOf(record) !== undefined && !(record === address && container?.isOwnNameFree)) held.push(record);
      }
    }
    pending.push(...held);
  }
  return reach;
}

/** The caller's hold on `start` does not count. */
function garbageAmong(reach: Map<number, number[]>, start: number): number[] {
  const inner = new Map([[start, 1]]);
  for (const held of reach.values()) for (const record of held) inner.set(record, (inner.get(record) ?? 0) + 1);
  const alive = new Set([...reach.keys()].filter((address) => holdersOf(address) !== inner.get(address)));
  for (const address of alive) for (const record of reach.get(address) ?? []) alive.add(record);
  return [...reach.keys()].filter((address) => !alive.has(address));
}

recordHooks.releaseContainer = (start) => {
  lock(LOCK);
  const reach = lockReach(start);
  const garbage = garbageAmong(reach, start).map(retain);
  for (const address of reach.keys()) unlock(address);
  for (const address of garbage) containerOf(address)?.clear(address);
  garbage.forEach(releaseSearched);
  releaseSearched(start);
  unlock(LOCK);
};
