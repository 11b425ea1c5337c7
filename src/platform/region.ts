// The one block of memory that all threads share. An *address* is the index of a 32-bit word in it; 0 is null.
// The system commits its pages only as they are touched.
import { MAX_THREADS, workerStart } from './settings.ts';

const REGION_BYTES = 2 ** 30;
export const region: SharedArrayBuffer = workerStart?.memory ?? new SharedArrayBuffer(REGION_BYTES);
export const words = new Int32Array(region);
/** The number at an even address is `reals[address >> 1]`. */
export const reals = new Float64Array(region);
export const bytes = Buffer.from(region);

/** In words. Fields that different threads write stay this far apart. */
export const CACHE_LINE = 16;
/** Fixed structures lie below this address, and allocated blocks above. */
export const RESERVED_END = 2 ** 18;
let reserved = CACHE_LINE;
/** It stays 0, to sleep on. */
export const NEVER_NOTIFIED = CACHE_LINE - 1;

/** Sets aside zeroed words while the runtime loads. Every thread loads it in the same order, and gets the same address. */
export function reserve(count: number): number {
  const address = reserved;
  reserved += Math.ceil(count / CACHE_LINE) * CACHE_LINE;
  if (reserved > RESERVED_END) throw new RangeError('The reserved part of shared memory is full');
  return address;
}

/** Four lines for each thread, and four for all. It comes first, because the monitor loads none of the rest. */
export const THREAD_TABLE = reserve((MAX_THREADS + 1) * 4 * CACHE_LINE);

/** So do the questions of `threads/survey.ts`. */
export const SURVEY_SLOT_COUNT = 32;
export const SURVEY_SLOT_WORDS = 256;
export const SURVEY_SLOTS = reserve(SURVEY_SLOT_COUNT * SURVEY_SLOT_WORDS);
