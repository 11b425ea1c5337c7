// Rule 5: a value gives the same copy, or the same error, on one thread as across two.
import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import { inspect } from 'node:util';
import fc from 'fast-check';
import { chan, go, IsolationError } from 'heddle';
import { onWorker, twoThreads } from './support/on-worker.ts';

class Box {
  #inside;
  outside = 'field';
  constructor(inside) {
    this.#inside = inside;
  }
  get inside() {
    return this.#inside;
  }
}
class Bag extends Map {
  label = 'bag';
}
class Declined extends Error {
  #secret = 'kept';
  name = 'Declined';
  code = 402;
  get secret() {
    return this.#secret;
  }
}

/** Through a channel that has never left this thread. */
async function copyHere(value) {
  const channel = chan(1);
  await channel.send(value);
  return channel.recv();
}

/** Starts a task on a worker that sends back what it receives, and calls `use` with the way there and back. */
async function withEcho(use) {
  const there = chan(1);
  const back = chan(1);
  const echo = onWorker(async () => {
    await back.send('ready');
    for await (const value of there) await back.send(value);
  });
  await back.recv();
  try {
    await use(async (value) => {
      await there.send(value);
      return back.recv();
    });
  } finally {
    there.close();
    await echo;
  }
}

const leaves = fc.oneof(
  fc.double(),
  fc.integer(),
  fc.bigInt(),
  fc.string({ unit: 'binary', maxLength: 40 }),
  fc.constantFrom(undefined, null, true, -0, '\ud800', 'ÿ'.repeat(30), Symbol.for('name'), Math.max, Box),
  fc.date({ noInvalidDate: true }),
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  fc.float64Array(),
  fc.uint8Array({ minLength: 2 }).map(({ buffer }) => new DataView(buffer, 1)),
  fc.constantFrom('a+', '/', '\n').map((source) => new RegExp(source, 'gu')),
  fc.nat().map((n) => new URL(`https://example.test/${n}?q=é`)),
  fc.oneof(fc.integer(), fc.string(), fc.boolean()).map(Object),
);
const keys = fc.oneof(fc.string({ maxLength: 3 }), fc.constantFrom('__proto__', 'constructor', 'toString', '0'));

function valuesOver(leaf) {
  return fc.letrec((tie) => {
    const value = tie('value');
    const entries = (key) => fc.array(fc.tuple(key, value), { maxLength: 3 });
    return {
      value: fc.oneof(
        { maxDepth: 3, depthSize: 'xlarge' },
        leaf,
        fc.array(value, { maxLength: 3 }),
        fc.sparseArray(value, { maxLength: 5 }),
        entries(keys).map(Object.fromEntries),
        entries(keys).map((pairs) => Object.setPrototypeOf(Object.fromEntries(pairs), null)),
        entries(keys).map((pairs) => Object.freeze(Object.fromEntries(pairs))),
        entries(value).map((pairs) => new Map(pairs)),
        entries(fc.nat()).map((pairs) => new Bag(pairs)),
        fc.array(value, { maxLength: 3 }).map((items) => new Set(items)),
        value.map((inside) => new Box(inside)),
        value.map((twice) => [twice, { twice }]),
        value.map((item) => {
          const cycle = { item };
          return Object.assign(cycle, { cycle });
        }),
      ),
    };
  }).value;
}

/** Lists all that can be seen of a value, with a number for each object, so that aliases and cycles count. */
function outline(root) {
  const seen = new Map();
  const visit = (value) => {
    if (typeof value !== 'object' || value === null) return value;
    if (seen.has(value)) return { again: seen.get(value) };
    seen.set(value, seen.size);
    const prototype = Object.getPrototypeOf(value);
    const isLeaf = prototype !== null && ![Object, Array, Map, Set, Bag, Box].includes(prototype.constructor);
    if (isLeaf) return [prototype, inspect(value, { maxArrayLength: null })];
    const inside =
      value instanceof Box ? [value.inside] : value instanceof Map || value instanceof Set ? [...value] : [];
    const properties = Reflect.ownKeys(value).map((key) => {
      const descriptor = Object.getOwnPropertyDescriptor(value, key);
      return [key, { ...descriptor, value: visit(descriptor.value) }];
    });
    return [prototype, Object.isExtensible(value), properties, inside.map(visit)];
  };
  return visit(root);
}

test('a copy cannot be told from its original, here or from a worker', twoThreads, () =>
  withEcho((copyThere) =>
    fc.assert(
      fc.asyncProperty(valuesOver(leaves), async (value) => {
        for (const copy of [await copyHere(value), await copyThere(value)]) {
          assert.deepEqual(outline(copy), outline(value));
          if (typeof value === 'object' && value !== null) assert.notEqual(copy, value);
        }
      }),
      { seed: 1, numRuns: 400 },
    ),
  ),
);

const UNCOPYABLE = [
  new WeakMap(),
  Promise.resolve(),
  new Proxy({}, {}),
  new AbortController(),
  new Headers(),
  Symbol('unique'),
  [].values(),
  Object.create(Map.prototype),
  Object.create({ inherited: 1 }),
  Object.defineProperty({}, 'computed', { get: Date.now }),
  setTimeout,
  process.env,
  globalThis,
];

