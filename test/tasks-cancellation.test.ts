// Rule 9 of the contract.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { test } from 'node:test';
import * as heddle from 'heddle';
import { Cancelled, chan, currentSignal, currentThread, go, scope, sleep, yieldNow } from 'heddle';
import { runProgram } from './support/run.ts';
import { cancelAndWait, drain, leaveThreads, onWorker, run, testEverywhere, testInTasks } from './support/threads.ts';

testInTasks('a cancelled task throws at its wait, and again at each later one, ready or not', async (start) => {
  const [ready, mutex] = [chan<number>(2), new heddle.Mutex()];
  ready.trySend(1);
  const waits = [
    () => sleep(1e9),
    () => ready.recv(),
    () => ready.send(2),
    () => heddle.select({ ready }),
    () => mutex.lock(),
    () => new heddle.RWMutex().readLock(),
    () => new heddle.Semaphore(1).acquire(),
    () => new heddle.WaitGroup().wait(),
    () => new heddle.Once().run(() => {}),
    () => yieldNow(),
    () => scope(() => {}),
    () => go(() => {}),
    () => Promise.all([go(() => {})]),
    () => new Promise(() => {}),
  ];
  for (const wait of waits) {
    const actor = await start(async () => {
      try {
        await sleep(1e9);
      } catch {}
      await wait();
    });
    actor.cancel({ code: 1 });
    actor.cancel({ code: 2 });
    await assert.rejects(actor.result, { name: 'Cancelled', cause: { code: 1 } });
  }
  assert.deepEqual([drain(ready), mutex.tryLock()], [[1], true]);
});

testInTasks('`finally` and `using` run to their end in a cancelled task, waits included', async (start) => {
  const log = chan<string>(9);
  const note = async (text: string) => {
    await sleep(1);
    await log.send(text);
  };
  const actor = await start(async () => {
    await using _outer = { [Symbol.asyncDispose]: () => note('disposed') };
    using _inner = { [Symbol.dispose]: () => void log.trySend('closed') };
    try {
      await sleep(1e9);
      log.trySend('went on');
    } finally {
      await note('finally');
      await Promise.all([note('unawaited'), go(() => 0)]);
    }
  });
  await cancelAndWait(actor);
  assert.deepEqual(drain(log), ['finally', 'unawaited', 'closed', 'disposed']);
});

testInTasks('a cancellation that comes during clean-up takes effect after it', async (start) => {
  const [gate, log] = [chan<string>(), chan<string>(9)];
  const actor = await start(async () => {
    try {
    } finally {
      log.trySend(await gate.recv());
    }
    await sleep(1e9);
  });
  actor.cancel();
  await gate.send('cleaned');
  await assert.rejects(actor.result, Cancelled);
  assert.deepEqual(drain(log), ['cleaned']);
});

testInTasks('cancelling a task cancels its unawaited calls, but not the tasks that it started', async (start) => {
  const [log, gate] = [chan<string>(9), chan()];
  const call = async () => {
    try {
      await sleep(1e9);
    } finally {
      log.trySend('call');
    }
  };
  const actor = await start(async () => {
    call();
    await go(async () => log.send(String(await gate.recv())));
  });
  await cancelAndWait(actor);
  assert.equal(await log.recv(), 'call');
  await gate.send('child');
  assert.equal(await log.recv(), 'child');
});

testInTasks('a loop whose awaits never wait is cancelled too', async (start) => {
  const loop = async () => {
    for (;;) await null;
  };
  await cancelAndWait(await start(loop));
});

testInTasks('cancelling before closing gives Cancelled, wherever the task waits', async (start) => {
  const [numbers, idle] = [chan(), chan()];
  const actors = [await start(() => numbers.recv()), await start(() => heddle.select({ numbers, idle }))];
  for (const actor of actors) actor.cancel();
  numbers.close();
  for (const { result } of actors) await assert.rejects(result, Cancelled);
});

testInTasks('cancelling a task that has ended changes nothing', async (start) => {
  const actor = await start(() => 5);
  await actor.result;
  actor.cancel();
  assert.equal(await actor.result, 5);
});

testEverywhere('a task that is cancelled before it starts runs to its first wait', async (start) => {
  await run(start, async () => {
    const log: string[] = [];
    const task = go(async () => {
      log.push('started');
      await sleep(0);
      log.push('went on');
    });
    task.cancel();
    await assert.rejects(task, Cancelled);
    assert.deepEqual(log, ['started']);
  });
});

const recurse = (depth: number): number => (depth === 0 ? 0 : recurse(depth - 1) + recurse(depth - 1));

const SPINNERS: Record<string, () => unknown> = {
  'a loop': () => {
    for (;;);
  },
  recursion: () => recurse(100),
  'a loop after it asked for its signal': async () => {
    currentSignal();
    await Promise.all([(async () => {})()]);
    for (;;);
  },
};

