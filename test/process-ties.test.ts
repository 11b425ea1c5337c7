import assert from 'node:assert/strict';
import { Cancelled, chan, Down, Exit, go, isolate, scope, self, sleep, spawn, TimedOut } from 'heddle';
import { forEver, goElsewhere, reasonOf, started, testCleanly, testFromBothSides } from './support/processes.ts';
import { anchored, drain } from './support/threads.ts';

/** Answers each question with all else that it has received since the last. */
function observer(prepare = (_me) => {}) {
  return started(async (me, ready) => {
    me.trapExits = true;
    prepare(me);
    ready();
    for (;;) {
      const question = await me.receive({ match: (message) => 'reply' in Object(message) });
      const seen = [];
      while (seen.length < question.message) seen.push(await me.receive());
      for (let more = me.tryReceive(); more; more = me.tryReceive()) seen.push(more.value);
      question.reply(seen);
    }
  });
}

const withCleanUp = (log, options = {}) =>
  started(async (_me, ready) => {
    try {
      ready();
      await forEver();
    } finally {
      await sleep(1);
      log.trySend('cleaned');
    }
  }, options);

testFromBothSides('an exit signal, `killed` too, lets finally blocks run; a kill does not', async () => {
  for (const reason of ['shutdown', 'killed', new RangeError('why'), undefined]) {
    const log = chan(9);
    const pid = await withCleanUp(log);
    if (reason) pid.exit(reason);
    else pid.kill();
    assert.deepEqual(
      [String(await reasonOf(pid)), drain(log)],
      reason ? [String(reason), ['cleaned']] : ['killed', []],
    );
  }
});

testFromBothSides('every exit signal can be trapped, and a kill cannot', async () => {
  const pid = await observer();
  const watcher = await observer((me) => me.link(pid));
  for (const reason of ['normal', 'shutdown', 'killed']) pid.exit(reason);
  const exits = await pid.ask(3);
  assert.deepEqual(
    exits.map((exit) => exit instanceof Exit && exit.from === self().pid && !exit.linked && exit.reason),
    ['normal', 'shutdown', 'killed'],
  );
  pid.kill();
  const [exit, ...others] = await watcher.ask(1);
  assert.deepEqual([exit.from === pid, exit.reason, exit.linked, others], [true, 'killed', true, []]);
  watcher.kill();
  assert.throws(() => pid.exit('whim'), TypeError);
});

testFromBothSides('a death spreads along links both ways, with clean-up, and a normal end does not', async () => {
  const log = chan(9);
  const [left, right, quitter] = [await withCleanUp(log), await withCleanUp(log), spawn((me) => me.receive())];
  const middle = await started(async (me, ready) => {
    for (const other of [left, right, quitter]) me.link(other);
    ready();
    for await (const question of me) question.reply('alive');
  });
  quitter.send('end');
  await quitter.join();
  middle.exit('normal');
  await sleep(5);
  assert.equal(await middle.ask('?'), 'alive');
  left.kill();
  assert.deepEqual([await reasonOf(middle), await reasonOf(right), drain(log)], ['killed', 'killed', ['cleaned']]);
});

testCleanly('a process may end itself with a normal exit', async () => {
  const pid = spawn(async (me) => {
    me.pid.exit('normal');
    await forEver();
  });
  assert.equal(await pid.join(), undefined);
});

testFromBothSides('there is one link for each pair, and monitors stack', async () => {
  const pid = spawn(forEver);
  const watcher = await observer((me) => {
    for (let i = 0; i < 3; i++) me.link(pid);
    const [, cancelled] = [me.monitor(pid), me.monitor(pid), me.monitor(pid)];
    cancelled.cancel();
  });
  pid.exit('shutdown');
  const seen = await watcher.ask(3);
  assert.deepEqual(
    seen.map((message) => `${message.constructor.name} ${message.reason}`),
    ['Exit shutdown', 'Down shutdown', 'Down shutdown'],
  );
  watcher.kill();
});

testFromBothSides('linking to or monitoring a dead process gives noproc', async () => {
  const dead = spawn(() => {});
  await dead.join();
  const monitor = self().monitor(dead);
  const down = await self().receive();
  assert.ok(down instanceof Down && down.monitor === monitor && down.from === dead && down.reason === 'noproc');
  assert.equal(await reasonOf(spawn((me) => me.link(dead) ?? forEver())), 'noproc');
});

testFromBothSides('a monitor or a link made before a kill sees the kill, never noproc', async () => {
  const me = self();
  me.trapExits = true;
  for (let round = 0; round < 100; round++) {
    const pid = spawn(forEver, { link: round % 2 === 0 });
    me.link(pid);
    me.monitor(pid);
    pid.kill();
    assert.deepEqual([(await me.receive()).reason, (await me.receive()).reason], ['killed', 'killed']);
  }
  me.trapExits = false;
});

testFromBothSides(
  'spawning with link is atomic: a process that ends at once is heard, after its messages',
  async () => {
    const me = self();
    const parent = me.pid;
    me.trapExits = true;
    for (let round = 0; round < 200; round++) {
      spawn(() => parent.send('last words'), { link: true });
      assert.deepEqual([await me.receive(), (await me.receive()).reason], ['last words', 'normal']);
    }
    me.trapExits = false;
  },
);

testFromBothSides('nothing arrives after unlink, and cancelling a monitor takes back its Down', async () => {
  const me = self();
  const [first, second] = [spawn(forEver, { link: true }), spawn(forEver)];
  const [early, late] = [me.monitor(second), me.monitor(second)];
  me.unlink(first);
  first.kill();
  second.kill();
  await me.receive({ match: (down) => down.monitor === late });
  early.cancel();
  await reasonOf(first);
  await assert.rejects(me.receive({ timeout: 20 }), TimedOut);
});

