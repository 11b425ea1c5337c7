// The latency histograms of `stats()`, and the events on `node:diagnostics_channel`.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { chan, go, sleep, spawn, stats, yieldNow } from 'heddle';
import { simulate } from 'heddle/testing';
import { runHog } from './support/hogs.ts';
import { spin } from './support/threads.ts';

/** The waits of the priority while `body` runs. It starts when every wait is timed. */
async function waitsIn(priority, body) {
  for (let i = 0; i < 3; i++) await sleep(110);
  const before = stats().latencyByPriority[priority];
  await body();
  const after = stats().latencyByPriority[priority];
  const upTo = (le) => {
    const index = after.buckets.findIndex((bucket) => bucket.le === le);
    return after.buckets[index].count - before.buckets[index].count;
  };
  const count = after.count - before.count;
  return { count, sum: after.sum - before.sum, over: (le) => count - upTo(le) };
}

describe('scheduling latency', () => {
  test('counts each wait of a quiet program once, under its priority, and for as long as it lasted', async () => {
    const { count, sum, over } = await waitsIn('low', async () => {
      const task = go(() => {}, { priority: 'low' });
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 40);
      await task;
    });
    assert.deepEqual([count, over(30)], [1, 1]);
    assert.ok(sum >= 39, `${sum}`);
  });

  test('follows a process to the thread where it starts', async () => {
    const { count, over } = await waitsIn('max', () => spawn(() => {}, { priority: 'max' }).join());
    // It has waited for a worker to start.
    assert.deepEqual([count, over(1)], [1, 1]);
  });

  test('estimates the number of waits from a sample, when there are many', async () => {
    const { count } = await waitsIn('high', () =>
      go(
        async () => {
          for (let i = 0; i < 200_000; i++) await yieldNow();
        },
        { priority: 'high' },
      ),
    );
    assert.ok(count > 140_000 && count < 220_000, `${count}`);
  });

  test('times each wait again after a burst', async () => {
    const pipe = chan();
    go(async () => {
      for (let i = 0; i < 200_000; i++) await pipe.send(i);
    });
    await go(async () => {
      for (let i = 0; i < 200_000; i++) await pipe.recv();
    });
    const { count } = await waitsIn('low', async () => {
      for (let i = 0; i < 3; i++) await go(() => {}, { priority: 'low' });
    });
    assert.equal(count, 3);
  });

  test('has cumulative buckets, and `latency` is the sum of the priorities', () => {
    const { latency, latencyByPriority } = stats();
    const counts = latency.buckets.map(({ count }) => count);
    assert.deepEqual(
      counts,
      counts.toSorted((a, b) => a - b),
    );
    assert.deepEqual(latency.buckets.at(-1), { le: Number.POSITIVE_INFINITY, count: latency.count });
    assert.equal(
      Object.values(latencyByPriority).reduce((sum, { count }) => sum + count, 0),
      latency.count,
    );
  });
});

test('what a simulation runs is not counted', async () => {
  const figures = () => [stats().crashes, stats().latencyByPriority.low.count];
  const before = figures();
  await simulate(async () => {
    const crasher = spawn(() => assert.fail('planned'), { priority: 'low' });
    await assert.rejects(crasher.join());
  });
  assert.deepEqual(figures(), before);
});

test('busy time grows while a task runs, and not while all wait', async () => {
  const before = stats().busyTime;
  await go(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30));
  assert.ok(stats().busyTime - before >= 29);
  for (let last = -1; last !== stats().busyTime; await new Promise((wake) => setTimeout(wake, 5)))
    last = stats().busyTime;
});

test('`runnable` counts the tasks that compete', async () => {
  const hogs = Array.from({ length: 8 }, () =>
    go(async () => {
      for (; ; await yieldNow()) spin(0.2);
    }),
  );
  while (stats().runnable < 6) await sleep(1);
  for (const hog of hogs) hog.cancel();
  await Promise.allSettled(hogs);
  while (stats().runnable > 1) await sleep(1);
  assert.ok(stats().runnable <= 1);
});

/** Gives the events that a subscriber on the main thread has heard by the program's end, and the last `stats()`. */
async function heardIn(source, expectedCode = 0) {
  const { code, stdout, stderr } = await runHog(`
    import { subscribe } from 'node:diagnostics_channel';
    const heard = [];
    for (const kind of ['crash', 'stall'])
      subscribe('heddle:' + kind, (event) => {
        heard.push(event);
        print({ ...event, error: event.error?.stack ?? event.error, hearer: currentThread() });
      });
    ${source}`);
  assert.equal(code, expectedCode, stderr);
  return stdout.trim().split('\n').map(JSON.parse);
}

