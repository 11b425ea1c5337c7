// Whole files: imports and exports, cycles, `eval`, the top level, and odd or wrong source text.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { transformSync } from 'esbuild';
import { CLI, folderWith, node, runProgram } from './support/run.ts';

/** `main` exports `run`. Gives its result, which must be the same under plain Node, outside a task and inside one. */
async function agreedResult(files) {
  const print = (value) => `import { run } from './main.js'; console.log(JSON.stringify(await ${value}));`;
  const cwd = folderWith({
    ...files,
    'direct.js': print('run()'),
    'task.js': `import { go } from 'heddle'; ${print('go(run)')}`,
  });
  const plain = await node(['direct.js'], { cwd });
  assert.equal(plain.code, 0, plain.stderr);
  for (const [file, HEDDLE_STRESS] of [
    ['direct.js', ''],
    ['task.js', ''],
    ['task.js', '1'],
  ]) {
    const { stdout, stderr } = await node([CLI, 'run', '--threads', '1', file], { cwd, env: { HEDDLE_STRESS } });
    assert.equal(stdout, plain.stdout, `${file} ${HEDDLE_STRESS} ${stderr}`);
  }
  return JSON.parse(plain.stdout);
}

const WAIT = 'function wait(x) { for (let i = 0; i < 2; i++); return x; }';

test('every form of import and export keeps its values and names', async () => {
  const result = await agreedResult({
    'function.js': 'export default function () { for (;;) return 1; }',
    'generator.js': 'export default async function* /* ( */ () {}',
    'class.js': 'export default class { m() { for (;;) return 2; } }',
    'arrow.js': 'export default (x) => { for (;;) return x; }\n[1].length',
    'named.js': `export const { a, b: [c] } = { a: 3, b: [4] }; export var d = 5; export class E {}
      function f() { for (;;) return 6; } export { f, f as default, f as 'not a name' };`,
    'again.js': `export * from './named.js'; export * as all from './named.js'; export { default as one } from './function.js';
      import { a as b } from './named.js'; export { b }; export {};`,
    'data.json': '{"n":7}',
    'main.js': `import one from './function.js'; import generator from './generator.js'; import Two from './class.js';
      import arrow from './arrow.js'; import six, { 'not a name' as odd } from './named.js'; import * as again from './again.js';
      import data from './data.json' with { type: 'json' };
      export async function run() {
        const { c } = await import(await arrow('./named.js'));
        return [one(), new Two().m(), again.b, c, again.all.d, six(), odd(), data.n, again.one === one, Object.keys(again),
          [one, generator, Two, arrow].map(({ name }) => name), import.meta.url.slice(await arrow(-7)), typeof import.meta?.url];
      }`,
  });
  assert.deepEqual(result.slice(0, 9), [1, 2, 3, 4, 5, 6, 6, 7, true]);
});

test('bindings stay live, and imports cannot be assigned', async () => {
  const result = await agreedResult({
    'counter.js': `${WAIT} export let count = 0; export function bump() { count = wait(count) + 1; }
      export function swap() { return 'old'; } export const replace = () => { swap = () => 'new'; };`,
    'main.js': `import { count, bump, swap, replace } from './counter.js'; import * as counter from './counter.js';
      const nameOf = (action) => { try { action(); } catch (error) { return error.name; } };
      export function run() {
        return [count, bump(), count, counter.bump(), counter.count, swap(), replace(), swap(),
          nameOf(() => { bump(); count = 1; }), nameOf(() => { bump(); counter.count++; })];
      }`,
  });
  assert.deepEqual(result, [0, null, 1, null, 2, 'old', null, 'new', 'TypeError', 'TypeError']);
});

test('a cycle can call a function before its module runs, but not read its constants', async () => {
  const result = await agreedResult({
    'early.js': `import { hoisted, readsLate } from './main.js'; import unnamed from './main.js';
      export const seen = [hoisted(1)(), unnamed()];
      try { readsLate(); } catch (error) { seen.push(error.name); }`,
    'main.js': `import { seen } from './early.js'; const late = () => { for (;;) return 4; };
      export function hoisted(n) { class A { #n = n; get() { return () => this.#n++; } } return new A().get(); }
      export default function () { return (() => 2)(); }
      export function readsLate() { return late(); }
      export const run = () => [...seen, hoisted(3)(), readsLate()];`,
  });
  assert.deepEqual(result, [1, 2, 'ReferenceError', 3, 4]);
});

test('the members of a namespace are not taken for built-in methods, and a package gets its this', async () => {
  const result = await agreedResult({
    'node_modules/old/package.json': '{"main":"index.cjs"}',
    'node_modules/old/index.cjs': 'exports.n = 5; exports.read = function (k) { return this.n + k; };',
    'tools.js': `${WAIT} export const map = (f) => f(wait(1)); export const join = (x) => wait(x);
      export const tag = (strings, x) => strings[0] + x;`,
    'main.js': `import * as tools from './tools.js'; import * as old from 'old';
      export const run = async () =>
        [tools.map((x) => x), tools.join(await 2), tools?.join(await 3), tools.tag\`a\${await 4}\`, old.read(await 1), tools.absent?.(1)];`,
  });
  assert.deepEqual(result, [1, 2, 3, 'a4', 6, null]);
});

