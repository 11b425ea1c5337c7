import assert from 'node:assert/strict';
import { Cond, chan, Mutex, RWMutex, sleep, yieldNow } from 'heddle';
import { cancelAndWait, drain, results, run, spin, testEverywhere, testInTasks } from './support/threads.ts';

const sharedWords = (count: number): Int32Array => new Int32Array(new SharedArrayBuffer(4 * count));

for (const Lock of [Mutex, RWMutex]) {
  testEverywhere(`a ${Lock.name} admits one holder at a time, across awaits`, async (start) => {
    const [mutex, counter, gate] = [new Lock(), sharedWords(1), chan()];
    const increment = async () => {
      const seen = counter[0];
      await yieldNow();
      counter[0] = seen + 1;
    };
    const actors = [];
    for (let i = 0; i < 3; i++) {
      const body = async () => {
        await gate.recv();
        for (let round = 0; round < 100; round++) {
          await mutex.run(increment);
          await mutex.lock();
          await increment();
          mutex.unlock();
        }
      };
      actors.push(await start(body));
    }
    for (const _ of actors) await gate.send(undefined);
    await results(actors);
    assert.deepEqual([counter[0], mutex.tryLock()], [600, true]);
  });

  testEverywhere(`any task may unlock a ${Lock.name}, and unlocking a free one throws`, async (start) => {
    const mutex = new Lock();
    await run(start, () => mutex.lock());
    assert.equal(await run(start, () => mutex.tryLock()), false);
    await run(start, () => mutex.unlock());
    await assert.rejects(
      run(start, () => mutex.unlock()),
      /not locked/,
    );
    assert.equal(mutex.tryLock(), true);
  });

  testInTasks(`a cancelled waiter leaves a ${Lock.name} to the next in line`, async (start) => {
    const mutex = new Lock();
    mutex.tryLock();
    const first = await start(() => mutex.lock());
    const second = await start(() => mutex.run(() => 'ran'));
    await cancelAndWait(first);
    mutex.unlock();
    assert.deepEqual([await second.result, mutex.tryLock()], ['ran', true]);
  });
}

testEverywhere('waiters get a Mutex in the order of their calls, awaited or not', async (start) => {
  const [mutex, order] = [new Mutex(), chan<number>(9)];
  mutex.tryLock();
  const actors = [];
  for (let i = 0; i < 4; i += 2) {
    const body = () => Promise.all([mutex.run(() => order.trySend(i)), mutex.run(() => order.trySend(i + 1))]);
    actors.push(await start(body));
  }
  mutex.unlock();
  await results(actors);
  assert.deepEqual(drain(order), [0, 1, 2, 3]);
});

testEverywhere('a Mutex is handed straight to a waiter that has waited a millisecond', async (start) => {
  const mutex = new Mutex();
  mutex.tryLock();
  const waiter = await start(() => mutex.lock());
  await sleep(2);
  mutex.unlock();
  assert.equal(mutex.tryLock(), false);
  await waiter.result;
});

testEverywhere('a newcomer may overtake a younger waiter, which keeps its turn', async (start) => {
  const mutex = new Mutex();
  await run(start, async () => {
    // On a busy machine the waiter may be old by the unlock, so this tries until it is not.
    for (let overtook = false; !overtook; mutex.unlock()) {
      await mutex.lock();
      const waiting = mutex.lock();
      mutex.unlock();
      overtook = mutex.tryLock();
      await yieldNow();
      if (overtook) mutex.unlock();
      await waiting;
    }
    assert.equal(mutex.tryLock(), true);
  });
});

testEverywhere('a task that keeps retaking a Mutex does not starve a waiter', async (start) => {
  const [mutex, served] = [new Mutex(), chan()];
  const greedy = await start(async () => {
    while (!served.closed) {
      await mutex.lock();
      spin(0.05);
      await yieldNow();
      mutex.unlock();
    }
    return 'stopped';
  });
  await run(start, () => mutex.run(() => served.close()));
  assert.equal(await greedy.result, 'stopped');
});

testEverywhere('Mutex.run unlocks however its body ends', async (start) => {
  const mutex = new Mutex();
  const failNow = () => assert.fail('now');
  const failLater = async () => {
    await sleep(1);
    assert.fail('later');
  };
  await assert.rejects(
    run(start, () => mutex.run(failNow)),
    /now/,
  );
  await assert.rejects(
    run(start, () => mutex.run(failLater)),
    /later/,
  );
  assert.equal(await run(start, () => mutex.run(() => sleep(1).then(() => mutex.tryLock()))), false);
  assert.equal(mutex.tryLock(), true);
});

