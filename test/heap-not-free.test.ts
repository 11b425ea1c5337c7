// Rule 3, the other way round: a task is not free if anybody could tell.
// biome-ignore-all lint/complexity/noStaticOnlyClass: statics are what these tests are about
import assert from 'node:assert/strict';
import { EventEmitter } from 'node:events';
import fs, { createReadStream } from 'node:fs';
import { describe, test } from 'node:test';
import { go, IsolationError } from 'heddle';
import { onWorker, twoThreads } from './support/on-worker.ts';
import { runProgram } from './support/run.ts';

function assertKept(body, reason) {
  assert.throws(
    () => go(body, { parallel: true }),
    (error) => error instanceof IsolationError && reason.test(error.message),
  );
}

let hits = 0;
const hit = () => ++hits;
const viaHit = () => hit();
const cache = new Map();
const pushed = [1];
const leaked = [1];
const leak = () => leaked;
const nested = { inner: [1] };
const GLOBAL_PATTERN = /a/g;
const base = { inherited: 1 };
const derived = { __proto__: base };
const bySymbol = { [Symbol.for('key')]: base };
const withGetter = {
  get now() {
    return hits;
  },
};
class Counter {
  static count = 0;
  static next() {
    return ++Counter.count;
  }
}
class Secretive {
  static #calls = 0;
  static call() {
    return Secretive.#calls++;
  }
}
class Registry {
  static all = [];
}
class Watching {
  get hits() {
    return hits;
  }
}
class Emitter extends EventEmitter {}
class Strategy {
  static choose = () => 1;
}
class Options {}
class Cells extends Int32Array {
  label = 'cells';
}
const cells = new Cells(new SharedArrayBuffer(4));
const image = Object.assign(new Uint8Array(new SharedArrayBuffer(4)), { width: 2 });
const growing = new Uint8Array(new SharedArrayBuffer(4, { maxByteLength: 8 }));
enum Level {
  Low,
}
const memo = (n) => (memo.last = n);
const bound = hit.bind(null);
const maths = Math;
const trapped = Object.defineProperty(() => 1, 'prototype', { get: () => assert.fail('a getter has run') });

export function laterWrites() {
  Strategy.choose = () => 2;
  Options.verbose = true;
  base.inherited++;
}

