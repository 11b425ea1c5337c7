// For test files that run under Heddle's loader and need a second thread.
import { currentThread, go, stats } from 'heddle';

/** The options of such a test. */
export const twoThreads = { skip: stats().processors < 2 && 'needs two CPUs, or HEDDLE_THREADS=2' };

/** Runs a free function on a worker. Two tasks spin until one of them has been moved, and that one calls it. */
export async function onWorker(body) {
  const claimed = new Int32Array(new SharedArrayBuffer(4));
  const contend = async () => {
    while (currentThread() === 0) if (Atomics.load(claimed, 0) === 1) return [];
    return Atomics.exchange(claimed, 0, 1) === 1 ? [] : [await body()];
  };
  const [first, second] = await Promise.all([go(contend, { parallel: true }), go(contend, { parallel: true })]);
  return [...first, ...second][0];
}
