// Generated programs log the same under plain Node, outside tasks, in a task, under stress and on a worker.
// HEDDLE_TEST_SEED and HEDDLE_TEST_PROGRAMS choose other programs.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { assertSameTraces, runEveryWay } from './compiler/differential.ts';
import { programs } from './compiler/programs.ts';

const seed = Number(process.env.HEDDLE_TEST_SEED ?? 1);
const numRuns = Number(process.env.HEDDLE_TEST_PROGRAMS ?? 60);

test(`${numRuns} generated programs behave as under plain Node (seed ${seed})`, async () => {
  // Shortest first, so that the first failure is the easiest to read.
  const cases = fc.sample(programs, { seed, numRuns, unbiased: true }).sort((a, b) => a.body.length - b.body.length);
  const results = await runEveryWay(cases);
  for (const [index, each] of cases.entries()) assertSameTraces(each, results[index]);
  const count = (test) => results.filter(test).length;
  assert.ok(count(({ moves }) => moves >= 5) > 0.7 * numRuns, 'stress must serialise most of the tasks');
  assert.ok(count(({ traces }) => traces['on a worker']) > 0.7 * numRuns, 'a worker must run most of them');
  assert.ok(count(({ expected }) => expected.length >= 10) > 0.5 * numRuns, 'most programs must get somewhere');
});