for (const [name, spinner] of Object.entries(SPINNERS)) {
  test(`a task alone in its heap is cancelled in ${name}, on any thread, and cleans up`, async () => {
    for (const avoided of [-1, 0]) {
      const log = chan<number | string>(2);
      const task = go(async () => {
        leaveThreads(avoided);
        try {
          log.trySend(currentThread());
          await spinner();
        } finally {
          await log.send('cleaned');
        }
      });
      assert.notEqual(await log.recv(), avoided);
      await sleep(2);
      task.cancel();
      await assert.rejects(task, Cancelled);
      assert.deepEqual(drain(log), ['cleaned']);
    }
  });
}

test('a cancellation finds a task that keeps moving', async () => {
  for (let round = 0; round < 10; round++) {
    const moved = chan<number>(Number.POSITIVE_INFINITY);
    const task = go(() => {
      for (;;) {
        leaveThreads(currentThread());
        moved.trySend(currentThread());
      }
    });
    for (let moves = 0; moves <= round % 3; moves++) await moved.recv();
    task.cancel(round);
    await assert.rejects(task, { name: 'Cancelled', cause: round });
  }
});

test('a task that shares its heap is not cancelled between two awaits', async () => {
  const account = { from: 3e6, to: 0 };
  const task = go(async () => {
    for (; account.from > 0; account.from--) account.to++;
    await sleep(0);
  });
  task.cancel();
  await assert.rejects(task, Cancelled);
  assert.deepEqual(account, { from: 0, to: 3e6 });
});

testInTasks('currentSignal aborts with the Cancelled error, but not in clean-up', async (start) => {
  const actor = await start(async () => {
    const signal = currentSignal();
    const before = signal.aborted;
    const aborted = new Promise((resolve) => signal.addEventListener('abort', resolve));
    try {
      await sleep(1e9);
    } catch {}
    const later = currentSignal().aborted;
    try {
    } finally {
      await aborted;
      assert.equal(currentSignal().aborted, false);
    }
    return [before, later, signal.reason.name, signal.reason.cause];
  });
  actor.cancel('why');
  assert.deepEqual(await actor.result, [false, true, 'Cancelled', 'why']);
});

test('a signal does not abort between two awaits of its task', async () => {
  const running = chan(1);
  const task = go(() => {
    const signal = currentSignal();
    running.trySend(undefined);
    while (!signal.aborted);
  });
  await running.recv();
  task.cancel();
  await assert.rejects(task, Cancelled);
});

test('outside tasks, currentSignal never aborts', () => {
  assert.equal(currentSignal().aborted, false);
});

test('the signal option cancels a task or a scope, whatever the reason is', async () => {
  for (const reason of ['text', new RangeError('error'), new WeakMap()]) {
    const [controller, moved] = [new AbortController(), chan(1)];
    const { signal } = controller;
    const wait = () => sleep(1e9);
    const far = go(() => [leaveThreads(0), moved.trySend(0)] && wait(), { signal });
    const pinned = go(() => controller && wait(), { signal });
    await chan(1).send([pinned]);
    const waits = [far, pinned, scope(wait, { signal })];
    await moved.recv();
    controller.abort(reason);
    waits.push(go(wait, { signal }), scope(wait, { signal }));
    for (const outcome of await Promise.allSettled(waits))
      assert.ok(outcome.status === 'rejected' && outcome.reason instanceof Cancelled);
  }
});

test('a task or scope that has ended no longer listens to its signal', async () => {
  const { signal } = new AbortController();
  await go(() => leaveThreads(0), { signal });
  await scope(() => sleep(0), { signal });
  assert.equal(getEventListeners(signal, 'abort').length, 0);
});

test('a task on one thread cancels a task on another through its handle', async () => {
  const victim = await onWorker(() => sleep(1e9));
  const { result } = victim as { result: heddle.Task<void> };
  await run(onWorker, () => result.cancel('from afar'));
  await assert.rejects(result, { name: 'Cancelled', cause: 'from afar' });
});

test('a Cancelled that nobody awaits is no failure', async () => {
  const { code, stdout, stderr } = await runProgram(`
    import { go, sleep } from 'heddle';
    const task = go(async () => {
      sleep(1e9);
      sleep(1e9).then(() => {});
      await sleep(1e9);
    });
    await sleep(5);
    task.cancel();
    await sleep(5);
    console.log('alive');`);
  assert.deepEqual({ code, stdout, stderr }, { code: 0, stdout: 'alive\n', stderr: '' });
});

test('a result that comes after the cancellation is dropped, even if it refuses to be looked at', async () => {
  const { code, stdout, stderr } = await runProgram(`import { go, sleep } from 'heddle';
    const strict = new Proxy({}, { get(_, key) { if (key !== 'then') throw new Error('no such property'); } });
    const source = new Function('return { get() { return new Promise((resolve) => { this.give = resolve; }); } }')();
    const task = go(async () => { await source.get(); });
    while (!source.give) await sleep(1);
    task.cancel();
    await task.catch(() => {});
    source.give(strict);
    await sleep(1);
    console.log('went on');`);
  assert.deepEqual([code, stdout, stderr], [0, 'went on\n', '']);
});