test('the top level keeps its scopes and its order', async () => {
  const result = await agreedResult({
    'main.js': `${WAIT} const made = [], order = [];
      for (let i = 0; i < 2; i++) { let j = i; made.push(() => wait(i) + j++); }
      { class Local { #x = 7; read() { return () => wait(this.#x); } } made.push(new Local().read()); }
      for (var v of [1, 2]) made.push(() => wait(v));
      Promise.resolve().then(() => order.push('callback'));
      order.push('before'); await null; order.push('after');
      const self = () => wait(typeof this);
      export const run = () => [made.map((f) => f()), made.map((f) => f()), order, self()];`,
  });
  assert.deepEqual(result, [[0, 2, 7, 2, 2], [1, 3, 7, 2, 2], ['before', 'callback', 'after'], 'undefined']);
});

test('direct eval sees and assigns variables, even after the program replaces the global', async () => {
  const result = await agreedResult({
    'main.js': `${WAIT} let top = 1; function replaced() { return wait('old'); }
      function evaluates(x) { const read = () => x; eval('x += top++; replaced = () => "new"'); return read(); }
      export async function run() {
        const seen = [replaced(), evaluates(2), top, replaced()];
        globalThis.eval = 0;
        return [...seen, (await import('./late.js')).late()];
      }`,
    'late.js': 'export function late() { for (;;) return 5; }',
  });
  assert.deepEqual(result, ['old', 3, 2, 'new', 5]);
});

test('a file that calls eval is still preempted elsewhere', async () => {
  const { stdout, stderr } = await runProgram(
    `import { go, stats } from 'heddle';
    export const evaluate = (text) => eval(text);
    function spin() { while (stats().preemptions === 0); return 'preempted'; }
    console.log(await go(() => spin()));`,
    { threads: 1, timeout: 20_000 },
  );
  assert.equal(stdout, 'preempted\n', stderr);
});

test('TypeScript namespaces, merged enums and type-only imports', async () => {
  const main = `import type { Absent } from './absent.ts'; import { type Kind, value } from './values.ts';
    import { OnlyType } from './values.ts'; export type { Absent };
    declare const ambient: number; declare module 'x' {}
    enum Level { Low = 1 } enum Level { High = value }
    namespace Outer { export const base = 1; export namespace Inner { export function sum(n: Kind): OnlyType { let s = base; while (n) s += n--; return s; } } }
    function merged() { return merged.extra; } namespace merged { export const extra = 3; }
    import sum = Outer.Inner.sum;
    export const run = () => [Level, sum(3), Outer.Inner.sum(Level.High), merged()];`;
  const values = 'export type Kind = number; export type OnlyType = number; export const value: Kind = 2;';
  const lower = (source) => transformSync(source.replaceAll('.ts', '.js'), { loader: 'ts' }).code;
  const print = 'console.log(JSON.stringify(await result));';
  const cwd = folderWith({ 'main.js': `${lower(main)} const result = run(); ${print}`, 'values.js': lower(values) });
  const plain = await node(['main.js'], { cwd });
  const source = `import { go } from 'heddle'; ${main} const result = go(run); ${print}`;
  const { stdout, stderr } = await runProgram(source, { files: { 'values.ts': values }, env: { HEDDLE_STRESS: '1' } });
  assert.deepEqual(JSON.parse(plain.stdout).slice(1), [7, 4, 3]);
  assert.equal(stdout, plain.stdout, stderr);
});

test('a BOM, a shebang, CRLF and odd characters change nothing', async () => {
  const lines = [
    '\ufeff#!/usr/bin/env node',
    'export async function run() { // \0 \u2028',
    '  let n = await 2;',
    '  return [`a',
    "b`, String.raw`\0`, '\\\0', '\u2028', /\0/.test('\\0'), '$h_x0 $h__absent', n];",
    '} // no line break follows',
  ];
  const source = lines.join('\r\n');
  assert.deepEqual(await agreedResult({ 'main.js': source }), [
    'a\nb',
    '\0',
    '\0',
    '\u2028',
    true,
    '$h_x0 $h__absent',
    2,
  ]);
});

for (const [name, line, cause] of [
  ['wrong.js', 'let x = (1;', /Unexpected token/],
  ['wrong.ts', 'let x: number = (1;', /Unexpected token/],
  ['wrong.ts', 'let x, x;', /already been declared/],
  ['wrong.js', 'with (x) {}', /'with' in strict mode/],
  ['wrong.ts', 'export = 1;', /export =/],
]) {
  test(`${line} in ${name} is reported with its file, line and code`, async () => {
    const files = { [name]: `// first\n\n${line}\n` };
    const { code, stderr } = await runProgram(`import './${name}';`, { files, env: { CI: 'true' } });
    assert.equal(code, 1);
    assert.match(stderr, cause);
    assert.ok(stderr.includes(`${name}:`) && stderr.includes(`> 3 | ${line}`), stderr);
  });
}

test("a name of Heddle's own is refused", async () => {
  const { code, stderr } = await runProgram('\nconst $h_env = 1;');
  assert.equal(code, 1);
  assert.match(stderr, /are Heddle's own \(.*app\.ts:2\)/);
});

test('cancelling a for await closes its iterator, and does not wait for an item that never comes', async () => {
  const { stdout, stderr } = await runProgram(
    `import { go, sleep } from 'heddle';
    let isWaiting = false;
    const never = () => new Promise(() => {});
    const source = { next: () => ((isWaiting = true), never()), return: () => (console.log('closed'), never()) };
    const task = go(async () => { for await (const item of { [Symbol.asyncIterator]: () => source }); });
    while (!isWaiting) await sleep(1);
    task.cancel();
    await task.catch((error) => console.log(error.name));`,
  );
  assert.equal(stdout, 'closed\nCancelled\n', stderr);
});
