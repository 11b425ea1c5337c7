// Source files as users save them, in the places where they keep them, and the compile cache.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { CLI, folderWith, node, runProgram } from './support/run.ts';

const ON_WORKER = readFileSync(new URL('./support/on-worker.ts', import.meta.url));
const run = (file, cwd, env) => node([CLI, 'run', '--threads', '2', file], { cwd, env });

describe('a source file', { concurrency: 2 }, () => {
  test('may have a BOM, CRLF or a shebang, and any folder name, and its lines stay exact on a worker', async () => {
    const text = "export function where() {\n  for (;;)\n    return new Error('é 你').stack;\n}\n";
    const forms = {
      bom: `\ufeff\n${text}`,
      crlf: `\n${text}`.replaceAll('\n', '\r\n'),
      shebang: `#!/usr/bin/env -S heddle run\n${text}`,
      all: `\ufeff#!/usr/bin/env node\n${text}`.replaceAll('\n', '\r\n'),
    };
    const folder = "my app #1 100% 你好 (it's) $&?";
    const files = Object.entries(forms).flatMap(([name, form]) => ['ts', 'js'].map((end) => [`${name}.${end}`, form]));
    const cwd = folderWith({
      ...Object.fromEntries(files.map(([name, form]) => [`${folder}/${name}`, form])),
      [`${folder}/on-worker.ts`]: ON_WORKER,
      [`${folder}/app.ts`]: `import { onWorker } from './on-worker.ts';
        for (const name of ${JSON.stringify(files.map(([name]) => name))}) {
          const { where } = await import('./' + name);
          for (const stack of [where(), await onWorker(where)]) console.log(decodeURIComponent(stack.split('\\n', 2).join()));
        }`,
    });
    const { stdout, stderr } = await run(`${folder}/app.ts`, cwd);
    assert.equal(stderr, '');
    const expected = files.map(([name]) =>
      `Error: é 你,    at where (file://${cwd}/${folder}/${name}:4:12)\n`.repeat(2),
    );
    assert.equal(stdout, expected.join(''));
  });

  test('needs no package.json, and may be in a CommonJS package or behind a link', async () => {
    const source = "import { go } from 'heddle'; console.log(await go(() => 42, { parallel: true }));";
    const cwd = folderWith({
      'a.ts': source,
      'b.js': source,
      'c.mjs': source,
      'old/d.mts': source,
      'old/e.ts': source,
    });
    rmSync(join(cwd, 'package.json'));
    writeFileSync(join(cwd, 'old/package.json'), '{"type":"commonjs"}');
    symlinkSync('a.ts', join(cwd, 'link'));
    for (const file of ['a.ts', 'b.js', 'c.mjs', 'old/d.mts', 'old/e.ts', 'link'])
      assert.deepEqual(await run(join(cwd, file), '/'), { code: 0, signal: null, stdout: '42\n', stderr: '' }, file);
  });

  test('may import JSON, CommonJS, data: URLs and empty files', async () => {
    const { stdout } = await runProgram(
      `import json from './data.json' with { type: 'json' };
      import old, { named } from './old.cjs';
      import inline from 'data:text/javascript,export default 4';
      import './empty.ts';
      import './empty.js';
      import { again } from './again.ts?second';
      console.log(json.one, old.named, named + 1, inline, again);`,
      {
        files: {
          'data.json': '{"one":1}',
          'old.cjs': 'exports.named = 2;',
          'empty.ts': '',
          'empty.js': '// nothing',
          'again.ts': 'export const again: number = 5;',
        },
      },
    );
    assert.equal(stdout, '1 2 3 4 5\n');
  });

  test('in a package is compiled only if HEDDLE_COMPILE names the package', async () => {
    const source = `import { go } from 'heddle'; import { one } from '@scope/tool';
      try { console.log(await go(() => one(), { parallel: true })); } catch (error) { console.log(error.name); }`;
    const files = {
      'node_modules/@scope/tool/package.json': '{"type":"module","exports":"./index.js"}',
      'node_modules/@scope/tool/index.js': 'export const one = () => 1;',
    };
    assert.equal((await runProgram(source, { files })).stdout, 'IsolationError\n');
    assert.equal((await runProgram(source, { files, env: { HEDDLE_COMPILE: 'other, @scope/tool' } })).stdout, '1\n');
  });
});

