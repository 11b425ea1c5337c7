// A message that is written out in the call is handed over as it is. Nobody may be able to tell.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chan, freeze, go, IsolationError, isolate, localChan, spawn } from 'heddle';

/** Each sends `{ list, nested: [{ list }] }`, empties the list at once, and gives what arrived. */
const WAYS = {
  async channel(list) {
    const channel = chan(1);
    await channel.send({ list, nested: [{ list }] });
    list.length = 0;
    return channel.recv();
  },
  mailbox(list) {
    const pid = spawn((me) => me.receive());
    pid.send({ list, nested: [{ list }] });
    list.length = 0;
    return pid.join();
  },
  async question(list) {
    const pid = spawn(async (me) => {
      const question = await me.receive();
      question.reply();
      await me.receive();
      return question.message;
    });
    await pid.ask({ list, nested: [{ list }] });
    list.length = 0;
    pid.send('now');
    return pid.join();
  },
  answer: (list) =>
    spawn(async (me) => {
      (await me.receive()).reply({ list, nested: [{ list }] });
      list.splice(0);
    }).ask('what?'),
};

for (const way of Object.keys(WAYS)) {
  test(`${way}: what a literal has been given is copied, and keeps its aliases`, async () => {
    const { list, nested } = await isolate(() => WAYS[way]([1, 2]));
    assert.deepEqual(list, [1, 2]);
    assert.equal(nested[0].list, list);
  });
}

test('a literal of primitives, handles and frozen data arrives whole, and is new each time', () =>
  go(async () => {
    const channel = chan(2);
    const frozen = freeze({ deep: [1] });
    for (let i = 0; i < 2; i++) await channel.send({ i, 'a b': [null, { channel, frozen }], 3: 'three' });
    const [first, second] = [await channel.recv(), await channel.recv()];
    assert.deepEqual(second, { i: 1, 'a b': [null, { channel, frozen }], 3: 'three' });
    assert.notEqual(first['a b'], second['a b']);
    assert.equal(second['a b'][1].channel, channel);
    assert.equal(second['a b'][1].frozen, frozen);
  }));

test('a spread, a computed key or a repeated one hides nothing from the copy', () =>
  go(async () => {
    const channel = chan(4);
    const list = [1];
    const key = 'list';
    await channel.send({ ...{ list } });
    await channel.send({ [key]: list });
    // biome-ignore lint/suspicious/noDuplicateObjectKeys: that is the case
    await channel.send({ list: { inner: 1 }, list });
    await channel.send([...[list]]);
    list.length = 0;
    for (let i = 0; i < 4; i++) assert.deepEqual(Object.values(await channel.recv()), [[1]]);
  }));

test('what cannot be copied is refused inside a literal', () =>
  go(async () => {
    const channel = chan(1);
    await assert.rejects(async () => channel.send({ nested: [new WeakMap()] }), IsolationError);
    assert.equal(channel.length, 0);
  }));

test("a literal that has passed through the user's own `send`, or a local channel, is copied from there on", () =>
  go(async () => {
    const [channel, local] = [chan(2), localChan(1)];
    const relay = {
      async send(message) {
        await channel.send(message);
        message.count++;
      },
    };
    await relay.send({ count: 1 });
    await local.send({ count: 1 });
    await relay.send(await local.recv());
    assert.deepEqual([await channel.recv(), await channel.recv()], [{ count: 1 }, { count: 1 }]);
  }));

test('typed arrays in a small message are copied, and two views of one buffer still share it', () =>
  isolate(async () => {
    const channel = chan(1);
    for (let round = 0; round < 20; round++) {
      const words = new Int32Array([1, 2]);
      const other = round % 2 === 0 ? new Uint8Array(words.buffer) : new Uint8Array(8);
      await channel.send({ words, other });
      words[0] = 9;
      const copy = await channel.recv();
      assert.deepEqual(copy.words, new Int32Array([1, 2]));
      assert.equal(copy.words.buffer === copy.other.buffer, round % 2 === 0);
    }
  }));
