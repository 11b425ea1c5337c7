// What a faulty node sends is dropped and reported, and harms nothing. For a longer run: FUZZ_RUNS=20000 FUZZ_SEED=2.
// FUZZ_MOVES=1 damages a move as well.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { connect } from '@nats-io/transport-node';
import { go, isolate, sleep, spawn } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { consume, packForNode, packList, unpackList } from '../dist/runtime.js';
import { converse, Point, samples } from './cluster/conversation.ts';
import { PATIENT, seeded, startBroker, startNode, withNats } from './support/cluster.ts';

const RUNS = Number(process.env.FUZZ_RUNS ?? 200);
const SEED = Number(process.env.FUZZ_SEED ?? 1);
const EXTREMES = [0, 1, -1, 2, 16, 2 ** 26, 2 ** 30, 2 ** 31 - 1, -(2 ** 31)];

const classes = () => [Object, Array, Error, Map, Number, Uint8Array, Point].flatMap((type) => [type, type.prototype]);
const describeClasses = () =>
  classes().map((each) => [Reflect.ownKeys(each).length, Object.isExtensible(each), Object.getPrototypeOf(each)]);

test('no list of entries changes a class or a prototype, or takes much memory', () => {
  const below = seeded(SEED);
  const lists = samples().map((sample) => unpackList(packForNode([sample, 1n], 'send')));
  const targets = classes().filter((each) => each !== Point.prototype);
  const pool = [...lists.flat(), ...targets, ...EXTREMES, '__proto__', 'prototype', 'constructor', undefined];
  const before = describeClasses();
  const outcomes = { made: 0, refused: 0 };
  for (let run = 0; run < 40 * RUNS; run++) {
    const list = [...lists[below(lists.length)]];
    for (let changes = 1 + below(2); changes > 0; changes--)
      list.splice(below(list.length), below(4) > 0 ? 1 : 0, pool[below(pool.length)]);
    try {
      consume(packList(list));
      outcomes.made++;
    } catch {
      outcomes.refused++;
    }
  }
  // A boxed number whose seed is an object would be that object.
  const boxed = unpackList(packForNode(Object.assign(Object(1), { polluted: true }), 'send'));
  for (const target of targets) assert.throws(() => consume(packList(boxed.with(2, target))), /malformed/);
  assert.deepEqual(describeClasses(), before);
  assert.ok(outcomes.made > RUNS && outcomes.refused > RUNS, JSON.stringify(outcomes));
});

// Where a packet's header has these.
const [TYPE, SENDER_LENGTH, SIZE, RECEIVED, SENDER] = [2, 3, 8, 18, 24];

function damaged(packet: Buffer, below): Buffer {
  const start = SENDER + packet[SENDER_LENGTH];
  const at = start + below(packet.length - start);
  const word = start + ((at - start) & ~3);
  const kind = below(10);
  if (kind < 3) packet[at] ^= 1 << below(8);
  else if (kind < 5) packet.writeInt32LE(EXTREMES[below(EXTREMES.length)], word);
  else if (kind < 7) packet.writeInt32LE((packet.readInt32LE(word) + below(33) - 16) | 0, word);
  else if (kind === 7) packet.copy(packet, word, start + 4 * below((packet.length - start) / 4));
  else if (kind === 8) packet.writeUInt32LE(word - start, SIZE);
  else packet[below(start)] = below(256);
  return kind === 8 ? packet.subarray(0, word) : packet;
}

test('a node outlasts damaged conversations', { ...withNats, timeout: 120_000 + 20 * RUNS }, async (context) => {
  const below = seeded(SEED);
  await using broker = await startBroker();
  const options = { servers: broker.servers, cluster: 'fuzz', ...PATIENT };
  const [cluster, program] = await Promise.all([
    joinCluster({ ...options, name: 'a' }),
    startNode({ ...options, name: 'b' }, { script: join(import.meta.dirname, 'cluster/reporting-node.ts') }),
  ]);
  const nats = await connect({ servers: broker.servers });
  try {
    const [b] = await cluster.peers({ atLeast: 1 });
    const recorded = [];
    const tap = nats.subscribe('heddle.fuzz.to.b.*', { callback: (_, message) => void recorded.push(message) });
    await nats.flush();
    await converse(b);
    await nats.flush();
    const beforeMove = recorded.filter(({ data }) => data[TYPE] === 0).length;
    const mover = spawn(async (it) => {
      const task = go(() => sleep(3_600_000));
      await it.receive();
      task.cancel();
    });
    await cluster.move(mover, b, { timeout: 60_000 });
    mover.send('end');
    await mover.join();
    await tap.drain();
    const { subject } = recorded[0];
    const packets = recorded.map(({ data }) => Buffer.from(data)).filter((packet) => packet[TYPE] === 0);
    const sender = packets[0].toString('latin1', SENDER, SENDER + packets[0][SENDER_LENGTH]);
    /** The conversation, from a node that has not spoken before. */
    const replay = (run) =>
      packets.map((packet) => {
        const text = packet
          .toString('latin1')
          .replaceAll(sender, `z${sender.slice(1, -6)}${String(run).padStart(6, '0')}`);
        return Buffer.from(text, 'latin1').fill(0, RECEIVED, SENDER);
      });
    const look = () =>
      isolate(() => [describeClasses().map(([count, isExtensible]) => [count, isExtensible]), process.pid], { on: b });
    const before = await look();

    const huge = replay(0)[0];
    huge.writeUInt32LE(2 ** 31, SIZE);
    nats.publish(subject, huge);
    await program.printed(/fault: "Another node has sent a frame of over 288 MiB/);
    for (const junk of ['', 'junk', 'x'.repeat(1000)]) nats.publish(subject, junk);
    // A heap that arrives with no stacks ends its process, and no more. Its sender may be found out before it is all read.
    const refused = program.printed(/a process that cannot be put together/);
    let stranger = 1_000_000;
    do {
      for (const packet of replay(--stranger))
        nats.publish(subject, Buffer.from(packet.toString('latin1').replaceAll('frame', 'blame'), 'latin1'));
    } while (!(await Promise.race([refused, sleep(500)])));
    for (let run = 1; run <= RUNS; run++) {
      const conversation = replay(run).slice(0, process.env.FUZZ_MOVES ? undefined : beforeMove);
      const weighed = conversation.flatMap((packet, index) => Array(1 + (packet.length >> 8)).fill(index));
      const index = weighed[below(weighed.length)];
      for (const packet of conversation.with(index, damaged(conversation[index], below))) nats.publish(subject, packet);
      if (run % 50 !== 0) continue;
      await nats.flush();
      await Promise.race([look(), program.ended.then(() => assert.fail(program.output.slice(-2000)))]);
    }
    assert.deepEqual(await look(), before);
    await converse(b);
    assert.doesNotMatch(program.output, /thread has died|HEDDLE_THREAD_DIED/);
    const faults = program.output.match(/^fault: .*/gm);
    for (const expected of ['a packet that is none', 'cut short', 'a value that cannot be read'])
      assert.ok(
        faults.some((fault) => fault.includes(expected)),
        expected,
      );
    context.diagnostic(`${faults.length} faults from ${RUNS} conversations`);
  } finally {
    await Promise.all([nats.close(), cluster.leave()]);
    await program.kill();
  }
});
