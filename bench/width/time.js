// Times each operation through each way of calling it, and prints JSON: the nanoseconds that one takes.
// Arguments: the milliseconds to spend on each figure, and a pattern for the operations' names.
import { go, isolate } from 'heddle';
import { OPERATIONS } from './operations.js';

const [budget, pattern = ''] = process.argv.slice(2);

/** Node's event loop calls back as a package does: in plain code, outside every task. */
const inCallback = (run, n) => new Promise((resolve) => setImmediate(() => resolve(run(n))));

const CALLERS = {
  task: (run, n) => go(() => run(n)),
  process: (run, n) => isolate(() => run(n)),
  'top level': (run, n) => run(n),
  "a process's callback": (run, n) => isolate(() => inCallback(run, n)),
};

/** The best of rounds that grow until the budget is spent. The first ones warm the code up. */
async function costOf(call, run) {
  let best = Number.POSITIVE_INFINITY;
  for (let n = 100, spent = 0, round = 0; spent < budget || round < 3; round++) {
    const start = performance.now();
    await call(run, n);
    const ms = performance.now() - start;
    best = Math.min(best, ms / n);
    spent += ms;
    if (ms < budget / 16) n *= 3;
  }
  return 1e6 * best;
}

const figures = {};
for (const [name, run] of Object.entries(OPERATIONS).filter(([name]) => name.match(pattern))) {
  figures[name] = {};
  for (const [caller, call] of Object.entries(CALLERS)) figures[name][caller] = await costOf(call, run);
}
console.log(JSON.stringify(figures));
