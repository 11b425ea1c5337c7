import assert from 'node:assert/strict';
import {
  Cancelled,
  chan,
  currentThread,
  go,
  IsolationError,
  isolate,
  parallelMap,
  self,
  sleep,
  spawn,
  stats,
  Table,
} from 'heddle';
import { marked } from 'marked';
import { it, range, until } from './otp/support.ts';
import { run, spin, testEverywhere } from './support/threads.ts';

async function* slowly(items) {
  for (const item of items) yield await sleep(1).then(() => item);
}

async function mapsEverySource() {
  const items = range(5000);
  const expected = items.map((n) => `${n}/${n}`);
  const body = (n, index) => `${n}/${index}`;
  for (const source of [items, new Set(items), items.values(), new Int32Array(items)])
    assert.deepEqual(await parallelMap(source, body), expected);
  assert.deepEqual(await parallelMap(slowly(range(9)), body), expected.slice(0, 9));
  assert.deepEqual(await parallelMap([], body), []);
  assert.deepEqual(await parallelMap('ab', body), ['a/0', 'b/1']);
}

testEverywhere('results are in order, for every kind of source', (start) => run(start, mapsEverySource));
it('results are in order, for every kind of source (in a process)', () => isolate(mapsEverySource));

it('results are in order when items end out of order, and none runs on the main thread', async () => {
  const results = await parallelMap(range(8), async (n) => [
    await sleep(16 - 2 * n).then(() => n),
    currentThread() > 0,
  ]);
  assert.deepEqual(
    results,
    range(8).map((n) => [n, true]),
  );
});

it('every number crosses unchanged, alone or among other values', async () => {
  const numbers = range(3000).map((n) => [-0, 2 ** 53, 0.1, n][n % 4]);
  for (const items of [numbers, numbers.with(1000, Number.NaN).with(2000, '1').with(2500, undefined)])
    assert.deepEqual(await parallelMap(items, (item) => item), items);
});

it('small items share processes', async () => {
  const pids = await parallelMap(range(20_000), () => self().pid);
  assert.ok(new Set(pids).size < 2000);
});

it('items that turn slow are shared out again, and each runs once', async () => {
  const runs = new Table();
  const pids = await parallelMap(
    range(3000),
    async (n) => {
      if (n >= 1000 && n < 1040) await sleep(40);
      runs.update(n, (count = 0) => count + 1);
      return self().pid;
    },
    { limit: 4 },
  );
  assert.ok(new Set(pids.slice(1000, 1040)).size > 2);
  assert.deepEqual([runs.size, new Set([...runs].map(([, count]) => count))], [3000, new Set([1])]);
});

it('as many items as the limit are at work at once, and no more', async () => {
  for (const limit of [1, 3, 20]) {
    const counts = new Table();
    const body = async () => {
      const atWork = counts.update('now', (count = 0) => count + 1);
      if (atWork === limit) counts.set('reached', 1);
      while (!counts.has('reached')) await sleep(1);
      await sleep(1);
      counts.update('now', (count) => count - 1);
      return atWork;
    };
    assert.equal(Math.max(...(await parallelMap(range(40), body, { limit }))), limit);
  }
});

it('each item is a copy of its own, however items are batched', async () => {
  const shared = { count: 0 };
  const counts = await parallelMap(Array(3000).fill({ shared }), (item) => ++item.shared.count);
  assert.deepEqual([new Set(counts), shared.count], [new Set([1]), 0]);
  function* reusing() {
    for (shared.count = 0; shared.count < 500; shared.count++) yield shared;
  }
  assert.deepEqual(await parallelMap(reusing(), ({ count }) => count), range(500));
});

it('items are not awaited', async () => {
  const task = go(() => 7);
  for (const source of [[task], new Set([task])]) {
    assert.deepEqual(await parallelMap(source, async (item) => [typeof item, await item]), [['object', 7]]);
  }
  for (const source of [[Promise.resolve(1)], new Set([Promise.resolve(1)])])
    await assert.rejects(parallelMap(source, String), IsolationError);
});

class Rejected extends Error {
  item = 0;
}

it('the first failure is thrown whole, once the other items have been cancelled and have cleaned up', async () => {
  const [started, cleaned] = [chan(), new Table()];
  const body = async (n) => {
    if (n === 2) {
      for (const _ of range(2)) await started.recv();
      throw Object.assign(new Rejected('two'), { item: n });
    }
    try {
      await started.send(true);
      await chan().recv();
    } finally {
      await sleep(2);
      cleaned.set(n, true);
    }
  };
  await assert.rejects(parallelMap(range(9), body, { limit: 3, grace: 60_000 }), (error) => {
    assert.match(error.stack, /parallel-map.test.ts/);
    return error instanceof Rejected && error.item === 2;
  });
  assert.equal(cleaned.size, 2);
});

it("a source's error, and what cannot be copied, are thrown", async () => {
  function* failing() {
    yield 1;
    throw new SyntaxError('source');
  }
  const same = (item) => item;
  await assert.rejects(parallelMap(failing(), same), SyntaxError);
  await assert.rejects(parallelMap([1, new WeakMap()], same), IsolationError);
  await assert.rejects(
    parallelMap([1], () => new WeakMap()),
    IsolationError,
  );
  const results = [];
  await assert.rejects(
    async () => await parallelMap([1], (n) => void results.push(n)),
    /results.*parallel-map\.test\.ts:\d+/s,
  );
  await assert.rejects(
    parallelMap([1], () => Promise.reject(undefined)),
    (error) => error === undefined,
  );
});

it('a timeout is for each item', async () => {
  const pids = await parallelMap(range(300), () => self().pid, { timeout: 60_000 });
  assert.equal(new Set(pids).size, 300);
  await assert.rejects(
    parallelMap([0], () => spin(1e9), { timeout: 10 }),
    { reason: 'timeout' },
  );
});

it('cancelling or killing the caller, or aborting the signal, ends the work', async () => {
  const started = chan();
  const body = async () => {
    await started.send(true);
    for (;;);
  };
  const task = go(() => parallelMap(range(9), body));
  await started.recv();
  task.cancel();
  await assert.rejects(task, Cancelled);
  assert.equal(stats().processes, 1);

  const controller = new AbortController();
  const waitingForSource = parallelMap(chan(), body, { signal: controller.signal });
  await sleep(1);
  controller.abort();
  await assert.rejects(waitingForSource, Cancelled);
  await assert.rejects(parallelMap([1], body, { signal: controller.signal }), Cancelled);

  const pid = spawn(() => parallelMap(range(9), body));
  await started.recv();
  pid.kill();
  await until(() => stats().processes === 1);
});

it('the body may use a package, or be a function of one', async () => {
  assert.deepEqual(await parallelMap(['# a', 'b'], (text) => marked(text)), ['<h1>a</h1>\n', '<p>b</p>\n']);
  assert.deepEqual(await parallelMap([4, 9], Math.sqrt), [2, 3]);
});

it('bad arguments are refused by name', async () => {
  const body = () => {};
  await assert.rejects(parallelMap(5, body), /items must be iterable/);
  await assert.rejects(parallelMap([], 5), /body must be a function/);
  for (const options of [{ limit: 0 }, { limit: 1.5 }, { timeout: 'x' }, { limt: 1 }, { signal: 1 }])
    await assert.rejects(parallelMap([1], body, options), new RegExp(Object.keys(options)[0]));
});
