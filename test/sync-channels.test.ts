import assert from 'node:assert/strict';
import { test } from 'node:test';
import { type Channel, ChannelClosed, chan, currentThread, go, IsolationError, localChan } from 'heddle';
import { cancelAndWait, drain, onWorker, results, run, spin, testEverywhere, testInTasks } from './support/threads.ts';

const upTo = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

async function collect<T>(channel: Channel<T>): Promise<T[]> {
  const values: T[] = [];
  for await (const value of channel) values.push(value);
  return values;
}

for (const capacity of [0, 3, Number.POSITIVE_INFINITY]) {
  testEverywhere(`a channel of capacity ${capacity} delivers each value once, in order`, async (start) => {
    const numbers = chan<number>(capacity);
    const receiver = await start(() => collect(numbers));
    await run(start, async () => {
      for (let i = 0; i < 300; i++) await numbers.send(i);
      numbers.close();
    });
    assert.deepEqual(await receiver.result, upTo(300));
  });
}

testEverywhere('a sender waits while the buffer is full, and its value then takes the freed place', async (start) => {
  const letters = chan<string>(1);
  const sent = chan<boolean>(1);
  assert.equal(letters.trySend('a'), true);
  const sender = await start(async () => {
    await letters.send('b');
    sent.trySend(true);
  });
  assert.deepEqual([letters.length, letters.capacity, sent.length], [1, 1, 0]);
  assert.deepEqual(letters.tryRecv(), { value: 'a' });
  assert.equal(letters.trySend('c'), false);
  await sender.result;
  assert.deepEqual(drain(letters), ['b']);
});

testEverywhere('trySend and tryRecv pair with a waiter, and otherwise give up at once', async (start) => {
  const numbers = chan<number>();
  assert.deepEqual(await run(start, () => [numbers.trySend(0), numbers.tryRecv()]), [false, undefined]);
  const receiver = await start(() => numbers.recv());
  assert.equal(await run(start, () => numbers.trySend(1)), true);
  assert.equal(await receiver.result, 1);
  const sender = await start(() => numbers.send(2));
  assert.deepEqual(await run(start, () => numbers.tryRecv()), { value: 2 });
  await sender.result;
});

testEverywhere('a closed channel first drains, and then throws', async (start) => {
  const numbers = chan<number>(2);
  await run(start, async () => {
    await numbers.send(1);
    await numbers.send(2);
    numbers.close();
  });
  await run(start, async () => {
    assert.equal(numbers.closed, true);
    assert.deepEqual([await numbers.recv(), await numbers.recv(), numbers.tryRecv()], [1, 2, undefined]);
  });
  await assert.rejects(
    run(start, () => numbers.recv()),
    ChannelClosed,
  );
});

testEverywhere('a closed channel refuses a send and a second close', async (start) => {
  const numbers = chan<number>(1);
  numbers.close();
  assert.equal(await run(start, () => numbers.trySend(1)), false);
  await assert.rejects(
    run(start, () => numbers.send(1)),
    ChannelClosed,
  );
  await assert.rejects(
    run(start, () => numbers.close()),
    { name: 'ChannelClosed', message: /already closed/ },
  );
  assert.equal(numbers.length, 0);
});

testEverywhere('closing fails a waiting sender, whose value is never received', async (start) => {
  const numbers = chan<number>(1);
  numbers.trySend(1);
  const sender = await start(() => numbers.send(2));
  numbers.close();
  await assert.rejects(sender.result, ChannelClosed);
  assert.deepEqual(drain(numbers), [1]);
});

testEverywhere('closing fails a waiting recv, and ends a waiting `for await`', async (start) => {
  const numbers = chan<number>();
  const receiver = await start(() => numbers.recv());
  const loop = await start(() => collect(numbers));
  numbers.close();
  await assert.rejects(receiver.result, ChannelClosed);
  assert.deepEqual(await loop.result, []);
});

testEverywhere('undefined, and every other falsy value, is a value like any other', async (start) => {
  const values = [undefined, null, 0, -0, '', false, Number.NaN, 0n, Symbol.for('closed'), 2 ** 31, undefined];
  for (const capacity of [0, 20]) {
    const channel = chan<unknown>(capacity);
    const receiver = await start(() => collect(channel));
    for (const value of values) await channel.send(value);
    channel.close();
    assert.deepEqual(await receiver.result, values);
  }
  const one = chan<undefined>(1);
  await run(start, () => one.send(undefined));
  assert.deepEqual(one.tryRecv(), { value: undefined });
});

testEverywhere('waiting receivers and senders are served oldest first', async (start) => {
  const numbers = chan<number>();
  const receivers = [];
  for (let i = 0; i < 3; i++) receivers.push(await start(() => numbers.recv()));
  for (let i = 0; i < 3; i++) assert.equal(numbers.trySend(i), true);
  assert.deepEqual(await results(receivers), [0, 1, 2]);
  const senders = [];
  for (let i = 0; i < 3; i++) senders.push(await start(() => numbers.send(i)));
  assert.deepEqual(drain(numbers), [0, 1, 2]);
  await results(senders);
});

