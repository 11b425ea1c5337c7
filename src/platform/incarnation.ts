// A worker's number is given to another once it has ended. An *incarnation* names just one of them: the number, and how
// many workers have had it before.
import { reserve, words } from './region.ts';
import { MAX_THREADS, THREAD } from './settings.ts';

/** Written by the main thread, before it tells anybody of the end, and before it starts the next worker. */
const GENERATIONS = reserve(MAX_THREADS);
const GENERATION_MASK = 2 ** 20 - 1;

/** It is never 0. */
export const incarnationOf = (thread: number): number => (words[GENERATIONS + thread] + 1) * MAX_THREADS + thread;
export const threadOf = (incarnation: number): number => incarnation & (MAX_THREADS - 1);
export const hasEnded = (incarnation: number): boolean => incarnationOf(threadOf(incarnation)) !== incarnation;

export const SELF = incarnationOf(THREAD);

export function endIncarnation(thread: number): void {
  words[GENERATIONS + thread] = (words[GENERATIONS + thread] + 1) & GENERATION_MASK;
}
