// CommonJS and mixed projects: loading, sloppy code, and what may run on another thread.
import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { buildSync } from 'esbuild';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const REGISTER = join(ROOT, 'dist/register.js');
const project = (files) => folderWith({ 'package.json': '{}', ...files });

async function printed(cwd, args, env = {}) {
  const { code, stdout, stderr } = await node(args, { cwd, env: { HEDDLE_THREADS: '2', ...env } });
  assert.equal(code, 0, stderr);
  // On a busy machine it may hold the report of a stall.
  assert.doesNotMatch(stderr, /Warning|Error/);
  return JSON.parse(stdout);
}

const run = (files, main = 'app.js', env = {}) => printed(project(files), [CLI, 'run', main], env);

/** `abroad(body)` runs a free task on a worker. `verdict(start)` is its result, or the start of the reason against it. */
const HELPERS = `const { go, yieldNow, currentThread } = require('heddle');
exports.abroad = async (body) => {
  let done = false;
  go(async () => { while (!done) { for (let i = 0; i < 1e5; i++); await yieldNow(); } });
  try { return await go(() => { while (currentThread() === 0); return body(); }, { parallel: true }); }
  finally { done = true; }
};
exports.verdict = async (start) => {
  try { return await start(); } catch (error) {
    if (error.name !== 'IsolationError') throw error;
    return /\`.*?(?=\\. )/.exec(error.message)[0];
  }
};
exports.print = (main) => main().then((result) => console.log(JSON.stringify(result)));`;
const PRELUDE = `const { go, isolate, currentThread } = require('heddle');
const { abroad, verdict, print } = require('./helpers.js');`;

const TALLY = {
  'node_modules/tally/package.json': '{"main":"index.js"}',
  'node_modules/tally/index.js': `exports.unit = 'm'; exports.twice = (n) => 2 * n;
    exports.label = function (n) { return this.twice(n) + this.unit; }; exports.use = () => {};`,
};