test('what cannot be copied is an IsolationError at the sender', async () => {
  for (const value of UNCOPYABLE)
    await assert.rejects(copyHere({ list: [value] }), { name: 'IsolationError', message: /`value\.list\[0\]/ });
});

test('that error is the same here and towards a worker', twoThreads, async () => {
  let refusals = 0;
  // The two sends are on different lines of this file.
  const withoutLine = ({ message }) => message.replace(/(heap-copies\.test\.ts):\d+:\d+\)$/, '$1)');
  const outcome = (copying) =>
    copying.then(outline, (error) => (error instanceof IsolationError ? withoutLine(error) : error));
  await withEcho((copyThere) =>
    fc.assert(
      fc.asyncProperty(valuesOver(fc.oneof(leaves, fc.constantFrom(...UNCOPYABLE))), async (value) => {
        const here = await outcome(copyHere(value));
        assert.deepEqual(await outcome(copyThere(value)), here);
        assert.ok(!(here instanceof Error));
        if (typeof here === 'string' && here.startsWith('Cannot')) refusals++;
      }),
      { seed: 2, numRuns: 200 },
    ),
  );
  assert.ok(refusals > 50);
});

/** Checks the copy on one thread, and again across two. */
function testBothWays(name, check) {
  test(`${name}, on one thread`, () => check(copyHere));
  test(`${name}, across two`, twoThreads, () => withEcho(check));
}

testBothWays('an error keeps its class, fields, cause and stack', async (copy) => {
  const error = new Declined('no', { cause: new AggregateError([new RangeError('inner')], 'all') });
  const got = await copy(error);
  assert.ok(
    got instanceof Declined && got.cause instanceof AggregateError && got.cause.errors[0] instanceof RangeError,
  );
  assert.deepEqual([got.message, got.code, got.secret, got.stack], ['no', 402, 'kept', error.stack]);
  assert.deepEqual(Object.keys(got), Object.keys(error));
});

testBothWays("Node's errors keep their code and fields", async (copy) => {
  const missing = await readFile('/no/such/file').catch((error) => error);
  const invalid = await readFile(1.5).catch((error) => error);
  const failed = new assert.AssertionError({ actual: [1], expected: [2], operator: 'deepEqual' });
  for (const error of [missing, invalid, failed, AbortSignal.abort().reason]) {
    const got = await copy(error);
    assert.ok(got instanceof Error);
    assert.deepEqual(
      [got.name, got.code, got.message, got.stack],
      [error.name, error.code, error.message, error.stack],
    );
  }
  assert.equal((await copy(missing)).path, '/no/such/file');
  assert.ok((await copy(invalid)) instanceof TypeError);
  assert.ok((await copy(failed)) instanceof assert.AssertionError);
});

testBothWays('an error crosses even if its class or a field cannot', async (copy) => {
  const state = { count: 0 };
  class Counted extends RangeError {
    name = 'Counted';
    number = state.count++;
  }
  const got = await copy(Object.assign(new Counted('many'), { controller: new AbortController() }));
  assert.equal(Object.getPrototypeOf(got), RangeError.prototype);
  assert.deepEqual([got.name, got.message, got.number], ['Counted', 'many', 0]);
  assert.match(got.controller, /AbortController/);
});

testBothWays('a closure takes a copy of what it captures', async (copy) => {
  const list = [1, 2];
  const got = await copy((extra) => list.length + extra);
  list.push(3);
  assert.equal(got(10), 12);
  let count = 0;
  await assert.rejects(
    copy(() => count++),
    { name: 'IsolationError', message: /`count`/ },
  );
});

testBothWays('views of one buffer still share it', async (copy) => {
  const buffer = new ArrayBuffer(8);
  const [bytes, words] = await copy([new Uint8Array(buffer, 4), new Int32Array(buffer)]);
  bytes.fill(255);
  assert.deepEqual([words[1], new Int32Array(buffer)[1]], [-1, 0]);
});

const DEEP = 30_000;
const NESTINGS = {
  objects: [(next) => ({ next }), ({ next }) => next],
  arrays: [(next) => [next], ([next]) => next],
  maps: [(next) => new Map([[0, next]]), (map) => map.get(0)],
  instances: [(next) => new Box(next), (box) => box.inside],
  causes: [(cause) => Object.assign(Object.create(Error.prototype), { cause }), ({ cause }) => cause],
  closures: [(next) => () => next, (closure) => closure()],
};

for (const [name, [wrap, unwrap]] of Object.entries(NESTINGS)) {
  testBothWays(`deeply nested ${name} do not overflow the stack`, async (copy) => {
    let value = null;
    for (let i = 0; i < DEEP; i++) value = wrap(value);
    let depth = 0;
    for (let at = await copy(value); at !== null; at = unwrap(at)) depth++;
    assert.equal(depth, DEEP);
  });
}

testBothWays('large collections do not overflow the stack', async (copy) => {
  const numbers = Array.from({ length: 200_000 }, (_, i) => i);
  const [array, set, text] = await copy([numbers, new Set(numbers), 'é'.repeat(5_000_000)]);
  assert.deepEqual([array.at(-1), set.size, text.length], [199_999, 200_000, 5_000_000]);
});

test("a free task's result is a copy, or an IsolationError, wherever it ran", twoThreads, async () => {
  for (const run of [go, onWorker]) {
    assert.equal((await run(() => new Box(7))).inside, 7);
    await assert.rejects(
      run(() => new WeakMap()),
      { name: 'IsolationError', message: /WeakMap/ },
    );
  }
});
