// Blocks of shared memory. Any thread may free a block that another allocated.
// Each thread caches small blocks, and trades them with the arenas in batches. Its cache is in shared memory too, so
// that the next worker with its number inherits it. A large block is a run of whole pages.
//
// What the program can ask for without bound is refused while there are still spare pages. Those are for the runtime's
// own blocks, so that messages can be taken out, and processes can end, when all else is full.

import {
  arenaOf,
  giveBlocksBack,
  HEADER,
  hasOpenPage,
  LASTING_ARENA,
  NEXT,
  SIZES,
  SPARE_ARENA,
  sizeOfBlock,
  takeBlocks,
  wordsOutOf,
} from './arenas.ts';
import { givePagesBack, PAGE_BITS, PAGE_WORDS, SPARE_PAGES, takeHighestPage, takePages, vacantPages } from './pages.ts';
import { region, reserve, words } from './region.ts';
import { MAX_THREADS, THREAD } from './settings.ts';
import { writeAll } from './write.ts';

const SMALL_CLASSES = Uint8Array.from({ length: 128 }, (_, count) => SIZES.findIndex((size) => size >= count + HEADER));
const CACHED_CLASSES = 13;
const BATCH = 32;
const NEVER_REFUSED = 256;
/** In a header, it marks a block that no cache may keep. Above it, the excess is the number of a large block's pages. */
const UNCACHED = SIZES.length;

// A thread's cache: for each class, its first block and how many it has.
const CACHE_WORDS = 32;
const CACHES = reserve(MAX_THREADS * CACHE_WORDS);
const FIRSTS = CACHES + THREAD * CACHE_WORDS;
const COUNTS = FIRSTS + CACHED_CLASSES;
/** The pages of the large blocks that the thread has allocated, less those that it has freed. */
const LARGE_PAGES = 2 * CACHED_CLASSES;
const OWN_ARENA = arenaOf(THREAD);

// How many pages must stay vacant.
/** For a few small blocks that the program has asked for, and that will be taken where they cannot be refused. */
const LEFT_BY_ERRANDS = SPARE_PAGES >> 1;
/** For a block of the runtime's that is not small. */
const LEFT_BY_SIGNALS = SPARE_PAGES >> 2;

/** Returns an even address. The words are not zeroed. It throws when there is no room. */
export const allocateForMessage = (count: number): number => take(count) || refuse(count);

/** The same, but it may use the spare pages. A block of up to 1 kB is never refused. */
export const allocate = (count: number): number => take(count) || takeSpare(count);

function classOf(count: number): number {
  let sizeClass = count < SMALL_CLASSES.length ? SMALL_CLASSES[count] : 0;
  while (SIZES[sizeClass] < count + HEADER) sizeClass++;
  return sizeClass;
}

function take(count: number): number {
  const sizeClass = classOf(count);
  if (sizeClass >= CACHED_CLASSES) return sizeClass < SIZES.length ? takeFromArenas(sizeClass, 1) : takeLarge(count);
  const address = words[FIRSTS + sizeClass] || fillCache(sizeClass);
  if (address === 0) return 0;
  words[FIRSTS + sizeClass] = words[address + NEXT];
  words[COUNTS + sizeClass]--;
  return address;
}

function fillCache(sizeClass: number): number {
  const first = takeFromArenas(sizeClass, BATCH);
  let count = 0;
  for (let address = first; address !== 0; address = words[address + NEXT]) count++;
  words[COUNTS + sizeClass] = count;
  return first;
}

const takeOpen = (arena: number, sizeClass: number, most: number): number =>
  hasOpenPage(arena, sizeClass) ? takeBlocks(arena, sizeClass, most) : 0;
const takeFresh = (arena: number, sizeClass: number, most: number, page: number): number =>
  page === 0 ? 0 : takeBlocks(arena, sizeClass, most, page);

function takeFromArenas(sizeClass: number, most: number): number {
  if (!hasRoom()) return 0;
  return (
    takeOpen(OWN_ARENA, sizeClass, most) ||
    takeFresh(OWN_ARENA, sizeClass, most, takePages(1, SPARE_PAGES)) ||
    takeFromOthers(sizeClass, most)
  );
}

function takeFromOthers(sizeClass: number, most: number): number {
  let first = 0;
  for (let thread = 0; first === 0 && thread < MAX_THREADS; thread++)
    first = takeOpen(arenaOf(thread), sizeClass, most);
  return first;
}

function takeLarge(count: number): number {
  const pages = Math.ceil((count + HEADER) / PAGE_WORDS);
  const start = takePages(pages, SPARE_PAGES) << PAGE_BITS;
  if (start === 0) return 0;
  words[start] = UNCACHED + pages;
  words[FIRSTS + LARGE_PAGES] += pages;
  return start + HEADER;
}

