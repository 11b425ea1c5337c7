import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { chan, freeze, go, IsolationError } from 'heddle';
import { onWorker, twoThreads } from './support/on-worker.ts';

class Point {
  x = 1;
  double() {
    return this.x * 2;
  }
}
class Sealed {
  #state = 1;
  get state() {
    return this.#state;
  }
}

const data = fc
  .anything({ withMap: true, withSet: true, withDate: true, withNullPrototype: true, withSparseArray: true })
  .filter((value) => {
    // Node's deepEqual tells two invalid dates apart.
    return !objectsIn(value).some((object) => object instanceof Date && Number.isNaN(object.getTime()));
  });

function objectsIn(root) {
  const found = new Set([root]);
  for (const value of found) {
    if (Object(value) !== value) continue;
    const entries = value instanceof Map ? [...value].flat() : value instanceof Set ? [...value] : [];
    for (const item of [...Object.values(value), ...entries]) found.add(item);
  }
  return [...found].filter((value) => Object(value) === value);
}

/** How many of the value's objects can be changed. */
function countChangeable(root) {
  const changes = (object) => {
    try {
      if (object instanceof Map || object instanceof Set) object.clear();
      else if (object instanceof Date) object.setTime(0);
      else object.extra = 1;
      return true;
    } catch (error) {
      return !(error instanceof TypeError);
    }
  };
  return objectsIn(root).filter(changes).length;
}

test('frozen data is unchanged, unchangeable, and the same object after a trip to a worker', twoThreads, () =>
  fc.assert(
    fc.asyncProperty(data, async (value) => {
      const before = structuredClone(value);
      const frozen = freeze(value);
      assert.deepEqual(structuredClone(frozen), before);
      assert.equal(countChangeable(frozen), 0);
      const [returned, clone, changeable] = await onWorker(() => [
        frozen,
        structuredClone(frozen),
        countChangeable(frozen),
      ]);
      assert.equal(returned, frozen);
      assert.deepEqual([clone, changeable], [before, 0]);
    }),
    { seed: 3, numRuns: 100 },
  ),
);

test('a channel passes frozen data without copying it', async () => {
  const frozen = freeze({ point: new Point(), pattern: /a/ });
  const channel = chan(1);
  await channel.send([frozen, frozen.point]);
  const [whole, part] = await channel.recv();
  assert.ok(whole === frozen && part === frozen.point);
  assert.equal(await go(() => frozen.point.double(), { parallel: true }), 2);
});

test('freeze throws, names the place and changes nothing if a part cannot be frozen', () => {
  let count = 0;
  const parts = [
    new Uint8Array(1),
    new Sealed(),
    /a/g,
    new URL('https://example.test'),
    new WeakMap(),
    new Proxy({}, {}),
    Object.create(Map.prototype),
    Object.defineProperty({}, 'computed', { get: Date.now }),
    () => count++,
    globalThis,
    process.env,
  ];
  for (const part of parts) {
    const value = { first: {}, list: [part] };
    assert.throws(
      () => freeze(value),
      (error) => error instanceof IsolationError && error.message.includes('`value.list[0]'),
    );
    assert.ok(!Object.isFrozen(value) && !Object.isFrozen(value.first));
  }
});

test('freeze leaves built-ins and shared memory as they are', () => {
  const cells = new Int32Array(new SharedArrayBuffer(4));
  freeze({ cells, maths: Math }).cells[0] = 1;
  assert.ok(cells[0] === 1 && !Object.isFrozen(Math));
});

function lengthOf(list) {
  let length = 0;
  for (let at = list; at !== null; at = at.next) length++;
  return length;
}

test('a long frozen list does not overflow the stack', twoThreads, async () => {
  let list = null;
  for (let i = 0; i < 50_000; i++) list = { next: list };
  const frozen = freeze(list);
  assert.equal(await onWorker(() => lengthOf(frozen)), 50_000);
});

test('nor does one that has been sent after each new item', twoThreads, async () => {
  const channel = chan(1);
  await onWorker(() => channel);
  let list = null;
  for (let i = 0; i < 20_000; i++) {
    list = freeze({ next: list });
    await channel.send(list);
    await channel.recv();
  }
  const frozen = list;
  assert.equal(await onWorker(() => lengthOf(frozen)), 20_000);
});
