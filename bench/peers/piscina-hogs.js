// A pool that takes a small task each millisecond, beside a bad one.
import { availableParallelism } from 'node:os';
import { Piscina } from 'piscina';
import { runPeer, sleep } from './harness.js';
import { STUCK_FOR, timeCalls } from './hogs.js';
import { now } from './kernels.js';

const threads = Number(process.env.POOL_THREADS ?? availableParallelism());
const filename = new URL('./hogs.js', import.meta.url).href;
const pool = new Piscina({ filename, name: 'echo', minThreads: threads, maxThreads: threads, recordTiming: false });

function startTask(name) {
  const controller = new AbortController();
  const ended = pool.run(0, { name, signal: controller.signal }).catch(() => {});
  return () => {
    controller.abort();
    return ended;
  };
}

const beside = (name) => async (ms, figures) => {
  let stop;
  const startNeighbour = () => {
    stop = startTask(name);
  };
  await timeCalls({ call: () => pool.run(1), sleep, startNeighbour }, ms, figures);
  await stop?.();
  return ms;
};

await runPeer({
  'hog-regex': beside('stickInRegex'),
  'hog-exec': beside('blockInExec'),
  'hog-memory': beside('hoardAndCrash'),

  async 'hog-kill'(kills, figures) {
    figures.killMs = [];
    while (figures.killMs.length < kills) {
      const stop = startTask('stickInRegex');
      await sleep(STUCK_FOR);
      const start = now();
      await stop();
      figures.killMs.push(now() - start);
    }
    return kills;
  },
});
await pool.destroy();
