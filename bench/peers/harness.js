// The Node side of the protocol that every peer speaks: `PROGRAM WORKLOAD WARM_UP_SIZE SIZE` runs the workload at
// both sizes and prints the second run as one line of JSON: `ms`, `result` and any extra figures.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { now } from './kernels.js';

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);

/** How many callers share the server in `call`. */
export const CLIENTS = 100;
/** How many jobs are under way at once in `isolate-concurrent`. */
export const IN_FLIGHT = 1000;

/** Sums what `run` gives for each number below `count`, with `lanes` calls under way at a time. */
export async function sumInLanes(count, lanes, run) {
  const sums = times(lanes, async (lane) => {
    let sum = 0;
    for (let i = lane; i < count; i += lanes) sum += await run(i);
    return sum;
  });
  return total(await Promise.all(sums));
}

export async function residentBytes() {
  // Only on demand: a changed flag makes V8 reject its code cache, which slows every thread started later.
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  collect();
  collect();
  await sleep(200); // V8 unmaps freed pages on a background thread.
  return process.memoryUsage.rss();
}

/**
 * A workload takes a size and a record for extra figures, where one that times only a part of itself sets `ms`.
 * `execute` turns what it returns into a promise.
 */
export async function runPeer(workloads, execute = (promise) => promise) {
  const [name, warmUpSize, size] = process.argv.slice(2);
  if (!Object.hasOwn(workloads, name) || size === undefined) {
    console.error(`Arguments: ${Object.keys(workloads).join('|')} WARM_UP_SIZE SIZE`);
    process.exit(2);
  }
  await execute(workloads[name](Number(warmUpSize), {}));

  const figures = {};
  const start = now();
  const result = await execute(workloads[name](Number(size), figures));
  console.log(JSON.stringify({ ms: now() - start, result, ...figures }));
}
