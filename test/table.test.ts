import assert from 'node:assert/strict';
import { Binary, chan, go, IsolationError, isolate, spawn } from 'heddle';
import { Table } from 'heddle/otp';
import { sharedBytesAfter } from './otp/shared-bytes.ts';
import { it, range, reasonOf } from './otp/support.ts';
import { run, testEverywhere } from './support/threads.ts';

testEverywhere('every method sees what another thread wrote', async (start) => {
  const table = new Table();
  table.set('a', { n: 1 });
  table.set('gone', 0);
  const seen = await run(start, () => [
    table.get('a'),
    table.has('b'),
    table.setIfAbsent('a', 2),
    table.setIfAbsent('b', undefined),
    table.has('b'),
    table.update(3, (value) => [value]),
    table.delete('gone'),
    table.delete('gone'),
    table.size,
  ]);
  assert.deepEqual(seen, [{ n: 1 }, false, false, true, true, [undefined], true, false, 3]);
  assert.deepEqual([...table.entries()], Object.entries({ a: { n: 1 }, b: undefined }).concat([[3, [undefined]]]));
  assert.equal(await isolate(() => table), table);
});

it('it behaves as a Map does, for awkward keys too', () => {
  const odd = ['', '0', '1', 'NaN', '\ud800', 'é'.repeat(99), 0, -0, 0.5, -1, 2 ** 31, 2 ** 53, Number.NaN, 1 / 0];
  const keys = [...odd, ...range(300), ...range(300).map(String)];
  const [table, map] = [new Table(), new Map()];
  for (let step = 0, seed = 1; step < 20_000; step++) {
    seed = (seed * 48_271) % (2 ** 31 - 1);
    const key = keys[seed % keys.length];
    assert.deepEqual([table.get(key), table.has(key), table.size], [map.get(key), map.has(key), map.size]);
    if (step % 3 === 0) assert.equal(table.delete(key), map.delete(key));
    else for (const target of [table, map]) target.set(key, step);
  }
  assert.deepEqual([...table], [...map]);
});

class Point {
  #x = 4;
  get x() {
    return this.#x;
  }
}

it('values are copies with their classes, and handles stay themselves', async () => {
  const table = new Table();
  const value = { list: [1], point: new Point(), binary: Binary.from('x'.repeat(99)), table };
  table.set('k', value);
  value.list.push(2);
  table.get('k').list.push(3);
  const { list, point, binary, table: same } = await isolate(() => table.get('k'));
  assert.deepEqual([list, point.x, binary === value.binary, same === table], [[1], 4, true, true]);
});

it('a bad key, a bad value or a failed change leaves it as it was', () => {
  const table = new Table();
  table.set('k', 1);
  for (const method of ['get', 'set', 'has', 'delete', 'setIfAbsent'])
    assert.throws(() => table[method]({}), /key must be a string or a number/);
  assert.throws(() => table.set('k', new WeakMap()), IsolationError);
  assert.throws(() => table.update('k', async () => 2), IsolationError);
  assert.throws(() => table.update('k', 2), /change/);
  assert.throws(() => table.update('k', () => assert.fail('no')), /no/);
  assert.deepEqual([...table], [['k', 1]]);
});

it('update and setIfAbsent are atomic under contention, though change is preempted', async () => {
  const table = new Table();
  const writer = (id) => {
    let won = 0;
    for (let i = 0; i < 2000; i++) {
      table.update('count', ({ count } = { count: 0 }) => {
        for (let turn = 0; turn < (i % 100 === 0 ? 20_000 : 0); turn++);
        return { count: count + 1 };
      });
      if (table.setIfAbsent(i, id)) won++;
    }
    return won;
  };
  const wins = await Promise.all(range(6).map((id) => (id % 2 ? go : isolate)(() => writer(id))));
  assert.deepEqual([table.get('count'), wins.reduce((a, b) => a + b)], [{ count: 12_000 }, 2000]);
});

it('it stays usable while a writer is stuck inside change, and when writers are killed', async () => {
  const table = new Table();
  const inside = chan(1);
  const stuck = spawn(() =>
    table.update('k', () => {
      inside.trySend(true);
      for (;;);
    }),
  );
  await inside.recv();
  table.set('k', 1);
  stuck.kill();
  assert.equal(await reasonOf(stuck), 'killed');
  assert.equal(
    table.update('k', (n) => n + 1),
    2,
  );
  for (const _ of range(20)) {
    const busy = spawn(() => {
      for (let i = 0; ; i++) {
        table.update('pair', () => [i, -i - 1]);
        if (i === 50) inside.trySend(true);
      }
    });
    await inside.recv();
    busy.kill();
    await reasonOf(busy);
    const [a, b] = table.get('pair');
    assert.equal(a + b, -1);
  }
});

it('it ends with the process that made it, however that ends, or when disposed of', async () => {
  for (const end of ['send', 'exit', 'kill']) {
    const made = chan(1);
    const owner = spawn(async (me) => {
      await go(() => made.send(new Table()));
      await me.receive();
    });
    const table = await made.recv();
    table.set('k', 1);
    owner[end]();
    await reasonOf(owner);
    assert.throws(() => table.get('k'), /table is gone/);
    assert.throws(() => table.set('k', 1), /table is gone/);
  }
  const table = new Table();
  table[Symbol.dispose]();
  assert.throws(() => table.size, /table is gone/);
});

it("overwritten values and a dead owner's tables give their memory back", async () => {
  const bytes = await sharedBytesAfter(`
    const value = 'x'.repeat(2 ** 20);
    const kept = [];
    for (let round = 0; round < 40; round++) {
      kept.push(await isolate(() => {
        const table = new Table();
        for (let i = 0; i < 10; i++) table.set(i % 5, value);
        table.delete(0);
        return table;
      }));
    }`);
  assert.ok(bytes < 20e6, `${bytes} bytes`);
});
