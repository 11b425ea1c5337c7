import assert from 'node:assert/strict';
import {
  Cancelled,
  chan,
  currentThread,
  Down,
  Exit,
  go,
  IsolationError,
  isolate,
  Question,
  registered,
  self,
  sleep,
  spawn,
  stats,
  TimedOut,
  taskLocal,
  whereis,
} from 'heddle';
import { forEver, moveOff, reasonOf, started, testCleanly, testFromBothSides, until } from './support/processes.ts';
import { spin } from './support/threads.ts';

const upTo = (count: number) => Array.from({ length: count }, (_, index) => index);

async function take(me, count: number) {
  const messages = [];
  while (messages.length < count) messages.push(await me.receive());
  return messages;
}

testFromBothSides('a process works on a copy, off the main thread, and join gives a copy however late', async () => {
  const data = { list: [1] };
  const pid = spawn((me) => {
    data.list.push(2);
    return { list: data.list, thread: currentThread(), isSelf: me === self(), pid: me.pid };
  });
  const first = await pid.join();
  await sleep(5);
  const second = await pid.join();
  assert.deepEqual([data.list, first.list, second.list, first.isSelf], [[1], [1, 2], [1, 2], true]);
  assert.ok(first.list !== second.list && first.pid === pid && first.thread !== 0);
});

testFromBothSides('isolate gives the result or throws the error', async () => {
  assert.equal(await isolate(async () => (await sleep(1)) ?? 7), 7);
  await assert.rejects(
    isolate(() => JSON.parse('{')),
    SyntaxError,
  );
  await assert.rejects(
    isolate(() => new WeakMap()),
    IsolationError,
  );
});

testFromBothSides('isolate gives its result even if first awaited while its other tasks clean up', async () => {
  const cleaning = chan(1);
  const task = isolate(async () => {
    go(async () => {
      try {
        await forEver();
      } finally {
        await cleaning.send(1);
        await sleep(20);
      }
    });
    return 'result';
  });
  await cleaning.recv();
  assert.equal(await task, 'result');
});

testFromBothSides('messages are copies, and arrive in the order sent', async () => {
  const pid = spawn((me) => take(me, 1001));
  const message = { n: 0 };
  for (message.n = 0; message.n < 1000; message.n++) pid.send(message);
  pid.send(undefined);
  assert.deepEqual(await pid.join(), [...upTo(1000).map((n) => ({ n })), undefined]);
});

testFromBothSides('sending to a dead process does nothing, but what cannot be copied is still refused', async () => {
  const pid = spawn(() => 1);
  await pid.join();
  pid.send('late');
  pid.exit();
  pid.kill();
  assert.throws(() => pid.send(new WeakMap()), IsolationError);
  assert.equal(await pid.join(), 1);
});

testFromBothSides('selective receive keeps the order of what it skips', async () => {
  const pid = spawn(async (me) => {
    const chosen = [await me.receive({ match: (n) => n === 7 }), me.tryReceive((n) => n === 3), me.tryReceive(() => 0)];
    const rest = [];
    for await (const n of me) if (rest.push(n) === 6) break;
    return [chosen, rest];
  });
  for (const n of upTo(8)) await sleep(1).then(() => pid.send(n));
  assert.deepEqual(await pid.join(), [
    [7, { value: 3 }, undefined],
    [0, 1, 2, 4, 5, 6],
  ]);
});

testFromBothSides('a receive that times out, is cancelled or whose match throws consumes nothing', async () => {
  const me = self();
  me.pid.send('kept');
  const start = performance.now();
  await assert.rejects(me.receive({ match: () => false, timeout: 10 }), TimedOut);
  assert.ok(performance.now() - start >= 10);
  await assert.rejects(me.receive({ match: () => JSON.parse('{') }), SyntaxError);
  const waiter = go(() => me.receive({ match: (message) => message === 'later' }));
  await sleep(1);
  waiter.cancel();
  me.pid.send('later');
  await assert.rejects(waiter, Cancelled);
  assert.deepEqual(await take(me, 2), ['kept', 'later']);
  await assert.rejects(me.receive({ timeout: 0 }), TimedOut);
});

