// A program that keeps missing the cache gets help: other threads compile what it is about to import.
// They only fill the cache, so the program neither waits for them nor hears of their failures.
import { getEnvironmentData, Worker } from 'node:worker_threads';
import { usableCpus } from '../platform/quota.ts';

/** Fewer are compiled before another thread has loaded the compiler. */
const MISSES_BEFORE_HELP = 12;
/** Each has a compiler of its own in memory. */
const MOST_HELPERS = 4;

/** With this much room, a file's trees are dead before they are first collected. */
export const COMPILING_THREAD = { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 96 } };

let misses = 0;

/** Call it when a file has been compiled into the cache. */
export function noteCompiled(cacheFolder: string): void {
  if (++misses !== MISSES_BEFORE_HELP) return;
  const { HEDDLE_COMPILE, HEDDLE_THREADS } = process.env;
  const threads = Math.min((Number(HEDDLE_THREADS) || usableCpus()) - 1, MOST_HELPERS);
  const aheadOf = getEnvironmentData('heddle:script');
  if (threads < 1 || !aheadOf) return;
  const env = { HEDDLE_CACHE_DIR: cacheFolder, ...(HEDDLE_COMPILE && { HEDDLE_COMPILE }) };
  new Worker(new URL('./build.js', import.meta.url), { ...COMPILING_THREAD, workerData: { aheadOf, threads }, env })
    .on('error', () => {})
    .unref();
}
