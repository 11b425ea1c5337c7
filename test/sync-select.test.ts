import assert from 'node:assert/strict';
import { test } from 'node:test';
import { after, ChannelClosed, chan, IsolationError, localChan, select, trySelect } from 'heddle';
import { cancelAndWait, drain, onWorker, results, run, testEverywhere, testInTasks } from './support/threads.ts';

testEverywhere('a waiting select commits one case, and leaves nothing on the others', async (start) => {
  const [left, right, out] = [chan<number>(), chan<number>(), chan<number>()];
  const chooser = await start(() => select({ left, right, out: out.offer(9) }));
  assert.deepEqual([right.trySend(1), left.trySend(2), out.tryRecv()], [true, false, undefined]);
  assert.deepEqual(await chooser.result, { case: 'right', closed: false, value: 1 });
  assert.deepEqual([right.trySend(3), left.trySend(4), out.tryRecv()], [false, false, undefined]);
});

testEverywhere('a waiting offer is a send', async (start) => {
  const [input, output] = [chan<number>(), chan<{ id: number }>()];
  const chooser = await start(() => select({ input, sent: output.offer({ id: 5 }) }));
  assert.deepEqual(await run(start, () => output.recv()), { id: 5 });
  assert.deepEqual(await chooser.result, { case: 'sent', closed: false, value: undefined });
});

testEverywhere('select chooses uniformly among the ready cases, and commits only that one', async (start) => {
  const [a, b, c, idle] = [chan<number>(9000), chan<number>(9000), chan<number>(9000), chan<number>()];
  for (let i = 0; i < 3000; i++) assert.ok(a.trySend(i) && b.trySend(i));
  const counts = await run(start, async () => {
    const chosen = { a: 0, idle: 0, b: 0, c: 0 };
    for (let i = 0; i < 3000; i++) chosen[(await select({ a, idle, b, c: c.offer(i) })).case]++;
    return chosen;
  });
  assert.deepEqual(counts, { a: 3000 - a.length, idle: 0, b: 3000 - b.length, c: c.length });
  // Seven standard deviations.
  for (const count of [counts.a, counts.b, counts.c]) assert.ok(Math.abs(count - 1000) < 180, `${count} of 3000`);
});

testEverywhere("select never pairs a task's offer with its own receive", async (start) => {
  const both = chan<string>();
  assert.equal(await run(start, () => trySelect({ got: both, gave: both.offer('own') })), undefined);
  const first = await start(() => select({ got: both, gave: both.offer('first') }));
  const second = await start(() => select({ got: both, gave: both.offer('second') }));
  const outcomes = (await results([first, second])).map((chosen) => chosen.value ?? chosen.case).join();
  assert.ok(outcomes === 'gave,first' || outcomes === 'second,gave', outcomes);
});

testEverywhere('a closed channel is a ready case, once it has drained', async (start) => {
  const [numbers, idle] = [chan<number>(1), chan<number>()];
  const alone = await start(() => select({ numbers }));
  const among = await start(() => select({ numbers, idle }));
  numbers.trySend(1);
  numbers.close();
  const closed = { case: 'numbers', closed: true, value: undefined };
  assert.deepEqual(await results([alone, among]), [{ case: 'numbers', closed: false, value: 1 }, closed]);
  assert.deepEqual(await run(start, () => select({ numbers, idle })), closed);
});

testEverywhere('an offer to a closed channel throws, also one that was already waiting', async (start) => {
  const [numbers, idle] = [chan<number>(), chan<number>()];
  const waiting = await start(() => select({ idle, sent: numbers.offer(1) }));
  numbers.close();
  await assert.rejects(waiting.result, ChannelClosed);
  await assert.rejects(
    run(start, () => select({ idle, sent: numbers.offer(1) })),
    ChannelClosed,
  );
  assert.equal(idle.trySend(1), false);
});

testEverywhere('an undefined case is never ready, and trySelect does not wait', async (start) => {
  const values = chan<undefined>(1);
  await run(start, async () => {
    assert.equal(trySelect({ off: undefined, values }), undefined);
    assert.equal(trySelect({}), undefined);
    assert.equal(trySelect({ off: undefined, put: values.offer(undefined) })?.case, 'put');
    assert.deepEqual(await select({ off: undefined, values }), { case: 'values', closed: false, value: undefined });
  });
});

testEverywhere('a select keeps its place in line among plain receivers', async (start) => {
  const [numbers, idle] = [chan<number>(), chan<number>()];
  const waiters = [
    await start(() => numbers.recv()),
    await start(async () => (await select({ idle, numbers, again: numbers })).value),
    await start(() => numbers.recv()),
  ];
  for (const value of [0, 1, 2]) assert.equal(numbers.trySend(value), true);
  assert.deepEqual(await results(waiters), [0, 1, 2]);
});

testEverywhere('a select that times out consumes no value', async (start) => {
  const numbers = chan<number>(1);
  assert.equal((await run(start, () => select({ numbers, timeout: after(2) }))).case, 'timeout');
  numbers.trySend(1);
  assert.deepEqual(drain(numbers), [1]);
});

testEverywhere('an offer that cannot be copied throws before any case commits', async (start) => {
  const [ready, anything] = [chan<number>(1), chan<unknown>()];
  ready.trySend(1);
  await assert.rejects(
    run(start, () => select({ ready, bad: anything.offer(new WeakMap()) })),
    IsolationError,
  );
  assert.deepEqual(drain(ready), [1]);
});

testEverywhere('selects that name the same channels in opposite orders lose and repeat nothing', async (start) => {
  const [a, b] = [chan<number>(), chan<number>()];
  const receiver = await start(async () => {
    const received = [];
    while (received.length < 500) received.push((await select({ b, a })).value);
    return received;
  });
  await run(start, async () => {
    for (let i = 0; i < 500; i++) await select({ a: a.offer(i), b: b.offer(i) });
  });
  assert.deepEqual(await receiver.result, [...Array(500).keys()]);
});

testEverywhere('select mixes local channels with shared ones', async (start) => {
  const shared = chan<number>();
  await run(start, async () => {
    const local = localChan<object>();
    const object = new WeakMap();
    const choosing = select({ local, shared });
    assert.deepEqual([local.trySend(object), shared.trySend(1)], [true, false]);
    assert.equal((await choosing).value, object);
  });
});

testInTasks('a cancelled select leaves nothing on any case', async (start) => {
  const [input, output] = [chan<number>(), chan<number>()];
  await cancelAndWait(await start(() => select({ input, output: output.offer(1), timeout: after(1e9) })));
  await cancelAndWait(await start(() => select({ input })));
  await cancelAndWait(await start(() => select({})));
  assert.deepEqual([input.trySend(1), output.tryRecv()], [false, undefined]);
});

test('a select that is already waiting still commits once when its channels reach another thread', async () => {
  const [input, output] = [chan<number>(), chan<string>()];
  const choosing = select({ input, output: output.offer('text') });
  assert.deepEqual(await run(onWorker, () => [output.tryRecv(), input.trySend(1)]), [{ value: 'text' }, false]);
  assert.equal((await choosing).case, 'output');
});
