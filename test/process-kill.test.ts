import assert from 'node:assert/strict';
import {
  after,
  Cond,
  chan,
  currentThread,
  go,
  Mutex,
  Once,
  RWMutex,
  registered,
  Semaphore,
  scope,
  select,
  self,
  sleep,
  spawn,
} from 'heddle';
import { forEver, goElsewhere, reasonOf, started, testCleanly, testFromBothSides, until } from './support/processes.ts';
import { anchored, drain, spin } from './support/threads.ts';

/** A process that has got as far as the first wait of `body`. */
const waitingIn = (body) =>
  started((_me, ready) => {
    ready();
    return body();
  });

/** Nothing is preempted under a native frame. */
const atomically = (...steps) => void steps.map((step) => ({ toString: step })).join();

async function kill(pid) {
  pid.kill();
  assert.equal(await reasonOf(pid), 'killed');
}

testFromBothSides('by the time that a kill is heard of, no task of the process runs on any thread', async () => {
  const counts = new Int32Array(new SharedArrayBuffer(12));
  const count = (index) => {
    try {
      for (;;) Atomics.add(counts, index, 1);
    } finally {
      Atomics.store(counts, index, -1);
    }
  };
  const pid = spawn((me) =>
    anchored(() => {
      me.register('victim');
      goElsewhere(() => go(() => count(0)) && count(1));
      count(2);
    }),
  );
  await until(() => counts.every((each) => each > 0));
  await kill(pid);
  const atDeath = [...counts];
  assert.equal(registered('victim'), undefined);
  await sleep(20);
  assert.ok(atDeath.every((each) => each > 0));
  assert.deepEqual([...counts], atDeath);
});

testFromBothSides('a process that kills itself goes no further, from whichever of its tasks', async () => {
  const log = chan(9);
  const die = async (pid) => {
    try {
      pid.kill();
      log.trySend('went on');
    } finally {
      log.trySend('cleaned');
    }
  };
  const bodies = [
    ({ pid }) => die(pid),
    ({ pid }) => void die(pid) ?? log.trySend('the caller went on'),
    ({ pid }) => go(() => die(pid)),
    ({ pid }) => anchored(() => goElsewhere(() => die(pid))),
    // Under a native frame it cannot stop before its next wait.
    (me) => atomically(() => me.pid.kill()) ?? me.receive(),
  ];
  for (const body of bodies) assert.equal(await reasonOf(spawn(body)), 'killed');
  assert.deepEqual(drain(log), []);
});

testFromBothSides('a kill gives back the lock of Mutex.run, held on any thread', async () => {
  for (const mutex of [new Mutex(), new RWMutex()]) {
    const holding = chan();
    const hold = () => mutex.run(async () => (await holding.send(1)) ?? (await forEver()));
    for (const body of [hold, () => anchored(() => goElsewhere(hold))]) {
      const pid = spawn(body);
      await holding.recv();
      await kill(pid);
      assert.ok(mutex.tryLock());
      mutex.unlock();
    }
  }
});

testFromBothSides('a kill at any point of a loop over Mutex.run leaves the mutex free', async () => {
  const mutex = new Mutex();
  const loop = async () => {
    for (;;) await mutex.run(() => {});
  };
  for (let round = 0; round < 30; round++) {
    // A sibling makes the task stop at its awaits, and not only in its loop.
    const pid = await waitingIn(() => Promise.all([loop(), loop()]));
    await kill(pid);
    assert.ok(mutex.tryLock());
    mutex.unlock();
  }
});

testFromBothSides('a waiter that is killed before or just as it is served leaves nothing taken', async () => {
  for (const mutex of [new Mutex(), new RWMutex()]) {
    for (const killsFirst of [true, false]) {
      mutex.tryLock();
      const pid = await waitingIn(() => mutex.run(forEver));
      if (killsFirst) pid.kill();
      mutex.unlock();
      await kill(pid);
      assert.ok(mutex.tryLock());
    }
  }
});