describe('a subscriber on the main thread hears', { concurrency: 3 }, () => {
  test('of each crash once, joined or not, and of no other end', async () => {
    const events = await heardIn(`
      await isolate(() => { throw new Error('for its caller'); }).catch(() => {});
      const idle = spawn((me) => me.receive());
      idle.kill();
      await reasonOf(idle);
      await reasonOf(spawn(function load() { throw new RangeError('No order'); }, { name: 'joined' }));
      await until(() => heard.length === 1);
      spawn(() => { throw 'text'; });
      await until(() => heard.length === 2);
      await reasonOf(spawn(() => { throw new TypeError('Far away'); }, { name: 'child', on: 'subprocess' }));
      await until(() => heard.length === 3);
      const exit = perThread(() => process.reallyExit(7));
      await reasonOf(spawn(() => exit(), { maxHeap: 2 ** 28 }));
      await until(() => heard.length === 4);
      print({ crashes: stats().crashes, now: performance.now() });`);
    const { crashes, now } = events.pop();
    const [joined, unnamed, child, death] = events;
    assert.deepEqual([crashes, ...events.map(({ name }) => name)], [4, 'joined', undefined, 'child', undefined]);
    assert.match(joined.error, /^RangeError: No order\n +at load \(.*app\.ts:\d+/);
    assert.equal(unnamed.error, 'text');
    assert.match(child.error, /^TypeError: Far away/);
    assert.match(death.error, /Its thread has died/);
    assert.ok(joined.thread > 0 && death.thread > 0);
    assert.ok(events.every(({ hearer, time }) => hearer === 0 && time > 0 && time < now));
  });

  test('of the crash that ends the program', async () => {
    const events = await heardIn(
      `spawn(() => { throw new Error('Fatal'); }, { name: 'linked', link: true }); await sleep(60_000);`,
      1,
    );
    assert.deepEqual(
      events.map(({ name }) => name),
      ['linked'],
    );
  });

  test('of 10,000 crashes that came while it was stuck, and the rest are counted', async () => {
    const { stdout, stderr } = await runHog(
      `
      import { subscribe } from 'node:diagnostics_channel';
      let heard = 0;
      subscribe('heddle:crash', () => heard++);
      const started = flags();
      spawn(async () => {
        Atomics.store(started, 0, 1);
        await until(() => Atomics.load(started, 1));
        for (let i = 0; i < 10_050; i++) await reasonOf(spawn(() => { throw 0; }));
      });
      await until(() => started[0]);
      Atomics.store(started, 1, 1);
      while (stats().crashes < 10_050) Atomics.wait(started, 2, 0, 10);
      process.on('beforeExit', () => print([heard, stats().crashes]));`,
      { threads: 1 },
    );
    assert.deepEqual(JSON.parse(stdout), [10_000, 10_050], stderr);
  });

  test('of each stall of the event loop, though its place is printed once', async () => {
    const events = await heardIn(`
      const shared = { turns: 0 };
      const timer = setInterval(() => {}, 1000);
      function count(stalls) { while (stats().stalls < stalls) shared.turns++; }
      for (const stalls of [1, 2]) {
        await go(() => count(stalls), { name: 'counter' });
        await delay(1);
      }
      clearInterval(timer);`);
    assert.deepEqual(
      events.map(({ kind, name, thread }) => [kind, name, thread]),
      Array(2).fill(['event-loop', 'counter', 0]),
    );
    assert.match(events[0].stack, /^ +at count \(.*app\.ts:\d+/);
  });

  test('of a task that keeps those that share its data waiting', async () => {
    const [{ kind, name, stack }, ...others] = await heardIn(`
      await spawn(async () => {
        const shared = { turns: 0 };
        const hog = go(function hog() { while (stats().stalls < 1) shared.turns++; });
        await go(() => shared.turns++);
        await hog;
      }, { name: 'owner' }).join();`);
    assert.deepEqual([kind, name, others], ['shared-data', 'owner', []]);
    assert.match(stack, /at hog /);
  });

  test('of stuck code, while it is stuck', async () => {
    const [{ kind, name, stack, thread }, ...others] = await heardIn(`
      const pid = spawn(() => stick(), { name: 'matcher' });
      await until(() => heard.length > 0);
      pid.kill();`);
    assert.deepEqual([kind, name, thread > 0, others], ['stuck', 'matcher', true, []]);
    assert.match(stack, /at stick /);
  });

  test('of a native call that does not return', async () => {
    const events = await heardIn(`
      import { readFileSync, writeFileSync } from 'node:fs';
      execFileSync('mkfifo', ['pipe']);
      spawn(() => readFileSync('pipe'));
      await until(() => heard.some(({ kind }) => kind === 'native'));
      writeFileSync('pipe', '');`);
    assert.ok(events.at(-1).thread > 0);
  });
});
