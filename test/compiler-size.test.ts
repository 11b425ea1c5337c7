// Real packages and very large files.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { compile } from '../dist/compiler.js';
import { assertSameTraces, runEveryWay } from './compiler/differential.ts';
import { SHAPES } from './compiler/shapes.ts';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

function measure(source) {
  const before = process.cpuUsage();
  const { length } = compile(source, 'shape.js').text;
  return { length, time: process.cpuUsage(before).user };
}

for (const [name, write] of Object.entries(SHAPES)) {
  test(`the cost of ${name} grows with their number, not its square`, () => {
    const [small, large] = [write(100), write(800)];
    const [first, second] = [measure(small), measure(large)];
    assert.ok(second.length < 10 * first.length, `${first.length} then ${second.length} characters`);
    // A square would give 64. Noise only adds time, so one quick run is proof enough.
    const isQuick = ({ time }) => time < 30 * Math.max(first.time, 10_000);
    assert.ok(isQuick(second) || isQuick(measure(large)) || isQuick(measure(large)));
  });
}

test('a function with hundreds of live variables keeps them all', async () => {
  const names = Array.from({ length: 150 }, (_, i) => `v${i}`);
  const declarations = names.map((name, i) => `let ${name} = ${i % 2 ? 'w' : 'await a'}(${i});`);
  const body = `${declarations.join('\n')} for (let i = 0; i < 2; i++) try { v0 += w(1); } finally { v1++; } log([${names}].join());`;
  const [result] = await runEveryWay([{ body }]);
  assertSameTraces({ body }, result);
  assert.ok(result.moves > names.length);
});

test('acorn, marked and fast-check give the same answers when compiled and suspended at every point', async () => {
  const url = (path) => JSON.stringify(pathToFileURL(join(ROOT, 'node_modules', path)).href);
  const work = `import { parse } from ${url('acorn/dist/acorn.mjs')};
    import { marked } from ${url('marked/lib/marked.esm.js')};
    import fc from ${url('fast-check/lib/fast-check.js')};
    const code = ${JSON.stringify(readFileSync(join(ROOT, 'test/compiler/samples.ts'), 'utf8'))};
    const text = ${JSON.stringify(readFileSync(join(ROOT, 'node_modules/marked/README.md'), 'utf8'))};
    const work = () => JSON.stringify([
      parse(code, { ecmaVersion: 'latest', sourceType: 'module', locations: true }),
      marked(text),
      fc.sample(fc.jsonValue(), { seed: 1, numRuns: 20 }),
      fc.check(fc.property(fc.array(fc.nat()), (list) => list.length < 3), { seed: 1 }).counterexample,
    ]);`;
  const cwd = folderWith({
    'plain.js': `${work} console.log(work());`,
    'task.js': `${work} import { go, stats } from 'heddle';
      console.log(work() === (await go(work)) && work());
      console.error(stats().preemptions);`,
  });
  const plain = await node(['plain.js'], { cwd });
  const env = { HEDDLE_COMPILE: 'acorn,marked,fast-check', HEDDLE_STRESS: '1' };
  const compiled = await node([CLI, 'run', '--threads', '1', 'task.js'], { cwd, env });
  assert.equal(plain.code, 0, plain.stderr);
  assert.equal(compiled.stdout, plain.stdout, compiled.stderr);
  assert.ok(Number(compiled.stderr) > 0, 'the packages must run as twins');
});
