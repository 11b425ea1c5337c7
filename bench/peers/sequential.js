// Plain Node with no tasks at all: what a parallel speed-up is measured from.
import { runPeer } from './harness.js';
import { fibSequential } from './kernels.js';

await runPeer({ fib: (n) => fibSequential(n) });
