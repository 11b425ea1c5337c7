// Fills the cache on several threads: for `heddle build`, and ahead of a program that starts cold.
// Those threads run this file too.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { parentPort, Worker, workerData } from 'node:worker_threads';
import { COMPILING_THREAD } from './ahead.ts';
import { cacheFolder, prepareCache, storeFile, trim } from './cache.ts';
import { formatOf, packageOf } from './selection.ts';
import { sourcesReachedFrom, sourcesUnder } from './sources.ts';

/** For fewer, a thread takes longer to load the compiler than to compile. */
const FILES_PER_THREAD = 40;

interface Outcome {
  entries: string[];
  failures: { path: string; message: string; isSyntax: boolean }[];
}

function storeAll(paths: string[]): Outcome {
  const outcome: Outcome = { entries: [], failures: [] };
  for (const path of paths) {
    try {
      const source = readFileSync(path, 'utf8');
      outcome.entries.push(storeFile(source, path, formatOf(path)));
    } catch (error) {
      outcome.failures.push({ path, message: String(error), isSyntax: error instanceof SyntaxError });
    }
  }
  return outcome;
}

async function storeOnThreads(paths: string[], threads: number): Promise<Outcome[]> {
  const count = Math.max(1, Math.min(threads, Math.floor(paths.length / FILES_PER_THREAD)));
  const [own, ...shares] = Array.from({ length: count }, (_, share) => paths.filter((_, i) => i % count === share));
  const others = shares.map(async (toBuild) => {
    const [outcome] = await once(
      new Worker(new URL(import.meta.url), { ...COMPILING_THREAD, workerData: { toBuild } }),
      'message',
    );
    return outcome as Outcome;
  });
  return [storeAll(own), ...(await Promise.all(others))];
}

/** Returns the exit code. */
export async function buildCache(roots: string[], threads: number): Promise<number> {
  try {
    prepareCache();
    const outcomes = await storeOnThreads(sourcesUnder(roots), threads);
    const entries = outcomes.flatMap(({ entries }) => entries);
    const failures = outcomes.flatMap(({ failures }) => failures);
    trim(new Set(entries));
    for (const message of new Set(failures.map(({ message }) => message))) console.error(message);
    const files = `${entries.length} ${entries.length === 1 ? 'file is' : 'files are'}`;
    console.log(`${files} compiled in ${cacheFolder()}${failures.length > 0 ? `, and ${failures.length} failed` : ''}`);
    // A package may ship files that nothing loads, and the user cannot mend them.
    return failures.every(({ path, isSyntax }) => isSyntax && packageOf(path)) ? 0 : 1;
  } catch (error) {
    console.error(`heddle: ${(error as Error).message}`);
    return 1;
  }
}

if (workerData?.toBuild) parentPort?.postMessage(storeAll(workerData.toBuild));
// The program starts at the other end.
if (workerData?.aheadOf) void storeOnThreads(sourcesReachedFrom(workerData.aheadOf).reverse(), workerData.threads);
