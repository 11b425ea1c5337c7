// A process on a subprocess is copied to, signalled and ended as any other is.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  Binary,
  Cancelled,
  chan,
  Down,
  Exit,
  Exited,
  fairGroup,
  freeze,
  IsolationError,
  isolate,
  Mutex,
  perThread,
  Question,
  registered,
  self,
  spawn,
  Table,
  TimedOut,
  taskLocal,
} from 'heddle';
import { Refusal, serverNamed, startServer, supervise } from 'heddle/otp';
import { forEver, reasonOf, testCleanly, testFromBothSides } from './support/processes.ts';
import { folderWith } from './support/run.ts';

const APART = freeze({ on: 'subprocess' });
const FIFO = join(folderWith({}), 'fifo');
execFileSync('mkfifo', [FIFO]);
/** Heddle has no hand-off for this call, as for an addon's. It waits for a writer that never comes. */
const blockNatively = () => readFileSync(FIFO);
const isRunning = (id) => {
  try {
    return process.kill(id, 0);
  } catch {
    return false;
  }
};

/** Answers each question with the result of calling it. */
const startAgent = (options = APART) =>
  spawn(async (me) => {
    for (;;) {
      const question = await me.receive({ match: (mail) => mail instanceof Question });
      try {
        question.reply(await question.message(me));
      } catch (error) {
        question.reject(error);
      }
    }
  }, options);

async function withAgent(body) {
  const agent = startAgent();
  try {
    await body(agent);
  } finally {
    agent.kill();
    await reasonOf(agent);
  }
}

