import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { CLI, node, ROOT, runProgram } from './support/run.ts';

test("the README's program prints what the README says", async () => {
  const [, source, output] = /```ts\n(.*?)```\s*```text\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));
  const { code, stdout, stderr } = await runProgram(source);
  assert.deepEqual({ code, stdout }, { code: 0, stdout: output }, stderr);
});

test('the main example gives the counts of the sequential program', async () => {
  const count = (name: string) => node([CLI, 'run', '--threads', '2', `examples/${name}.ts`, 'node_modules/@babel']);
  const [parallel, sequential] = [await count('word-count'), await count('word-count-sequential')];
  assert.match(sequential.stdout, /^\d{5,} words, \d+ distinct\n/);
  assert.deepEqual([parallel.code, parallel.stdout], [0, sequential.stdout]);
});