describe('CommonJS', { concurrency: 2 }, () => {
  test('a file is the main module and is preempted, under the command and under --import', async () => {
    const app = `const heddle = require('heddle');
      const order = []; Promise.resolve().then(() => order.push('promise')); process.nextTick(() => order.push('tick'));
      function spin() { for (;;); }
      const task = heddle.go(spin);
      setTimeout(() => { task.cancel(); task.then(null, () => {
        console.log(JSON.stringify([require.main === module, typeof require.cache, order.length]));
      }); }, 5);`;
    const cwd = project({ 'app.cjs': app, 'app.cts': app });
    for (const file of ['app.cjs', 'app.cts'])
      for (const start of [
        [CLI, 'run'],
        ['--import', REGISTER],
      ])
        assert.deepEqual(await printed(cwd, [...start, file], { HEDDLE_THREADS: '1' }), [true, 'object', 2]);
  });

  test('sloppy code means what it does under Node, outside a task, in one and under stress', async () => {
    const cwd = project({
      'cases.js': `function w(x) { for (let i = 0; i < 2; i++); return x; }
        function nameOf(action) { try { return action(); } catch (error) { return error.name; } }
        var static = 1, await = 2, first = exports;
        function twice() { return 1; } function twice() { return w(2); }
        if (static) { function hoisted() { return w('hoisted'); } }
        exports.receiver = () => { function f() { w(); return [typeof this, this === globalThis, this === this]; } return [f(), f.call(1)]; };
        exports.strictInside = () => { function f() { 'use strict'; let n = 0; (() => n++)(); w(); return typeof this; } return [f(), f.call(1)]; };
        exports.silent = () => { const o = Object.freeze({ a: 1 }); o.a = w(2); 'x'.b = 1; return [o.a, delete o.a]; };
        exports.loud = () => nameOf(() => new (class { m(o) { o.a = w(2); } })().m(Object.freeze({ a: 1 })));
        exports.implicit = () => { leaked = w(3); return globalThis.leaked; };
        exports.deleted = () => { gone = 1; var kept = w(1); return [delete gone, delete kept, typeof gone]; };
        exports.aliased = () => (function (a) { const read = () => w(a); arguments[0] = 5; return read(); })(1);
        exports.aliasedBack = () => (function (a) { (() => { a = w(6); })(); return arguments[0]; })(1);
        exports.callee = () => (function (n) { return n ? n + arguments.callee(w(n - 1)) : 0; })(3);
        exports.scoped = () => { var a = 1; with ({ a: 2 }) return (() => w(a))(); };
        exports.inBlock = () => { { function f() { return w(7); } } return f(); };
        exports.inBranch = () => { if (w(1)) function f() { return 8; } return f(); };
        exports.repeated = () => (function (a, a) { return w(a); })(1, 2);
        exports.words = () => { var package = w(010), yield = '\\101'; return [static, await, package, yield]; };
        exports.reserved = () => { function* yield() { yield w(1); } async function await() {} return [...yield()]; };
        exports.caller = require('./caller.js');
        exports.evaluated = () => { eval('var made = 9'); return w(made); };
        exports.top = () => [w(this) === first, arguments.length, twice(), hoisted(), w(__filename) === module.filename];
        if (w(true)) return;
        exports.never = () => 0;`,
      'caller.js': `function inner() { return arguments.callee.caller; }
        module.exports = function outer() { for (;;) return inner() === outer; };`,
      'all.js': `const cases = require('./cases.js');
        module.exports = () => { const results = {}; for (const name in cases) results[name] = cases[name](); return results; };`,
      'direct.js': `console.log(JSON.stringify(require('./all.js')()));`,
      'task.js': `require('heddle').go(require('./all.js')).then((result) => console.log(JSON.stringify(result)));`,
    });
    const plain = await printed(cwd, ['direct.js']);
    assert.equal(Object.keys(plain).length, 18);
    assert.deepEqual(await printed(cwd, [CLI, 'run', 'direct.js']), plain);
    for (const HEDDLE_STRESS of ['', '1'])
      assert.deepEqual(await printed(cwd, [CLI, 'run', 'task.js'], { HEDDLE_STRESS }), plain);
  });

  test('a task that uses only constant exports is free, by each form of require and of export', async () => {
    const result = await run({
      'helpers.js': HELPERS,
      'each.js': `const path = require('path'); const { join } = require('node:path');
        exports.STEP = 2; exports.add = (n) => n + exports.STEP; exports.count = 0; exports.bump = () => exports.count++;
        exports.join = function (a) { const o = Object.freeze({}); o.x = 1; return join(path.basename(a), module.exports.add(1) + ''); };`,
      'whole.js': `function sum(n) { return n && n + sum(n - 1); } class Box { #n = 4; get n() { return this.#n; } }
        module.exports = { sum, Box, each: require('./each.js') };`,
      'one.js': `module.exports = function (n) { return n + __filename.slice(-6); };`,
      'ping.js': `const pong = require('./pong.js'); exports.ping = (n) => (n ? pong.pong(n - 1) : 'ping');`,
      'pong.js': `const ping = require('./ping.js'); exports.pong = (n) => (n ? ping.ping(n - 1) : 'pong');`,
      'app.js': `${PRELUDE} const heddle = require('heddle'); var lib = require('./each'); const whole = require('./whole');
        const { sum: total, each } = require('./whole'); const one = require('./one'), ping = require('./ping').ping;
        print(() => abroad(async () => {
          await heddle.sleep(1);
          return [lib.join('/a/b'), whole.sum(3), total(4), each.add(1), new whole.Box().n, one(1), ping(3), heddle.currentThread() > 0];
        }));`,
    });
    assert.deepEqual(result, [join('b', '3'), 6, 10, 3, 4, '1one.js', 'pong', true]);
  });

  test('an export that changes keeps tasks at home, and is never forked for a process', async () => {
    const result = await run({
      'helpers.js': HELPERS,
      'state.js': `exports.count = 0; exports.bump = () => ++exports.count; exports.read = () => exports.count;
        exports.level = 1; exports.mocked = () => 'real'; exports.list = []; exports.note = (x) => exports.list.push(x);
        exports.UNITS = { m: 1 }; exports.unit = (name) => exports.UNITS[name];
        const stock = { left: 5 }; function take(from) { from.left--; } exports.take = () => take(stock);`,
      'self.js': 'module.exports = { n: 0, add() { return ++this.n; }, get now() { return this.n; } };',
      'app.js': `${PRELUDE} const state = require('./state'); const self = require('./self');
        const free = (body) => verdict(() => go(body, { parallel: true }));
        const mock = (target) => { target.mocked = () => 'mock'; };
        function raise() { state.level++; }
        print(async () => {
          state.bump();
          const before = await abroad(() => state.mocked());
          mock(state);
          return [before, await go(() => state.mocked()), await free(() => state.mocked()), await free(() => state.read()),
            await free(() => state.level), await free(() => self.add()), await free(() => self.n), await free(() => self.now),
            await go(() => self.add() + state.bump()), await isolate(() => state.count), await isolate(() => state.unit('m')),
            await verdict(() => isolate(() => state.read())), await verdict(() => isolate(() => state.note(1))),
            await verdict(() => isolate(() => state.take()))];
        });`,
    });
    const assigned = 'is a variable that is assigned after the capture';
    const mutable = 'is an object, which other code could change';
    const written = 'is data that some code writes, so it belongs to the main program';
    assert.deepEqual(result, [
      'real',
      'mock',
      `\`state.mocked\` ${assigned}`,
      `\`state.read\` → \`exports.count\` ${assigned}`,
      `\`state.level\` ${assigned}`,
      `\`self.add\` ${mutable}`,
      `\`self.n\` ${assigned}`,
      `\`self.now\` ${mutable}`,
      3,
      2,
      1,
      `\`state.read\` → \`exports.count\` ${written}`,
      `\`state.note\` → \`exports.list\` ${written}`,
      `\`state.take\` → \`stock\` ${written}`,
    ]);
  });

  test('a member that changes through another name for the exports keeps tasks at home', async () => {
    const files = {
      'named.js': 'const api = { n: 0, add() { api.n++; } }; module.exports = api;',
      'closed.js': 'module.exports = (() => { const api = { n: 1, add: () => api.n++ }; return api; })();',
      'instance.js': 'module.exports = new (class { n = 2; add() { this.n++; } })();',
      'made.js': `const { make } = require('./factory'); const store = make(); module.exports = store;`,
      'passed.js': `module.exports = require('counter');`,
    };
    const names = Object.keys(files).map((file) => file.slice(0, -3));
    const result = await run({
      ...files,
      'factory.js': 'exports.make = () => { const store = { n: 3, add: () => store.n++ }; return store; };',
      'node_modules/counter/index.js': 'exports.n = 4; exports.add = () => exports.n++;',
      'helpers.js': HELPERS,
      'app.js': `${PRELUDE} ${names.map((name) => `const ${name} = require('./${name}');`).join('')}
        print(() => Promise.all([${names.map((name) => `verdict(() => go(() => ${name}.n, { parallel: true }))`)}]));`,
    });
    for (const [index, name] of names.entries())
      assert.match(String(result[index]), new RegExp(`^\`${name}\\.n\` is `));
  });

  test('required ES modules run in their order, and may import each other', async () => {
    const cwd = project({
      'node_modules/dual/package.json': '{"exports":{"import":"./a.mjs","require":"./b.cjs"}}',
      'node_modules/dual/a.mjs': "order.push('import');",
      'node_modules/dual/b.cjs': "order.push('require');",
      'even.mjs': `import 'dual'; import './first.mjs'; import { odd } from './odd.mjs';
        order.push('even'); export const even = (n) => n === 0 || odd(n - 1);`,
      'first.mjs': "order.push('first');",
      'odd.mjs':
        "import { even } from './even.mjs'; order.push('odd'); export const odd = (n) => n > 0 && even(n - 1);",
      'app.js': "globalThis.order = []; console.log(JSON.stringify([require('./even.mjs').even(4), order]));",
      'a.ts': "import { b } from './b'; export const a = () => b;",
      'b.ts': "import './a'; export const b = 1;",
      'typed.js': "try { console.log(require('./a').a()); } catch ({ message }) { console.log(message); }",
    });
    assert.deepEqual(await printed(cwd, [CLI, 'run', 'app.js']), [true, ['import', 'first', 'odd', 'even']]);
    const { stdout } = await node([CLI, 'run', 'typed.js'], { cwd });
    assert.match(
      stdout,
      /^1\n$|^Node 2[0-5]\S+ cannot require\(\) TypeScript ES modules that import each other.*Use import\(\)/,
    );
  });

  test('a process loads required packages for itself, and may require a file', async () => {
    const result = await run({
      ...TALLY,
      'node_modules/dates/index.js': 'exports.use = () => {}; exports.now = () => 1;',
      'helpers.js': HELPERS,
      'again.js': `module.exports = { twice: require('tally').twice };`,
      'late.ts': `const { currentThread } = require('heddle'); exports.home = (): boolean => loadedOn > 0; const loadedOn = currentThread();`,
      'data.json': '{"n":7}',
      'app.js': `${PRELUDE} const tally = require('tally'); const { twice, unit } = require('tally'); const os = require('os');
        const again = require('./again'); const data = require('./data.json');
        const dates = require('dates'); require('dates').use();
        print(async () => [
          await isolate(() => [tally.label(1), twice(2), unit, again.twice(3), typeof os.hostname(), data.n]),
          [require('./late.ts').home(), await isolate(() => require('./late.ts').home())],
          await verdict(() => go(() => twice(1), { parallel: true })),
          /configures/.test(await verdict(() => isolate(() => dates.now()))),
        ]);`,
    });
    assert.deepEqual(result, [
      ['2m', 4, 'm', 6, 'string', 7],
      [false, true],
      '`twice` is a function that Heddle has not compiled, or a built-in that keeps state',
      true,
    ]);
  });

  test('a package that is named in HEDDLE_COMPILE is compiled', async () => {
    const app = `${PRELUDE} const tally = require('tally'); print(() => abroad(() => tally.twice(4)));`;
    assert.equal(
      await run({ ...TALLY, 'helpers.js': HELPERS, 'app.js': app }, 'app.js', { HEDDLE_COMPILE: 'tally' }),
      8,
    );
  });

  test('ES modules import CommonJS, and CommonJS requires them, with one instance of each', async () => {
    const cwd = project({
      ...TALLY,
      'helpers.js': HELPERS,
      'order.js': 'module.exports = [];',
      'legacy.cjs': `require('./order').push('legacy'); exports.inc = (n) => n + 1; exports.viaThis = function () { return this.inc(1); };`,
      'typed.cts': `import order = require('./order'); order.push('typed'); export const dec = (n: number) => n - 1;`,
      'assigned.cts': `import path = require('node:path'); export = (name: string) => path.extname(name);`,
      'leaf.ts': `import order from './order.js'; order.push('leaf'); export const square = (n: number) => n * n;
        export const here = () => __dirname;`,
      'bare.ts': `import type { Stats } from 'node:fs'; const { inc } = require('./legacy.cjs'); module.exports = { inc };`,
      'mixed.ts': `import { square } from './leaf'; export const cube = (n: number) => n * square(n); if (require.main === module) throw 1;`,
      'modern.mjs': `import { inc } from './legacy.cjs'; import legacy from './legacy.cjs'; import { dec } from './typed.cts';
        import { square } from './leaf.ts'; import extension from './assigned.cts'; import { currentThread } from 'heddle';
        import { twice } from 'tally'; import { inc as again } from './bare.ts'; import { cube } from './mixed.ts';
        export const all = () => [again(inc(0)), legacy.inc(2), dec(5), square(3), extension('a.b'), cube(2), currentThread() > 0];`,
      'main.js': `${PRELUDE} const modern = require('./modern.mjs'); const leaf = require('./leaf'); const bare = require('./bare');
        print(async () => [await abroad(() => [...modern.all(), bare.inc(0), leaf.here() === __dirname]),
          leaf.square === (await import('./leaf.ts')).square, require('./order').sort()]);`,
      'main.mjs': `import './modern.mjs'; import * as legacy from './legacy.cjs'; import { go } from 'heddle';
        if (await go(() => legacy.viaThis()) !== 2) throw new Error('no this'); await import('./main.js');`,
    });
    const expected = [[2, 3, 4, 9, '.b', 8, true, 1, true], true, ['leaf', 'legacy', 'typed']];
    for (const main of ['main.js', 'main.mjs']) assert.deepEqual(await printed(cwd, [CLI, 'run', main]), expected);
  });

  const TYPESCRIPT = {
    ...TALLY,
    'src/maths.ts': `export const STEP = 2; export let calls = 0; export enum Unit { Metre = 3 }
      export function add(n: number) { return n + STEP; } export const count = () => ++calls; export const read = () => calls;
      export default class Box { n = add(1); }
      export function fail(): never {
        throw new Error('here');
      }`,
    'src/index.ts': `export * from './maths'; export { add as plus } from './maths';`,
    'src/app.ts': `import { currentThread, go, isolate, yieldNow } from 'heddle'; import * as path from 'node:path'; import fs from 'node:fs';
      import tally from 'tally'; import * as all from 'tally'; import Box from './maths'; import * as maths from './index';
      import { add, plus, count, read, fail, Unit } from './index';
      async function main() {
        let done = false;
        go(async () => { while (!done) { for (let i = 0; i < 1e5; i++); await yieldNow(); } });
        const free = await go(() => {
          while (currentThread() === 0);
          return [add(1), plus(2), maths.add(3), new Box().n, path.extname('a.b'), fs.existsSync('.')];
        }, { parallel: true }).finally(() => { done = true; });
        count();
        let refusal; try { await isolate(() => read()); } catch (error) { refusal = error.name; }
        const stack = await isolate(() => fail()).catch((error) => error.stack);
        console.log(JSON.stringify([free, await isolate(() => [tally.label(1), all.label(2), Unit.Metre]), refusal, /maths\\.ts:5:/.test(stack)]));
      }
      main();`,
  };
  const TRANSLATED = [[3, 4, 5, 3, '.b', true], ['2m', '4m', 3], 'IsolationError', true];
  const WITH_MAPS = ['--enable-source-maps', '--import', REGISTER];

  test("tsc's output runs on other threads, with its source maps", async () => {
    const compilerOptions = {
      module: 'commonjs',
      target: 'es2022',
      sourceMap: true,
      noCheck: true,
      rootDir: 'src',
      outDir: 'out',
    };
    const cwd = project({ ...TYPESCRIPT, 'tsconfig.json': JSON.stringify({ compilerOptions }) });
    const built = await node([join(ROOT, 'node_modules/typescript/bin/tsc')], { cwd });
    assert.equal(built.code, 0, built.stdout);
    assert.deepEqual(await printed(cwd, [...WITH_MAPS, 'out/app.js']), TRANSLATED);
  });

  const bundle = (cwd, entry, outfile, options) =>
    buildSync({
      absWorkingDir: cwd,
      entryPoints: [entry],
      outfile,
      bundle: true,
      platform: 'node',
      format: outfile.endsWith('.mjs') ? 'esm' : 'cjs',
      logLevel: 'silent',
      ...options,
    });

  test('a bundle works if its packages stay external', async () => {
    const cwd = project(TYPESCRIPT);
    for (const file of ['out.mjs', 'out.cjs']) {
      bundle(cwd, 'src/app.ts', file, { packages: 'external', sourcemap: true });
      assert.deepEqual(await printed(cwd, [...WITH_MAPS, file]), TRANSLATED, file);
    }
  });

  test('a bundle that holds Heddle says what to change', async () => {
    const cwd = project({ ...TALLY, 'app.ts': "import { go } from 'heddle'; go(() => 1);" });
    symlinkSync(ROOT, join(cwd, 'node_modules/heddle'));
    for (const file of ['out.mjs', 'out.cjs']) {
      bundle(cwd, 'app.ts', file);
      for (const start of [[], [CLI, 'run']]) {
        const { code, stderr } = await node([...start, file], { cwd });
        assert.equal(code, 1);
        assert.match(stderr, /Error: Heddle cannot be part of a bundle\. Keep it external/);
      }
    }
  });

  test('errors name the path and line of a file, however it was saved', async () => {
    const cwd = project({
      'a b/fail.js': '\ufeff// one\r\nexports.fail = () => {\r\n  for (;;) throw new Error();\r\n};',
      'a b/app.js': `#!/usr/bin/env node\nconst { go, isolate } = require('heddle'); const { fail } = require('./fail'); let n = 0, refusal;
        try { isolate(() => n++); } catch (error) { refusal = error.message; }
        go(fail).catch(({ stack }) => console.log(JSON.stringify([stack.split('\\n')[1], refusal])));`,
      'wrong.js': 'with ({}) {}\nconst = 1;',
    });
    const [frame, refusal] = await printed(cwd, [CLI, 'run', 'a b/app.js']);
    assert.match(frame, /(at |\()\/.*\/a b\/fail\.js:3:18/);
    assert.match(refusal, /\(at \/.*\/a b\/app\.js:3:\d+\)$/);
    assert.match(
      (await node([CLI, 'run', 'wrong.js'], { cwd })).stderr,
      /SyntaxError: Unexpected token\n +at .*wrong\.js:2:7/,
    );
  });
});