describe('a syntax error is printed once, with file, line and code frame', { concurrency: 2 }, () => {
  for (const bad of ['bad.ts', 'bad.js']) {
    for (const entry of [bad, 'importer.js']) {
      test(`in ${bad}, when ${entry} is run`, async () => {
        const cwd = folderWith({ [bad]: 'let a = 1;\nlet b = ;\n', 'importer.js': `import './${bad}';` });
        const { code, stderr } = await run(entry, cwd);
        assert.equal(code, 1);
        const frame = '  1 | let a = 1;\n> 2 | let b = ;\n    |         ^\n  3 |';
        assert.equal(stderr, `SyntaxError: Unexpected token\n    at ${join(cwd, bad)}:2:9\n\n${frame}\n`);
      });
    }
  }

  test('and a program that imports it later can catch it', async () => {
    const source = "await import('./bad.ts').catch((error) => console.log(error instanceof SyntaxError));";
    assert.equal((await runProgram(source, { files: { 'bad.ts': 'let b = ;' } })).stdout, 'true\n');
  });

  test('and one in a package that is not compiled keeps its place', async () => {
    const { stderr } = await runProgram("import './node_modules/tool/bad.mjs';", {
      files: { 'node_modules/tool/bad.mjs': '\nlet b = ;' },
    });
    assert.match(stderr, /bad\.mjs:2\nlet b = ;/);
  });

  test('and a failed import shows nothing of Heddle', async () => {
    const files = { 'empty.js': '' };
    const { stderr } = await runProgram("import { type A, absent } from './empty.js'; absent;", { files });
    assert.match(stderr, /app\.ts:1\nimport \{ type A, absent \} from '.\/empty.js'; absent;\n\nSyntaxError.*'absent'/);
    const missing = await runProgram("import './missing.ts';");
    assert.match(missing.stderr, /Cannot find module .*missing\.ts/);
    assert.doesNotMatch(missing.stderr, /dist\//);
  });
});

describe('the cache', { concurrency: 2 }, () => {
  const SOURCE = "import { go } from 'heddle'; console.log(await go(() => 'first', { parallel: true }));";
  const RAN = { code: 0, signal: null, stdout: 'first\n', stderr: '' };

  function project() {
    const cwd = folderWith({ 'app.js': SOURCE });
    const cache = join(cwd, 'cache');
    const entries = () => readdirSync(cache).map((name) => join(cache, name));
    return { cwd, entries, start: (folder = cache) => run('app.js', cwd, { HEDDLE_CACHE_DIR: folder }) };
  }

  test('is used again until the source changes', async () => {
    const { cwd, entries, start } = project();
    await start();
    const { ino } = statSync(entries()[0]);
    assert.deepEqual(await start(), RAN);
    assert.deepEqual([entries().length, statSync(entries()[0]).ino], [1, ino]);
    writeFileSync(join(cwd, 'app.js'), SOURCE.replace('first', 'other'));
    assert.equal((await start()).stdout, 'other\n');
  });

  test('is repaired if an entry is corrupt', async () => {
    const { entries, start } = project();
    await start();
    const [entry] = entries();
    const good = readFileSync(entry, 'utf8');
    for (const bad of [
      '',
      good.slice(0, good.length >> 1),
      good.replaceAll('first', 'wrong'),
      '\0'.repeat(good.length),
    ]) {
      writeFileSync(entry, bad);
      assert.deepEqual(await start(), RAN);
      assert.equal(readFileSync(entry, 'utf8'), good);
    }
  });

  // Permissions do not stop root, so these folders cannot be made by anybody.
  test('may be impossible to write', async () => {
    const { cwd, start } = project();
    for (const folder of [join(cwd, 'app.js'), join(cwd, 'app.js/cache')]) assert.deepEqual(await start(folder), RAN);
  });

  test('may be written by several programs at once', async () => {
    const { entries, start } = project();
    assert.deepEqual(await Promise.all([start(), start(), start(), start()]), [RAN, RAN, RAN, RAN]);
    assert.equal(entries().length, 1);
  });
});
