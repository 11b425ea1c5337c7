// Processes across three nodes, of which this program is the first. The others have not loaded this file.
import assert from 'node:assert/strict';
import { after, describe, test } from 'node:test';
import {
  Binary,
  Cancelled,
  chan,
  Down,
  Exit,
  freeze,
  go,
  IsolationError,
  isolate,
  Mutex,
  parallelMap,
  perThread,
  Question,
  self,
  sleep,
  spawn,
  Table,
  taskLocal,
} from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { Refusal, startServer, supervise } from 'heddle/otp';
import { marked } from 'marked';
import { PATIENT, startAgent, startBroker, startNode, withNats } from './support/cluster.ts';
import { forEver, reasonOf, until } from './support/processes.ts';

class Point {
  #x: number;
  constructor(x: number) {
    this.#x = x;
  }
  get x() {
    return this.#x;
  }
}
const STATES = freeze({ idle: {}, busy: {} });
const user = taskLocal<string>();
const whereMade = perThread(() => process.pid);
let written = 1;
const write = () => written++;

describe('three nodes', { ...withNats, timeout: 120_000 }, async () => {
  const broker = await startBroker({ config: 'max_payload: 64KB' });
  const options = { servers: broker.servers, cluster: 'test', ...PATIENT };
  const [cluster, ...programs] = await Promise.all([
    joinCluster({ ...options, name: 'a' }),
    ...['b', 'c'].map((name) => startNode({ ...options, name })),
  ]);
  const faults = [];
  cluster.on('fault', (error) => faults.push(error));
  const [b, c] = await cluster.peers({ atLeast: 2 });
  const [onB, onC] = [startAgent(b), startAgent(c)];
  after(async () => {
    await cluster.leave();
    await Promise.all([broker, ...programs].map((each) => each.kill()));
    assert.deepEqual([faults, ...programs.map(({ output }) => output)], [[], 'joined', 'joined']);
  });

  test('a closure runs on the node that is named', async () => {
    assert.deepEqual([cluster.node.name, b.name, c.name], ['a', 'b', 'c']);
    const n = 20;
    assert.deepEqual(await spawn(() => [process.pid, n + 1], { on: b }).join(), [programs[0].pid, 21]);
    assert.equal(await isolate(() => process.pid, { on: c }), programs[1].pid);
    assert.equal(await isolate(() => process.pid, { on: cluster.node }), process.pid);
    assert.equal(await onB.ask(() => isolate(() => process.pid, { on: c })), programs[1].pid);
    assert.equal(await reasonOf(spawn(() => {}, { on: { name: 'absent' } })), 'noconnection');
    await assert.rejects(cluster.peers({ atLeast: 3, timeout: 1 }), /^TimedOut: Only 2 of 3 other nodes/);
  });

  test("packages, modules' data, task-locals and per-thread values go with the body", async () => {
    write();
    const body = () => [marked.parse('*a*'), written, user.get(), whereMade()];
    const result = await user.run('ada', () => isolate(body, { on: b }));
    assert.deepEqual(result, ['<p><em>a</em></p>\n', 2, 'ada', programs[0].pid]);
    const { parse } = marked;
    assert.equal(await isolate(() => parse('b'), { on: c }), '<p>b</p>\n');
  });

  test('a value comes back as the copy that a local process would give', async () => {
    const cycle = {
      list: [1.5, 2n, -0],
      when: new Date(5),
      pattern: /a/g,
      url: new URL('http://a/'),
      wide: 'λ'.repeat(300),
    };
    cycle.self = cycle;
    const rows = Array.from({ length: 30 }, (_, id) => ({ id, name: `é${id}`, tags: new Set([id]), at: 2 ** 40 }));
    const values = [
      cycle,
      rows,
      new Map([[1, Float64Array.of(1, 2)]]),
      Buffer.from('ab'),
      'x'.repeat(999),
      7,
      undefined,
    ];
    for (const value of values) assert.deepEqual(await onB.ask(() => onC.ask(() => value)), value);
    const binary = Binary.from('y'.repeat(100));
    assert.equal(String(await onB.ask(() => binary)), 'y'.repeat(100));
  });

  test("a class and a module's constant are themselves, by whatever way they come", async () => {
    class Local {}
    const values = [new Point(3), new Local(), STATES.idle];
    const check = ([point, local, state]) =>
      point instanceof Point && point.x === 3 && local instanceof Local && state === STATES.idle;
    assert.equal(await onC.ask(() => check(values)), true);
    assert.equal(await onB.ask(() => onC.ask(() => check(values))), true);
    assert.equal(check(await onB.ask(() => onC.ask(() => values))), true);
  });

  test('an error keeps its class, fields and stack, and a crash reaches whoever joins', async () => {
    const crash = () => {
      throw Object.assign(new RangeError('far'), { field: 1 });
    };
    const expected = { name: 'RangeError', message: 'far', field: 1, stack: /cluster\.test\.ts:\d+/ };
    await assert.rejects(isolate(crash, { on: b }), expected);
    await assert.rejects(spawn(crash, { on: b }).join(), expected);
  });

  test('what cannot leave a machine is refused at the sender', async () => {
    for (const bound of [chan(), new Mutex(), new Table(), new SharedArrayBuffer(4), go(() => {})]) {
      const refusal = (error) =>
        error instanceof IsolationError && /cannot leave its operating-system/.test(error.message);
      assert.throws(() => spawn(() => bound, { on: b }), refusal);
      assert.throws(() => onB.send({ bound }), refusal);
      assert.throws(() => onB.send(freeze([bound])), refusal);
    }
    await assert.rejects(
      isolate(() => chan(), { on: b }),
      IsolationError,
    );
    await assert.rejects(
      onB.ask(() => new Table()),
      IsolationError,
    );
    assert.throws(() => spawn(() => {}, { on: b, mailbox: 1 }), /another node takes no "mailbox" option/);
  });

  test('a pid is the same pid by whatever way it comes, also after its end', async () => {
    const me = self().pid;
    const far = await onB.ask(() => spawn(forEver, { on: c }));
    const pids = [me, onB, onC, far];
    const areBack = async () => (await onB.ask(() => onC.ask(() => pids))).every((pid, index) => pid === pids[index]);
    assert.ok(await areBack());
    far.kill();
    assert.equal(await reasonOf(far), 'killed');
    assert.ok(await areBack());
  });

  test('a message from a third node may overtake the spawn of its receiver', async () => {
    const ballast = new Uint8Array(2 ** 23);
    const late = spawn(async (me) => ballast.length + (await me.receive()), { on: b });
    await onC.ask(() => late.send(1));
    assert.equal(await late.join(), 2 ** 23 + 1);
  });

  test('messages of any size keep their order, and a Down comes after them', async () => {
    const me = self();
    const parent = me.pid;
    const sizeOf = (index) => (index % 1000 === 1 ? 300_000 : index % 7);
    const sender = spawn(
      async (it) => {
        await it.receive();
        for (let index = 0; index < 5000; index++) parent.send({ index, text: 'x'.repeat(sizeOf(index)) });
      },
      { on: b },
    );
    me.monitor(sender);
    sender.send('go');
    for (let index = 0; index < 5000; index++)
      assert.deepEqual(await me.receive(), { index, text: 'x'.repeat(sizeOf(index)) });
    const down = await me.receive();
    assert.deepEqual([down instanceof Down, down.from === sender, down.reason], [true, true, 'normal']);
  });

  test('small messages of all kinds, from several senders to several receivers, keep their order and values', async () => {
    const COUNT = 1000;
    const main = self().pid;
    const messageOf = (from, index) =>
      [
        { from, index, text: `é${index}` },
        { from, index, pid: main, half: index + 0.5 },
        [from, index, 'λ'],
        { from, index, when: new Date(index) },
      ][index % 100 < 90 ? index % 2 : index % 4];
    const receive = async (me) => {
      const next = [0, 0];
      let sum = 0;
      while (next[0] + next[1] < 2 * COUNT) {
        const mail = await me.receive();
        if (typeof mail === 'number') sum += mail;
        else {
          const from = mail.from ?? mail[0];
          assert.deepEqual(mail, messageOf(from, next[from]++));
          assert.equal(mail.pid ?? main, main);
        }
      }
      return sum;
    };
    const receivers = [b, b, c].map((on) => spawn(receive, { on }));
    const sendAll = (from) => {
      for (let index = 0; index < COUNT; index += 50) {
        for (const receiver of receivers) {
          receiver.send(-index);
          for (let next = index; next < index + 50; next++) receiver.send(messageOf(from, next));
        }
      }
    };
    spawn(() => sendAll(0));
    sendAll(1);
    const sum = -COUNT * (COUNT / 50 - 1);
    assert.deepEqual(await Promise.all(receivers.map((pid) => pid.join())), [sum, sum, sum]);
  });

  test('objects that are used as dictionaries do not wear out a connection', async () => {
    for (let shape = 0; shape < 50; shape++) {
      const dictionary = { [String(shape).padEnd(100_000, 'k')]: shape };
      const rows = Array.from({ length: 10 }, () => ({ ...dictionary }));
      assert.equal(await onC.ask(() => rows.length), 10);
    }
  });

  test('links, monitors and exit signals work between nodes that a third has introduced', async () => {
    const target = spawn(forEver, { on: c });
    const watcher = spawn(
      async (me) => {
        me.trapExits = true;
        me.link(target);
        me.monitor(target);
        target.exit(new Error('told to'));
        const notices = [await me.receive(), await me.receive()];
        return notices.map((notice) => [notice instanceof Exit, notice.from === target, notice.reason.message]);
      },
      { on: b },
    );
    assert.deepEqual(await watcher.join(), [
      [true, true, 'told to'],
      [false, true, 'told to'],
    ]);

    const parent = spawn(
      async (me) => {
        const child = spawn(forEver, { on: c, link: true });
        (await me.receive()).reply(child);
        await forEver();
      },
      { on: b },
    );
    const child = await parent.ask('child');
    await onC.ask(() => child);
    const reason = reasonOf(child);
    await onC.ask(() => {});
    parent.exit('shutdown');
    assert.equal(await reason, 'shutdown');
  });

  test('a timeout, a cancellation and a kill end a process that spins on another node', async () => {
    const spin = () => {
      for (;;);
    };
    await assert.rejects(isolate(spin, { on: b, timeout: 10 }), { reason: 'timeout' });
    const task = isolate(spin, { on: b });
    task.cancel('enough');
    await assert.rejects(task, Cancelled);
    const pid = spawn(spin, { on: b });
    await onC.ask(() => pid.kill());
    assert.equal(await reasonOf(pid), 'killed');
  });

  test('a supervisor restarts a server on another node, which a third node calls', async () => {
    class Counter {
      count = 0;
      add(amount) {
        if (amount < 0) throw new Refusal('negative');
        this.count += amount;
        return [this.count, process.pid];
      }
    }
    const me = self();
    const parent = me.pid;
    const start = async () => {
      const server = await startServer(() => new Counter(), { on: b });
      parent.send(server);
      return server;
    };
    const supervisor = await supervise({ children: [{ id: 'counter', start }] });
    const first = await me.receive();
    first.cast.add(1);
    assert.deepEqual(await first.call.add(2), [3, programs[0].pid]);
    assert.deepEqual(await onC.ask(() => first.call.add(3)), [6, programs[0].pid]);
    await assert.rejects(first.call.add(-1), Refusal);
    first.pid.kill();
    const second = await me.receive();
    assert.deepEqual(await onC.ask(() => second.call.add(1)), [1, programs[0].pid]);
    await supervisor.stop();
    assert.equal(await reasonOf(second.pid), 'shutdown');
  });

  test('parallelMap runs on another node', async () => {
    const items = Array.from({ length: 500 }, (_, index) => index);
    const results = await parallelMap(items, (item) => [item * 2, process.pid], { on: c });
    assert.deepEqual(
      results,
      items.map((item) => [item * 2, programs[1].pid]),
    );
  });

  test('a sender is held back while its receiver takes nothing, and loses nothing', async () => {
    const TOTAL = 3000;
    const text = 'x'.repeat(10_000);
    const counter = spawn(
      async (me) => {
        let count = 0;
        for await (const mail of me) {
          if (mail instanceof Question) mail.reply(count);
          else if (mail.index === count) count++;
        }
      },
      { on: b },
    );
    await counter.ask('count');
    const sent = new Int32Array(new SharedArrayBuffer(4));
    programs[0].pause();
    const sender = spawn(() => {
      for (let index = 0; index < TOTAL; index++, Atomics.add(sent, 0, 1)) counter.send({ index, text });
      return counter.ask('count');
    });
    try {
      await until(() => Atomics.load(sent, 0) > 50);
      await sleep(200);
      assert.ok(Atomics.load(sent, 0) < TOTAL / 3, `${sent[0]} were sent`);
    } finally {
      programs[0].resume();
    }
    assert.equal(await sender.join(), TOTAL);
  });

  test('nothing is lost or repeated when the broker restarts', async () => {
    const sum = spawn(
      async (me) => {
        const seen = [];
        for await (const mail of me) if (seen.push(mail) === 200) return seen;
      },
      { on: b },
    );
    await broker.kill();
    await sleep(150);
    // It is split while the client knows no limit.
    const text = 'x'.repeat(200_000);
    const length = onC.ask(() => text.length);
    await sleep(10);
    const restart = broker.start();
    const sent = Array.from({ length: 200 }, (_, index) => index);
    for (const index of sent) {
      sum.send(index);
      if (index % 10 === 0) await sleep(1);
    }
    await restart;
    assert.deepEqual([await sum.join(), await length], [sent, 200_000]);
  });

  test('a node that leaves is down at once, and a pid that came by way of it still works', async () => {
    const far = await onB.ask(() => spawn(async (me) => (await me.receive()) + 1, { on: c }));
    const down = new Promise((resolve) => cluster.once('down', resolve));
    programs[0].child.stdin.end();
    assert.equal(await down, b);
    assert.deepEqual([await programs[0].ended, await reasonOf(onB), await cluster.peers()], [0, 'noconnection', [c]]);
    far.send(1);
    assert.equal(await far.join(), 2);
  });
});
