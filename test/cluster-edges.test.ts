// What falls between two steps of joining, reconnecting or leaving.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { Kvm } from '@nats-io/kv';
import { connect } from '@nats-io/transport-node';
import { Exited, isolate, sendTo, sleep, spawn, whereis } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { Refusal, serverPool } from 'heddle/otp';
import { startProxy } from './cluster/proxy.ts';
import { PATIENT, startAgent, startBroker, startNode, withNats } from './support/cluster.ts';
import { answerWhere, until, where } from './support/moving.ts';
import { folderWith } from './support/run.ts';

const LONG = 3_600_000;

async function startHolder(name, on, trapsExits = false) {
  const pid = spawn(
    async (it) => {
      it.trapExits = trapsExits;
      await it.registerGlobal(name);
      do await answerWhere(it);
      while (trapsExits);
    },
    { on },
  );
  await pid.ask();
  return pid;
}

describe('a cluster', { ...withNats, concurrency: true, timeout: 240_000 }, async () => {
  const broker = await startBroker();
  const { servers } = broker;
  const nats = await connect({ servers });
  after(async () => {
    await nats.close();
    await broker.kill();
  });
  const entryOf = async (cluster, name) => (await new Kvm(nats).open(`heddle-${cluster}-members`)).get(name);
  const script = join(import.meta.dirname, 'cluster/stuck-node.ts');

  test('keeps a node whose main thread is too busy to connect again', async () => {
    using proxy = await startProxy(broker.port);
    const options = { servers: proxy.servers, cluster: 'busy', name: 'a', timeout: 60_000, deadAfter: 9000 };
    await using node = await startNode(options, { script });
    proxy.refuse();
    // The main thread's connection is the first.
    proxy.cut(0);
    await sleep(200);
    node.child.stdin.write('\n');
    await node.printed(/stuck/);
    const { revision } = await entryOf('busy', 'a');
    await until(async () => (await entryOf('busy', 'a'))?.revision !== revision);
    assert.ok((await entryOf('busy', 'a'))?.revision > revision);
  });

  test('never has an incarnation back whose entry has expired while it was joining', async () => {
    let first: string | undefined;
    using proxy = await startProxy(broker.port, (bytes) => {
      if (first !== undefined) return;
      first = /PUB \$KV\.heddle-late-members\.a .*\n(a\.[\w-]+)\r/s.exec(bytes)?.[1];
      if (first === undefined) return;
      proxy.stall();
      proxy.refuse();
    });
    const starting = startNode({
      servers: proxy.servers,
      cluster: 'late',
      name: 'a',
      timeout: 60_000,
      deadAfter: 1500,
    });
    await until(() => first !== undefined);
    await sleep(1500);
    await until(async () => (await entryOf('late', 'a')) === null);
    proxy.cut();
    proxy.heal();
    await using _node = await starting;
    assert.notEqual((await entryOf('late', 'a'))?.string(), first);
  });

  describe('of three nodes', { concurrency: false }, async () => {
    const options = { servers, cluster: 'three', ...PATIENT };
    const programs = await Promise.all(['b', 'c'].map((name) => startNode({ ...options, name })));
    after(() => Promise.all(programs.map((each) => each.kill())));
    const [b, c] = [{ name: 'b' }, { name: 'c' }];
    async function joined() {
      const cluster = await joinCluster(options);
      await cluster.peers({ atLeast: 2 });
      return Object.assign(cluster, { [Symbol.asyncDispose]: () => cluster.leave({ drain: false }) });
    }

    test('gives a lost pid anew, also by a connection that has brought it before', async () => {
      await using cluster = await joined();
      const onC = startAgent(c);
      const find = () => onC.ask(() => whereis('lost', { timeout: LONG }));
      const holder = await startHolder('lost', b);
      assert.ok((await find()) === holder);
      const folder = folderWith({ 'outside.ts': 'export class Unknown {}' });
      const { Unknown } = await import(pathToFileURL(join(folder, 'outside.ts')).href);
      holder.send(new Unknown());
      await assert.rejects(holder.join(), { reason: 'noconnection' });
      const again = await find();
      assert.equal(await again.ask(), programs[0].pid);
      await cluster.move(again, c, { timeout: LONG });
      assert.equal(await (await whereis('lost', { timeout: LONG })).ask(), programs[1].pid);
    });

    test('delivers what was sent to a name just before leave', async () => {
      {
        await using _cluster = await joined();
        await isolate(
          async () => {
            const recorder = spawn(async (it) => {
              const question = await it.receive();
              question.reply(await it.registerGlobal('recorder'));
              const seen = [];
              for await (const mail of it) typeof mail === 'number' ? seen.push(mail) : mail.reply(seen);
            });
            await recorder.ask();
          },
          { on: b },
        );
        for (const number of [1, 2, 3]) sendTo('recorder', number);
      }
      await using _cluster = await joined();
      assert.deepEqual(await (await whereis('recorder', { timeout: LONG })).ask(), [1, 2, 3]);
    });

    test("refuses a global pool's calls on a node that has left, and takes them when it is back", async () => {
      const pool = await serverPool(() => ({ where }), { name: 'pool', global: true });
      const server = pool.get('key').withTimeout(LONG);
      {
        await using cluster = await joined();
        await server.call.where();
        await cluster.move(await whereis('pool/key', { timeout: LONG }), b, { timeout: LONG });
      }
      // More often than a server may crash.
      for (let i = 0; i < 10; i++)
        await assert.rejects(
          server.call.where(),
          (error) => error instanceof Refusal && /no cluster/.test(error.message),
        );
      await using _cluster = await joined();
      assert.equal(await server.call.where(), programs[0].pid);
      await pool.stop();
    });

    test('leaves no owner of a name running on a node that it reaches during leave', async () => {
      await using cluster = await joined();
      const holder = await startHolder('late', b);
      await isolate(() => holder.ask(), { on: c });
      // It draws out the leave, and the paused node holds up the commit until that has begun.
      await startHolder('stubborn', cluster.node, true);
      programs[1].pause();
      const moving = cluster.move(holder, cluster.node, { timeout: LONG }).catch(() => {});
      await sleep(500);
      const leaving = cluster.leave({ drain: false });
      programs[1].resume();
      await leaving;
      await assert.rejects(holder.ask(), Exited);
      await moving;
    });
  });
});
