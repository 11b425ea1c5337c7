// A process may use any package, and Node's modules and globals: each thread loads them for itself.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { packageOf, refused, testCases, throws } from './isolation/cases.ts';
import { ROOT, runProgram } from './support/run.ts';

const installed = (path) => JSON.stringify(pathToFileURL(join(ROOT, 'node_modules', path)).href);
const settable = (name) =>
  packageOf(
    name,
    { type: 'module', exports: { '.': './index.js', './plugin': './plugin.js' } },
    {
      'index.js':
        'export const tool = { level: 0, use(n) { this.level = n; return this; }, run() { return this.level; } };',
      'plugin.js': "import { tool } from './index.js'; tool.level = 1;",
    },
  );

const files = {
  ...packageOf(
    'esm',
    { type: 'module', exports: { '.': './index.js', './sub': './sub.js' } },
    {
      'index.js': `export default (n) => n + 1; export const twice = (n) => 2 * n; export const version = '1.2';
      export let count = 0; export const bump = () => void count++;
      export class Base { hello() { return 'hello'; } }
      export class Oops extends Error { name = 'Oops'; constructor(at) { super('oops'); this.at = at; } }
      export class Secret extends Error { #code = 7; get code() { return this.#code; } }
      export function fail(Type) { throw new Type(3); } export const later = (f) => void setTimeout(f, 1);
      export const odd = () => ({ get x() { return 1; } }); export const tools = { half: (n) => n / 2 };`,
      'sub.js': "export const sub = () => 'sub';",
    },
  ),
  ...packageOf(
    'cjs',
    {},
    {
      'index.js': `module.exports = (n) => n - 1; module.exports.thrice = (n) => 3 * n;
      module.exports.nine = function () { return this.thrice(3); };`,
      'deep/file.js': "exports.deep = () => 'deep';",
    },
  ),
  ...packageOf('babelled', {}, { 'index.js': "exports.__esModule = true; exports.default = () => 'inner';" }),
  ...packageOf(
    'dual',
    { exports: { import: './a.mjs', require: './b.cjs' } },
    {
      'a.mjs': "export const kind = () => 'import';",
      'b.cjs': "exports.kind = () => 'require';",
    },
  ),
  ...packageOf(
    'slow',
    { type: 'module' },
    {
      'index.js': "const got = await new Promise((r) => setTimeout(r, 5, 'awaited')); export const slow = () => got;",
    },
  ),
  ...packageOf('lazy', { type: 'module' }, { 'index.js': "export const lazy = () => 'lazy';" }),
  ...Object.assign(
    {},
    ...['direct', 'indirect', 'plugged', 'passed', 'assigned', 'afar', 'inner', 'within'].map(settable),
  ),
  'set-up.ts': `import { tool as afar } from 'afar'; import { tool as inner } from 'inner'; import { tool as within } from 'within';
    export { afar, inner, within };
    function configure() { afar.use(1); } export function start() { configure(); return 'started'; }
    export class Settings { static apply() { inner.level = 1; } }
    export function prepare() { within.use(2); return within; }`,
  'lib.ts': `export { twice, version, tools, default as next } from 'esm'; export * from 'esm/sub'; export * as all from 'esm';
    export { tool as passed } from 'passed';
    import { thrice } from 'cjs'; export { thrice }; export const alias = thrice;
    export const six = (n: number) => thrice(n) * 2;
    export class Point { x: number; constructor(x: number) { this.x = x; } triple() { return thrice(this.x); } }`,
  'data.json': '{"list":[1,2],"name":"json"}',
  'counter.ts': `let calls: number = 0; export const call = () => ++calls; export const id = Math.random();
    export const crash = () => void setTimeout(() => { throw new Error('late'); });`,
  'legacy.cjs': 'exports.old = () => 1;',
};

