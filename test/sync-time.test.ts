import assert from 'node:assert/strict';
import { test } from 'node:test';
import { after, ChannelClosed, chan, select, sleep, ticker, trySelect, yieldNow } from 'heddle';
import { runProgram } from './support/run.ts';
import { cancelAndWait, results, run, spin, testEverywhere, testInTasks } from './support/threads.ts';

testEverywhere('sleep and after never end early, by the clock of any thread', async (start) => {
  const began = performance.now();
  const timeout = after(20);
  await run(start, async () => {
    for (const ms of [-1, 0, 0.3, 1, 4]) {
      const before = performance.now();
      await sleep(ms);
      assert.ok(performance.now() - before >= ms);
    }
    await timeout.recv();
  });
  assert.ok(performance.now() - began >= 20);
});

testEverywhere('sleepers wake in the order of their deadlines', async (start) => {
  const woken = await run(start, async () => {
    const log: { earliest: number; latest: number }[] = [];
    const nap = async (ms: number, deadline: (typeof log)[0]) => {
      await sleep(ms);
      log.push(deadline);
    };
    const naps = [9, 3, 12, 0, 6, 15].map((ms) => {
      const deadline = { earliest: performance.now() + ms, latest: 0 };
      const napping = nap(ms, deadline);
      deadline.latest = performance.now() + ms;
      return napping;
    });
    await Promise.all(naps);
    return log;
  });
  assert.equal(woken.length, 6);
  for (let i = 1; i < 6; i++) assert.ok(woken[i - 1].earliest <= woken[i].latest + 1);
});

testEverywhere('an after gives its one value to one receiver', async (start) => {
  const [timeout, stop] = [after(30), chan()];
  const race = async () => {
    const chosen = await select({ timeout, stop });
    if (chosen.case === 'timeout') stop.close();
    return chosen.case;
  };
  assert.deepEqual((await results([await start(race), await start(race)])).sort(), ['stop', 'timeout']);
  assert.deepEqual([timeout.tryRecv(), timeout.length], [undefined, 0]);
});

testEverywhere('an after is ready once its time has passed, with nobody waiting', async (start) => {
  await run(start, () => {
    const [soon, never] = [after(1), after(Number.POSITIVE_INFINITY)];
    spin(2);
    assert.deepEqual([soon.length, never.length, soon.capacity], [1, 0, 1]);
    assert.equal(trySelect({ soon, never })?.case, 'soon');
  });
});

testEverywhere('a ticker gives at most one tick a period, however many receive', async (start) => {
  const began = performance.now();
  using ticks = ticker(2);
  const takeFive = async () => {
    for (let i = 0; i < 5; i++) await ticks.recv();
  };
  await results([await start(takeFive), await start(takeFive)]);
  assert.ok(performance.now() - began >= 20);
});

testEverywhere('a slow receiver misses ticks', async (start) => {
  await run(start, async () => {
    using ticks = ticker(2);
    await sleep(20);
    const began = performance.now();
    for (let i = 0; i < 4; i++) await ticks.recv();
    assert.ok(performance.now() - began >= 4);
  });
});

testEverywhere('disposing of a ticker closes it for those that wait', async (start) => {
  const ticks = ticker(1e9);
  const receiver = await start(() => ticks.recv());
  const loop = await start(async () => {
    for await (const _ of ticks) return 'ticked';
    return 'ended';
  });
  ticks[Symbol.dispose]();
  await assert.rejects(receiver.result, ChannelClosed);
  assert.equal(await loop.result, 'ended');
});

testEverywhere('a loop of yieldNow lets timers and the event loop go on', async (start) => {
  const stop = chan();
  const looping = await start(async () => {
    while (!stop.closed) await yieldNow();
    return 'stopped';
  });
  setTimeout(() => sleep(1).then(() => stop.close()), 1);
  assert.equal(await looping.result, 'stopped');
});

testInTasks('every wait for time can be cancelled', async (start) => {
  await cancelAndWait(await start(() => sleep(Number.POSITIVE_INFINITY)));
  await cancelAndWait(await start(() => after(1e9).recv()));
  const tickForEver = async () => {
    for await (const _ of ticker(1));
  };
  await cancelAndWait(await start(tickForEver));
});

test('timers that nobody waits on do not keep the program alive', async () => {
  const { code, stdout } = await runProgram(`
    import { after, chan, go, scope, select, sleep, ticker } from 'heddle';
    after(1e9);
    await ticker(1).recv();
    const ready = chan();
    const choosing = select({ ready, timeout: after(1e9) });
    ready.close();
    await choosing;
    await scope(() => sleep(1), { timeout: 1e9 });
    const sleeper = go(() => sleep(1e9));
    await sleep(1);
    sleeper.cancel();
    console.log('end');`);
  assert.deepEqual({ code, stdout }, { code: 0, stdout: 'end\n' });
});

test('a sleeping task keeps the program alive', async () => {
  const { code, stdout } = await runProgram(`
    import { go, sleep } from 'heddle';
    go(async () => { await sleep(50); console.log('woke'); });`);
  assert.deepEqual({ code, stdout }, { code: 0, stdout: 'woke\n' });
});
