// Blocks of shared memory, in size classes. Any thread may free a block that another allocated.
// Each thread caches small blocks, and trades them with the shared lists in batches. Its cache is in shared memory
// too, so that the next worker with its number inherits it.

import { REGION_BYTES, RESERVED_END, reserve, words } from './region.ts';
import { MAX_THREADS, THREAD } from './settings.ts';
import { lock, unlock } from './word-lock.ts';

/** Before each block: its class, and while it is free the next in its list. Two words keep it aligned for doubles. */
const HEADER = 2;
const NEXT = -1;
/** In words: 8, 12, 16, 24, 32, … */
const SIZES = Array.from({ length: 50 }, (_, index) => (index % 2 === 0 ? 8 : 12) * 2 ** (index >> 1));
const SMALL_CLASSES = Uint8Array.from({ length: 128 }, (_, count) => SIZES.findIndex((size) => size >= count + HEADER));
const CACHED_CLASSES = 13;
const BATCH = 32;

// All guarded by LOCK.
const LOCK = reserve(4 + SIZES.length);
const USED = LOCK + 1;
/** The words that are in no shared list, and how many of them call for a collection. */
const IN_USE = LOCK + 2;
const NOTICE_AT = LOCK + 3;
const FREE_LISTS = LOCK + 4;
const FIRST_NOTICE_AT = 2 ** 24;
/** This thread has seen the words in use pass that mark. */
let hasGrown = false;

/** For each cached class, this thread's first block and how many it has. */
const CACHE_WORDS = 32;
const FIRSTS = reserve(MAX_THREADS * CACHE_WORDS) + THREAD * CACHE_WORDS;
const COUNTS = FIRSTS + CACHED_CLASSES;

/** The last sixteenth is kept for the runtime's own small blocks, which it takes where it could not handle a refusal. */
const END_FOR_MESSAGES = words.length - (words.length >> 4);

/** Returns an even address. The words are not zeroed. */
export const allocate = (count: number): number => allocateBelow(words.length, count);
export const allocateForMessage = (count: number): number => allocateBelow(END_FOR_MESSAGES, count);

function allocateBelow(end: number, count: number): number {
  let sizeClass = count < SMALL_CLASSES.length ? SMALL_CLASSES[count] : 0;
  while (SIZES[sizeClass] < count + HEADER) sizeClass++;
  const address = sizeClass < CACHED_CLASSES ? takeCached(sizeClass, end) : take(sizeClass, 1, end);
  return address !== 0 ? address : refuse(count);
}

function takeCached(sizeClass: number, end: number): number {
  const address = words[FIRSTS + sizeClass] || take(sizeClass, BATCH, end);
  if (address === 0) return 0;
  words[FIRSTS + sizeClass] = words[address + NEXT];
  words[COUNTS + sizeClass]--;
  return address;
}

function refuse(count: number): never {
  throw new RangeError(
    `Heddle's ${REGION_BYTES / 2 ** 20} MB of shared memory cannot hold ${count * 4} more bytes. Send less at once, or bound the channels`,
  );
}

export function allocateZeroed(count: number): number {
  const address = allocate(count);
  for (let i = 0; i < count; i++) words[address + i] = 0;
  return address;
}

/** A zeroed block that is never freed. */
export const allocateForGood = (count: number): number => allocateZeroed(count);

export const bytesOfBlock = (address: number): number => 4 * SIZES[words[address - HEADER]];

export function free(address: number): void {
  const sizeClass = words[address - HEADER];
  if (sizeClass >= CACHED_CLASSES) return giveBack(address, address, 1, sizeClass);
  words[address + NEXT] = words[FIRSTS + sizeClass];
  words[FIRSTS + sizeClass] = address;
  if (++words[COUNTS + sizeClass] >= 2 * BATCH) trimCache(sizeClass);
}

function trimCache(sizeClass: number): void {
  const first = words[FIRSTS + sizeClass];
  let last = first;
  let count = 1;
  for (; count < BATCH && words[last + NEXT] !== 0; count++) last = words[last + NEXT];
  words[FIRSTS + sizeClass] = words[last + NEXT];
  words[COUNTS + sizeClass] -= count;
  giveBack(first, last, count, sizeClass);
}

/** The most shared memory that has been in use at once. */
export const sharedBytesTouched = (): number => words[USED] * 4;

export function takeGrowthNotice(): boolean {
  if (hasGrown === false) return false;
  hasGrown = false;
  return true;
}

/** Returns a list of up to `most` blocks, or 0. Those of a cached class count as this thread's cache. */
function take(sizeClass: number, most: number, end: number): number {
  lock(LOCK);
  const list = FREE_LISTS + sizeClass;
  let first = 0;
  let count = 0;
  for (let address = words[list]; address !== 0 && count < most; address = words[list], count++) {
    words[list] = words[address + NEXT];
    words[address + NEXT] = first;
    first = address;
  }
  const fresh = count === 0 ? most : 0;
  for (; count < fresh && RESERVED_END + words[USED] + SIZES[sizeClass] <= end; count++) {
    const address = RESERVED_END + words[USED] + HEADER;
    words[USED] += SIZES[sizeClass];
    words[address - HEADER] = sizeClass;
    words[address + NEXT] = first;
    first = address;
  }
  if (sizeClass < CACHED_CLASSES) words[COUNTS + sizeClass] = count;
  words[IN_USE] += count * SIZES[sizeClass];
  if (words[IN_USE] > Math.max(words[NOTICE_AT], FIRST_NOTICE_AT)) {
    words[NOTICE_AT] = Math.min(2 * words[IN_USE], (words[IN_USE] + END_FOR_MESSAGES) / 2);
    hasGrown = true;
  }
  unlock(LOCK);
  return first;
}

function giveBack(first: number, last: number, count: number, sizeClass: number): void {
  lock(LOCK);
  words[last + NEXT] = words[FREE_LISTS + sizeClass];
  words[FREE_LISTS + sizeClass] = first;
  words[IN_USE] -= count * SIZES[sizeClass];
  words[NOTICE_AT] = Math.min(words[NOTICE_AT], 2 * words[IN_USE]);
  unlock(LOCK);
}