class Account {
  #balance;
  constructor(balance) {
    this.#balance = balance;
  }
  doubled() {
    return new Account(2 * this.#balance);
  }
  get balance() {
    return this.#balance;
  }
}
class Overdrawn extends RangeError {}
const RATES = freeze({ euro: 2, all: new Map([['euro', 2]]) });
const inEuros = (amount) => amount * RATES.euro;
const tenant = taskLocal();
const scratch = perThread(() => ({ owner: process.pid }));
const prices = new Table();
const priceOf = (key) => prices.get(key);

testFromBothSides('closures, classes, module values, task-locals and per-thread values go with the body', async () => {
  const account = new Account(21);
  const body = () => [account.doubled(), inEuros(3), RATES, tenant.get(), scratch().owner, process.pid];
  const [doubled, euros, rates, local, owner, id] = await tenant.run('acme', () => isolate(body, APART));
  assert.ok(doubled instanceof Account);
  assert.deepEqual([doubled.balance, euros, local, owner], [42, 6, 'acme', id]);
  assert.equal(rates, RATES);
  assert.notEqual(id, process.pid);
  assert.equal(isRunning(id), false);
});

testCleanly('a value comes back as the copy that a local process would give', () =>
  withAgent(async (agent) => {
    const cycle = { list: [1.5, -0, 2n ** 70n, 'é世\ud800', Symbol.for('s'), new Date(5), /a/g, Buffer.from('abc')] };
    cycle.self = cycle;
    const rows = Array.from({ length: 50 }, (_, id) => ({ id, half: id / 2 }));
    let chain = freeze({ next: null });
    const local = startAgent({});
    for (let i = 0; i < 300; i++) {
      const link = freeze({ next: chain });
      chain = link;
      await local.ask(() => link.next === null);
    }
    local.kill();
    for (const value of [cycle, rows, chain, new Float64Array(2 ** 20).fill(0.5), 'x'.repeat(3e6), undefined, 7])
      assert.deepEqual(await agent.ask(() => value), value);
    const binary = Binary.from('0123456789'.repeat(20)).slice(5, 150);
    const frozen = freeze({ binary });
    assert.equal(String((await agent.ask(() => frozen)).binary), String(binary));
    assert.equal(await agent.ask(() => Object.isFrozen(frozen)), true);
  }),
);

testCleanly('an error keeps its class, fields and stack', async () => {
  const fail = () => {
    throw Object.assign(new Overdrawn('too much'), { by: 5, lock: new Mutex() });
  };
  const error = await isolate(fail, APART).catch((thrown) => thrown);
  assert.ok(error instanceof Overdrawn);
  assert.deepEqual([error.message, error.by, error.lock], ['too much', 5, 'Mutex {}']);
  assert.match(error.stack, /at fail .*subprocess\.test\.ts:\d+/);
});

testFromBothSides('what is bound to shared memory is refused at the sender', () =>
  withAgent(async (agent) => {
    const refusal = (path) => (error) =>
      error instanceof IsolationError &&
      error.message.includes(path) &&
      /cannot leave its operating/.test(error.message);
    const memory = new SharedArrayBuffer(4);
    for (const bound of [chan(), new Mutex(), prices, memory, new Int32Array(memory), freeze({ deep: [chan()] })]) {
      assert.throws(() => agent.send({ bound }), refusal('`value.bound`'));
      assert.throws(() => spawn(() => bound, APART), refusal('`bound`'));
      await assert.rejects(async () => await agent.ask([bound]), refusal('`value[0]`'));
    }
    assert.throws(() => spawn(() => priceOf('tea'), APART), refusal('`priceOf` → `prices` is a Table'));
    const parent = self().pid;
    await assert.rejects(
      agent.ask(() => parent.send(chan())),
      refusal('send this message'),
    );
    await assert.rejects(
      agent.ask(() => chan()),
      refusal('reply with this value'),
    );
    await assert.rejects(
      isolate(() => chan(), APART),
      refusal('result'),
    );
  }),
);

test('the rules for captures and options hold before anything starts', () => {
  let count = 0;
  assert.throws(() => spawn(() => count++, APART), /`count` is a variable that the process assigns/);
  assert.throws(() => spawn(() => 1, { ...APART, mailbox: 1 }), /takes no "mailbox"/);
  assert.throws(() => spawn(() => 1, { ...APART, group: fairGroup() }), /takes no "group"/);
});

testFromBothSides('a pid is itself when it comes back, also by way of a third node', () =>
  withAgent((first) =>
    withAgent(async (second) => {
      const parent = self().pid;
      const inner = await first.ask(() => startAgent({}));
      assert.equal(await first.ask(() => parent), parent);
      assert.equal(await first.ask((me) => me.pid), first);
      assert.equal(await first.ask((me) => me.pid === first), true);
      assert.equal(await second.ask(() => inner.ask((me) => me.pid === inner && second)), second);
      const nested = await second.ask(() => startAgent());
      assert.deepEqual(await nested.ask(() => first.ask(() => new Account(1).doubled().balance)), 2);
      first.kill();
      assert.deepEqual([await reasonOf(first), await reasonOf(inner)], ['killed', 'noconnection']);
    }),
  ),
);

testFromBothSides('messages and questions keep their order, and a Down comes after them', async () => {
  const me = self();
  const parent = me.pid;
  const echo = spawn(async (inner) => {
    for (let i = 0; i < 3000; i++) {
      const mail = await inner.receive();
      parent.send(mail instanceof Question ? mail.message : mail);
      mail.reply?.();
    }
  }, APART);
  me.monitor(echo);
  for (let i = 0; i < 3000; i++) {
    if (i % 500 === 499) await echo.ask(i);
    else echo.send(i);
  }
  for (let i = 0; i < 3000; i++) assert.equal(await me.receive(), i);
  const down = await me.receive();
  assert.ok(down instanceof Down && down.from === echo && down.reason === 'normal');
  me.monitor(echo);
  assert.equal((await me.receive()).reason, 'noproc');
});

testCleanly('links, monitors and exit signals work in both directions', () =>
  isolate(() =>
    withAgent(async (agent) => {
      const me = self();
      me.trapExits = true;
      const [linked, unlinked, watched] = [1, 2, 3].map(() => spawn(forEver));
      await agent.ask((inner) => {
        inner.trapExits = true;
        inner.link(linked);
        inner.link(unlinked);
        inner.unlink(unlinked);
        inner.monitor(watched);
      });
      for (const pid of [unlinked, linked, watched]) {
        pid.exit(new Overdrawn('why'));
        await reasonOf(pid);
      }
      const [exit, down] = await agent.ask(async (inner) => [await inner.receive(), await inner.receive()]);
      assert.ok(exit instanceof Exit && exit.from === linked && exit.linked && exit.reason instanceof Overdrawn);
      assert.ok(down instanceof Down && down.from === watched);
      agent.exit('shutdown');
      const trapped = await agent.ask((inner) => inner.receive());
      assert.deepEqual([trapped.from === me.pid, trapped.reason, trapped.linked], [true, 'shutdown', false]);

      const remote = await agent.ask(() => spawn(forEver));
      me.link(remote);
      remote.kill();
      assert.equal((await me.receive()).reason, 'killed');
      const follower = spawn(forEver);
      await agent.ask((inner) => inner.link(follower));
      agent.kill();
      assert.equal(await reasonOf(follower), 'killed');
    }),
  ),
);

testCleanly('it ends with a linked spawner, and runs its clean-up', async () => {
  const me = self();
  const parent = me.pid;
  const body = async (inner) => {
    try {
      parent.send(inner.pid);
      await forEver();
    } finally {
      parent.send('cleaned');
    }
  };
  const spawner = spawn(() => spawn(body, { ...APART, link: true }).join());
  const pid = await me.receive();
  spawner.exit('shutdown');
  assert.deepEqual([await reasonOf(pid), await me.receive()], ['shutdown', 'cleaned']);
});

testCleanly('a question times out, or is refused with whether it was read', async () => {
  const pid = spawn(async (me) => {
    await me.receive({ match: (mail) => mail.message === 'read' });
  }, APART);
  await assert.rejects(pid.ask('late', 1), TimedOut);
  const errors = await Promise.all(['skipped', 'read'].map((text) => pid.ask(text).catch((error) => error)));
  assert.deepEqual(
    errors.map(({ reason, unread }) => [reason, unread]),
    [
      ['normal', true],
      ['normal', false],
    ],
  );
});

testCleanly('a crash of the subprocess reaches links, monitors, askers and joiners, and names its cause', () =>
  isolate(async () => {
    const me = self();
    me.trapExits = true;
    for (const [crash, cause] of [
      [() => process.kill(process.pid, 'SIGKILL') && forEver(), { signal: 'SIGKILL', exitCode: null }],
      [() => process.abort(), { signal: 'SIGABRT', exitCode: null }],
      [() => process.exit(3), { signal: null, exitCode: 3 }],
    ]) {
      const agent = startAgent({ ...APART, link: true });
      me.monitor(agent);
      const errors = await Promise.all([agent.join(), agent.ask(crash)].map((wait) => wait.catch((error) => error)));
      assert.ok(errors.every((error) => error instanceof Exited));
      for (const { reason } of [...errors, await me.receive(), await me.receive()])
        assert.deepEqual({ ...reason }, cause);
    }
  }),
);

testCleanly('a kill, a timeout and a cancellation each end a subprocess that is stuck in native code', async () => {
  const me = self();
  const parent = me.pid;
  const stick = () => {
    parent.send(process.pid);
    blockNatively();
  };
  const killed = spawn(stick, APART);
  const id = await me.receive();
  killed.kill();
  assert.deepEqual([await reasonOf(killed), isRunning(id)], ['killed', false]);
  assert.equal(await reasonOf(spawn(blockNatively, { ...APART, timeout: 50, grace: 50 })), 'timeout');
  const task = isolate(stick, { ...APART, grace: 50 });
  await me.receive();
  task.cancel();
  await assert.rejects(task, Cancelled);
});

testCleanly('timeout, signal, cancel and maxHeap end it with the usual reasons', async () => {
  const task = isolate(forEver, APART);
  task.cancel('enough');
  await assert.rejects(task, (error) => error instanceof Cancelled && error.cause === 'enough');
  assert.equal(await reasonOf(spawn(forEver, { ...APART, signal: AbortSignal.timeout(1) })), 'shutdown');
  assert.equal(await reasonOf(spawn(forEver, { ...APART, timeout: 10 })), 'timeout');
  const grow = () => {
    for (const kept = []; ; ) kept.push(Array(1000).fill(kept.length));
  };
  assert.equal(await reasonOf(spawn(grow, { ...APART, maxHeap: 2 ** 24 })), 'heap_limit');
});

class Counter {
  #count = 0;
  next() {
    return [++this.#count, process.pid];
  }
  refuse() {
    throw new Refusal('no');
  }
}

testCleanly('a supervisor restarts a named server whose subprocess has died', async () => {
  const start = () => startServer(() => new Counter(), { ...APART, name: 'counter' });
  const supervisor = await supervise({ children: [{ id: 'counter', start }] });
  const counter = serverNamed('counter');
  await counter.call.next();
  await assert.rejects(counter.call.refuse(), Refusal);
  const [count, id] = await counter.call.next();
  assert.equal(count, 2);
  const ended = reasonOf(registered('counter'));
  // The test runner gives up at the first `beforeExit`, and an idle subprocess does not put that off.
  const timer = setTimeout(() => {}, 60_000);
  process.kill(id, 'SIGKILL');
  assert.equal((await ended).signal, 'SIGKILL');
  clearTimeout(timer);
  const [fresh, nextId] = await counter.call.next();
  assert.ok(fresh === 1 && nextId !== id);
  await supervisor.stop();
  assert.deepEqual([registered('counter'), isRunning(nextId)], [undefined, false]);
});

testCleanly('a bounded mailbox keeps its size after messages from a subprocess', async () => {
  const bounded = spawn(
    async (me) => {
      for (let i = 0; i < 5; i++) await me.receive();
      me.pid.send(1);
      assert.throws(() => me.pid.send(2), RangeError);
    },
    { mailbox: 1 },
  );
  await isolate(() => {
    for (let i = 0; i < 5; i++) bounded.send(i);
  }, APART);
  await bounded.join();
});
