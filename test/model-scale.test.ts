// The figures for 8, 32 and 64 processors are in the benchmark: npm run bench -- --workloads=scale-fan-out
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { simulate } from './model/scale/simulate.ts';

// Past 32, a set of threads takes a second word.
test('on 34 simulated processors the work spreads, and a task costs a bounded share of shared memory', async (context) => {
  const [figures] = await simulate({ processors: 34, workloads: ['fan-out'], count: 2048 });
  context.diagnostic(JSON.stringify(figures));
  assert.ok(figures.speedUp > 8 && figures.contended < 12 && figures.accesses < 400);
});
