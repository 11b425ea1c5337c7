// Shipping a program: `heddle build`, the cache's privacy and size, `node --watch` and `node:cluster`.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  renameSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, test } from 'node:test';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const REGISTER = join(ROOT, 'dist/register.js');
const heddle = (cwd, ...args) => node([CLI, ...args], { cwd, env: { HEDDLE_CACHE_DIR: 'cache' } });
const entriesOf = (cwd) => readdirSync(join(cwd, 'cache')).map((name) => join(cwd, 'cache', name));

describe('heddle build', { concurrency: 2 }, () => {
  test('fills a cache with which the moved program starts, with no compiler at all', async () => {
    const numbers = Array.from({ length: 80 }, (_, n) => n);
    const built = folderWith({
      ...Object.fromEntries(numbers.map((n) => [`src/parts/${n}.js`, `export default ${n};`])),
      'src/types.d.ts': 'export const never: number;',
      '.hidden/broken.ts': 'let = ;',
      'src/old.cjs': 'exports.old = 1;',
      'src/bom.ts': '\ufeffexport const bom: number = 2;',
      'src/loose/package.json': '{}',
      'src/loose/old.js': 'exports.loose = 3;',
      'src/loose/typed.ts': 'export const typed: number = 4;',
      'packages/linked/package.json': '{"type":"module","main":"index.js"}',
      'packages/linked/index.js': 'export const linked = 5;',
      'node_modules/plain/index.js': "module.exports = require('asks');",
      'node_modules/plain/node_modules/asks/package.json': '{"heddle":{"compile":true}}',
      'node_modules/plain/node_modules/asks/index.js': 'module.exports = 6;',
      'src/app.ts': `import { isolate } from 'heddle'; import { old } from './old.cjs'; import { bom } from './bom';
        import { loose } from './loose/old.js'; import { typed } from './loose/typed';
        import { linked } from 'linked'; import plain from 'plain';
        const last = await isolate(async () => (await import('./parts/' + 79)).default);
        console.log(old, bom, loose, typed, linked, plain, last);`,
    });
    symlinkSync('../packages/linked', join(built, 'node_modules/linked'));
    const { code, stdout, stderr } = await heddle(built, 'build', 'src', '--threads', '2');
    assert.deepEqual([code, stdout, stderr], [0, `87 files are compiled in ${join(built, 'cache')}\n`, '']);

    const cwd = `${built} moved`;
    renameSync(built, cwd);
    const copy = folderWith({});
    const filter = (path) => !path.endsWith('compiler.js');
    cpSync(join(ROOT, 'dist'), join(copy, 'dist'), { recursive: true, filter });
    symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
    chmodSync(join(cwd, 'cache'), 0o500);
    const env = { HEDDLE_CACHE_DIR: join(cwd, 'cache') };
    const ran = await node([join(copy, 'dist/cli.js'), 'run', 'src/app.ts'], { cwd, env });
    chmodSync(join(cwd, 'cache'), 0o700);
    assert.deepEqual(ran, { code: 0, signal: null, stdout: '1 2 3 4 5 6 79\n', stderr: '' });
  });

  test('fails on a syntax error, a missing folder, and a cache that it cannot write', async () => {
    const cwd = folderWith({ 'good.js': '', 'bad.js': '\nlet b = ;' });
    const bad = await heddle(cwd, 'build');
    assert.equal(bad.code, 1);
    assert.match(bad.stderr, /SyntaxError: Unexpected token\n {4}at .*bad\.js:2:9/);
    assert.match(bad.stdout, /^1 file is compiled in .*, and 1 failed\n$/);
    const missing = await heddle(cwd, 'build', 'absent');
    assert.deepEqual([missing.code, missing.stderr], [9, 'heddle: There is no file or folder "absent"\n']);
    const blocked = await heddle(folderWith({ cache: '', 'a.js': '' }), 'build');
    assert.equal(blocked.code, 1);
    assert.match(blocked.stderr, /^heddle: .*cache/);
  });
});

test('a cold start gets help: another thread compiles what the program has yet to import', async () => {
  const names = Array.from({ length: 20 }, (_, n) => `./part-${n}.js`);
  const cwd = folderWith({
    ...Object.fromEntries(names.map((name) => [name, `// ${name}`])),
    'later.js': '',
    'app.js': `${names.map((name) => `import '${name}';`).join('')} import { readdirSync } from 'node:fs';
      const never = () => require('./later.js');
      const entries = () => readdirSync('cache').filter((name) => !name.includes('.'));
      while (entries().length < 22) await new Promise((resolve) => setTimeout(resolve, 20));`,
  });
  const result = await node([CLI, 'run', 'app.js'], { cwd, env: { HEDDLE_CACHE_DIR: 'cache', HEDDLE_THREADS: '2' } });
  assert.deepEqual(result, { code: 0, signal: null, stdout: '', stderr: '' });
});

