import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { spawn } from 'heddle';
import { outcomeOf, runHog } from './support/hogs.ts';

describe('a process that passes its maxHeap exits with heap_limit', { concurrency: 2 }, () => {
  for (const [how, body] of [
    ['in one array', '() => { for (const all = []; ; ) all.push(all.length); }'],
    ['in objects', '() => { for (let list = null; ; ) list = { list }; }'],
    ['in buffers', '() => { for (const all = []; ; ) all.push(Buffer.alloc(1e6, 1)); }'],
    ['in a package', '() => stubborn.hoard()'],
    [
      'in its callbacks',
      '() => { const all = []; setInterval(() => all.push(new Array(1e5).fill(0))); return sleep(1e6); }',
    ],
    [
      'in one callback',
      '(me) => { setTimeout(() => { for (const all = []; ; ) all.push([]); }, 100); return me.receive(); }',
    ],
    ['in small steps', 'async () => { for (const all = []; ; await sleep(0)) all.push(new ArrayBuffer(20_000)); }'],
    ['in its tasks', '() => Promise.all([1, 2].map(() => go(() => { for (const all = []; ; ) all.push([]); })))'],
  ]) {
    test(how, async () => {
      const source = `print([await reasonOf(spawn(${body}, { maxHeap: 50e6 })), process.resourceUsage().maxRSS]);`;
      const [reason, kilobytes] = await outcomeOf(source);
      assert.equal(reason, 'heap_limit');
      assert.ok(kilobytes < 500_000, `${kilobytes} kB at most`);
    });
  }
});

test('garbage does not count towards maxHeap', async () => {
  const source = `print(await isolate(() => {
    let kept = [];
    for (let round = 0; round < 40; round++) kept = Array.from({ length: 200_000 }, (_, i) => [i]);
    return kept.length;
  }, { maxHeap: 60e6 }));`;
  assert.equal(await outcomeOf(source), 200_000);
});

test('a process with a maxHeap has its thread to itself', async () => {
  const source = `
    const where = async (me) => { await me.receive(); return currentThread(); };
    const parent = spawn(async (me) => {
      const others = [spawn(where), spawn(where, { maxHeap: 1e8 })];
      for (const pid of others) pid.send('go');
      return [currentThread(), ...(await Promise.all(others.map((pid) => pid.join())))];
    }, { maxHeap: 1e8 });
    const [own, ...others] = await parent.join();
    print(others.includes(own));`;
  assert.equal(await outcomeOf(source), false);
});

test('a runaway array ends at the default limit, its neighbour moves away, and the memory goes back', async () => {
  const source = `
    const server = await startServer(() => ({
      where: () => currentThread(),
      start: () => spawn(() => { for (const all = []; ; ) all.push(all.length); }),
    }));
    const before = await server.call.where();
    const reason = await reasonOf(await server.call.start());
    const hasMoved = (await server.call.where()) !== before;
    await until(() => process.memoryUsage.rss() < 300e6);
    print([reason, hasMoved]);`;
  assert.deepEqual(await outcomeOf(source, { threads: 1 }), ['heap_limit', true]);
});

test('a sender of a long queue stays with its receiver', async () => {
  const source = `print(await isolate(async () => {
    const receiver = spawn(() => sleep(60_000));
    for (let index = 0; index < 1_000_000; index++) receiver.send({ index, padding: index });
    const isAlone = (await isolate(() => currentThread())) !== currentThread();
    receiver.kill();
    return isAlone;
  }));`;
  assert.equal(await outcomeOf(source, { threads: 1 }), false);
});

test('what its children take is not put down to a spawner', async () => {
  const source = `print(await isolate(async () => {
    const children = Array.from({ length: 200_000 }, () => spawn((me) => me.receive()));
    await sleep(10);
    const child = spawn(() => currentThread());
    for (const pid of children) pid.send(0);
    return (await child.join()) > 0;
  }));`;
  assert.equal(await outcomeOf(source, { threads: 1, env: { NODE_OPTIONS: '--max-old-space-size=300' } }), true);
});

test('a thread that many small processes fill ends, and Node goes on', async () => {
  const source = `
    const reasons = new Set();
    while (reasons.size === 0) {
      const pid = spawn(async (me) => { const kept = new Array(500_000).fill(1); (await me.receive()).reply(); await me.receive(); return kept; });
      reasonOf(pid).then((reason) => reasons.add(reason));
      await pid.ask('filled').catch(() => {});
    }
    print(await isolate(() => 'alive'));`;
  const { code, stdout, stderr } = await runHog(source, {
    threads: 1,
    env: { NODE_OPTIONS: '--max-old-space-size=200' },
  });
  assert.deepEqual({ code, stdout }, { code: 0, stdout: '"alive"\n' }, stderr);
  assert.match(stderr, /^heddle: .*worker/);
});

test('a pinned neighbour that is busy is not blamed for one that leaks', async () => {
  const source = `
    const stop = flags();
    const { busy, leaky } = await isolate(() => ({
      busy: spawn(async () => {
        while (Atomics.load(stop, 0) === 0) await sleep(0, stubborn.burn(2));
      }),
      leaky: spawn(async () => {
        stubborn.burn(0);
        for (const kept = []; ; await sleep(2)) kept.push(new ArrayBuffer(4e6));
      }),
    }));
    const reason = await reasonOf(leaky);
    Atomics.store(stop, 0, 1);
    print([reason, await reasonOf(busy)]);`;
  assert.deepEqual(await outcomeOf(source, { threads: 1 }), ['heap_limit', 'normal']);
});

test('processes with a maxHeap leave room for the others', async () => {
  const source = `
    const limited = Array.from({ length: 70 }, () => spawn((me) => me.receive(), { maxHeap: 1e8 }));
    const answer = await isolate(() => 'ran');
    for (const pid of limited) pid.send(1);
    print([answer, (await Promise.all(limited.map((pid) => pid.join()))).length]);`;
  assert.deepEqual(await outcomeOf(source, { threads: 1 }), ['ran', 70]);
});

test('a bad maxHeap or pool is refused by name', () => {
  for (const maxHeap of [0, -1, Number.NaN, '1GB'])
    assert.throws(() => spawn(() => {}, { maxHeap }), /"maxHeap" must be a number of bytes above 0/);
  assert.throws(() => spawn(() => {}, { on: 'dirty' }), /"on" must be one of dirty-cpu, dirty-io/);
});
