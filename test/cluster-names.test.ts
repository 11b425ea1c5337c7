// Names, pools and the draining of a node, in a cluster where no node dies. This program is the first of three.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import { Kvm } from '@nats-io/kv';
import { connect } from '@nats-io/transport-node';
import { chan, Down, isolate, registered, self, sendTo, sleep, spawn, whereis } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { Refusal, serverNamed, serverPool, startServer, supervise } from 'heddle/otp';
import { PATIENT, startBroker, startNode, withNats } from './support/cluster.ts';
import { answerWhere, Tally, until, where } from './support/moving.ts';

const LONG = 3_600_000;

class Keyed extends Tally {
  constructor(key, token) {
    super();
    this.identity = [key, token];
  }
  who() {
    return this.identity;
  }
  refuse() {
    throw new Refusal('no');
  }
  crash() {
    self().pid.exit('killed');
    return sleep(LONG);
  }
}

test('outside a cluster there are no global names, and sendTo reaches a local one', async () => {
  await assert.rejects(spawn((it) => it.registerGlobal('early')).join(), /this program is in no cluster/);
  await assert.rejects(
    startServer(() => ({}), { global: true }),
    /"global" needs a "name"/,
  );
  await assert.rejects(
    serverPool(() => ({}), { name: 'pool', global: 'yes' }),
    /"global" must be true or false/,
  );
  const pid = spawn((it) => {
    it.register('local');
    return answerWhere(it);
  });
  await pid.ask();
  sendTo('nobody', 'dropped');
  sendTo('local', 'found');
  assert.equal(await pid.join(), 'found');
});

