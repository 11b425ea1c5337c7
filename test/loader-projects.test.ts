// Projects as they are: their tsconfig, their imports, their workspaces and their libraries.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const run = (cwd, file = 'app.ts') => node([CLI, 'run', '--threads', '2', join(cwd, file)], { cwd: '/' });

async function printed(cwd, file) {
  const { code, stdout, stderr } = await run(cwd, file);
  assert.deepEqual([code, stderr], [0, '']);
  return stdout.trim();
}

const named = (name) => `export const name: string = '${name}';`;
const packageWith = (name, manifest, files) => ({
  [`node_modules/${name}/package.json`]: JSON.stringify({ name, type: 'module', exports: './index.js', ...manifest }),
  ...Object.fromEntries(Object.entries(files).map(([file, text]) => [`node_modules/${name}/${file}`, text])),
});

describe('an import', { concurrency: 2 }, () => {
  const TSCONFIGS = {
    'tsconfig.json':
      '\ufeff{\r\n  // As people save it.\r\n  "extends": ["shared/tsconfig.json", "./config/paths"],\r\n}',
    'node_modules/shared/tsconfig.json': '{"compilerOptions":{"baseUrl":"../../src"}}',
    'config/paths.json': `{"compilerOptions":{"paths":{
      "@/*":["missing/*","*"], "exact":["lib/exact.ts"], "#private/*":["lib/*"], "typed":["typed.d.ts"], "fs":["plain"]}}}`,
  };

  test('is resolved as TypeScript does it, also by require and inside a process', async () => {
    const targets = {
      './src/plain': 'plain',
      './src/plain.js': 'plain',
      './src/view.js': 'view',
      './src/modern.mjs': 'modern',
      './src/user.service': 'user.service',
      './src/lib': 'lib.ts',
      './src/lib/': 'lib/index',
      './src/lib/.': 'lib/index',
      './src/with-main': 'main',
      '@/plain': 'plain',
      '@/lib/exact.js': 'exact',
      '#private/exact': 'exact',
      exact: 'exact',
      'lib/exact': 'exact',
      typed: 'package',
    };
    const specifiers = JSON.stringify(Object.keys(targets));
    const imports = `async () => { const names = [];
      for (const specifier of ${specifiers}) names.push((await import(specifier)).name);
      return names.join(); }`;
    const cwd = folderWith({
      ...TSCONFIGS,
      ...packageWith('typed', {}, { 'index.js': "export const name = 'package';" }),
      'node_modules/old/sub/path.js': "exports.name = 'subpath';",
      'src/typed.d.ts': 'export declare const name: string;',
      'src/plain.ts': named('plain'),
      'src/view.tsx': named('view'),
      'src/modern.mts': named('modern'),
      'src/user.service.ts': named('user.service'),
      'src/lib.ts': named('lib.ts'),
      'src/lib/index.ts': named('lib/index'),
      'src/lib/exact.ts': named('exact'),
      'src/with-main/package.json': '{"type":"module","main":"./entry.js"}',
      'src/with-main/entry.ts': named('main'),
      'importer.js': `export default await (${imports})();`,
      'requirer.cjs': `module.exports = () => ${specifiers}.map((specifier) => require(specifier).name).join();`,
      'app.ts': `import { isolate } from 'heddle'; import { existsSync } from 'fs'; import { name } from 'old/sub/path';
        import imported from './importer'; import required from './requirer.cjs';
        const all = ${imports};
        console.log([await all(), await isolate(all), imported, required()].join('\\n'));
        console.log(name, typeof existsSync, await import('@/plain') === await import('./src/plain.ts'));`,
    });
    const expected = `${Object.values(targets)}\n`.repeat(4);
    assert.equal(await printed(cwd), `${expected}subpath function true`);
  });

  test("by an alias is the program's own module, with the same verdicts as by its path", async () => {
    const program = (prefix) => ({
      ...TSCONFIGS,
      'src/state.ts': `console.log('runs once'); export const settings = { factor: 1 }; export let calls = 0;
        export const square = (n: number) => n * n; export const count = () => ++calls;`,
      'src/index.ts': `export * from '${prefix}state';`.replace('./src/', './'),
      'src/early.ts': `import { isolate } from 'heddle'; import { late } from '${prefix}late';
        const twice = (n: number) => 2 * n; const held = { twice, other: {} };
        console.log(await isolate(() => held.twice(2)), late());`.replace('./src/', './'),
      'src/late.ts': `import '${prefix}early'; export function late() { return 'late'; }`.replace('./src/', './'),
      'app.ts': `import { go, isolate } from 'heddle'; import '${prefix}late';
        import { square, settings, count } from '${prefix}index'; import * as state from '${prefix}state';
        settings.factor = 3;
        for (const attempt of [
          () => go(() => square(3) + state.square(2), { parallel: true }),
          () => go(() => settings.factor, { parallel: true }),
          () => isolate(() => square(settings.factor)),
          () => isolate(() => count()),
        ]) try { console.log(await attempt()); } catch (error) { console.log(error.name); }`,
    });
    const [byAlias, byPath] = await Promise.all(['@/', './src/'].map((each) => printed(folderWith(program(each)))));
    assert.equal(byPath, 'runs once\n4 late\n13\nIsolationError\n9\nIsolationError');
    assert.equal(byAlias, byPath);
  });

  test('of JSON needs no attribute, and may name its members', async () => {
    const cwd = folderWith({
      'data.json': '\ufeff{"port":80,"odd key":[1],"default":"d","constructor":2}',
      'nothing.json': 'null',
      'bad.json': '{',
      'app.ts': `import { isolate } from 'heddle';
        import data, { port, 'odd key' as odd } from './data.json'; import nothing from './nothing';
        const { default: same } = await import('./data.json', { with: { type: 'json' } });
        console.log(data === same, port, odd, data.default, nothing, await isolate(() => data.port + port));
        await import('./bad.json').catch((error) => console.log(error.name, error.message.includes('bad.json')));`,
    });
    assert.equal(await printed(cwd), 'true 80 [ 1 ] d null 160\nSyntaxError true');
  });

  test("of a workspace reaches its sources, which follow their own tsconfig and are the program's", async () => {
    const cwd = folderWith({
      'packages/math/package.json': '{"name":"@acme/math","type":"module","exports":{".":"./src/index.js"}}',
      'packages/math/tsconfig.json': '{"files":[],"references":[{"path":"./tsconfig.lib.json"}]}',
      'packages/math/tsconfig.lib.json': '{"include":["src"],"compilerOptions":{"paths":{"~/*":["./src/*"]}}}',
      'packages/math/src/index.ts': "export { cube } from '~/cube';",
      'packages/math/src/cube.ts': 'export const cube = (n: number) => n ** 3;',
      'packages/app/app.ts': `import { go, isolate } from 'heddle'; import { cube } from '@acme/math';
        console.log(await go(() => cube(2), { parallel: true }), await isolate(() => cube(3)));`,
    });
    mkdirSync(join(cwd, 'node_modules/@acme'), { recursive: true });
    symlinkSync('../../packages/math', join(cwd, 'node_modules/@acme/math'));
    assert.equal(await printed(cwd, 'packages/app/app.ts'), '8 27');
  });

  test("that leads nowhere fails with Node's error, and a broken tsconfig is named", async () => {
    const missing = await run(folderWith({ ...TSCONFIGS, 'app.ts': "import './absent';" }));
    assert.match(missing.stderr, /Cannot find module '.*absent' imported from .*app\.ts/);
    const broken = await run(folderWith({ 'tsconfig.json': '{"extends":"./gone.json"}', 'app.ts': '' }));
    assert.match(broken.stderr, /Cannot read .*tsconfig\.json: .*gone\.json/);
  });
});

