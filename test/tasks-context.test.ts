// taskLocal and AsyncLocalStorage.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { test } from 'node:test';
import { chan, currentThread, go, IsolationError, Mutex, scope, sleep, taskLocal, yieldNow } from 'heddle';
import { awayFrom, run, spin, testEverywhere } from './support/threads.ts';

testEverywhere('a task-local follows waits, calls, scopes, callbacks and children on any thread', async (start) => {
  const user = taskLocal<{ name: string }>();
  const read = async () => (await sleep(0)) ?? user.get()?.name;
  const body = async () => {
    const home = currentThread();
    const unawaited = read();
    return [
      await read(),
      await unawaited,
      await go(() => awayFrom([home], () => go(read))),
      await scope((tasks) => tasks.go(read)),
      await new Mutex().run(read),
      await go(() => 0).then(() => user.get()?.name),
    ];
  };
  const seen = await run(start, async () => [await user.run({ name: 'ada' }, body), user.get()]);
  assert.deepEqual(seen, [Array(6).fill('ada'), undefined]);
});

testEverywhere('task-locals nest, and are restored however the body ends', async (start) => {
  const [first, second] = [taskLocal<number>(), taskLocal<string>()];
  const both = () => [first.get(), second.get()];
  const body = async () => {
    assert.deepEqual(first.run(2, both), [2, 'outer']);
    assert.throws(() => first.run(3, () => assert.fail('now')), /now/);
    await assert.rejects(async () => await first.run(4, () => sleep(0).then(() => assert.fail('later'))), /later/);
    const unawaited = first.run(5, async () => (await sleep(0)) ?? both());
    return [both(), await unawaited];
  };
  assert.deepEqual(await run(start, () => first.run(1, () => second.run('outer', body))), [
    [1, 'outer'],
    [5, 'outer'],
  ]);
});

testEverywhere("a task-local's value is a frozen copy", async (start) => {
  const local = taskLocal<object>();
  await run(start, () => {
    const original = { list: [1] };
    const seen = local.run(original, () => local.get()) as typeof original;
    original.list.push(2);
    assert.deepEqual([seen, Object.isFrozen(seen.list)], [{ list: [1] }, true]);
    assert.throws(() => local.run(new WeakMap(), () => {}), IsolationError);
  });
});

testEverywhere('tasks that wake each other keep their own task-locals', async (start) => {
  const [side, ball] = [taskLocal<string>(), chan<number>()];
  const play = async (serves: boolean) => {
    const seen = new Set<unknown>();
    for (let i = 0; i < 50; i++) {
      await (serves ? ball.send(i) : ball.recv());
      seen.add(side.get());
    }
    return [...seen];
  };
  const left = await start(() => side.run('left', () => play(true)));
  assert.deepEqual([await run(start, () => play(false)), await left.result], [[undefined], ['left']]);
});

test('AsyncLocalStorage never leaks from one task to another', async () => {
  const storage = new AsyncLocalStorage<number>();
  const [mutex, ball] = [new Mutex(), chan<number>()];
  const waits = (id: number) => [
    () => sleep(0),
    () => spin(1),
    () => (id % 2 ? ball.send(id) : ball.recv()),
    () => mutex.run(yieldNow),
    () => go(() => awayFrom([0], () => id)),
    () => new Promise((resolve) => setImmediate(resolve)),
    () => scope((tasks) => tasks.go(() => assert.equal(storage.getStore(), id))),
  ];
  const body = async (id: number) => {
    const seen = new Set<unknown>();
    for (const wait of waits(id)) {
      await wait();
      seen.add(storage.getStore());
    }
    return [...seen];
  };
  const seen = await Promise.all([
    ...[0, 1].map((id) => storage.run(id, () => go(() => body(id)))),
    ...[2, 3].map((id) => go(() => storage.run(id, () => body(id)))),
    ...[4, 5].map((id) => storage.run(id, () => body(id))),
    go(async () => (await sleep(1)) ?? [storage.getStore()]),
  ]);
  assert.deepEqual(seen, [[0], [1], [2], [3], [4], [5], [undefined]]);
});

test('enterWith lasts across the waits of its own task, and reaches no other', async () => {
  const storage = new AsyncLocalStorage<string>();
  const entered = chan();
  const other = go(async () => (await entered.recv()) ?? storage.getStore());
  const own = go(async () => {
    storage.enterWith('mine');
    await entered.send(undefined);
    await sleep(1);
    return storage.getStore();
  });
  assert.deepEqual([await own, await other, storage.getStore()], ['mine', undefined, undefined]);
});