describe('in a cluster', { ...withNats, timeout: 240_000 }, async () => {
  const broker = await startBroker();
  const options = { servers: broker.servers, cluster: 'test', ...PATIENT };
  const nats = await connect({ servers: broker.servers });
  let cluster: Awaited<ReturnType<typeof joinCluster>>;
  const programs = [];
  let [a, b, c] = [];
  const on = (node, body) => isolate(body, { on: node });
  const find = (name) => whereis(name, { timeout: LONG });
  const me = self();
  const parent = me.pid;

  /** Gives the pid and its token. */
  async function holder(node, name) {
    const pid = spawn(
      async (it) => {
        const question = await it.receive();
        try {
          question.reply(await it.registerGlobal(name));
        } catch (error) {
          return question.reject(error);
        }
        return answerWhere(it);
      },
      { on: node },
    );
    return [pid, await pid.ask()];
  }

  test('three nodes join', async () => {
    const starting = Promise.all(['b', 'c'].map((name) => startNode({ ...options, name })));
    cluster = await joinCluster({ ...options, name: 'a' });
    programs.push(...(await starting));
    [a, b, c] = [cluster.node, ...(await cluster.peers({ atLeast: 2 }))];
    assert.equal(c.name, 'c');
  });
  after(async () => {
    await cluster.leave({ drain: false });
    await nats.close();
    await Promise.all([broker, ...programs].map((each) => each.kill()));
  });

  describe('a global name', () => {
    test('is found from every node, is refused to another, and is free as soon as its process has ended', async () => {
      const name = 'any text: *.> ü\ud800';
      let lastToken = 0;
      for (const node of [b, c, a, a]) {
        const [pid, token] = await holder(node, name);
        assert.ok(token > lastToken);
        lastToken = token;
        for (const from of [a, b, c]) {
          assert.ok((await on(from, () => find(name))) === pid);
          await assert.rejects(holder(from, name), { code: 'HEDDLE_NAME_TAKEN' });
        }
        assert.equal(registered(name), undefined);
        pid.send('end');
        await pid.join();
      }
      assert.equal(await find(name), undefined);
    });

    test('goes to one of many that ask at once', async () => {
      const outcomes = await Promise.allSettled([a, b, c, a, b, c, a, b, c].map((node) => holder(node, 'prize')));
      const winners = outcomes.filter(({ status }) => status === 'fulfilled');
      assert.equal(winners.length, 1);
      winners[0].value[0].kill();
    });

    test('leaves nothing in the bucket', async () => {
      const bucket = await new Kvm(nats).open('heddle-test-names');
      await until(async () => (await bucket.status()).values === 0);
    });

    test('is hidden by a local name, and is not for the main program', async () => {
      const [far] = await holder(b, 'both');
      const near = await startServer(() => ({}), { name: 'both' });
      assert.ok((await find('both')) === near.pid);
      await near.stop();
      assert.ok((await find('both')) === far);
      far.kill();
      await assert.rejects(me.registerGlobal('main'), /main program cannot/);
      await assert.rejects(holder(a, 7), TypeError);
      await assert.rejects(holder(a, 'x'.repeat(513)), RangeError);
    });

    test('follows its process, and is never free on the way', async () => {
      const [pid] = await holder(a, 'wanderer');
      const thief = spawn(
        async (it) => {
          while (it.tryReceive() === undefined) await assert.rejects(it.registerGlobal('wanderer'));
        },
        { on: c },
      );
      for (const node of [b, a, b, c, b]) await cluster.move(pid, node, { timeout: LONG });
      thief.send('stop');
      await thief.join();
      assert.equal(await on(c, async () => (await find('wanderer')).ask()), programs[0].pid);
      pid.kill();
    });

    test('serverNamed casts and calls in order from a node that has never used it, and follows a restart', async () => {
      const start = () => startServer((token) => new Keyed('one', token), { name: 'tally', global: true, on: b });
      const supervisor = await supervise({ children: [{ id: 'tally', start }] });
      const tally = serverNamed('tally').withTimeout(LONG);
      const report = await on(c, async () => {
        for (let i = 1; i <= 300; i++) {
          if (i % 100 === 0) await tally.call.note('c', i);
          else tally.cast.note('c', i);
        }
        return tally.call.report();
      });
      assert.deepEqual(report, { last: { c: 300 }, faults: [] });
      const [, token] = await tally.call.who();
      await assert.rejects(tally.call.crash(), { reason: 'killed' });
      assert.ok((await tally.call.who())[1] > token);
      await supervisor.stop();
      await assert.rejects(tally.withTimeout(30).call.who(), { name: 'TimedOut' });
    });
  });

  /** The same pool on each node. */
  const poolsNamed = (name, more) =>
    Promise.all(
      [a, b, c].map((node) =>
        on(node, () => serverPool((key, token) => new Keyed(key, token), { name, global: true, ...more })),
      ),
    );

  describe('a global pool', () => {
    test('has one server for each key, whichever nodes ask at once', async () => {
      const pools = await poolsNamed('shared');
      const keys = ['x', 'y', 'z'];
      const use = async (pool, sender, key) => {
        const server = pool.get(key).withTimeout(LONG);
        for (let i = 1; i < 20; i++) server.cast.note(sender, i);
        await server.call.note(sender, 20);
      };
      await Promise.all(pools.flatMap((pool, index) => keys.map((key) => use(pool, `p${index}`, key))));
      for (const key of keys) {
        const server = pools[0].get(key).withTimeout(LONG);
        assert.deepEqual(await server.call.report(), { last: { p0: 20, p1: 20, p2: 20 }, faults: [] });
        assert.equal((await server.call.who())[0], key);
        await assert.rejects(server.call.refuse(), Refusal);
      }

      const [first, second] = pools.map((pool) => pool.get('x').withTimeout(LONG));
      const [, token] = await first.call.who();
      const [crashed, behind] = [first.call.crash(), first.call.who()];
      await assert.rejects(crashed, { reason: 'killed' });
      assert.ok((await behind)[1] > token);
      assert.deepEqual(await second.call.who(), await behind);
      for (const pool of pools) await pool.stop();
      for (const key of keys) (await find(`shared/${key}`)).kill();
    });

    test('stops a server that is idle, and loses no call to that', async () => {
      const pools = await poolsNamed('brief', { idle: 3, maxRestarts: 0 });
      const tokens = new Set();
      for (let i = 0; tokens.size < 6; i++) {
        tokens.add((await pools[i % 3].get('key').withTimeout(LONG).call.who())[1]);
        await sleep(i % 7);
      }
      await until(async () => (await find('brief/key')) === undefined);
      for (const pool of pools) await pool.stop();
    });
  });

  describe('leave', () => {
    test('drains a node: pids, names, ties, calls and pools outlive it, even for a node that joins later', async () => {
      const pools = await poolsNamed('kept');
      const keyed = pools[0].get('key').withTimeout(LONG);
      await pools[1].get('key').withTimeout(LONG).call.note('caller', 1);
      const [server, plain, supervisor] = await on(b, async () => [
        await startServer(() => new Tally(), { name: 'named', global: true }),
        spawn(async (it) => {
          const question = await it.receive();
          parent.send('taken');
          await it.receive();
          question.reply(where());
        }),
        await supervise({ children: [{ id: 'child', start: () => spawn((it) => answerWhere(it)) }] }),
      ]);
      const pinned = spawn((it) => answerWhere(it), { on: b, pinned: true });
      const pending = plain.ask();
      await me.receive();
      const [{ pid: child }] = await supervisor.children();
      for (const pid of [server.pid, plain, child, pinned]) me.monitor(pid);
      const load = spawn(
        async (it) => {
          const named = serverNamed('named').withTimeout(LONG);
          let count = 0;
          while (it.tryReceive() === undefined) {
            named.cast.note('c', ++count);
            await named.call.note('c', ++count);
          }
          return count;
        },
        { on: c },
      );
      await until(async () => (await server.withTimeout(LONG).call.report()).last.c > 0);

      programs[0].child.stdin.end();
      assert.equal(await programs[0].ended, 0);
      assert.equal(programs[0].output, 'joined');
      const down = await me.receive();
      assert.ok(down instanceof Down && down.from === pinned && down.reason === 'noconnection');
      load.send('stop');
      const report = { last: { c: await load.join() }, faults: [] };
      assert.deepEqual(await server.withTimeout(LONG).call.report(), report);
      assert.equal(await keyed.call.note('caller', 2), 2);
      assert.deepEqual(await keyed.call.report(), { last: { caller: 2 }, faults: [] });
      assert.deepEqual(await supervisor.children(), [{ id: 'child', pid: child, restarts: 0 }]);
      assert.equal(me.tryReceive(), undefined);
      const sibling = await supervisor.startChild({ id: 'sibling', start: () => spawn((it) => answerWhere(it)) });
      assert.equal(await child.ask(), await sibling.ask());

      programs.push(await startNode({ ...options, name: 'b' }));
      await cluster.peers({ atLeast: 2 });
      const seen = await on(b, async () => [
        await serverNamed('named').withTimeout(LONG).call.report(),
        await server.withTimeout(LONG).call.report(),
      ]);
      assert.deepEqual(seen, [report, report]);
      plain.send('answer');
      assert.ok([process.pid, programs[1].pid].includes(await pending));
      for (const pid of [server.pid, supervisor.pid, pools[0].pid, pools[2].pid, await find('kept/key')]) pid.kill();
      for (let i = 0; i < 3; i++) await me.receive();
    });

    test('says what could not go, keeps what is linked to the main program, and ends the holders of names', async () => {
      const faults = [];
      cluster.on('fault', (error) => faults.push(error.message));
      const free = spawn((it) => answerWhere(it));
      const linked = spawn((it) => answerWhere(it), { link: true });
      const [stuck, named] = [undefined, 'stuck'].map((name) =>
        spawn(async (it) => {
          const jobs = chan();
          try {
            if (name) await it.registerGlobal(name);
            await answerWhere(it);
          } finally {
            jobs.close();
          }
        }),
      );
      await Promise.all([free, linked, stuck, named].map((pid) => pid.ask()));
      const { moved, stranded } = await cluster.leave({ timeout: 60_000 });
      assert.equal(moved, 1);
      assert.deepEqual(new Set(stranded.map(({ pid }) => pid)), new Set([stuck, named]));
      assert.match(stranded[0].error.message, /is a Channel/);
      assert.equal(faults.length, 2);
      await assert.rejects(named.join(), { reason: /^(shutdown|killed)$/ });
      await assert.rejects(free.join(), { reason: 'noconnection' });
      assert.deepEqual([await linked.ask(), await stuck.ask()], [process.pid, process.pid]);
      for (const pid of [linked, stuck]) pid.send('end');
    });
  });
});
