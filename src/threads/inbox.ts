// Each thread's inbox: a lock-free stack of blocks, which any thread pushes to and the owner takes whole.
// Taking all at once leaves no ABA problem, and reversing them keeps each sender's order.
import { allocate, free } from '../platform/allocator.ts';
import { compareAndSwap, exchange, load } from '../platform/atomics.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { inboxOf } from './layout.ts';
import { wake } from './table.ts';

/** Every letter starts with these two words. */
export const NEXT = 0;
export const TYPE = 1;

const INBOX = inboxOf(THREAD);
/** The scheduler may not be the sender. It must read a letter to itself, and see whether a worker is now busy. */
export const inboxHooks = { afterPosting(): void {} };
const handlers: ((letter: number) => void)[] = [];

/** Call it while the runtime loads, so that the type is the same on every thread. The handler owns the block. */
export const defineLetter = (handle: (letter: number) => void): number => handlers.push(handle) - 1;

export function postLetter(thread: number, letter: number): void {
  const inbox = inboxOf(thread);
  do words[letter + NEXT] = load(inbox);
  while (!compareAndSwap(inbox, words[letter + NEXT], letter));
  wake(thread);
  inboxHooks.afterPosting();
}

/** A letter of up to three words. Returns the function that posts one. */
export function defineMessage(
  handle: (a: number, b: number, c: number) => void,
): (thread: number, a?: number, b?: number, c?: number) => void {
  const type = defineLetter((letter) => {
    const a = words[letter + 2];
    const b = words[letter + 3];
    const c = words[letter + 4];
    free(letter);
    handle(a, b, c);
  });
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
  if (!hasLetters()) return;
  let oldest = 0;
  for (let letter = exchange(INBOX, 0); letter !== 0; ) {
    const next = words[letter + NEXT];
    words[letter + NEXT] = oldest;
    oldest = letter;
    letter = next;
  }
  while (oldest !== 0) {
    const letter = oldest;
    oldest = words[letter + NEXT];
    handlers[words[letter + TYPE]](letter);
  }
}