describe('a library', { concurrency: 2 }, () => {
  test('is compiled if it asks for that, or if the application lists it', async () => {
    const files = { 'index.js': 'export const one = () => 1;' };
    const cwd = folderWith({
      'package.json': '{"type":"module","heddle":{"compile":["@scope/listed"]}}',
      ...packageWith('asks', { heddle: { compile: true } }, files),
      ...packageWith('@scope/listed', {}, files),
      ...packageWith('other', {}, files),
      'src/app.ts': `import { go } from 'heddle';
        for (const name of ['asks', '@scope/listed', 'other']) {
          const { one } = await import(name);
          try { console.log(await go(() => one(), { parallel: true })); } catch (error) { console.log(error.name); }
        }`,
    });
    assert.equal(await printed(cwd, 'src/app.ts'), '1\n1\nIsolationError');
  });

  test('cannot be listed by a string', async () => {
    const cwd = folderWith({
      'package.json': '{"type":"module","heddle":{"compile":"tool"}}',
      ...packageWith('tool', {}, { 'index.js': '' }),
      'app.ts': "import 'tool';",
    });
    assert.match((await run(cwd)).stderr, /"heddle\.compile" in .*package\.json must be true or a list.*not "tool"/);
  });

  test('that brings its own copy of Heddle shares the runtime, and without the loader there is a clear error', async () => {
    const cwd = folderWith({
      ...packageWith('tool', {}, { 'index.js': "import 'heddle/register'; export { chan } from 'heddle';" }),
      'node_modules/tool/old.cjs': "exports.chan = require('heddle').chan;",
      'app.ts': `import { chan } from 'heddle'; import * as tool from 'tool'; import old from './node_modules/tool/old.cjs';
        console.log(tool.chan === chan, old.chan === chan);`,
      'bare.js': `import '${join(ROOT, 'dist/index.js')}'; import './node_modules/tool/node_modules/heddle/dist/index.js';`,
    });
    const copy = join(cwd, 'node_modules/tool/node_modules/heddle');
    for (const part of ['dist', 'package.json']) cpSync(join(ROOT, part), join(copy, part), { recursive: true });
    assert.equal(await printed(cwd), 'true true');
    assert.match(
      (await node(['bare.js'], { cwd })).stderr,
      /Two copies of Heddle cannot run in one program: .* and .*tool/,
    );
  });
});

test('compiling leaves no trace that the program could see', async () => {
  const cwd = folderWith({
    'late.ts': 'export enum Late {}',
    'app.ts': `const { prepareStackTrace } = Error; await import('./late.ts');
      console.log(Error.stackTraceLimit, Error.prepareStackTrace === prepareStackTrace);`,
  });
  const start = () => node([CLI, 'run', 'app.ts'], { cwd, env: { HEDDLE_CACHE_DIR: join(cwd, 'cache') } });
  const cold = await start();
  assert.match(cold.stdout, /^\d+ true\n$/);
  assert.deepEqual(await start(), cold);
});
