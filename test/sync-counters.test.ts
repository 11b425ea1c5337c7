// WaitGroup, Semaphore and Once.
import assert from 'node:assert/strict';
import { chan, Once, Semaphore, sleep, WaitGroup, yieldNow } from 'heddle';
import { cancelAndWait, drain, results, run, testEverywhere, testInTasks } from './support/threads.ts';

testEverywhere('a WaitGroup releases all its waiters at zero, and can be used again', async (start) => {
  const group = new WaitGroup();
  await run(start, () => group.wait());
  for (let round = 0; round < 2; round++) {
    const finished = chan<number>(2);
    const wait = async () => {
      await group.wait();
      return finished.length;
    };
    group.add(2);
    const waiters = [await start(wait), await start(wait)];
    const finish = () => finished.trySend(1) && group.done();
    await run(start, finish);
    await run(start, finish);
    assert.deepEqual(await results(waiters), [2, 2]);
  }
});

testEverywhere('a WaitGroup throws on a negative count, and keeps the count that it had', async (start) => {
  const group = new WaitGroup();
  await assert.rejects(
    run(start, () => group.done()),
    { name: 'RangeError', message: /negative/ },
  );
  group.add();
  await assert.rejects(
    run(start, () => group.add(-2)),
    /negative/,
  );
  group.done();
  await group.wait();
});

testInTasks('a cancelled waiter leaves a WaitGroup as it was', async (start) => {
  const group = new WaitGroup();
  group.add();
  const [first, second] = [await start(() => group.wait()), await start(() => group.wait())];
  await cancelAndWait(first);
  group.done();
  assert.equal(await second.result, undefined);
});

testEverywhere('a Semaphore never gives out more permits than it has', async (start) => {
  const [semaphore, inside] = [new Semaphore(0), new Int32Array(new SharedArrayBuffer(4))];
  const body = async () => {
    let most = 0;
    for (let round = 0; round < 100; round++) {
      await semaphore.acquire();
      most = Math.max(most, Atomics.add(inside, 0, 1) + 1);
      await yieldNow();
      Atomics.sub(inside, 0, 1);
      semaphore.release();
    }
    return most;
  };
  const actors = [await start(body), await start(body), await start(body), await start(body)];
  semaphore.release(2);
  assert.ok(Math.max(...(await results(actors))) <= 2);
  await semaphore.acquire(2);
});

testEverywhere('a Semaphore serves its oldest waiter first, though a later one wants less', async (start) => {
  const [semaphore, log] = [new Semaphore(1), chan<number>(9)];
  const take = async (permits: number) => {
    await semaphore.acquire(permits);
    log.trySend(permits);
  };
  const large = await start(() => take(2 ** 30));
  const small = await start(() => take(1));
  semaphore.release(2 ** 30 - 1);
  await large.result;
  assert.deepEqual(drain(log), [2 ** 30]);
  semaphore.release();
  await small.result;
});

testInTasks('a cancelled request takes no permits, and lets the smaller ones behind it go', async (start) => {
  const semaphore = new Semaphore(2);
  const large = await start(() => semaphore.acquire(3));
  const small = [await start(() => semaphore.acquire()), await start(() => semaphore.acquire())];
  await cancelAndWait(large);
  assert.deepEqual(await results(small), [undefined, undefined]);
});

testEverywhere('a Once runs only its first body, and every caller waits for that', async (start) => {
  const [once, gate, log] = [new Once(), chan(), chan<string>(9)];
  const call = async (name: string) => {
    await once.run(async () => {
      await gate.recv();
      log.trySend(name);
    });
    return log.length;
  };
  const callers = [await start(() => call('first')), await start(() => call('second'))];
  await gate.send(undefined);
  callers.push(await start(() => call('late')));
  assert.deepEqual(await results(callers), [1, 1, 1]);
  assert.deepEqual(drain(log), ['first']);
});

testEverywhere('every caller of a Once gets the error of its first body', async (start) => {
  const [once, gate] = [new Once(), chan()];
  const call = (name: string) =>
    once.run(async () => {
      await gate.recv();
      throw new RangeError(name);
    });
  const callers = [await start(() => call('first')), await start(() => call('second'))];
  await gate.send(undefined);
  callers.push(await start(() => call('late')));
  for (const { result } of callers) await assert.rejects(result, new RangeError('first'));
});

testInTasks('when the first caller of a Once is cancelled, the next one runs its own body', async (start) => {
  const [once, log] = [new Once(), chan<string>(9)];
  const first = await start(() => once.run(() => sleep(1e9)));
  const second = await start(() => once.run(() => log.trySend('second')));
  await cancelAndWait(first);
  await second.result;
  await once.run(() => log.trySend('third'));
  assert.deepEqual(drain(log), ['second']);
});

testInTasks('cancelling a later caller of a Once does not disturb the first', async (start) => {
  const [once, gate] = [new Once(), chan()];
  const first = await start(() => once.run(() => gate.recv()));
  await cancelAndWait(await start(() => once.run(() => assert.fail('ran twice'))));
  await gate.send(undefined);
  assert.equal(await first.result, undefined);
});
