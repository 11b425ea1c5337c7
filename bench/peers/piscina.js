// A worker pool at its best: started before the clock, with the work cut into batches by hand.
import { availableParallelism } from 'node:os';
import { Piscina } from 'piscina';
import { runPeer, times, total } from './harness.js';
import { now } from './kernels.js';

const threads = Number(process.env.POOL_THREADS ?? availableParallelism());
const batches = threads * 16;
// Short batches need pipelining to hide the round trip; long ones balance better without it.
const tasksInFlight = process.argv[2] === 'fanout' ? 64 : 1;

const pool = new Piscina({
  filename: new URL('./kernels.js', import.meta.url).href,
  name: 'spin',
  minThreads: threads,
  maxThreads: threads,
  concurrentTasksPerWorker: tasksInFlight,
  recordTiming: false,
});

const sumOnPool = async (name, inputs) => total(await Promise.all(inputs.map((input) => pool.run(input, { name }))));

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

  async fanout(n) {
    const ranges = times(batches, (i) => [Math.floor((n * i) / batches), Math.floor((n * (i + 1)) / batches)]);
    return (await sumOnPool('fanoutRange', ranges)) >>> 0;
  },
});
await pool.destroy();
