// Remembers what has been reported, by any thread.
import { compareAndSwap, load } from '../platform/atomics.ts';
import { reserve } from '../platform/region.ts';

/** After so many different reports there are no more. */
const SLOTS = 1024;
const HASHES = reserve(SLOTS);

function search(text: string, isReporting: boolean): boolean {
  const hash = Buffer.from(text).reduce((sum, byte) => (Math.imul(sum, 31) + byte) | 0, 1) || 1;
  for (let step = 0; step < SLOTS; step++) {
    const slot = HASHES + (((hash >>> 0) + step) % SLOTS);
    if (compareAndSwap(slot, 0, isReporting ? hash : 0)) return true;
    if (load(slot) === hash) return false;
  }
  return false;
}

export const isUnreported = (text: string): boolean => search(text, false);
/** True only once for a text. */
export const isFirstReport = (text: string): boolean => search(text, true);
