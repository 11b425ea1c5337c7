// Times each operation through each way of calling it.
import { go, isolate } from 'heddle';
import { OPERATIONS } from './operations.js';
import { timeAll } from './timing.js';

/** Node's event loop calls back as a package does: in plain code, outside every task. */
const inCallback = (run, n) => new Promise((resolve) => setImmediate(() => resolve(run(n))));

await timeAll(Object.entries(OPERATIONS), {
  'a task': (run, n) => go(() => run(n)),
  'a process': (run, n) => isolate(() => run(n)),
  'the top level': (run, n) => run(n),
  "a process's callback": (run, n) => isolate(() => inCallback(run, n)),
});
