// Blocks of shared memory, in size classes. Any thread may free a block that another allocated.
// Each thread caches small blocks, and trades them with the shared lists in batches.
import { REGION_BYTES, RESERVED_END, reserve, words } from './region.ts';
import { lock, unlock } from './word-lock.ts';

/** Before each block: its class, and a spare word that keeps it aligned for doubles. */
const HEADER = 2;
/** In words: 8, 12, 16, 24, 32, … */
const SIZES = Array.from({ length: 50 }, (_, index) => (index % 2 === 0 ? 8 : 12) * 2 ** (index >> 1));
const SMALL_CLASSES = Uint8Array.from({ length: 128 }, (_, count) => SIZES.findIndex((size) => size >= count + HEADER));
const CACHED_CLASSES = 13;
const BATCH = 32;

// All guarded by LOCK. A free block's first word links to the next.
const LOCK = reserve(4 + SIZES.length);
const USED = LOCK + 1;
/** The words that are in no shared list, and how many of them call for a collection. */
const IN_USE = LOCK + 2;
const NOTICE_AT = LOCK + 3;
const FREE_LISTS = LOCK + 4;
const FIRST_NOTICE_AT = 2 ** 24;
/** This thread has seen the words in use pass that mark. */
let hasGrown = false;

const caches: number[][] = Array.from({ length: CACHED_CLASSES }, () => []);

/** The last sixteenth is kept for the runtime's own small blocks, which it takes where it could not handle a refusal. */
const END_FOR_MESSAGES = words.length - (words.length >> 4);

/** Returns an even address. The words are not zeroed. */
export const allocate = (count: number): number => allocateBelow(words.length, count);
export const allocateForMessage = (count: number): number => allocateBelow(END_FOR_MESSAGES, count);

function allocateBelow(end: number, count: number): number {
  let sizeClass = count < SMALL_CLASSES.length ? SMALL_CLASSES[count] : 0;
  while (SIZES[sizeClass] < count + HEADER) sizeClass++;
  const cache = sizeClass < CACHED_CLASSES ? caches[sizeClass] : [];
  if (cache.length === 0) refill(cache, sizeClass, sizeClass < CACHED_CLASSES ? BATCH : 1, end);
  const address = cache.pop();
  if (address !== undefined) return address;
  throw new RangeError(
    `Heddle's ${REGION_BYTES / 2 ** 20} MB of shared memory cannot hold ${count * 4} more bytes. Send less at once, or bound the channels`,
  );
}

export function allocateZeroed(count: number): number {
  const address = allocate(count);
  for (let i = 0; i < count; i++) words[address + i] = 0;
  return address;
}

export function free(address: number): void {
  const sizeClass = words[address - HEADER];
  if (sizeClass >= CACHED_CLASSES) return giveBack([address], sizeClass);
  const cache = caches[sizeClass];
  if (cache.push(address) >= 2 * BATCH) giveBack(cache.splice(0, BATCH), sizeClass);
}

/** The most shared memory that has been in use at once. */
export const sharedBytesTouched = (): number => words[USED] * 4;

export function takeGrowthNotice(): boolean {
  if (hasGrown === false) return false;
  hasGrown = false;
  return true;
}

function refill(cache: number[], sizeClass: number, count: number, end: number): void {
  lock(LOCK);
  const list = FREE_LISTS + sizeClass;
  for (let address = words[list]; address !== 0 && cache.length < count; address = words[list]) {
    words[list] = words[address];
    cache.push(address);
  }
  const fresh = cache.length === 0 ? count : 0;
  for (let i = 0; i < fresh && RESERVED_END + words[USED] + SIZES[sizeClass] <= end; i++) {
    const start = RESERVED_END + words[USED];
    words[USED] += SIZES[sizeClass];
    words[start] = sizeClass;
    cache.push(start + HEADER);
  }
  words[IN_USE] += cache.length * SIZES[sizeClass];
  if (words[IN_USE] > Math.max(words[NOTICE_AT], FIRST_NOTICE_AT)) {
    words[NOTICE_AT] = Math.min(2 * words[IN_USE], (words[IN_USE] + END_FOR_MESSAGES) / 2);
    hasGrown = true;
  }
  unlock(LOCK);
}

function giveBack(blocks: number[], sizeClass: number): void {
  lock(LOCK);
  for (const address of blocks) {
    words[address] = words[FREE_LISTS + sizeClass];
    words[FREE_LISTS + sizeClass] = address;
  }
  words[IN_USE] -= blocks.length * SIZES[sizeClass];
  words[NOTICE_AT] = Math.min(words[NOTICE_AT], 2 * words[IN_USE]);
  unlock(LOCK);
}
