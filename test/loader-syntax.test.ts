// What a tsconfig's options mean is what tsc emits for them.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { PROJECTS, SHARED } from './loader/syntax.ts';
import { CLI, folderWith, node, ROOT, runProgram } from './support/run.ts';

const tsconfig = (options) =>
  JSON.stringify({
    compilerOptions: { target: 'es2022', module: 'nodenext', outDir: 'out', noCheck: true, ...options },
  });

describe('a project runs as it does after tsc', { concurrency: 2 }, () => {
  for (const [title, { options, files }] of Object.entries(PROJECTS)) {
    test(title, async () => {
      const imports = Object.keys(files).map((name) => `await import('./${name.replace(/tsx?$/, 'js')}');`);
      const cwd = folderWith({ ...SHARED, ...files, 'tsconfig.json': tsconfig(options), 'app.ts': imports.join('') });
      await node([join(ROOT, 'node_modules/typescript/bin/tsc')], { cwd });
      const expected = await node(['out/app.js'], { cwd });
      assert.deepEqual([expected.code, expected.stderr], [0, '']);
      assert.deepEqual(await node([CLI, 'run', 'app.ts'], { cwd }), expected);
    });
  }
});

describe('decorators', { concurrency: 2 }, () => {
  for (const experimentalDecorators of [false, true]) {
    test(`${experimentalDecorators ? 'experimental' : 'standard'} ones leave a class fit for a process`, async () => {
      const onMembers = experimentalDecorators ? '@mark' : '';
      const source = `import { isolate } from 'heddle';
        const mark = () => {};
        @mark class Point { ${onMembers} x = 3; static origin = 5; ${onMembers} square() { return this.x ** 2; } static make() { return new Point(); } }
        const point = new Point();
        console.log(await isolate(() => point.square() + Point.make().x + Point.origin));`;
      const files = {
        'tsconfig.json': tsconfig({ experimentalDecorators, useDefineForClassFields: !experimentalDecorators }),
      };
      assert.deepEqual(await runProgram(source, { files }), { code: 0, signal: null, stdout: '17\n', stderr: '' });
    });
  }

  test('that are experimental and misplaced are reported with their line', async () => {
    const files = { 'tsconfig.json': tsconfig({ experimentalDecorators: true }) };
    const { stderr } = await runProgram('\nexport const A = class { @mark run() {} };', { files });
    assert.match(
      stderr,
      /^SyntaxError: With experimentalDecorators, only a class declaration.*\n {4}at .*app\.ts:2:26/,
    );
  });
});