testFromBothSides('a waiting receive tests each message once', async () => {
  const pid = spawn(async (me) => {
    let tests = 0;
    await me.receive({ match: (n) => ++tests && n === 49 });
    return tests;
  });
  for (const n of upTo(50)) await sleep(0).then(() => pid.send(n));
  assert.equal(await pid.join(), 50);
});

async function serve(me) {
  for await (const question of me) {
    if (!(question instanceof Question)) continue;
    const { message } = question;
    if (message === 'stop') return;
    if (message === 'slow') await sleep(30);
    if (message === 'refuse') question.reject(new RangeError('no'));
    question.reply(message);
    question.reply('again');
  }
}

testFromBothSides('ask gives the first answer, and drops one that comes after its timeout', async () => {
  const pid = spawn(serve);
  assert.deepEqual(await pid.ask({ n: 1 }), { n: 1 });
  await assert.rejects(pid.ask('refuse'), RangeError);
  await assert.rejects(pid.ask('slow', 1), TimedOut);
  assert.equal(await pid.ask('next'), 'next');
  assert.equal(self().tryReceive(), undefined);
  pid.kill();
});

testFromBothSides('ask throws Exited when the process ends, and says whether it had read the question', async () => {
  const pid = spawn(serve);
  const outcomes = await Promise.allSettled([pid.ask('slow'), pid.ask('stop'), pid.ask('unread')]);
  assert.deepEqual(
    outcomes.map(({ value, reason }) => value ?? [reason.reason, reason.unread]),
    ['slow', ['normal', false], ['normal', true]],
  );
  await assert.rejects(pid.ask('late'), { name: 'Exited', reason: 'noproc', unread: true });
});

testCleanly('a process that asks itself gets an error at once', () =>
  assert.rejects(
    isolate(() => self().pid.ask('me')),
    /cannot ask itself/,
  ),
);

testCleanly('a call costs the same with 100,000 other messages waiting', async () => {
  const [empty, full] = await isolate(async () => {
    const server = spawn(serve);
    const bestTime = async () => {
      let best = Number.POSITIVE_INFINITY;
      for (let round = 0; round < 30; round++) {
        const start = performance.now();
        for (let n = 0; n < 100; n++) await server.ask(n);
        best = Math.min(best, performance.now() - start);
      }
      return best;
    };
    const before = await bestTime();
    for (let n = 0; n < 100_000; n++) self().pid.send(n);
    const times = [before, await bestTime()];
    server.kill();
    return times;
  });
  assert.ok(full < 20 * empty, `${full} ms against ${empty}`);
});

testFromBothSides('a full mailbox makes send throw and ask wait, and takes Downs all the same', async () => {
  const gate = chan();
  const pid = await started(
    async (me, ready) => {
      me.monitor(spawn(() => {}));
      ready();
      await gate.recv();
      const seen = [];
      for (const message of await take(me, 3)) if (!(message instanceof Down)) seen.push(message);
      const question = await me.receive({ match: (message) => message instanceof Question });
      question.reply([...seen, question.message]);
    },
    { mailbox: 2 },
  );
  await until(() => stats().processes <= (currentThread() === 0 ? 2 : 3));
  pid.send(1);
  pid.send(2);
  assert.throws(() => pid.send(3), /mailbox is full/);
  await assert.rejects(pid.ask('gives up', 5), TimedOut);
  const answer = pid.ask('waits');
  await gate.send(1);
  assert.deepEqual(await answer, [1, 2, 'waits']);
});

testFromBothSides('those who wait for room in a mailbox hear of the end of its process', async () => {
  const pid = spawn(forEver, { mailbox: 1 });
  const answers = Promise.allSettled(upTo(5).map((n) => pid.ask(n)));
  pid.kill();
  assert.deepEqual(
    (await answers).map(({ reason }) => reason.unread),
    Array(5).fill(true),
  );
  pid.send('nothing');
});

