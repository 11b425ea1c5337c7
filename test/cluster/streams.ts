// The campaign's load: a stream of numbered messages to each other node, and their echoes.
import assert from 'node:assert/strict';
import { Down, isolate, Question, registered, sleep, spawn } from 'heddle';

/** Mostly trees, some that are flattened, and a few that take several packets. */
const payloadOf = (index: number) =>
  index % 997 === 0 ? 'x'.repeat(100_000) : index % 50 === 0 ? new Date(index) : `message ${index}`;

/** A receiver that misses its sender's end keeps the name, and so holds up the next stream for ever. */
async function receive(me, sender, name: string) {
  me.monitor(sender);
  while (registered(name) !== undefined) await sleep(5);
  try {
    me.register(name);
  } catch {
    // Another stream has been quicker.
    return;
  }
  let next = 0;
  for await (const mail of me) {
    if (mail instanceof Down) return;
    if (mail instanceof Question) mail.reply(next);
    else if (mail.index !== next || String(mail.payload) !== String(payloadOf(next)))
      return console.log(`VIOLATION: ${name} got ${mail.index} for ${next}`);
    else if (++next % 10 === 0) sender.send(next);
  }
}

/** Returns when the connection is lost. No wait has a time limit. With `via`, a third node spawns the receiver. */
async function send(me, from: string, to, via, progress: Int32Array) {
  const sender = me.pid;
  const start = () => spawn((it) => receive(it, sender, `from ${from}`), { on: to });
  const receiver = via === undefined ? start() : await isolate(start, { on: via });
  me.monitor(receiver);
  for (let sent = 0, echoed = 0; ; await sleep(5)) {
    for (const end = sent + 50; sent < end; sent++) receiver.send({ index: sent, payload: payloadOf(sent) });
    const count = await receiver.ask('count').catch((error) => error.reason);
    while (count !== sent || echoed < sent) {
      const mail = await me.receive();
      if (mail instanceof Down) return assert.match(String(mail.reason), /^(noconnection|noproc|normal)$/);
      assert.equal(typeof count === 'number' ? count : sent, sent);
      echoed += 10;
      assert.equal(mail, echoed);
    }
    Atomics.add(progress, 0, 50);
  }
}

export function streams(cluster, others: string[]) {
  const from = cluster.node.name;
  const counters = others.map(() => new Int32Array(new SharedArrayBuffer(4)));
  let broken = 0;
  async function keepStreaming(to, third, progress) {
    for (let attempt = 0; ; attempt++, await sleep(20)) {
      const via = attempt % 2 === 1 ? third : undefined;
      const before = progress[0];
      await spawn((me) => send(me, from, to, via, progress))
        .join()
        .catch((error) => error.reason === 'noconnection' || console.log(`VIOLATION: ${error.stack}`));
      if (progress[0] > before) broken++;
    }
  }
  for (const [index, name] of others.entries()) keepStreaming({ name }, { name: others[1 - index] }, counters[index]);
  return async () => {
    const before = counters.map((counter) => Atomics.load(counter, 0));
    while (counters.some((counter, index) => Atomics.load(counter, 0) <= before[index] + 50)) await sleep(5);
    return { messages: counters.reduce((sum, counter) => sum + counter[0], 0), brokenStreams: broken };
  };
}