testCleanly("a link that another has just made can be undone before the process's next wait", async () => {
  const linked = new Int32Array(new SharedArrayBuffer(4));
  const pid = await started(async (me, ready) => {
    ready();
    const question = await me.receive();
    question.reply();
    Atomics.wait(linked, 0, 0);
    me.unlink(question.message);
    throw new Error('alone');
  });
  await pid.ask(self().pid);
  const joined = reasonOf(pid);
  self().link(pid);
  Atomics.store(linked, 0, 1);
  Atomics.notify(linked, 0);
  assert.equal((await joined).message, 'alone');
  await sleep(10);
});

testFromBothSides('a process ends when its body does, after its other tasks have cleaned up', async () => {
  const log = chan(9);
  await isolate(
    () =>
      anchored(async () => {
        const waiting = chan();
        const child = async () => {
          try {
            await waiting.send(1);
            await forEver();
          } catch (error) {
            log.trySend(error instanceof Cancelled && error.cause);
          }
        };
        go(child);
        goElsewhere(() => go(child));
        await waiting.recv();
        await waiting.recv();
      }),
    { grace: 30_000 },
  );
  assert.deepEqual(drain(log), ['normal', 'normal']);
});

testFromBothSides('clean-up may use tasks, scopes and isolate, and what it leaves running is cancelled', async () => {
  const log = chan(9);
  const pid = await started(async (_me, ready) => {
    try {
      ready();
      await forEver();
    } finally {
      log.trySend(await go(async () => (await sleep(1)) ?? 'task'));
      log.trySend(await scope((tasks) => tasks.go(async () => (await sleep(1)) ?? 'scope')));
      log.trySend(await isolate(async () => (await sleep(1)) ?? 'isolate'));
      go(forEver);
    }
  });
  pid.exit();
  assert.deepEqual([await reasonOf(pid), drain(log)], ['shutdown', ['task', 'scope', 'isolate']]);
});

testCleanly('a task that a stopping process starts on another thread is cancelled too', async () => {
  const pid = await started((_me, ready) =>
    anchored(async () => {
      const waiting = chan();
      const stubborn = async () => {
        try {
          await waiting.send(1);
          await forEver();
        } catch {
          go(forEver);
        }
      };
      goElsewhere(() => void go(() => anchored(stubborn)));
      await waiting.recv();
      ready();
      await forEver();
    }),
  );
  pid.exit();
  assert.equal(await reasonOf(pid), 'shutdown');
});

async function neverCleansUp() {
  try {
    await forEver();
  } finally {
    await forEver();
  }
}

testFromBothSides('past its timeout a process is cancelled, even as it spins, and killed after its grace', async () => {
  const log = chan(9);
  const spinner = () => {
    try {
      for (;;);
    } finally {
      log.trySend('cleaned');
    }
  };
  await assert.rejects(isolate(spinner, { timeout: 10, grace: 30_000 }), { name: 'Exited', reason: 'timeout' });
  assert.deepEqual(drain(log), ['cleaned']);
  const start = performance.now();
  assert.equal(await reasonOf(spawn(neverCleansUp, { timeout: 10, grace: 40 })), 'timeout');
  assert.ok(performance.now() - start >= 50);
  assert.equal(await isolate(() => 'in time', { timeout: 1e9 }), 'in time');
});

testCleanly('clean-up after an exit signal is bounded by a grace or a timeout, if there is one', async () => {
  const pids = [{ grace: 10 }, { timeout: 200 }, {}].map((options) => spawn(neverCleansUp, options));
  for (const pid of pids) pid.exit();
  assert.deepEqual([await reasonOf(pids[0]), await reasonOf(pids[1])], ['shutdown', 'shutdown']);
  pids[2].kill();
  assert.equal(await reasonOf(pids[2]), 'killed');
});

testFromBothSides('a signal ends a process, whether it aborts early or late', async () => {
  const log = chan(9);
  const controller = new AbortController();
  const pid = spawn(forEver, { signal: controller.signal });
  const task = isolate(() => log.send(1).then(forEver), { signal: controller.signal });
  await log.recv();
  controller.abort();
  assert.equal(await reasonOf(pid), 'shutdown');
  await assert.rejects(task, Cancelled);
  assert.equal(await reasonOf(spawn(forEver, { signal: controller.signal })), 'shutdown');
});

testCleanly('a process that clean-up has isolated outlasts an exit signal to its caller, but not a kill', async () => {
  const pids = chan(1);
  const parent = spawn(async () => {
    try {
    } finally {
      await isolate(async () => {
        await pids.send(self().pid);
        for await (const question of self()) question.reply('alive');
      });
    }
  });
  const child = await pids.recv();
  parent.exit();
  await sleep(10);
  assert.equal(await child.ask('?'), 'alive');
  parent.kill();
  assert.ok((await reasonOf(child)) instanceof Cancelled);
});

testFromBothSides('an isolated process ends with its caller, whether that is cancelled or killed', async () => {
  const pids = chan(9);
  const caller = () => isolate(() => pids.trySend(self().pid) && forEver());
  const task = go(caller);
  const first = await pids.recv();
  task.cancel();
  await assert.rejects(task, Cancelled);
  const parent = spawn(caller);
  const second = await pids.recv();
  parent.kill();
  assert.ok((await reasonOf(first)) instanceof Cancelled && (await reasonOf(second)) instanceof Cancelled);
});
