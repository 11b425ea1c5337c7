// A user's tests under `node --import heddle/register --test`, and their coverage.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { node } from './support/run.ts';
import { projectWith, UNREACHED_LINES } from './tools/project.ts';

const testOf = (body) => `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { currentThread, go, isolate } from 'heddle';
import { grade } from './src/grade.ts';
test('grades', async (): Promise<void> => {
  ${body}
});`;
const RUN = ['--import', 'heddle/register', '--test'];

test('runs TypeScript tests on real threads, and reports a failure at its line', async () => {
  const cwd = projectWith({
    'good.test.ts': testOf('assert.notEqual(await isolate(() => currentThread()), 0);'),
    'bad.test.ts': testOf('await isolate(() => grade([2000]));'),
  });
  const { code, stdout } = await node([...RUN, '--test-reporter=tap', 'good.test.ts', 'bad.test.ts'], { cwd });
  assert.match(stdout, /# pass 1\n# fail 1\n/);
  assert.match(stdout, /grade \(\S+\/src\/grade\.ts:13:11\)/);
  assert.equal(code, 1);
});

test('coverage adds up what ran in a process, in a task and outside, in several files', async () => {
  const cwd = projectWith({
    'process.test.ts': testOf("assert.equal(await isolate(() => grade([3, 4])), 'pass 14');"),
    'task.test.ts': testOf("assert.equal(await go(() => grade([-1])), 'fail');"),
    'plain.test.ts': testOf("await import('unmapped'); assert.equal(await grade([]), 'fail');"),
    'node_modules/unmapped/index.js': '//# sourceMappingURL=missing.js.map',
  });
  const files = ['process.test.ts', 'task.test.ts', 'plain.test.ts'];
  const { code, stdout } = await node([...RUN, '--experimental-test-coverage', '--test-reporter=lcov', ...files], {
    cwd,
  });
  const record = stdout.split('end_of_record').find((each) => /SF:.*grade\.ts/.test(each));
  assert.ok(record, stdout);
  const pairs = (pattern) => Array.from(record.matchAll(pattern), (match) => match.slice(1));
  assert.deepEqual(pairs(/^FNDA:(\d+),(.*)/gm), [
    ['3', 'grade'],
    ['1', 'double'],
    ['0', 'unused'],
  ]);
  const missed = pairs(/^DA:(\d+),0$/gm).map(Number);
  // As under plain Node, also the lines that close them.
  assert.deepEqual(missed, [...UNREACHED_LINES, 14, 23].sort());
  assert.equal(code, 0);
});

test("NODE_V8_COVERAGE has the source's offsets for what ran on a worker, also after process.exit", async () => {
  const source = `\ufeffimport { isolate } from 'heddle';\r
      function sum(n: number) {\r
        let total = 0;\r
        for (let i = 0; i < n; i++) { total += i; }\r
        return total;\r
      }\r
      await isolate(() => sum(1_000_000)); process.exit();`;
  const cwd = projectWith({ 'app.ts': source });
  await node(['--import', 'heddle/register', 'app.ts'], { cwd, env: { NODE_V8_COVERAGE: 'reports' } });
  const counts = {};
  for (const name of readdirSync(join(cwd, 'reports'))) {
    const { result } = JSON.parse(readFileSync(join(cwd, 'reports', name), 'utf8'));
    const functions = result.filter(({ url }) => /^file:.*app\.ts$/.test(url)).flatMap(({ functions }) => functions);
    for (const { startOffset, endOffset, count } of functions.find(({ functionName }) => functionName === 'sum')
      ?.ranges ?? []) {
      const text = source.slice(startOffset, endOffset).trim().split('\r')[0];
      counts[text] = (counts[text] ?? 0) + count;
    }
  }
  assert.deepEqual(counts, { 'function sum(n: number) {': 1, '{ total += i; }': 1_000_000, 'return total;': 1 });
});
