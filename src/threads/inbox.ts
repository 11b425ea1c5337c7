// Each thread's inbox: a lock-free stack of blocks, which any thread pushes to and the owner takes whole.
// Taking all at once leaves no ABA problem, and reversing them keeps each sender's order.
//
// The main thread sweeps the inbox of a worker that has ended. A letter that comes later still may reach the next worker
// with the number, so a handler must tell by the letter itself whether it is meant.
import { allocate, free } from '../platform/allocator.ts';
import { compareAndSwap, exchange, load } from '../platform/atomics.ts';
import { CACHE_LINE, reserve, words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { inboxOf } from './layout.ts';
import { isPresent, wake } from './table.ts';

/** Every letter starts with these two words. */
export const NEXT = 0;
export const TYPE = 1;

const INBOX = inboxOf(THREAD);
/** For each thread, the oldest letter that it has taken and not read. A handler may take long enough for it to die. */
const UNREAD = reserve(MAX_THREADS * CACHE_LINE);
/** The scheduler may not be the sender. It must read a letter to itself, and see whether a worker is now busy. */
export const inboxHooks = { afterPosting(): void {} };
/** Set by a simulation. It says whether it takes a letter that is being posted, to read it in its own time. */
export const diversion = { takes: null as ((thread: number, letter: number) => boolean) | null };
type LetterHandler = (letter: number) => void;
type MessageHandler = (a: number, b: number, c: number) => void;
const handlers: LetterHandler[] = [];
const sweepers: LetterHandler[] = [];

/**
 * Call it while the runtime loads, so that the type is the same on every thread. The handler owns the block.
 * `sweep` runs instead, on the main thread, if the letter's thread has ended.
 */
export function defineLetter(handle: LetterHandler, sweep: LetterHandler): number {
  sweepers.push(sweep);
  return handlers.push(handle) - 1;
}

export function postLetter(thread: number, letter: number): void {
  if (diversion.takes?.(thread, letter)) return;
  const inbox = inboxOf(thread);
  do words[letter + NEXT] = load(inbox);
  while (!compareAndSwap(inbox, words[letter + NEXT], letter));
  if (!wake(thread)) askToSweep(0, thread);
  inboxHooks.afterPosting();
}

export const readLetter = (letter: number): void => handlers[words[letter + TYPE]](letter);

const opening =
  (handle: MessageHandler): LetterHandler =>
  (letter) => {
    const a = words[letter + 2];
    const b = words[letter + 3];
    const c = words[letter + 4];
    free(letter);
    handle(a, b, c);
  };

/** A letter of up to three words. Returns the function that posts one. */
export function defineMessage(
  handle: MessageHandler,
  sweep?: MessageHandler,
): (thread: number, a?: number, b?: number, c?: number) => void {
  const type = defineLetter(opening(handle), sweep === undefined ? free : opening(sweep));
  return (thread, a = 0, b = 0, c = 0) => {
    const letter = allocate(5);
    words[letter + TYPE] = type;
    words[letter + 2] = a;
    words[letter + 3] = b;
    words[letter + 4] = c;
    postLetter(thread, letter);
  };
}

export const hasLetters = (): boolean => load(INBOX) !== 0;

export function readLetters(): void {
  if (hasLetters()) empty(THREAD, handlers);
}

/** Only the main thread starts workers, so none can have the number while it does this. */
export function sweepInbox(thread: number): void {
  if (!isPresent(thread)) empty(thread, sweepers);
}

const askToSweep = defineMessage(sweepInbox);

function empty(thread: number, byType: LetterHandler[]): void {
  const unread = UNREAD + thread * CACHE_LINE;
  handleAll(unread, byType);
  let oldest = 0;
  for (let letter = exchange(inboxOf(thread), 0); letter !== 0; ) {
    const next = words[letter + NEXT];
    words[letter + NEXT] = oldest;
    oldest = letter;
    letter = next;
  }
  words[unread] = oldest;
  handleAll(unread, byType);
}

function handleAll(unread: number, byType: LetterHandler[]): void {
  for (let letter = words[unread]; letter !== 0; letter = words[unread]) {
    words[unread] = words[letter + NEXT];
    byType[words[letter + TYPE]](letter);
  }
}