describe('the cache', { concurrency: 2, skip: process.platform === 'win32' }, () => {
  const project = () => folderWith({ 'app.js': "console.log('ran');" });

  test('is private, and is not used if others could change it', async () => {
    const cwd = project();
    await heddle(cwd, 'run', 'app.js');
    const [entry] = entriesOf(cwd);
    const modeOf = (path) => statSync(path).mode & 0o777;
    assert.deepEqual([modeOf(join(cwd, 'cache')), modeOf(entry)], [0o700, 0o600]);

    chmodSync(entry, 0o666);
    await heddle(cwd, 'run', 'app.js');
    assert.equal(modeOf(entry), 0o600);

    chmodSync(join(cwd, 'cache'), 0o777);
    writeFileSync(join(cwd, 'app.js'), "console.log('changed');");
    const { stdout, stderr } = await heddle(cwd, 'run', 'app.js');
    assert.deepEqual([stdout, entriesOf(cwd)], ['changed\n', [entry]]);
    assert.match(stderr, /^heddle: the cache in .* is not used: other users can write to it.*\n$/);
    assert.equal((await heddle(cwd, 'build')).code, 1);
  });

  test("is not used if it is another user's", { skip: process.geteuid?.() !== 0 && 'needs root' }, async () => {
    const cwd = project();
    mkdirSync(join(cwd, 'cache'), { mode: 0o700 });
    chownSync(join(cwd, 'cache'), 12345, 12345);
    const { stdout, stderr } = await heddle(cwd, 'run', 'app.js');
    assert.deepEqual([stdout, entriesOf(cwd)], ['ran\n', []]);
    assert.match(stderr, /is not used: it belongs to another user/);
  });

  for (const [command, source] of [
    [['build'], ''],
    // A program measures the cache once in 8 MB that it writes.
    [['run', 'app.js'], `// ${'x'.repeat(2 ** 23)}`],
  ]) {
    test(`loses its oldest entries beyond 512 MB, and no other file, to heddle ${command[0]}`, async () => {
      const cwd = folderWith({ 'app.js': source });
      mkdirSync(join(cwd, 'cache'), { mode: 0o700 });
      const files = ['notes.txt', 'b'.repeat(64), 'a'.repeat(64)].map((name) => join(cwd, 'cache', name));
      for (const [age, file] of files.entries()) {
        writeFileSync(file, '');
        truncateSync(file, 300 * 2 ** 20);
        utimesSync(file, age, age);
      }
      await heddle(cwd, ...command);
      assert.deepEqual([...files.map(existsSync), entriesOf(cwd).length], [true, false, true, 3]);
    });
  }
});

describe('a program runs', { concurrency: 2 }, () => {
  test('under node --watch, and again when a file that it imports changes', { timeout: 90_000 }, async (t) => {
    const cwd = folderWith({
      'value.ts': 'export const value: number = 1;',
      'app.ts': `import { isolate } from 'heddle'; import { value } from './value';
        console.log('value', await isolate(() => value)); setInterval(() => {}, 1000);`,
    });
    const { NODE_TEST_CONTEXT, ...env } = process.env;
    const child = spawn(process.execPath, ['--watch', '--import', REGISTER, 'app.ts'], { cwd, env, signal: t.signal });
    const closed = once(child, 'close');
    let editing: NodeJS.Timeout | undefined;
    try {
      for await (const line of createInterface(child.stdout)) {
        if (line.endsWith('value 2')) return;
        // Again and again, because the watcher may not have started.
        const edit = () => writeFileSync(join(cwd, 'value.ts'), 'export const value: number = 2;');
        if (/value 1$|Restarting/.test(line)) clearInterval(editing);
        if (line.endsWith('value 1')) editing = setInterval(edit, 500);
      }
      assert.fail('The watcher ended');
    } finally {
      clearInterval(editing);
      child.stdout.resume();
      child.kill();
      await closed;
    }
  });

  for (const [title, start] of [
    ['heddle run', [CLI, 'run']],
    ['--import', ['--import', REGISTER]],
  ]) {
    test(`as the children of node:cluster, which share a port, under ${title}`, async () => {
      const cwd = folderWith({
        'app.ts': `import cluster from 'node:cluster'; import { once } from 'node:events';
          import { createServer, get } from 'node:http'; import { text } from 'node:stream/consumers';
          import { isolate } from 'heddle';
          if (cluster.isPrimary) {
            const [[{ port }]] = await Promise.all([1, 2].map(() => once(cluster.fork(), 'listening')));
            const answers = new Set<string>();
            while (answers.size < 2) answers.add(await text((await once(get({ host: '127.0.0.1', port, agent: false }), 'response'))[0]));
            console.log([...answers].sort().join());
            cluster.on('exit', (_, code) => console.log('exit', code)).disconnect();
          } else {
            const id: number = cluster.worker.id;
            createServer(async (_, response) => response.end(await isolate(() => 'child ' + id))).listen(0, '127.0.0.1');
          }`,
      });
      const result = await node([...start, 'app.ts'], { cwd, env: { HEDDLE_THREADS: '1' } });
      assert.deepEqual(result, { code: 0, signal: null, stdout: 'child 1,child 2\nexit 0\nexit 0\n', stderr: '' });
    });
  }
});