testInTasks('Mutex.run unlocks when its body is cancelled', async (start) => {
  const [mutex, inside] = [new Mutex(), chan()];
  const body = async () => {
    await inside.send(undefined);
    await sleep(1e9);
  };
  const holder = await start(() => mutex.run(body));
  await inside.recv();
  await cancelAndWait(holder);
  assert.equal(mutex.tryLock(), true);
});

testEverywhere('readers share an RWMutex, and a waiting writer holds back new ones', async (start) => {
  const [mutex, log] = [new RWMutex(), chan<string>(9)];
  await run(start, () => mutex.readLock());
  await run(start, () => mutex.readLock());
  const writer = await start(() => mutex.run(() => log.trySend('write')));
  const reader = await start(async () => {
    await mutex.readLock();
    log.trySend('read');
  });
  mutex.readUnlock();
  assert.deepEqual([mutex.tryLock(), log.length], [false, 0]);
  mutex.readUnlock();
  await results<unknown>([writer, reader]);
  assert.deepEqual(drain(log), ['write', 'read']);
});

testEverywhere('each writer lets in the readers that waited, before the next writer', async (start) => {
  const [mutex, log] = [new RWMutex(), chan<string>(9)];
  await mutex.lock();
  const read = async () => {
    await mutex.readLock();
    log.trySend('read');
    mutex.readUnlock();
  };
  const actors = [await start(() => mutex.run(() => void log.trySend('write'))), await start(read), await start(read)];
  mutex.unlock();
  await results(actors);
  assert.deepEqual(drain(log), ['read', 'read', 'write']);
});

testEverywhere('an RWMutex refuses the wrong kind of unlock', async (start) => {
  const mutex = new RWMutex();
  await assert.rejects(
    run(start, () => mutex.readUnlock()),
    /no reader/,
  );
  await mutex.readLock();
  await assert.rejects(
    run(start, () => mutex.unlock()),
    /not locked/,
  );
  mutex.readUnlock();
  await mutex.lock();
  await assert.rejects(
    run(start, () => mutex.readUnlock()),
    /no reader/,
  );
});

testInTasks('a cancelled writer releases the readers that it held back', async (start) => {
  const mutex = new RWMutex();
  await mutex.readLock();
  const writer = await start(() => mutex.lock());
  const reader = await start(() => mutex.readLock());
  await cancelAndWait(writer);
  await reader.result;
  mutex.readUnlock();
  mutex.readUnlock();
  assert.equal(mutex.tryLock(), true);
});

testEverywhere('a Cond wakes its oldest waiter on signal and all on broadcast, with the lock held', async (start) => {
  const [mutex, woken] = [new Mutex(), chan<[number, boolean]>(9)];
  const cond = new Cond(mutex);
  cond.signal();
  const waiters = [];
  for (let i = 0; i < 3; i++) {
    assert.equal(mutex.tryLock(), true);
    const body = async () => {
      await cond.wait();
      woken.trySend([i, mutex.tryLock()]);
      mutex.unlock();
    };
    waiters.push(await start(body));
  }
  cond.signal();
  await waiters[0].result;
  assert.deepEqual(drain(woken), [[0, false]]);
  cond.broadcast();
  await results(waiters);
  assert.deepEqual(drain(woken).sort().flat(), [1, false, 2, false]);
});

testEverywhere('a Cond misses no signal that is sent under its lock', async (start) => {
  const [mutex, turn] = [new Mutex(), sharedWords(1)];
  const cond = new Cond(mutex);
  const play = async (side: number) => {
    await mutex.lock();
    for (let round = 0; round < 200; round++) {
      while (turn[0] % 2 !== side) await cond.wait();
      turn[0]++;
      cond.signal();
    }
    mutex.unlock();
  };
  await results([await start(() => play(0)), await start(() => play(1))]);
  assert.equal(turn[0], 400);
});

testEverywhere('waiting on a Cond without its lock throws', async (start) => {
  const cond = new Cond(new Mutex());
  await assert.rejects(
    run(start, () => cond.wait()),
    /mutex is not locked/,
  );
});

testInTasks('a cancelled Cond waiter gets the lock back before it throws', async (start) => {
  const mutex = new Mutex();
  const cond = new Cond(mutex);
  mutex.tryLock();
  const waiter = await start(() => cond.wait());
  assert.equal(mutex.tryLock(), true);
  waiter.cancel();
  await sleep(2);
  mutex.unlock();
  await cancelAndWait(waiter);
  assert.equal(mutex.tryLock(), false);
});
