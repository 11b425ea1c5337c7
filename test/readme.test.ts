import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT, runProgram } from './support/run.ts';

test("the README's program prints what the README says", async () => {
  const [, source, output] = /```ts\n(.*?)```\s*```text\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));
  const { code, stdout, stderr } = await runProgram(source);
  assert.deepEqual({ code, stdout }, { code: 0, stdout: output }, stderr);
});
