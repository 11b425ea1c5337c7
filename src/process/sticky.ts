// Code that has lately been stuck is *sticky*, and `isolate` sends it to the `dirty-cpu` pool. Otherwise a queue of such
// jobs would have each thread's processor handed off in turn, and far more threads would compute than there are cores.
import type { Code } from '../code/code.ts';
import { now } from '../platform/clock.ts';
import { reals, reserve, words } from '../platform/region.ts';

/** In milliseconds. */
const STICKY_TIME = 10_000;
/** Advice, so it needs no atomics. A slot has a module's address, a code's index, and when it stops being sticky. */
const SLOT_WORDS = 4;
const SLOT_COUNT = 61;
const SLOTS = reserve(SLOT_COUNT * SLOT_WORDS);

const slotOf = ({ module, index }: Code): number => SLOTS + ((module.address + index) % SLOT_COUNT) * SLOT_WORDS;

export function markSticky(code: Code): void {
  const slot = slotOf(code);
  words[slot] = code.module.address;
  words[slot + 1] = code.index;
  reals[(slot + 2) >> 1] = now() + STICKY_TIME;
}

export function isSticky(code: Code): boolean {
  const slot = slotOf(code);
  return words[slot] === code.module.address && words[slot + 1] === code.index && reals[(slot + 2) >> 1] > now();
}
