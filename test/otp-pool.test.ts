import assert from 'node:assert/strict';
import { chan, Exited, go, isolate, sleep, spawn, stats, Table } from 'heddle';
import { Refusal, serverNamed, serverPool } from 'heddle/otp';
import { marked } from 'marked';
import { it, nameOf, range, reasonOf, reports, until } from './otp/support.ts';
import { drain, spin } from './support/threads.ts';

class Account {
  constructor(key, events, gate) {
    Object.assign(this, { key, events, gate });
    events.trySend(`start ${key}`);
  }
  note(text) {
    this.events.trySend(text);
    return this.key;
  }
  crash(text = 'crash', ms = 0) {
    this.events.trySend(text);
    spin(ms);
    throw new Error('bug');
  }
  refuse() {
    throw new Refusal('no');
  }
  relay(other) {
    return other.call.note('relayed');
  }
  later(other) {
    spawn(() => other.call.note('later'));
  }
  async onStop(reason) {
    this.events.trySend(`stop ${this.key} ${nameOf(reason)}`);
    if (this.gate) for await (const _ of this.gate);
  }
}

async function accounts(options = {}, gate = undefined) {
  const events = chan(Number.POSITIVE_INFINITY);
  const pool = await serverPool((key) => new Account(key, events, gate), options);
  return { pool, events, get: (key) => pool.get(key).withTimeout(60_000) };
}

it('each key has one server, started on first use, from any thread', async () => {
  const { pool, events } = await accounts();
  const use = (key) => pool.get(key).withTimeout(60_000).call.note('note');
  const keys = range(40).map((i) => `k${i % 4}`);
  assert.deepEqual(await Promise.all(keys.map((key, i) => (i % 3 ? go : isolate)(() => use(key)))), keys);
  assert.equal(await isolate(() => pool), pool);
  await pool.stop();
  assert.deepEqual(
    drain(events)
      .filter((event) => event !== 'note')
      .sort(),
    [...range(4).map((i) => `start k${i}`), ...range(4).map((i) => `stop k${i} normal`)],
  );
  await assert.rejects(use('k0'), Exited);
});

it('an idle server stops, and what comes meanwhile waits for the next, even if the pool is stopped', async () => {
  const gate = chan();
  const { pool, events, get } = await accounts({ idle: 1 }, gate);
  await get('a').call.note('one');
  // The idle timer keeps no program alive, so this must poll.
  await until(() => events.length === 3);
  assert.deepEqual(drain(events), ['start a', 'one', 'stop a normal']);
  get('a').cast.note('two');
  get('a').cast.note('three');
  const stopping = pool.stop();
  gate.close();
  await stopping;
  assert.deepEqual(drain(events), ['start a', 'two', 'three', 'stop a normal']);
});

it('through crashes and idle stops each job runs once, in order', async () => {
  const { pool, events, get } = await accounts({ idle: 0, maxRestarts: 1e6 });
  const client = async (key) => {
    const server = pool.get(key).withTimeout(60_000);
    for (let i = 0; i < 150; i++) {
      if (i % 10 === 3) server.cast.crash(`${key}:${i}`, 1);
      else if (i % 10 === 7) await assert.rejects(server.call.crash(`${key}:${i}`, 1), Exited);
      else server.cast.note(`${key}:${i}`);
      if (i % 10 === 9) await sleep(i % 3);
    }
  };
  await Promise.all([client('a'), go(() => client('b')), isolate(() => client('c'))]);
  for (const key of 'abc') await get(key).call.note('done');
  await pool.stop();
  const all = drain(events);
  for (const key of 'abc') {
    assert.deepEqual(
      all.filter((event) => event.startsWith(`${key}:`)),
      range(150).map((i) => `${key}:${i}`),
    );
  }
});

it('restarts count for each key, and a key past its limit gives the last error', async () => {
  const { pool, get } = await accounts({ maxRestarts: 1 });
  await assert.rejects(get('a').call.crash(), Exited);
  await assert.rejects(get('b').call.crash(), Exited);
  get('a').cast.crash();
  get('a').cast.note('dropped');
  await assert.rejects(get('a').call.note('x'), (error) => error instanceof Exited && error.reason.message === 'bug');
  assert.match(reports(), /cast of "note" to the key "a" was refused/);
  assert.equal(await get('b').call.note('x'), 'b');
  await pool.stop();
});

it('a server that cannot be made fails its callers with the cause', async () => {
  const pool = await serverPool((key) => {
    throw new Error(`no ${key}`);
  });
  await assert.rejects(pool.get('a').call.any(), /no a/);
  await pool.stop();
});

it('a Refusal reaches the caller and restarts nothing', async () => {
  const { pool, events, get } = await accounts({ name: 'accounts' });
  await assert.rejects(get('a').call.refuse(), Refusal);
  await assert.rejects(serverNamed('accounts').call.note('x'), /This is a pool/);
  await pool.stop();
  assert.deepEqual(drain(events), ['start a', 'stop a normal']);
});

it('a server may call other keys, and its own only from another process', async () => {
  const { pool, events, get } = await accounts();
  assert.equal(await get('a').call.relay(get('b')), 'b');
  await assert.rejects(get('a').call.relay(get('a')), /cannot ask itself/);
  await get('a').call.later(get('a'));
  await until(() => drain(events).includes('later'));
  get('a').cast.relay(get('c'));
  await pool.stop();
  assert.ok(drain(events).includes('relayed'));
});

it('however a pool ends, its servers do', async () => {
  const controller = new AbortController();
  const ends = [
    ['shutdown', (pid) => pid.exit('shutdown')],
    ['killed', (pid) => pid.kill()],
    ['shutdown', () => controller.abort()],
  ];
  for (const [reason, end] of ends) {
    const { pool, events, get } = await accounts({ signal: controller.signal });
    await get('a').call.note('x');
    drain(events);
    end(pool.pid);
    assert.equal(await reasonOf(pool.pid), reason);
    assert.equal(await events.recv(), `stop a ${reason}`);
  }
});

it('thousands of servers start and stop', async () => {
  const stopped = new Table();
  const pool = await serverPool((key) => ({ ping: () => key, onStop: () => stopped.set(key, true) }));
  for (const key of range(3000)) pool.get(String(key)).cast.ping();
  await pool.get('2999').withTimeout(60_000).call.ping();
  await pool.stop();
  assert.equal(stopped.size, 3000);
});

it("a pool's servers may use a package", async () => {
  const pool = await serverPool((key) => ({ render: () => marked(key) }));
  assert.equal(await pool.get('# a').withTimeout(60_000).call.render(), '<h1>a</h1>\n');
  await pool.stop();
});

it('bad arguments are refused at once', async () => {
  const create = () => ({});
  await assert.rejects(serverPool({}), /needs a function/);
  for (const options of [{ idle: -1 }, { maxRestarts: '3' }, { idel: 1 }, { mailbox: 1 }])
    await assert.rejects(serverPool(create, options), new RegExp(Object.keys(options)[0]));
  const pool = await serverPool(create);
  assert.throws(() => pool.get(1), /key must be a string/);
  await pool.stop();
});

it('no process is left behind', async () => {
  await until(() => stats().processes === 1);
  assert.equal(stats().processes, 1);
});
