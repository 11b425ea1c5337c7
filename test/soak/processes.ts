// Activities of processes, tables and binaries.
import assert from 'node:assert/strict';
import {
  Binary,
  chan,
  Down,
  Exit,
  go,
  isolate,
  Mutex,
  parallelMap,
  parallelStream,
  Question,
  registered,
  scope,
  sleep,
  spawn,
  Table,
  WaitGroup,
} from 'heddle';
import { counters, Dice, PLANNED, range, unlessInterrupted, work } from './dice.ts';

/** Numbered messages among processes that are linked, watched and ended. No end overtakes a message. */
export async function gossip(dice: Dice) {
  const [size, prefix] = [3 + dice.below(6), `gossip ${dice.seed()}`];
  const ready = new WaitGroup();
  ready.add(size);
  const live = async (me, index: number, own: Dice) => {
    me.trapExits = true;
    me.register(`${prefix} ${index}`);
    // Nobody links to it before it traps exits.
    ready.done();
    const peers = await me.receive({ match: Array.isArray });
    const [sent, received, gone] = [peers.map(() => 0), peers.map(() => 0), new Set()];
    for (let step = 0; step < 100; step++) {
      const [other, kind] = [own.below(size), own.below(10)];
      if (kind < 5) peers[other].send({ from: index, number: sent[other]++ });
      else if (kind === 5) own.below(2) === 0 ? me.link(peers[other]) : me.unlink(peers[other]);
      else if (kind === 6) own.below(2) === 0 ? me.monitor(peers[other]) : me.monitor(peers[other]).cancel();
      else if (kind === 7 && other !== index)
        assert.equal((await unlessInterrupted(() => peers[other].ask(step, 1))) ?? step, step);
      else await go(() => work(20_000));
      for (let taken = me.tryReceive(); taken; taken = me.tryReceive()) {
        const message = taken.value;
        if (message instanceof Question) message.reply(message.message);
        else if (message instanceof Down || (message instanceof Exit && message.linked)) gone.add(message.from);
        else if (!(message instanceof Exit)) {
          assert.equal(message.number, received[message.from]++, 'out of order');
          assert.ok(!gone.has(peers[message.from]), 'an exit overtook a message');
        }
      }
    }
    return index;
  };
  const pids = range(size)
    .map(() => dice.seed())
    .map((seed, index) => spawn((me) => live(me, index, new Dice(seed))));
  await ready.wait();
  for (const pid of pids) pid.send(pids);
  await sleep(dice.below(10));
  const victim = dice.below(size);
  pids[victim].kill();
  for (const [index, pid] of pids.entries()) {
    assert.equal((await unlessInterrupted(() => pid.join())) ?? victim, index);
    assert.equal(registered(`${prefix} ${index}`), undefined);
  }
}

/** A full mailbox holds its askers back, and each gets its own answer. */
export async function questions(dice: Dice) {
  const answer = async (me) => {
    for await (const question of me) {
      const { number, replyTo } = question.message;
      await replyTo.send(2 * number);
      question.reply(-number);
    }
  };
  const pid = spawn(answer, { mailbox: dice.oneOf([1, 4, undefined]) });
  const ask = async (base: number) => {
    for (let number = base; number < base + 10; number++) {
      const replyTo = chan(1);
      work(10_000);
      assert.deepEqual([await pid.ask({ number, replyTo }), await replyTo.recv()], [-number, 2 * number]);
    }
  };
  await Promise.all(
    [100, 200, 300].map((base) => (dice.below(2) === 0 ? go(() => ask(base)) : isolate(() => ask(base)))),
  );
  pid.exit();
  await unlessInterrupted(() => pid.join());
}

/** A kill gives back the lock of a `Mutex.run`, and ends the victim's tasks on every thread. */
export async function kills(dice: Dice) {
  const [mutex, beats] = [new Mutex(), counters(1)];
  const beat = () => {
    for (;;) Atomics.add(beats, 0, work(1000) > 0 ? 1 : 0);
  };
  const behave = async (kind: number) => {
    for (let count = kind; count > 0; count--) go(beat);
    await mutex.run(() => (kind % 2 === 0 ? sleep(Infinity) : beat()));
  };
  const [kind, ms] = [dice.below(4), dice.below(6)];
  if (dice.below(3) === 0) await unlessInterrupted(() => isolate(() => behave(kind), { timeout: ms, grace: 2 }));
  else if (dice.below(2) === 0)
    await unlessInterrupted(() => scope(() => isolate(() => behave(kind)), { timeout: ms }));
  else {
    const pid = spawn(() => behave(kind));
    await sleep(ms);
    if (dice.below(2) === 0) pid.kill();
    else pid.exit(new Error(PLANNED));
    await unlessInterrupted(() => pid.join());
  }
  await mutex.lock();
}

function holdingItself() {
  const channel = chan(1);
  channel.trySend(channel);
  return channel;
}

/** Writers are killed at random, so each may have made one update more than it has counted. */
export async function tables(dice: Dice) {
  using table = new Table();
  const counted = counters(1);
  const write = (own: Dice) => {
    for (let step = 0; step < 150; step++) {
      table.update(own.below(5), (old) => ({ count: (old?.count ?? 0) + 1, pad: 'y'.repeat(own.below(3000)) }));
      Atomics.add(counted, 0, 1);
      const key = `scratch ${own.below(40)}`;
      if (own.below(2) === 0) table.delete(key);
      else table.set(key, { count: 0, channel: holdingItself(), key });
      const entry = table.get(key);
      if (entry) assert.deepEqual([entry.key, entry.channel.length], [key, 1]);
    }
  };
  const pids = range(4)
    .map(() => dice.seed())
    .map((seed) => spawn(() => write(new Dice(seed))));
  await sleep(dice.below(5));
  pids[0].kill();
  for (const pid of pids) await unlessInterrupted(() => pid.join());
  const total = [...table].reduce((sum, [, { count }]) => sum + count, 0);
  assert.ok(counted[0] >= 450 && [0, 1].includes(total - counted[0]), `${total} updates, of ${counted[0]}`);
}

export async function binaries(dice: Dice) {
  const [length, fill] = [dice.oneOf([10, 1000, 70_000, 1_000_000]), dice.below(200)];
  const whole = Binary.from(new Uint8Array(length).fill(fill).fill(fill + 1, length / 2));
  const start = dice.below(length / 2);
  const [same, slice] = await isolate(() => [whole, whole.slice(start)], {
    on: dice.below(20) === 0 ? 'dirty-cpu' : undefined,
  });
  assert.equal(same, whole);
  const bytes = await go(() => slice.toBytes());
  assert.deepEqual([bytes.length, bytes[0], bytes.indexOf(fill + 1)], [length - start, fill, length / 2 - start]);
}

export async function maps(dice: Dice) {
  const items = range(1 + dice.below(200));
  if (dice.below(2) === 0)
    return assert.deepEqual(
      await parallelMap(items, (n) => work(50 * n)),
      items.map((n) => work(50 * n)),
    );
  const wanted = dice.below(items.length);
  let next = 0;
  for await (const square of parallelStream(items, (n) => n * n)) {
    assert.equal(square, next * next);
    if (next++ === wanted) break;
  }
  assert.equal(next, wanted + 1);
}