testEverywhere('a send or recv joins the queue when it is called, awaited or not', async (start) => {
  const numbers = chan<number>();
  await run(start, async () => {
    const sends = [numbers.send(0), numbers.send(1), numbers.send(2)];
    assert.deepEqual(drain(numbers), [0, 1, 2]);
    await Promise.all(sends);
    const [first, second] = [numbers.recv(), numbers.recv()];
    assert.deepEqual([numbers.trySend(3), numbers.trySend(4), numbers.trySend(5)], [true, true, false]);
    assert.deepEqual([await second, await first], [4, 3]);
  });
});

testEverywhere('leaving a `for await` neither closes the channel nor takes another value', async (start) => {
  const numbers = chan<number>(3);
  for (const value of upTo(3)) numbers.trySend(value);
  await run(start, async () => {
    for await (const _ of numbers) break;
  });
  assert.equal(numbers.closed, false);
  assert.deepEqual(drain(numbers), [1, 2]);
});

testEverywhere('a value is copied when it is sent, even if the sender then waits', async (start) => {
  const records = chan<{ tags: string[] }>();
  const sender = await start(async () => {
    const record = { tags: ['sent'] };
    const sending = records.send(record);
    record.tags.push('later');
    await sending;
  });
  assert.deepEqual(await records.recv(), { tags: ['sent'] });
  await sender.result;
});

testEverywhere('a value that cannot be copied fails its sender, and leaves the channel usable', async (start) => {
  const anything = chan<unknown>(1);
  await assert.rejects(
    run(start, () => anything.send(new WeakMap())),
    IsolationError,
  );
  await run(start, () => anything.send('fine'));
  assert.deepEqual(drain(anything), ['fine']);
});

testEverywhere('a channel sent through a channel is the same channel', async (start) => {
  const requests = chan<Channel<unknown>>();
  const reply = chan<unknown>();
  const server = await start(async () => {
    const back = await requests.recv();
    await back.send(back);
  });
  await requests.send(reply);
  assert.equal(await reply.recv(), reply);
  await server.result;
});

testInTasks('a cancelled recv consumes no value, and a cancelled send delivers none', async (start) => {
  const numbers = chan<number>();
  const receivers = [];
  for (let i = 0; i < 3; i++) receivers.push(await start(() => numbers.recv()));
  await cancelAndWait(receivers[1]);
  assert.deepEqual([numbers.trySend(1), numbers.trySend(2), numbers.trySend(3)], [true, true, false]);
  assert.deepEqual(await results([receivers[0], receivers[2]]), [1, 2]);
  await cancelAndWait(await start(() => numbers.send(4)));
  assert.equal(numbers.tryRecv(), undefined);
});

testInTasks('a receiver that is cancelled after a value was handed to it still gets the value', async (start) => {
  const numbers = chan<number>();
  const receiver = await start(() => numbers.recv());
  numbers.trySend(7);
  receiver.cancel();
  assert.equal(await receiver.result, 7);
});

test('a channel keeps its buffer and its waiters, in order, when it first reaches another thread', async () => {
  const records = chan<{ id: number }>(2);
  const sends = upTo(5).map((id) => records.send({ id }));
  const ids = await run(onWorker, async () => {
    const received = [];
    while (received.length < 5) received.push((await records.recv()).id);
    return received;
  });
  assert.deepEqual(ids, upTo(5));
  await Promise.all(sends);
});

test('a channel that was closed before it reached another thread is closed there', async () => {
  const numbers = chan<number>(1);
  numbers.trySend(1);
  numbers.close();
  assert.deepEqual(await run(onWorker, () => collect(numbers)), [1]);
});

test('a local channel passes the object itself, to tasks that stay in one heap', async () => {
  const objects = localChan<WeakMap<object, number>>();
  const sent = new WeakMap();
  const receivers = upTo(4).map(() =>
    go(async () => {
      spin(5);
      return { value: await objects.recv(), thread: currentThread() };
    }),
  );
  for (const _ of receivers) await objects.send(sent);
  for (const { value, thread } of await Promise.all(receivers)) assert.deepEqual([value === sent, thread], [true, 0]);
});

test('a local channel works between the tasks of a heap on a worker', async () => {
  const outcome = await run(onWorker, async () => {
    const objects = localChan<object>();
    const sent = new WeakMap();
    const child = go(async () => [(await objects.recv()) === sent, currentThread() > 0]);
    await objects.send(sent);
    return await child;
  });
  assert.deepEqual(outcome, [true, true]);
});

test('a local channel cannot leave its heap', async () => {
  const objects = localChan();
  assert.throws(() => go(() => objects.recv(), { parallel: true }), { name: 'IsolationError', message: /objects/ });
  await assert.rejects(chan(1).send(objects), IsolationError);
});
