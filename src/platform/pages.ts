// Shared memory in pages, which `allocator.ts` cuts into blocks. A page that is given back serves blocks of any size.
import { RESERVED_END, region, reserve, words } from './region.ts';
import { lock, unlock } from './word-lock.ts';

export const PAGE_BITS = 13;
export const PAGE_WORDS = 2 ** PAGE_BITS;
const PAGE_COUNT = words.length >> PAGE_BITS;

/** Each page has an entry of so many words, which are its user's. The entries lie before the first page. */
const ENTRY_WORDS = 8;
export const entryOf = (page: number): number => RESERVED_END + page * ENTRY_WORDS;
const FIRST_PAGE = Math.ceil(entryOf(PAGE_COUNT) / PAGE_WORDS);

/** So many pages are kept for the runtime's own small blocks, which it takes where it could not handle a refusal. */
export const SPARE_PAGES = PAGE_COUNT >> 4;

// All guarded by LOCK.
const LOCK = reserve(4);
const TAKEN = LOCK + 1;
/** No page below this one is vacant. */
const LOWEST = LOCK + 2;
/** When more pages than this are taken, it is time for a collection. */
const NOTICE_AT = LOCK + 3;
const isTaken = new Uint8Array(region, 4 * reserve(PAGE_COUNT / 4), PAGE_COUNT);

const FIRST_NOTICE_AT = PAGE_COUNT >> 4;
/** This thread has seen the pages in use pass that mark. */
let hasGrown = false;

export function takeGrowthNotice(): boolean {
  if (hasGrown === false) return false;
  hasGrown = false;
  return true;
}

/** A look without the lock. */
export const vacantPages = (): number => PAGE_COUNT - FIRST_PAGE - words[TAKEN];

/** The first of `count` pages in a row, as low as can be. It is 0 if there are none, or `spare` would not be left. */
export function takePages(count: number, spare: number): number {
  if (vacantPages() - count < spare) return 0;
  lock(LOCK);
  const first = vacantPages() - count < spare ? 0 : findRun(count);
  if (first !== 0) claim(first, count);
  unlock(LOCK);
  return first;
}

/** For a page that will never be given back, and so must not split the others. */
export function takeHighestPage(): number {
  lock(LOCK);
  const page = vacantPages() > 0 ? isTaken.lastIndexOf(0) : 0;
  if (page !== 0) claim(page, 1);
  unlock(LOCK);
  return page;
}

function findRun(count: number): number {
  let page = Math.max(words[LOWEST], FIRST_PAGE);
  while (page < PAGE_COUNT && isTaken[page] === 1) page++;
  words[LOWEST] = page;
  for (let length = 0; page < PAGE_COUNT; page++) {
    length = isTaken[page] === 1 ? 0 : length + 1;
    if (length === count) return page - count + 1;
  }
  return 0;
}

function claim(first: number, count: number): void {
  for (let page = first; page < first + count; page++) isTaken[page] = 1;
  words[TAKEN] += count;
  if (words[TAKEN] <= Math.max(words[NOTICE_AT], FIRST_NOTICE_AT)) return;
  words[NOTICE_AT] = words[TAKEN] + Math.min(words[TAKEN], Math.max(vacantPages() - SPARE_PAGES, SPARE_PAGES) >> 1);
  hasGrown = true;
}

export function givePagesBack(first: number, count: number): void {
  lock(LOCK);
  for (let page = first; page < first + count; page++) isTaken[page] = 0;
  words[TAKEN] -= count;
  words[LOWEST] = Math.min(words[LOWEST], first);
  words[NOTICE_AT] = Math.min(words[NOTICE_AT], 2 * words[TAKEN]);
  unlock(LOCK);
}
