// An *arena* is a set of pages, each cut into blocks of one size class. Every thread has its own, so that no lock is
// everybody's. A block goes back to its page, whoever frees it, and a page with no block out goes back to `pages.ts`.
import { entryOf, givePagesBack, PAGE_BITS, PAGE_WORDS } from './pages.ts';
import { reserve, words } from './region.ts';
import { MAX_THREADS } from './settings.ts';
import { lock, unlock } from './word-lock.ts';

/** Before each block: its class, and while it is free the next in its list. Two words keep it aligned for doubles. */
export const HEADER = 2;
export const NEXT = -1;
/** In words: 8, 12, 16, 24, 32, … up to half a page. */
export const SIZES = Array.from({ length: 19 }, (_, index) => (index % 2 === 0 ? 8 : 12) * 2 ** (index >> 1));

// An arena. Its lock guards it, and the entries of its pages.
const LOCK = 0;
const WORDS_OUT = 1;
/** For each class, the first of its pages that have a block to give. */
const OPEN_PAGES = 2;
const ARENA_WORDS = 32;
const ARENAS = reserve((MAX_THREADS + 2) * ARENA_WORDS);

export const arenaOf = (thread: number): number => ARENAS + thread * ARENA_WORDS;
/** These two are no thread's: for the spare pages, and for blocks that are never freed. */
export const SPARE_ARENA = arenaOf(MAX_THREADS);
export const LASTING_ARENA = arenaOf(MAX_THREADS + 1);

// A page's entry.
const ARENA = 0;
const CLASS = 1;
const BLOCKS_OUT = 2;
const FREED = 3;
/** So many of its words have been cut into blocks. */
const CUT = 4;
const NEXT_PAGE = 5;
const PREVIOUS_PAGE = 6;

export const sizeOfBlock = (address: number): number => SIZES[words[entryOf(address >> PAGE_BITS) + CLASS]];
export const wordsOutOf = (arena: number): number => words[arena + WORDS_OUT];
/** A look without the lock. */
export const hasOpenPage = (arena: number, sizeClass: number): boolean => words[arena + OPEN_PAGES + sizeClass] !== 0;

const isOpen = (entry: number): boolean =>
  words[entry + FREED] !== 0 || words[entry + CUT] + SIZES[words[entry + CLASS]] <= PAGE_WORDS;
const listOf = (entry: number): number => words[entry + ARENA] + OPEN_PAGES + words[entry + CLASS];

function open(page: number): void {
  const entry = entryOf(page);
  const next = words[listOf(entry)];
  words[entry + NEXT_PAGE] = next;
  words[entry + PREVIOUS_PAGE] = 0;
  if (next !== 0) words[entryOf(next) + PREVIOUS_PAGE] = page;
  words[listOf(entry)] = page;
}

function close(entry: number): void {
  const next = words[entry + NEXT_PAGE];
  const previous = words[entry + PREVIOUS_PAGE];
  words[previous === 0 ? listOf(entry) : entryOf(previous) + NEXT_PAGE] = next;
  if (next !== 0) words[entryOf(next) + PREVIOUS_PAGE] = previous;
}

/** Returns a list of up to `most` blocks, or 0. A `freshPage` joins the arena first. */
export function takeBlocks(arena: number, sizeClass: number, most: number, freshPage = 0): number {
  const list = arena + OPEN_PAGES + sizeClass;
  let first = 0;
  let count = 0;
  lock(arena + LOCK);
  if (freshPage !== 0) {
    const entry = entryOf(freshPage);
    words[entry + ARENA] = arena;
    words[entry + CLASS] = sizeClass;
    words[entry + BLOCKS_OUT] = words[entry + FREED] = words[entry + CUT] = 0;
    open(freshPage);
  }
  for (; count < most && words[list] !== 0; count++) {
    const entry = entryOf(words[list]);
    let address = words[entry + FREED];
    if (address !== 0) words[entry + FREED] = words[address + NEXT];
    else {
      address = (words[list] << PAGE_BITS) + words[entry + CUT] + HEADER;
      words[entry + CUT] += SIZES[sizeClass];
      words[address - HEADER] = sizeClass;
    }
    words[address + NEXT] = first;
    first = address;
    words[entry + BLOCKS_OUT]++;
    if (!isOpen(entry)) close(entry);
  }
  words[arena + WORDS_OUT] += count * SIZES[sizeClass];
  unlock(arena + LOCK);
  return first;
}

/** The blocks of the list may be of any arenas. */
export function giveBlocksBack(first: number): void {
  let locked = 0;
  for (let address = first; address !== 0; ) {
    const page = address >> PAGE_BITS;
    const entry = entryOf(page);
    const arena = words[entry + ARENA];
    if (arena !== locked) {
      if (locked !== 0) unlock(locked + LOCK);
      lock(arena + LOCK);
      locked = arena;
    }
    if (!isOpen(entry)) open(page);
    const next = words[address + NEXT];
    words[address + NEXT] = words[entry + FREED];
    words[entry + FREED] = address;
    words[arena + WORDS_OUT] -= SIZES[words[entry + CLASS]];
    if (--words[entry + BLOCKS_OUT] === 0) {
      close(entry);
      givePagesBack(page, 1);
    }
    address = next;
  }
  if (locked !== 0) unlock(locked + LOCK);
}
