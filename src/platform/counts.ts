// Counts that any thread adds to. Each thread has its own part, a double, so none wraps around and no word is everybody's.
// A worker goes on from the last with its number.
import { CACHE_LINE, reals, reserve } from './region.ts';
import { MAX_THREADS, THREAD } from './settings.ts';

export const CRASHES = 0;
export const STALLS = 1;
const IDS = 2;

const LINES = reserve(MAX_THREADS * CACHE_LINE);
const partOf = (thread: number, kind: number): number => ((LINES + thread * CACHE_LINE) >> 1) + kind;

export const countOne = (kind: number): number => ++reals[partOf(THREAD, kind)];
export const countedBy = (thread: number, kind: number): number => reals[partOf(thread, kind)];

/** A whole number that no thread has had. It may not fit in a word. */
export const uniqueId = (): number => countOne(IDS) * MAX_THREADS + THREAD;