testCleanly(
  'a lock or permits that a process has been handed, but not yet seen, go back when it is killed',
  async () => {
    const [mutex, shared, permits] = [new Mutex(), new RWMutex(), new Semaphore(2)];
    const kinds = [
      [() => mutex.tryLock(), () => mutex.unlock(), () => mutex.lock()],
      [() => shared.tryLock(), () => shared.unlock(), () => shared.lock()],
      [() => shared.tryLock(), () => shared.unlock(), () => shared.readLock()],
      [() => permits.tryAcquire(2), () => permits.release(2), () => permits.acquire(2)],
    ];
    for (const [take, give, wait] of kinds) {
      assert.ok(take());
      const pid = await started((me, ready) => {
        go(async () => {
          await me.receive();
          atomically(give, () => me.pid.kill());
        });
        ready();
        return wait();
      });
      pid.send('now');
      assert.equal(await reasonOf(pid), 'killed');
      assert.ok(take());
      give();
    }
  },
);

testFromBothSides("when the caller that runs a Once is killed, the next one's body runs", async () => {
  const once = new Once();
  const first = await waitingIn(() => once.run(forEver));
  const second = await waitingIn(() => once.run(forEver));
  const log = chan(1);
  const third = await waitingIn(() => once.run(() => log.trySend('ran')));
  await kill(second);
  await kill(first);
  await third.join();
  assert.deepEqual(drain(log), ['ran']);
});

testFromBothSides(
  "a killed Cond waiter leaves another's lock alone, and passes on the signal that it got",
  async () => {
    const mutex = new Mutex();
    const cond = new Cond(mutex);
    const wait = () => mutex.run(() => cond.wait());
    const first = await waitingIn(wait);
    const second = await started((me, ready) => {
      go(async () => {
        await me.receive();
        atomically(
          () => cond.signal(),
          () => me.pid.kill(),
        );
      });
      ready();
      return wait();
    });
    const third = await waitingIn(wait);
    await mutex.lock();
    await kill(first);
    second.send('now');
    assert.equal(await reasonOf(second), 'killed');
    mutex.unlock();
    await third.join();
    assert.ok(mutex.tryLock());
  },
);

testFromBothSides('a kill inside select, send or recv leaves no waiter', async () => {
  const [a, b] = [chan(), chan()];
  const bodies = [() => select({ a, sent: b.offer(1), late: after(1e9) }), () => a.recv(), () => b.send(1)];
  for (const body of bodies) await kill(await waitingIn(body));
  assert.deepEqual([a.trySend(1), b.tryRecv()], [false, undefined]);
});

testFromBothSides("a kill inside a scope runs none of its tasks' clean-up, and starts none that was held", async () => {
  const [log, waiting] = [chan(9), chan()];
  const child = async () => {
    const home = currentThread();
    try {
      for (const end = performance.now() + 50; currentThread() === home && performance.now() < end; ) spin(1);
      await waiting.send(1);
      await forEver();
    } finally {
      log.trySend('cleaned');
    }
  };
  const pid = spawn(() => scope((tasks) => [1, 2, 3, 4].map(() => tasks.go(child)).length, { limit: 3, timeout: 1e9 }));
  for (let i = 0; i < 3; i++) await waiting.recv();
  await kill(pid);
  assert.deepEqual([drain(log), waiting.tryRecv()], [[], undefined]);
});

testFromBothSides("a dead process's timers and promise callbacks never run", async () => {
  const count = new Int32Array(new SharedArrayBuffer(4));
  const pid = spawn(() => {
    const tick = () => Atomics.add(count, 0, 1);
    const again = () => new Promise((resolve) => setTimeout(resolve, 1)).then(tick).then(again);
    setInterval(tick, 1);
    return again();
  });
  await until(() => count[0] > 5);
  await kill(pid);
  const atDeath = count[0];
  await sleep(20);
  assert.equal(count[0], atDeath);
  assert.equal(self().tryReceive(), undefined);
});
