// Rule 3, one way round: what it lists is free, and gives the same answer on a worker.
import assert from 'node:assert/strict';
import { createHash, createHmac, randomUUID } from 'node:crypto';
import fs, { readFileSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import * as path from 'node:path';
import { test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import util, { format } from 'node:util';
import { gunzipSync, gzipSync } from 'node:zlib';
import { chan, currentThread, freeze, go, Mutex } from 'heddle';
import { onWorker, twoThreads } from './support/on-worker.ts';
import { runProgram } from './support/run.ts';

enum Colour {
  Red,
  Green = 5,
}
const PRIMES = [2, 3, 5, 7];
const UNITS = { length: { m: 1, km: 1000 } };
const VOWELS = new Set(['a', 'e']);
const WORD = /^\w+$/;
const KEY = Symbol('key');
const TABLE = freeze(new Map([['a', { list: [1, 2] }]]));
const { floor } = Math;
const { basename } = path;
let assignedOnce: number;
assignedOnce = 9;

class Shape {
  static readonly SIDES = 4;
  static #unit = 'cm';
  #size: number;
  constructor(size: number) {
    this.#size = size;
  }
  static of(size: number) {
    return new Shape(size);
  }
  get label() {
    return `${this.#size * Shape.SIDES}${Shape.#unit}`;
  }
}
class Square extends Shape {}
class Point {
  static readonly ORIGIN = freeze(new Point());
  x = 0;
}
function* countTo(limit: number) {
  for (let i = 1; i <= limit; i++) yield i;
}
const isEven = (n: number): boolean => n === 0 || isOdd(n - 1);
const isOdd = (n: number): boolean => n !== 0 && isEven(n - 1);

const BODIES = {
  readFile: async () => (await readFile(import.meta.filename, 'utf8')).length,
  'fs by default import': async () => (await fs.promises.readFile(import.meta.filename)).length,
  readFileSync: () => readFileSync(fileURLToPath(import.meta.url)).subarray(0, 7),
  'stat and readdir': async () => [(await stat(import.meta.dirname)).isDirectory(), await readdir(import.meta.dirname)],
  path: () => [path.join('a', '..', 'b'), path.posix.sep, path.win32.basename('a\\b'), basename('/x/y')],
  crypto: () => [
    createHash('sha1').update('a').digest('hex'),
    createHmac('sha256', 'k').update('a').digest('hex'),
    randomUUID().length,
  ],
  zlib: () => gunzipSync(gzipSync('text')).toString(),
  util: () => [format('%d %o', 1, [2]), util.inspect(new Map([[1, 2]])), util.types.isDate(new Date())],
  URL: () => [new URL('/a?b=1', 'https://example.test'), new URLSearchParams('b=1').get('b')],
  'Buffer and text': () => [
    Buffer.from('é').toString('base64'),
    new TextDecoder().decode(new TextEncoder().encode('é')),
  ],
  assert: () => {
    assert.deepEqual([1], [1]);
    assert.throws(() => assert(false, 'no'), assert.AssertionError);
  },
  'the language': () => [
    JSON.stringify({ a: floor(1.5) }),
    Object.hasOwn({ a: 1 }, 'a'),
    new Intl.NumberFormat('en').format(1000),
    structuredClone([BigInt(2)]),
    new Date(0).toISOString(),
  ],
  clocks: async () => [Date.now() > 0, performance.now() > 0, process.hrtime.bigint() > 0n, await delay(1, 'late')],
  'an enum': () => [Colour.Green, Colour[0]],
  'read-only literals': () => [PRIMES.map((p) => p * 2), UNITS.length.km, VOWELS.has('e'), WORD.test('ab')],
  'a variable that the top level has finished with': () => assignedOnce,
  'a unique symbol': () => ({ [KEY]: 1 })[KEY],
  classes: () => [Shape.of(2).label, new Square(3).label, new Square(3) instanceof Shape, Point.ORIGIN.x],
  'generators and mutual recursion': () => [[...countTo(3)], isEven(10)],
  'frozen data': () => TABLE.get('a')?.list[1],
};

for (const [name, body] of Object.entries(BODIES)) {
  test(`a task that uses ${name} runs on a worker`, twoThreads, async () => {
    const [thread, result] = await onWorker(async () => [currentThread(), await body()]);
    assert.notEqual(thread, 0);
    assert.deepEqual(result, await body());
  });
}

test('shared memory and handles are the same on a worker', twoThreads, async () => {
  const cells = new Int32Array(new SharedArrayBuffer(8), 4);
  const results = chan(1);
  const mutex = new Mutex();
  const returned = await onWorker(async () => {
    cells[0] = 7;
    await results.send('sent');
    return [mutex, cells.buffer];
  });
  assert.deepEqual([cells[0], await results.recv()], [7, 'sent']);
  assert.equal(returned[0], mutex);
  assert.equal(returned[1], cells.buffer);
});

test('functions, classes, symbols and frozen data keep their identity', twoThreads, async () => {
  const returned = await onWorker(() => [isEven, Shape, TABLE, Point.ORIGIN, floor, basename]);
  for (const [index, value] of [isEven, Shape, TABLE, Point.ORIGIN, floor, basename].entries())
    assert.equal(returned[index], value);
});

test('a loop counter, and a variable that is assigned before the capture, count as their values', async () => {
  let base = 1;
  base *= 10;
  const tasks = [];
  for (let i = 0; i < 3; i++) tasks.push(go(() => base + i, { parallel: true }));
  assert.deepEqual(await Promise.all(tasks), [10, 11, 12]);
});

const ON_WORKER = readFileSync(new URL('./support/on-worker.ts', import.meta.url));

test('a module runs once, and workers get its values: through cycles and re-exports too', async () => {
  const { stdout, stderr } = await runProgram(
    `import { onWorker } from './on-worker.ts';
    import { ping, renamed, ID } from './index.ts';
    import * as all from './index.ts';
    import double from './b.ts';
    console.log(await onWorker(() => [ping(3), renamed, all.ID, double(2)].join()) === ['done', ID, ID, 4].join());`,
    {
      files: {
        'on-worker.ts': ON_WORKER,
        'index.ts': "export * from './a.ts'; export { ID as renamed } from './a.ts';",
        'a.ts': `import { pong } from './b.ts'; console.log('a runs');
          export const ID = Math.random();
          export function ping(n) { return n === 0 ? 'done' : pong(n - 1); }`,
        'b.ts': "import { ping } from './a.ts'; export const pong = (n) => ping(n); export default (n) => n * 2;",
      },
    },
  );
  assert.deepEqual([stdout, stderr], ['a runs\ntrue\n', '']);
});

test("every listed function is recognised as Node's own, however it was obtained", async () => {
  const { stdout, stderr } = await runProgram(
    `import { go } from 'heddle';
    const isFree = (value) => { try { go(() => typeof value, { parallel: true }); return true; } catch { return false; } };
    const wholes = [Math, JSON, Reflect, Intl, Atomics, Object, Array, Buffer, URL, Promise, Date, Symbol, structuredClone];
    for (const name of ['assert', 'assert/strict', 'path', 'path/win32']) wholes.push((await import(name)).default);
    wholes.push((await import('node:util')).types, console.log, console.table, performance.now, process.hrtime);
    const { hash, scryptSync } = await import('node:crypto');
    const { crc32, brotliCompressSync } = await import('node:zlib');
    const { realpathSync, promises: { writeFile } } = await import('node:fs');
    wholes.push(hash, scryptSync, crc32, brotliCompressSync, realpathSync, writeFile);
    console.log(wholes.flatMap((value, index) => (isFree(value) ? [] : [index])));`,
  );
  assert.deepEqual([stdout, stderr], ['[]\n', '']);
});
