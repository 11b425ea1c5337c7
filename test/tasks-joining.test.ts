// Handles, promise methods and unawaited calls: rule 8 of the contract.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { promiseHooks } from 'node:v8';
import { chan, currentThread, go, sleep, stats, type Task, yieldNow } from 'heddle';
import {
  awayFrom,
  leaveThreads,
  onWorker,
  results,
  run,
  spin,
  testEverywhere,
  untilNoTasks,
} from './support/threads.ts';

const fail = (message: string): never => {
  throw new RangeError(message);
};

/** A task that ends on another thread than its caller's. */
function far<R>(body: () => R): Task<Awaited<R>> {
  const home = currentThread();
  return go(() => awayFrom([home], body));
}

testEverywhere('awaiting a task gives its result or throws its error, as often as it is asked', async (start) => {
  await run(start, async () => {
    for (const launch of [go, far]) {
      const [good, bad] = [launch(() => go(() => Promise.resolve({ n: 1 }))), launch(() => fail('bad'))];
      for (let i = 0; i < 2; i++) {
        assert.deepEqual(await good, { n: 1 });
        await assert.rejects(bad, new RangeError('bad'));
      }
    }
  });
});

testEverywhere('Promise.all keeps the order of tasks, calls, promises and values', async (start) => {
  const call = async () => (await sleep(1)) ?? 'call';
  await run(start, async () => {
    assert.deepEqual(await Promise.all([far(() => 1), go(() => 2), call(), 4]), [1, 2, 'call', 4]);
    assert.deepEqual(await Promise.all([far(() => 1), Promise.resolve(2)]), [1, 2]);
    assert.deepEqual(await Promise.all(new Set([go(() => 1)])), [1]);
    assert.deepEqual(await Promise.all([]), []);
    const twice = go(() => 3);
    assert.deepEqual(await Promise.all([twice, twice]), [3, 3]);
  });
});

testEverywhere('Promise.all and race settle without waiting for the rest, and cancel nothing', async (start) => {
  await run(start, async () => {
    const gate = chan<string>();
    const slow = go(() => gate.recv());
    try {
      assert.fail(await Promise.all([slow, far(() => fail('first'))]));
    } catch (error) {
      assert.deepEqual(error, new RangeError('first'));
    }
    assert.equal(await Promise.race([slow, far(() => 'quick')]), 'quick');
    await assert.rejects(async () => await Promise.race([slow, go(() => fail('lost'))]), /lost/);
    await gate.send('slow');
    assert.equal(await slow, 'slow');
  });
});

testEverywhere('Promise.allSettled and any gather the failures of tasks', async (start) => {
  await run(start, async () => {
    const [good, bad, worse] = [far(() => 1), go(() => fail('bad')), far(() => fail('worse'))];
    assert.equal(await Promise.any([bad, good]), 1);
    assert.deepEqual(await Promise.allSettled([bad, good]), [
      { status: 'rejected', reason: new RangeError('bad') },
      { status: 'fulfilled', value: 1 },
    ]);
    await assert.rejects(async () => await Promise.any([worse, bad]), {
      name: 'AggregateError',
      errors: [new RangeError('worse'), new RangeError('bad')],
    });
  });
});

testEverywhere('then, catch and finally work on a task as on a promise', async (start) => {
  await run(start, async () => {
    const log: unknown[] = [];
    const doubled = await far(() => 21)
      .finally(() => log.push('finally'))
      .then((value) => go(() => value * 2));
    const caught = await far(() => fail('bad'))
      .then(() => log.push('skipped'))
      .catch((error) => error.message);
    const replaced = go(() => 1).finally(() => fail('replaced'));
    await assert.rejects(replaced, /replaced/);
    assert.deepEqual([doubled, caught, log], [42, 'bad', ['finally']]);
  });
});