testCases('a process uses', {
  files,
  setup: `import { marked } from ${installed('marked/lib/marked.esm.js')};
    import * as acorn from ${installed('acorn/dist/acorn.mjs')};
    import next, { twice, count, bump, Base, Oops, Secret, fail, later, odd } from 'esm';
    import * as esm from 'esm'; import { sub } from 'esm/sub';
    import previous, { thrice } from 'cjs'; import * as cjs from 'cjs'; import { deep } from 'cjs/deep/file.js';
    import babelled from 'babelled'; import { kind } from 'dual'; import { slow } from 'slow';
    import * as lib from './lib.ts'; import { all, alias, six, Point, version, tools, passed } from './lib.ts';
    import data from './data.json' with { type: 'json' }; import { old } from './legacy.cjs';
    import { EventEmitter, once } from 'node:events'; import os from 'os'; import { Readable } from 'node:stream';
    import { promisify } from 'node:util'; import { gzip } from 'node:zlib';
    import { tool as direct } from 'direct'; import { tool as indirect } from 'indirect';
    import { tool as plugged } from 'plugged'; import 'plugged/plugin'; import { tool as assigned } from 'assigned';
    direct.use(1); function setUp() { indirect.use(1); } setUp(); passed.use(1); true && (assigned.level = 1);
    import { afar, inner, within, start, prepare } from './set-up.ts'; import * as setUps from './set-up.ts';
    const started = start(); (() => setUps.Settings.apply())(); const prepared = perThread(prepare);
    class Greeter extends Base { greet() { return this.hello() + '!'; } }
    class Bus extends EventEmitter { ping() { this.emit('ping', 5); } }
    class Target extends EventTarget {}
    class Worse extends Oops {}
    const { thrice: picked } = previous; const formats = { twice, thrice }; const base = new Base();
    const compress = promisify(gzip); globalThis.mine = 1; process.env.HEDDLE_TEST_VALUE = 'set';`,
  cases: [
    ['marked', "isolate(() => marked('*a*'))", '<p><em>a</em></p>\n'],
    ['acorn', "isolate(() => acorn.parse('a', { ecmaVersion: 2020 }).body[0].type)", 'ExpressionStatement'],
    [
      'every form of import',
      'isolate(() => [next(1), twice(2), esm.twice(3), sub(), Object.keys(esm).includes("twice")])',
      [2, 4, 6, 'sub', true],
    ],
    [
      'CommonJS',
      'isolate(() => [previous(1), thrice(1), cjs.nine(), cjs.default(3), deep(), babelled.default()])',
      [0, 3, 9, 2, 'deep', 'inner'],
    ],
    ['the file that import chose', 'isolate(() => kind())', 'import'],
    ['a live binding', 'isolate(() => { const before = count; bump(); return count - before; })', 1],
    ['a top-level await', 'Promise.all([1, 2, 3, 4].map(() => isolate(() => slow())))', Array(4).fill('awaited')],
    [
      're-exports',
      'isolate(() => [lib.twice(1), lib.next(1), lib.sub(), lib.thrice(1), all.twice(4), version, tools.half(8)])',
      [2, 2, 'sub', 3, 8, '1.2', 4],
    ],
    ['aliases', 'isolate(() => [alias(1), picked(2), formats.twice(4)])', [3, 6, 8]],
    ['a captured function', '((f) => isolate(() => f(2)))(twice)', 4],
    [
      'no function as its result',
      'isolate(() => twice)',
      throws(/^IsolationError.*`value` is a function that Heddle has not compiled/),
    ],
    ['helpers and classes', 'isolate(() => [six(1), new Point(2).triple()])', [6, 6]],
    [
      "a subclass of a package's class",
      'isolate(() => [new Greeter().greet(), new Greeter() instanceof Base])',
      ['hello!', true],
    ],
    [
      "a subclass of Node's class",
      `isolate(async () => { const bus = new Bus(); setTimeout(() => bus.ping());
      return [await once(bus, 'ping'), new Target() instanceof EventTarget]; })`,
      [[5], true],
    ],
    [
      "a package's error class",
      'isolate(() => fail(Oops)).catch((e) => [e instanceof Oops, e.at, e.name])',
      [true, 3, 'Oops'],
    ],
    ['a subclass of that', 'isolate(() => fail(Worse)).catch((e) => e instanceof Worse)', true],
    [
      'the base of an error with private state',
      'isolate(() => fail(Secret)).catch((e) => [e.constructor.name, e.code])',
      ['Error', 7],
    ],
    ['a DOMException', "isolate(() => atob('*')).catch((e) => e.name)", 'InvalidCharacterError'],
    ['JSON', 'isolate(() => [data.name, data.list.length])', ['json', 2]],
    ["Node's modules", "isolate(async () => [os.EOL, await Readable.from(['a']).toArray()])", ['\n', ['a']]],
    [
      "Node's globals",
      "isolate(async () => [await new Response('a').text(), crypto.randomUUID().length, typeof fetch])",
      ['a', 36, 'function'],
    ],
    [
      'the environment and arguments',
      'isolate(() => [process.env.HEDDLE_TEST_VALUE, process.argv.slice(1).map((a) => a.slice(-6))])',
      ['set', ['app.ts']],
    ],
    ['import() of a package', "isolate(async () => (await import('lazy')).lazy())", 'lazy'],
    ['import() of the same instance', "isolate(async () => (await import('esm')).twice === twice)", true],
    [
      'import() of TypeScript, once for each thread',
      `Promise.all(Array.from({ length: 6 }, () =>
      isolate(async () => { const { id, call } = await import('./counter.ts'); call(); return [currentThread(), id]; })))
      .then((pairs) => new Set(pairs.map(String)).size === new Set(pairs.map(([thread]) => thread)).size)`,
      true,
    ],
    [
      'import() of a file whose timer throws',
      "isolate(async () => { (await import('./counter.ts')).crash(); await sleep(60_000); })",
      throws(/^Error: late$/),
    ],
    ['import() of a missing file', "isolate(() => import('./none.ts')).catch((e) => e.code)", 'ERR_MODULE_NOT_FOUND'],
    [
      "a captured function's callback",
      "((f) => isolate(async () => { f(() => { throw new Error('mine'); }); await sleep(60_000); }))(later)",
      throws(/^Error: mine$/),
      ['main'],
    ],
    [
      "no package's getter as data",
      'isolate(() => odd()).then(() => 0, (e) => /`value.x` is a getter/.test(e.message))',
      true,
    ],
    [
      'no configured package',
      'isolate(() => direct.run())',
      refused(/^`direct.run` is of a package that .*app.ts configures/),
    ],
    ['none that a function configures', 'isolate(() => indirect.run())', refused(/^`indirect.run` is of a package/)],
    [
      'none configured by a function of another file',
      'isolate(() => afar.run())',
      refused(/^`afar.run` is of a package that .*set-up.ts/),
    ],
    ['none configured by its static method', 'isolate(() => inner.run())', refused(/^`inner.run` is of a package/)],
    ['one that such a function configures on each thread', 'isolate(() => prepared().run() + within.run())', 4],
    ['none with a plug-in', 'isolate(() => plugged.run())', refused(/^`plugged.run` is of a package/)],
    ['none configured through a re-export', 'isolate(() => passed.run())', refused(/^`passed.run` is of a package/)],
    ['none with an assigned setting', 'isolate(() => assigned.run())', refused(/^`assigned.run` is of a package/)],
    [
      "no package's object",
      'isolate(() => base.hello())',
      refused(/^`base` is a Base, which cannot be copied.*perThread/),
    ],
    [
      'no function that a package made',
      "isolate(() => compress('a'))",
      refused(/^`compress` is a function that.*Make it inside the process/),
    ],
    ["the program's CommonJS", 'isolate(() => old())', 1],
    ["none of the program's globals", 'isolate(() => global.mine)', refused(/^`global.mine` is data/)],
    [
      'no standard input',
      'isolate(() => process.stdin.read())',
      refused(/^`process.stdin.read` works only in the main program/),
    ],
  ],
});

test("a process's output is in order, and its exit loses none", async () => {
  const source = `import { isolate } from 'heddle'; import { Readable } from 'node:stream'; import { pipeline } from 'node:stream/promises';
    console.log('a');
    await isolate(() => { process.stdout.write('b\\n'); console.group(); console.log('c'); console.groupEnd(); console.count('d'); });
    await isolate(() => pipeline(Readable.from(['e\\n']), process.stdout));
    console.log('f');
    await isolate(() => { process.stdout.write('g\\n'); process.stderr.write('h\\n'); process.exit(7); });`;
  const { stdout, stderr, code } = await runProgram(source);
  assert.deepEqual({ stdout, stderr, code }, { stdout: 'a\nb\n  c\nd: 1\ne\nf\ng\n', stderr: 'h\n', code: 7 });
});