const CASES = {
  'a variable that a function assigns': [() => hits, /`hits` is a variable that is assigned/],
  'such a variable, two calls away': [() => viaHit(), /`viaHit` → `hit` → `hits`/],
  'a cache': [() => cache.set(1, 2), /`cache` is a Map/],
  'a literal that is written': [() => pushed.push(2), /`pushed` is an Array/],
  'a literal that is handed out': [() => leak().length, /`leaked`/],
  'a literal whose part is written': [() => nested.inner.push(2), /`nested`/],
  'a pattern that keeps its place': [() => GLOBAL_PATTERN.test('a'), /`GLOBAL_PATTERN`/],
  'a literal that inherits from mutable data': [() => derived.inherited, /`derived`/],
  'a literal with mutable data under a symbol': [() => bySymbol[Symbol.for('key')].inherited, /`bySymbol`/],
  'a getter of a literal': [() => withGetter.now, /`withGetter`/],
  'a getter of a class': [() => new Watching().hits, /`hits`/],
  'a static that is assigned': [() => Counter.count, /`Counter`/],
  'a private static that is assigned': [() => Secretive.call(), /#calls/],
  'a static that holds an array': [() => Registry.all.length, /`all` is an Array/],
  'a static function that is replaced': [() => Strategy.choose(), /`Strategy`/],
  'a static that is added later': [() => Options.verbose, /`Options`/],
  'a property of a function': [() => memo(1), /`memo`/],
  'a subclass of a built-in with state': [() => new Emitter(), /`extends`/],
  'a subclass of shared memory': [() => cells.label, /`cells`/],
  'a function whose prototype is a getter': [() => trapped(), /`trapped`/],
  'shared memory with a property': [() => image.width, /`image`/],
  'a view that grows with its buffer': [() => growing.length, /`growing`/],
  'an enum that it writes': [() => (Level.High = 1), /`Level`/],
  'a bound function': [() => bound(), /`bound`/],
  'a write to a built-in': [() => (Math.extra = 1), /`Math.extra`/],
  'a write to a built-in under another name': [() => (maths.extra = 1), /`maths`/],
  globalThis: [() => globalThis.Math, /globalThis/],
  'process.env': [() => process.env.HOME, /process\.env/],
  'the whole of process': [() => Object.keys(process), /process/],
  'console.count': [() => console.count(), /console\.count/],
  'the last match of any pattern': [() => RegExp.$1, /RegExp/],
  'Error.stackTraceLimit': [() => Error.stackTraceLimit, /stackTraceLimit/],
  fetch: [() => typeof fetch, /fetch/],
  Function: [() => new Function('return 1'), /Function/],
  'import()': [() => import('node:os'), /import\(\)/],
  'import.meta': [() => import.meta.resolve('heddle'), /import\.meta/],
  'a stream': [() => createReadStream('file'), /createReadStream/],
  'the whole of fs': [() => Object.keys(fs), /`fs`/],
};

for (const [name, [body, reason]] of Object.entries(CASES))
  test(`a task that reaches ${name} is not free`, () => assertKept(body, reason));

test('a task that captures an object, or a variable that is assigned later, is not free', () => {
  const account = { balance: 1 };
  let late = 1;
  const readLate = () => late;
  assertKept(() => account.balance++, /`account` is an object/);
  assertKept(() => readLate(), /`readLate` → `late`/);
  assertKept(() => early, /`early` is not initialised yet/);
  late = 2;
  const early = 1;
});

test('a function whose property is assigned is not free on a worker either', twoThreads, async () => {
  const verdict = () => {
    const read = () => read.turn;
    read.turn = 1;
    try {
      return go(() => read(), { parallel: true });
    } catch (error) {
      return error.name;
    }
  };
  assert.deepEqual([await go(verdict), await onWorker(verdict)], ['IsolationError', 'IsolationError']);
});

test('a write to a static that nobody could see coming throws on a worker', twoThreads, async () => {
  class Settings {
    static retries = 1;
  }
  const set = (target, key) => (target[key] = 2);
  await assert.rejects(
    onWorker(() => set(Settings, 'retries')),
    { name: 'TypeError', message: /read only property 'retries' of function 'class Settings'$/ },
  );
});

const PRELUDE = `import { go } from 'heddle';
  function say(body) {
    try { go(body, { parallel: true }).catch(() => {}); return 'free'; } catch (error) { return /\`.*\`/.exec(error.message)[0]; }
  }
  /** The verdicts on one function before and after a change. */
  async function around(body, change) {
    const before = say(body);
    await change();
    console.log(before, '|', say(body));
  }
`;

async function verdicts(source, options) {
  const { stdout, stderr } = await runProgram(PRELUDE + source, options);
  assert.equal(stderr, '');
  return stdout.trimEnd().split('\n');
}

describe('a change after a task was found free', { concurrency: 2 }, () => {
  test('to a built-in keeps the next task at home', async () => {
    const lines = await verdicts(
      `import path from 'node:path';
      import { inspect } from 'node:util';
      const maths = Math;
      const set = Reflect.set;
      await around(() => Math.random(), () => set(Math, 'random', () => 4));
      await around(() => path.join('a'), () => set(path, 'join', () => 'b'));
      await around(() => new Date(0).getHours(), () => set(process.env, 'TZ', 'Pacific/Chatham'));
      await around(() => Date.now(), () => set(globalThis, 'Date', class {}));
      set(Math, 'random', maths.random);
      await around(() => Object.newer, () => set(Object, 'newer', 1));
      await around(() => inspect({}), () => set(inspect.defaultOptions, 'depth', null));
      await around(() => 'a'.normalize(), () => set(String.prototype, 'normalize', () => 'b'));`,
    );
    assert.deepEqual(lines, [
      'free | `Math.random`',
      'free | `path.join`',
      'free | `Date` → `process.env.TZ`',
      'free | `Date.now`',
      'free | `Object.newer`',
      'free | `inspect` → `inspect.defaultOptions.depth`',
      'free | `String.prototype.normalize`',
    ]);
  });

  test('is noticed however many tasks came before it, and through another name', async () => {
    const lines = await verdicts(
      `const maths = Math;
      const body = () => maths.sin(0);
      for (let i = 0; i < 200; i++) await go(body);
      await around(body, () => Reflect.set(Math, 'sin', () => 1));`,
    );
    assert.deepEqual(lines, ['free | `maths` → `sin`']);
  });

  test('keeps that task at home too, if it has not left yet', async () => {
    const lines = await verdicts(
      `import { currentThread } from 'heddle';
      import { onWorker } from './on-worker.ts';
      const roll = () => Math.random();
      const stop = new Int32Array(new SharedArrayBuffer(4));
      const wait = () => { while (Atomics.load(stop, 0) === 0); return [currentThread(), roll()].join(); };
      const tasks = [go(wait, { parallel: true }), go(wait, { parallel: true })];
      Reflect.set(Math, 'random', () => 4);
      for (let i = 0; i < 3; i++) await onWorker(() => 0);
      Atomics.store(stop, 0, 1);
      console.log((await Promise.all(tasks)).join(' '));`,
      { files: { 'on-worker.ts': fs.readFileSync(new URL('./support/on-worker.ts', import.meta.url)) } },
    );
    assert.deepEqual(lines, ['0,4 0,4']);
  });

  test('to a class keeps the next task at home', async () => {
    const lines = await verdicts(
      `class Config { static level = 1; }
      class Service { run() { return 1; } }
      class Plain {}
      // The compiler sees a write only where these are called by name.
      const { assign } = Object;
      const { set } = Reflect;
      await around(() => Config.level, () => assign(Config, { level: 2 }));
      await around(() => new Service().run(), () => set(Service.prototype, 'run', () => 2));
      await around(() => Plain.name, () => assign(Plain, { cache: new Map() }));
      console.log(say(() => Plain.cache.size));`,
    );
    assert.deepEqual(lines.slice(0, 2), ['free | `Config` → `level`', 'free | `Service` → `run`']);
    assert.equal(lines[3], '`Plain` → `cache`');
  });

  test('to standard output keeps a task that prints at home', async () => {
    const lines = await verdicts(
      `const { write } = process.stdout;
      await around(() => typeof console.log, () => Reflect.set(process.stdout, 'write', write.bind(process.stdout)));`,
    );
    assert.deepEqual(lines, ['free | `console.log` → `process.stdout.write`']);
  });
});

describe('a task is not free', { concurrency: 2 }, () => {
  test('if it may reach what a package has added to a prototype', async () => {
    const lines = await verdicts(
      `import 'patcher';
      import { colour, json, plain } from './bodies.js';
      console.log([colour, json, plain].map(say).join('\\n'));`,
      {
        files: {
          'node_modules/patcher/index.js': `Object.defineProperty(String.prototype, 'red', { get() { return 1; } });
            BigInt.prototype.toJSON = function () { return String(this); };`,
          'bodies.js':
            "export { colour } from './colour.js'; export const json = () => JSON.stringify(1n), plain = () => 'a'.trim();",
          'colour.js': "export const colour = () => 'a'.red;",
        },
      },
    );
    assert.deepEqual(lines, ['`String.prototype.red`', '`JSON.stringify` → `BigInt.prototype.toJSON`', 'free']);
  });

  test('if it may reach a polyfill of the iterator helpers', async () => {
    const lines = await verdicts(
      `Object.getPrototypeOf(Object.getPrototypeOf([].values())).lastItem = () => 1;
      console.log(say(() => new Map().keys().lastItem()));`,
    );
    assert.deepEqual(lines, ['`Iterator.prototype.lastItem`']);
  });

  test("if it calls the program's function through a package's variable", async () => {
    const lines = await verdicts(
      `import { handler, use } from 'package';
      use(() => 1);
      console.log(say(() => handler()));`,
      {
        files: {
          'node_modules/package/package.json': '{"type":"module","exports":"./index.js"}',
          'node_modules/package/index.js': 'export let handler; export const use = (next) => { handler = next; };',
        },
      },
    );
    assert.deepEqual(lines, ['`handler`']);
  });

  test('if it uses a built-in that was patched before Heddle looked', async () => {
    const lines = await verdicts(
      `import 'patcher';
      import fs from 'node:fs';
      import crypto from 'node:crypto';
      console.log([() => fs.existsSync(''), () => Math.sqrt(4), () => crypto.randomUUID(), () => fs.statSync('.').size].map(say).join('\\n'));`,
      {
        env: { NODE_OPTIONS: '--require ./tracer.cjs' },
        files: {
          'tracer.cjs': `const fs = require('fs'), { existsSync } = fs;
            fs.existsSync = Object.assign(function traced(path) { return existsSync(path); }, { original: existsSync, calls: [] });
            Math.sqrt = new Proxy(Math.sqrt, {});`,
          'node_modules/patcher/index.js': "require('crypto').randomUUID = () => 'always the same';",
        },
      },
    );
    assert.deepEqual(lines, ['`fs.existsSync`', '`Math.sqrt`', '`crypto.randomUUID`', 'free']);
  });

  test("if it reads another module's variable that may still change", async () => {
    const lines = await verdicts(
      `import { count, alias, table, last } from './index.ts';
      import * as all from './index.ts';
      import { live } from 'package';
      let late = 1;
      const readLate = () => late;
      console.log([() => count, () => alias, () => all.count, () => table[0], () => live, readLate, () => last].map(say).join('\\n'));
      late = 2;
      console.log(say(readLate));`,
      {
        files: {
          'index.ts': "export * from './state.ts'; export { count as alias } from './state.ts';",
          'state.ts':
            'export let count = 0, last = 1; last = 2; export const table = [1]; export const add = () => count++;',
          'node_modules/package/package.json': '{"type":"module","exports":"./index.js"}',
          'node_modules/package/index.js': 'export let live = 100; export const add = () => live++;',
        },
      },
    );
    assert.deepEqual(lines, ['`count`', '`alias`', '`all.count`', '`table`', '`live`', '`late`', 'free', 'free']);
  });

  test('if its class gained mutable data after a static initialiser had frozen an instance', async () => {
    const lines = await verdicts(
      `import { freeze } from 'heddle';
      class Unit { static ONE = freeze(new Unit()); static all = []; static #later = 1; }
      console.log(say(() => Unit.all.length));`,
    );
    assert.deepEqual(lines, ['`Unit` → `all`']);
  });
});
