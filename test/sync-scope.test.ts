import assert from 'node:assert/strict';
import { Cancelled, type Channel, chan, currentThread, type Scope, scope, sleep, TimedOut, WaitGroup } from 'heddle';
import { awayFrom, cancelAndWait, drain, run, testEverywhere, testInTasks } from './support/threads.ts';

/** Waits until it is cancelled, and then needs a moment to clean up. */
async function linger(log: Channel<string>, name: string): Promise<void> {
  try {
    await sleep(1e9);
  } finally {
    await sleep(1);
    log.trySend(name);
  }
}

testEverywhere("a scope gives its body's result once all its tasks have ended, late ones too", async (start) => {
  const log = chan<string>(9);
  const body = (tasks: Scope) => {
    tasks.go(async () => {
      await sleep(1);
      tasks.go(() => sleep(1).then(() => log.trySend('late')));
    });
    return tasks.go(() => 42);
  };
  assert.deepEqual(await run(start, async () => [await scope(body), drain(log)]), [42, ['late']]);
});

testEverywhere('the first failure cancels the body and the other tasks, and is thrown after them', async (start) => {
  const log = chan<string>(9);
  const body = async (tasks: Scope) => {
    tasks.go(() => linger(log, 'sibling'));
    tasks.go(async () => {
      try {
        await linger(log, 'second failure');
      } finally {
        assert.fail('second');
      }
    });
    tasks.go(() => assert.fail(new RangeError('first')));
    await linger(log, 'body');
  };
  await assert.rejects(
    run(start, () => scope(body)),
    new RangeError('first'),
  );
  assert.deepEqual(drain(log).sort(), ['body', 'second failure', 'sibling']);
});

testEverywhere('a failure of the body cancels the tasks', async (start) => {
  const log = chan<string>(9);
  const body = (tasks: Scope) => {
    tasks.go(() => linger(log, 'child'));
    throw new RangeError('body');
  };
  await assert.rejects(
    run(start, () => scope(body)),
    /body/,
  );
  assert.deepEqual(drain(log), ['child']);
});

testEverywhere('a scope cancels its tasks on other threads, waiting or spinning', async (start) => {
  const [arrived, log] = [new WaitGroup(), chan<string>(9)];
  arrived.add(2);
  const body = async (tasks: Scope) => {
    const home = currentThread();
    const wait = () => {
      arrived.done();
      return linger(log, 'waiter');
    };
    const spinForEver = () => {
      arrived.done();
      for (;;);
    };
    tasks.go(() => awayFrom([home], wait));
    tasks.go(() => awayFrom([home], spinForEver));
    await arrived.wait();
    tasks.cancel('enough');
  };
  await assert.rejects(
    run(start, () => scope(body)),
    { name: 'Cancelled', cause: 'enough' },
  );
  assert.deepEqual(drain(log), ['waiter']);
});

testEverywhere('a scope that times out throws TimedOut, after clean-up that outlasts the deadline', async (start) => {
  const log = chan<string>(9);
  const body = (tasks: Scope) => void tasks.go(() => linger(log, 'child'));
  await assert.rejects(
    run(start, () => scope(body, { timeout: 2 })),
    TimedOut,
  );
  assert.deepEqual(drain(log), ['child']);
});

testEverywhere('a failure wins over a deadline that passes during clean-up', async (start) => {
  const outlast = async () => {
    try {
      await sleep(1e9);
    } finally {
      await sleep(30);
    }
  };
  const body = (tasks: Scope) => {
    tasks.go(outlast);
    throw new RangeError('early');
  };
  // On a busy machine the deadline may come first.
  let error: unknown;
  do error = await run(start, () => scope(body, { timeout: 20 })).catch((thrown) => thrown);
  while (error instanceof TimedOut);
  assert.deepEqual(error, new RangeError('early'));
});

testEverywhere('the first cancellation wins, and a task started after it starts cancelled', async (start) => {
  const log = chan<unknown>(9);
  const body = (tasks: Scope) => {
    tasks.cancel('first');
    tasks.cancel('second');
    tasks.go(async () => {
      log.trySend('started');
      try {
        await sleep(1e9);
      } catch (error) {
        log.trySend((error as Error).cause);
      }
    });
  };
  await assert.rejects(
    run(start, () => scope(body)),
    { name: 'Cancelled', cause: 'first' },
  );
  assert.deepEqual(drain(log), ['started', 'first']);
});

testEverywhere('cancelling one task of a scope is no failure', async (start) => {
  const body = (tasks: Scope) => {
    tasks.go(() => sleep(1e9)).cancel();
    return tasks.go(() => sleep(2).then(() => 'fine'));
  };
  assert.equal(await run(start, () => scope(body)), 'fine');
});

testEverywhere('a limit holds the later tasks back, and starts them in order', async (start) => {
  const [started, gate] = [chan<number>(9), chan()];
  const body = (tasks: Scope) => {
    for (let i = 0; i < 5; i++) {
      tasks.go(async () => {
        started.trySend(i);
        await gate.recv();
      });
    }
  };
  const actor = await start(() => scope(body, { limit: 2 }));
  assert.deepEqual([await started.recv(), await started.recv()].sort(), [0, 1]);
  for (const next of [2, 3, 4]) {
    await sleep(1);
    assert.equal(started.length, 0);
    await gate.send(undefined);
    assert.equal(await started.recv(), next);
  }
  await Promise.all([gate.send(undefined), gate.send(undefined), actor.result]);
});

testEverywhere("an outer scope's deadline reaches through an inner scope", async (start) => {
  const log = chan<string>(9);
  const inner = (tasks: Scope) => {
    log.trySend('opened');
    tasks.go(() => linger(log, 'grandchild'));
  };
  // On a busy machine the deadline may pass before the inner scope opens.
  while (log.length === 0)
    await assert.rejects(
      run(start, () => scope(() => scope(inner, { timeout: 1e9 }), { timeout: 5 })),
      TimedOut,
    );
  assert.deepEqual(drain(log), ['opened', 'grandchild']);
});

testEverywhere('an inner scope that fails leaves the outer one running', async (start) => {
  const outer = async (tasks: Scope) => {
    const sibling = tasks.go(() => sleep(3).then(() => 'alive'));
    await assert.rejects(
      scope(() => sleep(1e9), { timeout: 0 }),
      TimedOut,
    );
    return await sibling;
  };
  assert.equal(await run(start, () => scope(outer)), 'alive');
});

testEverywhere('a scope that has ended refuses new tasks', async (start) => {
  await run(start, async () => {
    const ended = await scope((tasks) => tasks);
    assert.throws(() => ended.go(() => {}), /scope that has ended/);
  });
});

testInTasks("a cancelled caller waits for its scope's tasks to clean up", async (start) => {
  const log = chan<string>(9);
  await cancelAndWait(await start(() => scope((tasks) => void tasks.go(() => linger(log, 'child')))));
  assert.deepEqual(drain(log), ['child']);
});

testInTasks('a scope in the clean-up of a cancelled task runs to its end', async (start) => {
  const log = chan<string>(9);
  const actor = await start(async () => {
    try {
      await sleep(1e9);
    } finally {
      log.trySend(await scope((tasks) => tasks.go(() => sleep(1).then(() => 'flushed'))));
    }
  });
  actor.cancel();
  await assert.rejects(actor.result, Cancelled);
  assert.deepEqual(drain(log), ['flushed']);
});
