// A moment of the soak. `npm run soak` runs it for longer, and then judges memory too.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CLI, node } from './support/run.ts';

test('every activity of the soak gives the right result on eight threads, and each thread is measured', async () => {
  const args = [CLI, 'run', '--threads', '8', 'test/soak/main.ts', '--seconds', '1'];
  const { code, stdout, stderr } = await node(args, { timeout: 300_000 });
  const rest = stderr.replace(/^heddle: (a worker thread has died|.* for a second).*\n( {4}at .*\n)*/gm, '');
  assert.deepEqual({ code, rest }, { code: 0, rest: '' });
  const [round, summary] = stdout.split('\n');
  assert.match(round, /^round 1 of 1: \d+ activities, shared [1-9]\d* kB, heaps( [1-9]\d*){9,} kB/);
  assert.ok(Object.values(JSON.parse(summary).done).every((count) => count > 0));
});