function takeSpare(count: number): number {
  const sizeClass = classOf(count);
  const isSmall = count + HEADER <= NEVER_REFUSED;
  if (sizeClass >= SIZES.length) refuse(count);
  const address =
    takeOpen(SPARE_ARENA, sizeClass, 1) ||
    takeFresh(SPARE_ARENA, sizeClass, 1, takePages(1, isSmall ? 0 : LEFT_BY_SIGNALS)) ||
    takeFromOthers(sizeClass, 1);
  if (address === 0) return isSmall ? abort() : refuse(count);
  words[address - HEADER] = UNCACHED;
  return address;
}

export function allocateZeroed(count: number, allocateBlock = allocate): number {
  const address = allocateBlock(count);
  for (let i = 0; i < count; i++) words[address + i] = 0;
  return address;
}

function takeLasting(count: number): number {
  const sizeClass = classOf(count);
  return takeOpen(LASTING_ARENA, sizeClass, 1) || takeFresh(LASTING_ARENA, sizeClass, 1, takeHighestPage()) || abort();
}

/** A zeroed block, of less than half a page, that is never freed. */
export const allocateForGood = (count: number): number => allocateZeroed(count, takeLasting);

export function bytesOfBlock(address: number): number {
  const pages = words[address - HEADER] - UNCACHED;
  return 4 * (pages > 0 ? pages * PAGE_WORDS : sizeOfBlock(address));
}

export function free(address: number): void {
  const sizeClass = words[address - HEADER];
  if (sizeClass >= CACHED_CLASSES) return freeUncached(address, sizeClass - UNCACHED);
  words[address + NEXT] = words[FIRSTS + sizeClass];
  words[FIRSTS + sizeClass] = address;
  if (++words[COUNTS + sizeClass] >= 2 * BATCH) trimCache(sizeClass, BATCH);
}

function freeUncached(address: number, pages: number): void {
  words[address + NEXT] = 0;
  if (pages <= 0) return giveBlocksBack(address);
  words[FIRSTS + LARGE_PAGES] -= pages;
  givePagesBack(address >> PAGE_BITS, pages);
}

/** It keeps the newest, so that no old block pins its page. If the thread dies meanwhile, the rest are only lost. */
function trimCache(sizeClass: number, kept: number): void {
  let link = FIRSTS + sizeClass;
  for (let count = 0; count < kept && words[link] !== 0; count++) link = words[link] + NEXT;
  const rest = words[link];
  words[link] = 0;
  words[COUNTS + sizeClass] = kept;
  giveBlocksBack(rest);
}

export function emptyCache(): void {
  for (let sizeClass = 0; sizeClass < CACHED_CLASSES; sizeClass++) trimCache(sizeClass, 0);
}

/** In the blocks that have been allocated and not freed. The count is taken without stopping anybody. */
export function sharedBytesInUse(threads = MAX_THREADS): number {
  let count = wordsOutOf(SPARE_ARENA) + wordsOutOf(LASTING_ARENA);
  for (let thread = 0; thread < threads; thread++) {
    const cache = CACHES + thread * CACHE_WORDS;
    count += wordsOutOf(arenaOf(thread)) + words[cache + LARGE_PAGES] * PAGE_WORDS;
    for (let sizeClass = 0; sizeClass < CACHED_CLASSES; sizeClass++)
      count -= words[cache + CACHED_CLASSES + sizeClass] * SIZES[sizeClass];
  }
  return 4 * count;
}

/** Whether the program may ask for something that takes small blocks of so many words, or just a few. */
export const hasRoom = (count = 0): boolean => vacantPages() - (count >> PAGE_BITS) >= LEFT_BY_ERRANDS;

export function checkRoom(count = 0): void {
  if (!hasRoom(count)) refuse(count);
}

export const allocatorHooks = { onRefusal(): void {} };

const FULL = 'HEDDLE_SHARED_MEMORY_FULL';
const megabytes = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MB`;

const describeLack = (count: number): string =>
  `Heddle's shared memory has no room${count > 0 ? ` for ${count * 4} more bytes` : ''}: messages that have not been ` +
  `received, tables, binaries and handles take ${megabytes(sharedBytesInUse())} of its ${megabytes(region.byteLength)}`;

export function lackOfRoom(count = 0): RangeError {
  allocatorHooks.onRefusal();
  return Object.assign(new RangeError(describeLack(count)), { code: FULL });
}

export const isLackOfRoom = (error: unknown): error is RangeError =>
  error instanceof RangeError && (error as NodeJS.ErrnoException).code === FULL;

function refuse(count: number): never {
  throw lackOfRoom(count);
}

/** The caller may hold a lock, or be halfway through a change. So this ends as Node does when a heap is full. */
function abort(): never {
  writeAll(2, Buffer.from(`heddle: ${describeLack(0)}, and the runtime cannot go on\n`));
  process.kill(process.pid, 'SIGABRT');
  return process.kill(process.pid, 'SIGKILL') as never;
}