testFromBothSides('a name holds once register returns, for one process, until that ends', async () => {
  const pid = await started((me, ready) => {
    me.register('first');
    me.register('second');
    ready();
    return me.receive();
  });
  assert.ok((await whereis('first')) === pid && registered('second') === pid);
  assert.throws(() => self().register('first'), /already registered/);
  pid.send('end');
  await pid.join();
  assert.deepEqual([await whereis('first'), registered('second')], [undefined, undefined]);
});

testCleanly('of many processes that want a name, one gets it', async () => {
  const contend = async (me) => {
    const question = await me.receive();
    try {
      question.reply(me.register('wanted') ?? 'won');
    } catch {
      question.reply('lost');
    }
    await forEver();
  };
  const pids = upTo(50).map(() => spawn(contend));
  const answers = await Promise.all(pids.map((pid) => pid.ask('go')));
  assert.equal(answers.filter((answer) => answer === 'won').length, 1);
  assert.equal(registered('wanted'), pids[answers.indexOf('won')]);
  for (const pid of pids) pid.kill();
});

testCleanly('signals keep their order while sender and receiver migrate, and the exit comes last', async () => {
  const receiver = spawn(async (me) => {
    me.trapExits = true;
    const target = me.pid;
    spawn(
      () => {
        let count = 0;
        for (let move = 0; move < 4; move++) {
          for (let i = 0; i < 50; i++) target.send(count++);
          moveOff(currentThread());
        }
        target.send(count);
      },
      { link: true },
    );
    let [expected, moves] = [0, 0];
    for await (const message of me) {
      if (message instanceof Exit) return { expected, moves, reason: message.reason };
      assert.equal(message, expected++);
      if (expected % 40 !== 0) continue;
      moveOff(currentThread());
      moves++;
    }
  });
  const before = stats().migrations;
  assert.deepEqual(await receiver.join(), { expected: 201, moves: 5, reason: 'normal' });
  assert.ok(stats().migrations >= before + 9);
});

testCleanly('a process takes its questions, monitors, names and deadline along when it moves', async () => {
  const watched = spawn(forEver);
  const pid = spawn(
    async (me) => {
      me.register('mover');
      const monitor = me.monitor(watched);
      const question = await me.receive();
      moveOff(currentThread());
      watched.kill();
      const down = await me.receive();
      question.reply([down.monitor === monitor, down.reason, registered('mover') === me.pid]);
      await forEver();
    },
    { timeout: 1500 },
  );
  assert.deepEqual(await pid.ask('?'), [true, 'killed', true]);
  assert.equal(await reasonOf(pid), 'timeout');
});

testCleanly('stats counts a process while it moves', async () => {
  const pids = upTo(5).map(() =>
    spawn(async () => {
      for (;;) spin(1);
    }),
  );
  const counts = new Set();
  for (const end = performance.now() + 200; performance.now() < end; ) counts.add(stats().processes);
  for (const pid of pids) pid.kill();
  assert.deepEqual([...counts], [6]);
});

testCleanly("a process moves while it computes the arguments of one of Heddle's methods", async () => {
  const [results, local] = [chan(2), taskLocal()];
  const pid = spawn(async (me) => {
    const moved = () => moveOff(currentThread()) ?? 'moved';
    await results.send(moved());
    results.trySend(moved());
    me.pid.send(moved());
    return local.run(moved(), () => me.receive({ timeout: moved().length }));
  });
  assert.deepEqual([await pid.join(), await results.recv(), await results.recv()], ['moved', 'moved', 'moved']);
});

testCleanly('tasks that share a mailbox take one message each, and a cancelled one passes its turn on', async () => {
  const outcomes = await isolate(async () => {
    const me = self();
    const takers = [1, 2, 3].map(() => go(() => me.receive({ timeout: 60_000 })));
    await sleep(1);
    me.pid.send('first');
    takers[0].cancel();
    const first = await takers[1];
    me.pid.send('second');
    return [await takers[0].catch(({ name }) => name), first, await takers[2], me.tryReceive()];
  });
  assert.deepEqual(outcomes, ['Cancelled', 'first', 'second', undefined]);
});
