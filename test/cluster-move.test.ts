// Running processes that move between three nodes, of which this program is the first.
import assert from 'node:assert/strict';
import { after as afterAll, describe, test } from 'node:test';
import { Down, Exit, go, isolate, Question, self, sleep, spawn, stats, TimedOut } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { Refusal, serverNamed, serverPool, startServer, supervise } from 'heddle/otp';
import { testRefusals } from './cluster/move-refusals.ts';
import { testWhatItKeeps } from './cluster/move-state.ts';
import { PATIENT, startBroker, startNode, withNats } from './support/cluster.ts';
import { answerWhere, Tally, until, where } from './support/moving.ts';
import { folderWith } from './support/run.ts';

const LONG = 3_600_000;

describe('move', { ...withNats, timeout: 240_000 }, async () => {
  const broker = await startBroker();
  const options = { servers: broker.servers, cluster: 'test', ...PATIENT };
  const [cluster, ...programs] = await Promise.all([
    joinCluster({ ...options, name: 'a' }),
    ...['b', 'c'].map((name) => startNode({ ...options, name }, { threads: 2 })),
  ]);
  const [a, b, c] = [cluster.node, ...(await cluster.peers({ atLeast: 2 }))];
  const [onA, onB, onC] = [process.pid, ...programs.map(({ pid }) => pid)];
  const move = (pid, to) => cluster.move(pid, to, { timeout: 60_000 });
  const tour = async (pid) => {
    for (const node of [b, c, a, c]) await move(pid, node);
  };
  const me = self();
  const parent = me.pid;
  afterAll(async () => {
    await cluster.leave({ drain: false });
    await Promise.all([broker, ...programs].map((each) => each.kill()));
    assert.deepEqual(
      programs.map(({ output }) => output),
      ['joined', 'joined'],
    );
  });

  const trio = { cluster, a, b, c, onA, onB, onC, move, tour, me, parent };
  testWhatItKeeps(trio);
  testRefusals(trio);

  describe('ties', () => {
    const everywhere = (body) => [a, b, c].map((on) => spawn(body, { on }));

    test('links and monitors on it fire once, on every node', async () => {
      const listeners = everywhere(async (it) => {
        it.trapExits = true;
        const [target] = await it.receive();
        it.link(target);
        it.monitor(target);
        await target.ask();
        parent.send('tied');
        const heard = [await it.receive(), await it.receive()];
        await sleep(20);
        return [
          heard.map((mail) => `${mail.constructor.name} ${mail.from === target} ${mail.reason}`).sort(),
          it.tryReceive(),
        ];
      });
      const target = spawn((it) => answerWhere(it));
      for (const listener of listeners) listener.send([target]);
      for (const _ of listeners) await me.receive();
      await tour(target);
      await move(listeners[0], c);
      target.exit('shutdown');
      for (const listener of listeners)
        assert.deepEqual(await listener.join(), [['Down true shutdown', 'Exit true shutdown'], undefined]);
    });

    test('its own links and monitors fire once, and it still traps exits', async () => {
      const others = everywhere((it) => answerWhere(it));
      const pid = spawn(async (it) => {
        it.trapExits = true;
        const monitors = others.map((other) => it.monitor(other));
        const cancelled = it.monitor(others[0]);
        for (const other of others) it.link(other);
        await Promise.all(others.map((other) => other.ask()));
        parent.send('tied');
        await it.receive({ match: (mail) => mail === 'cancel' });
        cancelled.cancel();
        parent.send('cancelled');
        const heard = [];
        while (heard.length < 6) {
          const mail = await it.receive();
          const index = mail instanceof Down ? monitors.indexOf(mail.monitor) : others.indexOf(mail.from);
          heard.push(`${mail instanceof Exit ? 'exit' : 'down'} ${index} ${mail.reason}`);
        }
        await sleep(20);
        return [heard.sort(), it.tryReceive()];
      });
      await me.receive();
      await tour(pid);
      pid.send('cancel');
      await me.receive();
      const moved = move(pid, b);
      for (const other of others.slice(1)) other.kill();
      await moved;
      others[0].kill();
      const expected = ['down', 'exit'].flatMap((kind) => [0, 1, 2].map((index) => `${kind} ${index} killed`));
      assert.deepEqual(await pid.join(), [expected, undefined]);
    });

    test('a kill that meets it on its way ends it', async () => {
      for (let delay = 0; delay < 8; delay++) {
        const pid = spawn((it) => answerWhere(it));
        const moved = move(pid, b).catch((error) => assert.equal(error.name, 'Exited'));
        await sleep(delay);
        pid.kill();
        await assert.rejects(pid.join(), { reason: 'killed' });
        await moved;
      }
    });
  });

  describe('calls', () => {
    test('those that it has taken, or has yet to, are answered from its next node', async () => {
      const pid = spawn(async (it) => {
        const taken = [await it.receive(), await it.receive(), await it.receive()];
        parent.send('taken');
        await it.receive({ match: (mail) => mail === 'answer' });
        for (let i = 0; i < 3; i++) taken.push(await it.receive());
        for (const question of taken) question.reply([question.message, where()]);
      });
      const ask = (word) => [a, b, c].map((on) => isolate(() => pid.ask(word), { on }));
      const first = ask('first');
      await me.receive();
      const second = ask('second');
      await tour(pid);
      pid.send('answer');
      assert.deepEqual(await Promise.all([...first, ...second]), [
        ...Array(3).fill(['first', onC]),
        ...Array(3).fill(['second', onC]),
      ]);
    });

    test('those that it has not read fail as unread when it ends', async () => {
      const pid = spawn((it) => it.receive({ match: (mail) => mail === 'end' }));
      const asked = assert.rejects(pid.ask('ignored'), { reason: 'normal', unread: true });
      await tour(pid);
      pid.send('end');
      await asked;
    });

    test('those that it has made get their answers and errors', async () => {
      const pid = spawn(async () => {
        const asked = go(() => Promise.allSettled([parent.ask('one'), parent.ask('two', LONG)]));
        const answer = await parent.ask('three');
        return [answer, ...(await asked).map(({ value, reason }) => value ?? reason.message)];
      });
      const questions = [await me.receive(), await me.receive(), await me.receive()];
      await tour(pid);
      for (const question of questions) {
        if (question.message === 'two') question.reject(new Error('no'));
        else question.reply(question.message.toUpperCase());
      }
      assert.deepEqual(await pid.join(), ['THREE', 'ONE', 'no']);
    });
  });

  describe('order', () => {
    async function tallier(it) {
      const tally = new Tally();
      for await (const mail of it) {
        if (!(mail instanceof Question)) tally.note(...mail);
        else mail.reply(mail.message === undefined ? tally.report() : tally.note(...mail.message));
      }
    }

    /** Returns how many it has sent. */
    async function sender(it, name, receivers) {
      let count = 0;
      while (it.tryReceive() === undefined) {
        for (let i = 0; i < 20; i++) {
          count++;
          for (const receiver of receivers) receiver.send([name, count]);
        }
        count++;
        for (const receiver of receivers) assert.equal(await receiver.ask([name, count]), count);
      }
      return count;
    }

    test('holds from every node, while senders and receivers all move at once', async () => {
      const nodes = [a, b, c];
      const receivers = [a, b].map((on) => spawn((it) => tallier(it), { on }));
      const senders = nodes.map((on) => spawn((it) => sender(it, on.name, receivers), { on }));
      const flooders = nodes.map((on) =>
        spawn(
          async (it) => {
            let count = 0;
            for (; it.tryReceive() === undefined; await sleep(0.2)) {
              count++;
              for (const receiver of receivers) receiver.send([`flood ${on.name}`, count]);
            }
            for (const receiver of receivers) await receiver.ask();
            return count;
          },
          { on },
        ),
      );
      const rounds = Number(process.env.MOVES ?? 10);
      const wander = async (pid) => {
        for (let i = 0; i < rounds; i++) await move(pid, nodes[Math.floor(Math.random() * 3)]);
      };
      await Promise.all([...receivers, ...senders, ...flooders, receivers[0]].map(wander));
      for (const pid of [...senders, ...flooders]) pid.send('stop');
      const counts = await Promise.all([...senders, ...flooders].map((pid) => pid.join()));
      const names = ['a', 'b', 'c', 'flood a', 'flood b', 'flood c'];
      const last = Object.fromEntries(names.map((name, index) => [name, counts[index]]));
      for (const receiver of receivers) {
        assert.deepEqual(await receiver.ask(), { last, faults: [] });
        receiver.kill();
      }
    });
  });

  describe('with a node that', () => {
    /** It leaves in the end. One that was killed would hold up every move until it was found dead. */
    async function visitor(more) {
      const node = await startNode({ ...options, ...more });
      async function leave() {
        node.child.stdin.end();
        await node.ended;
      }
      return { ...node, [Symbol.asyncDispose]: leave };
    }

    /** Sends the numbers from 1 until it is told to stop, and returns the last. */
    async function count(it, receiver) {
      let sent = 0;
      for (; sent < 50 || it.tryReceive() === undefined; await sleep(0.5)) receiver.send(++sent);
      return receiver.ask(sent);
    }

    async function expectCount(it) {
      for (let next = 1; ; next++) {
        const mail = await it.receive();
        if (mail instanceof Question) return mail.reply([mail.message === next - 1, where()]);
        assert.equal(mail, next);
      }
    }

    test('does not answer, the move fails after the process has stopped, and nothing is lost', async () => {
      const pid = spawn((it) => expectCount(it));
      await tour(pid);
      await move(pid, a);
      const sender = spawn((it) => count(it, pid), { on: b });
      for (const silent of programs) {
        silent.pause();
        await assert.rejects(cluster.move(pid, b, { timeout: 150 }), TimedOut).finally(silent.resume);
      }
      sender.send('stop');
      assert.deepEqual(await sender.join(), [true, onA]);
    });

    test('has the old address and no connection, its messages keep their order', async () => {
      await using late = await visitor({ name: 'late' });
      const pid = spawn((it) => expectCount(it));
      await until(() => isolate(() => isolate(() => true, { on: { name: 'late' } }), { on: b }).catch(() => false));
      // Only b talks to it.
      const agent = spawn(
        async (it) => {
          const sender = spawn(
            async (own) => {
              (await own.receive()).reply();
              const receiver = await own.receive();
              return [await count(own, receiver), await receiver.join()];
            },
            { on: { name: 'late' } },
          );
          await sender.ask();
          (await it.receive()).reply();
          const question = await it.receive();
          sender.send(question.message);
          sender.send('stop');
          question.reply();
          return sender.join();
        },
        { on: b },
      );
      await agent.ask();
      late.pause();
      await agent.ask(pid);
      await move(pid, c).finally(late.resume);
      assert.deepEqual(await agent.join(), [[true, onC], undefined]);
    });

    test('lacks the code, the error says so, and the process goes on where it was', async () => {
      await using _bare = await visitor({ name: 'bare', root: folderWith({}) });
      await until(async () => (await cluster.peers()).some(({ name }) => name === 'bare'));
      const pid = spawn((it) => answerWhere(it));
      await assert.rejects(move(pid, { name: 'bare' }), { name: 'CodeMismatch', message: /"bare" has no module/ });
      assert.equal(await pid.ask(), onA);
      pid.kill();
    });
  });

  describe('heddle/otp', () => {
    test("a supervisor's old restarts pass on a node whose clock began later", async () => {
      const start = () => spawn((it) => answerWhere(it));
      const supervisor = await supervise({ maxRestarts: 1, within: 20, children: [{ id: 'child', start }] });
      for (const restarts of [1, 2]) {
        (await supervisor.children())[0].pid.kill();
        await until(async () => (await supervisor.children())[0].restarts === restarts);
        await move(supervisor.pid, b);
        await sleep(25);
      }
      await supervisor.stop();
    });

    test('a pool moves, keeps its servers, and starts new ones where it is', async () => {
      const pool = await serverPool(() => new Tally());
      const server = pool.get('key').withTimeout(LONG);
      await server.call.note('caller', 1);
      await move(pool.pid, b);
      assert.deepEqual([await server.call.note('caller', 2), await server.call.where()], [2, onA]);
      assert.equal(await pool.get('new').withTimeout(LONG).call.where(), onB);
      await pool.stop();
    });

    test('a server moves with calls under way, and its supervisor restarts it', async () => {
      class Counter extends Tally {
        async slowly(number) {
          await sleep(2);
          return this.note('caller', number);
        }
        refuse() {
          throw new Refusal('no');
        }
      }
      const supervisor = await supervise({
        children: [{ id: 'counter', start: () => startServer(() => new Counter(), { name: 'counter' }) }],
      });
      const [{ pid }] = await supervisor.children();
      const counter = serverNamed('counter').withTimeout(LONG);
      const numbers = Array.from({ length: 40 }, (_, index) => index + 1);
      const calls = Promise.all(numbers.map((number) => counter.call.slowly(number)));
      await tour(pid);
      assert.deepEqual(await calls, numbers);
      await assert.rejects(counter.call.refuse(), Refusal);
      assert.deepEqual(
        [await counter.call.where(), await counter.call.report()],
        [onC, { last: { caller: 40 }, faults: [] }],
      );

      await move(supervisor.pid, b);
      pid.kill();
      await until(async () => (await supervisor.children())[0].restarts === 1);
      assert.equal(await isolate(() => serverNamed('counter').call.where(), { on: b }), onB);
      await supervisor.stop();
    });
  });

  test('bad arguments, a dead process and an unknown node are errors', async () => {
    const pid = spawn((it) => answerWhere(it));
    await assert.rejects(cluster.move({}, b), /Expected a Pid/);
    await assert.rejects(cluster.move(pid, 'b'), /Expected a node/);
    await assert.rejects(cluster.move(pid, b, { timeout: 'soon' }), TypeError);
    await assert.rejects(cluster.move(pid, { name: 'z' }), { reason: 'noconnection', message: /no node "z" is up/ });
    pid.send('end');
    await pid.join();
    await assert.rejects(cluster.move(pid, b), { reason: 'noproc' });
  });

  test('no task or process is left behind on any node', async () => {
    // The main program is a process, and so is the one that counts.
    const count = () => [stats().processes, stats().tasks].join();
    const counts = async () => [count(), await isolate(count, { on: b }), await isolate(count, { on: c })].join(' ');
    for (let tries = 0; tries < 500 && (await counts()) !== '1,0 2,1 2,1'; tries++) await sleep(10);
    assert.equal(await counts(), '1,0 2,1 2,1');
  });
});
