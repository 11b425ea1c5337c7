// A worker pool at its best: started before the clock, with bulk work cut into batches by hand.
import { availableParallelism } from 'node:os';
import { Piscina } from 'piscina';
import { IN_FLIGHT, runPeer, sumInLanes, times, total } from './harness.js';
import { now } from './kernels.js';

const threads = Number(process.env.POOL_THREADS ?? availableParallelism());
const batches = threads * 16;
// Short tasks need pipelining to hide the round trip; long ones balance better without it.
const tasksInFlight = ['fanout', 'parallel-map', 'isolate-concurrent'].includes(process.argv[2]) ? 64 : 1;

const pool = new Piscina({
  filename: new URL('./kernels.js', import.meta.url).href,
  name: 'spin',
  minThreads: threads,
  maxThreads: threads,
  concurrentTasksPerWorker: tasksInFlight,
  recordTiming: false,
});

const runOnPool = (name, inputs) => Promise.all(inputs.map((input) => pool.run(input, { name })));
const sumOnPool = async (name, inputs) => total(await runOnPool(name, inputs));
const sumOneByOne = (n, lanes) => sumInLanes(n, lanes, (i) => pool.run(i, { name: 'increment' }));

const splitRange = (n) => times(batches, (i) => [Math.floor((n * i) / batches), Math.floor((n * (i + 1)) / batches)]);

// Largest calls first, so that the small ones even out the finish.
function splitFib(n) {
  const calls = [n];
  while (calls.length < batches && calls[0] > 20) {
    const largest = calls.shift();
    calls.push(largest - 1, largest - 2);
    calls.sort((a, b) => b - a);
  }
  return calls;
}

// Keeps every worker busy for a moment, so that all have loaded the kernels.
const deadlines = times(threads * tasksInFlight, () => now() + 400);
await sumOnPool('spin', deadlines);

await runPeer({
  fib: (n) => sumOnPool('fibSequential', splitFib(n)),

  fanout: async (n) => (await sumOnPool('fanoutRange', splitRange(n))) >>> 0,

  'isolate-serial': (n) => sumOneByOne(n, 1),
  'isolate-concurrent': (n) => sumOneByOne(n, IN_FLIGHT),

  // Unlike in `fanout`, every item goes out and every result comes back.
  async 'parallel-map'(n) {
    const items = times(n, (i) => i);
    const slices = splitRange(n).map(([from, to]) => items.slice(from, to));
    return total([].concat(...(await runOnPool('fanoutEach', slices)))) >>> 0;
  },
});
await pool.destroy();