testEverywhere('an unawaited call returns at its first await, and then runs in the same heap', async (start) => {
  await run(start, async () => {
    const log: string[] = [];
    const call = async (name: string) => {
      spin(2);
      log.push(`${name} begins`);
      await null;
      log.push(`${name} ends`);
      return currentThread();
    };
    const calls = [call('a'), call('b')];
    spin(2);
    log.push('caller');
    assert.ok(calls[0] instanceof Promise);
    assert.deepEqual(await Promise.all(calls), [currentThread(), currentThread()]);
    assert.deepEqual(log.slice(0, 3), ['a begins', 'b begins', 'caller']);
    assert.deepEqual(log.slice(3).sort(), ['a ends', 'b ends']);
  });
});

testEverywhere('an unawaited call outlives the task that made it', async (start) => {
  const [gate, log] = [chan<string>(), chan<string>()];
  const call = async () => log.send(await gate.recv());
  await run(start, () => void call());
  await gate.send('later');
  assert.equal(await log.recv(), 'later');
});

testEverywhere('a failure that is handled before the next await is not reported, preempted or not', async (start) => {
  await run(start, async () => {
    const call = async () => fail('call');
    const failures = [call(), Promise.reject(new RangeError('promise'))];
    spin(3);
    const outcomes = await Promise.allSettled(failures);
    assert.deepEqual([outcomes[0].status, outcomes[1].status], ['rejected', 'rejected']);
  });
});

test('a handle can be awaited on every thread, before or after its task ends', async () => {
  const gate = chan<number>();
  const task = far(async () => ({ answer: await gate.recv() }));
  const early = [await onWorker(() => task), await onWorker(() => task)];
  await gate.send(42);
  assert.deepEqual(
    [...(await results(early)), await run(onWorker, () => task), await task],
    Array(4).fill({ answer: 42 }),
  );
  const failed = go(() => fail('bad'));
  await assert.rejects(
    run(onWorker, () => failed),
    new RangeError('bad'),
  );
});

test('a handle stays === to itself through other threads, also inside its own result', async () => {
  const own = chan<unknown[]>(1);
  const task: Task<unknown[]> = go(() => own.recv());
  own.trySend([task]);
  await task;
  assert.equal(await run(onWorker, async () => (await task)[0] === task), true);
  assert.equal((await run(onWorker, () => [task]))[0], task);
});

test("a task's result is the same object after its holder has moved", async () => {
  const isSame = await go(async () => {
    const child = go(() => ({ n: 0 }));
    const first = await child;
    for (let i = 0; i < 30; i++) {
      go(() => spin(1));
      spin(1);
    }
    return first === (await child);
  });
  assert.equal(isSame, true);
});

test('awaited calls nest far deeper than the native stack', async () => {
  const descend = async (depth: number): Promise<number> => {
    if (depth > 0) return (await descend(depth - 1)) + 1;
    await yieldNow();
    return 0;
  };
  assert.equal(await go(() => descend(200_000)), 200_000);
});

test('a call that is awaited, or in return position, makes no promise', async () => {
  const leaf = async (n: number) => n;
  const middle = async (n: number) => leaf(await leaf(n));
  let promises = 0;
  const stop = promiseHooks.onInit(() => promises++);
  const sum = await go(async () => {
    let total = 0;
    for (let i = 0; i < 10_000; i++) total += await go(() => middle(1));
    return total;
  });
  stop();
  assert.equal(sum, 10_000);
  // The scheduler makes a few of its own.
  assert.ok(promises < 2000, `${promises} promises`);
});

test('stats counts the tasks that are alive on all threads, and their moves', async () => {
  await untilNoTasks();
  const before = stats();
  const gate = chan();
  const waiters = [await onWorker(() => gate.recv()), await onWorker(() => gate.recv())];
  while (stats().tasks > 2) await sleep(1);
  assert.equal(stats().tasks, 2);
  for (const _ of waiters) await gate.send(undefined);
  await go(() => leaveThreads(currentThread()));
  await untilNoTasks();
  const after = stats();
  assert.deepEqual([after.processors, after.threads, after.processes, after.tasks], [3, 3, 1, 0]);
  for (const name of ['steals', 'migrations', 'preemptions'] as const) assert.ok(after[name] > before[name], name);
});
