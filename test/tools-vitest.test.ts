// The `heddle/vitest` plugin, on the project in test/tools/vitest-project.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { stripVTControlCharacters } from 'node:util';
import { node, ROOT } from './support/run.ts';
import { projectWith, UNREACHED_LINES } from './tools/project.ts';

const CONFIG = `import { heddle } from 'heddle/vitest';
  export default {
    plugins: [heddle()],
    resolve: { alias: { '@': import.meta.dirname + '/src' } },
    test: { testTimeout: 60_000, maxWorkers: 2, coverage: { reporter: ['json'], include: ['src/**'], reportOnFailure: true } },
  };`;

async function vitest(...flags) {
  const cwd = projectWith({
    'vitest.config.js': CONFIG,
    'src/untested.ts': 'export const f = async () => [1].map((n) => n);',
  });
  const reporters = ['--reporter=default', '--reporter=json', '--outputFile=results.json'];
  const args = [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', ...reporters, ...flags];
  const { stdout, stderr } = await node(args, { cwd, timeout: 180_000 });
  const read = (name) => JSON.parse(readFileSync(join(cwd, name), 'utf8'));
  return { cwd, read, output: stripVTControlCharacters(stdout + stderr) };
}

let onRealThreads: unknown;
before(async () => {
  const main = "import { runScenarios } from './src/scenarios.ts'; console.log(JSON.stringify(await runScenarios()));";
  const { stdout, stderr } = await node(['--import', 'heddle/register', 'main.ts'], {
    cwd: projectWith({ 'main.ts': main }),
  });
  assert.notEqual(stdout, '', stderr);
  onRealThreads = JSON.parse(stdout);
});

for (const flags of [['--pool=forks'], ['--pool=threads', '--coverage']]) {
  describe(`vitest ${flags.join(' ')}`, () => {
    let run: Awaited<ReturnType<typeof vitest>>;
    before(async () => {
      run = await vitest(...flags);
    });

    test('passes all tests but those that are meant to fail', () => {
      const { testResults, numPassedTests } = run.read('results.json');
      const failed = testResults.filter(({ status }) => status !== 'passed').map(({ name }) => name.split('/').pop());
      assert.deepEqual([failed, numPassedTests], [['failing.spec.ts'], 13], run.output);
      assert.doesNotMatch(run.output, /Unhandled|Warning/);
      assert.match(run.output, /from a process/);
    });

    test('gives the copies and the errors of real threads', () => {
      const results = run.read('scenarios.json');
      assert.deepEqual(results, onRealThreads);
      assert.deepEqual(results.moduleData, [
        [1, 0, 1],
        [1, 2],
      ]);
      assert.match(results.writtenData.join(), /^IsolationError,.*`hit` → `hits`.*\(at scenarios\.ts:\d+/);
      assert.deepEqual(results.timeout, ['Exited', 'timeout']);
      assert.deepEqual(results.callbackError, ['RangeError', 'in a callback']);
    });

    test("shows failures at the user's lines", () => {
      assert.match(run.output, /findUser src\/db\.ts:5:9\n[^❯]*5\| +throw new Error/);
      assert.match(run.output, /failing\.spec\.ts:6:\d+/);
      assert.match(run.output, /failing\.spec\.ts:11:15\n/);
      assert.doesNotMatch(run.output, /\$h_|\?heddle/);
    });

    if (!flags.includes('--coverage')) return;
    test("counts the source's statements, also those that ran only in a process", () => {
      const coverage = run.read('coverage/coverage-final.json');
      const of = (name) => Object.values(coverage).find(({ path }) => path.endsWith(name));
      const { statementMap, s, f, b } = of('grade.ts');
      const counts = Object.entries(statementMap).map(([id, { start }]) => [start.line, s[id]]);
      assert.deepEqual(
        counts.filter(([, count]) => count === 0).map(([line]) => line),
        UNREACHED_LINES,
      );
      assert.deepEqual(Object.fromEntries(counts), {
        4: 1,
        5: 1,
        6: 3,
        7: 1,
        9: 2,
        10: 2,
        12: 1,
        13: 0,
        15: 1,
        16: 1,
        18: 1,
        22: 0,
      });
      assert.deepEqual(Object.values(f), [1, 1, 0]);
      assert.deepEqual(Object.values(b), [
        [1, 2],
        [0, 1],
        [1, 0],
      ]);
      assert.deepEqual([of('untested.ts').f, of('untested.ts').b], [{ 0: 0, 1: 0 }, {}]);
    });
  });
}

test('a pool with globals of its own is refused', async () => {
  assert.match((await vitest('--pool=vmThreads')).output, /Use the pool 'forks' or 'threads'/);
});
