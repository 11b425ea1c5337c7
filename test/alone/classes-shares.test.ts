// Work done is compared, never time. A thread that loses its core still skews the shares, so no other test runs beside these.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from '../support/run.ts';

/** `shares` gives each party's part of the work done, once the threads have settled. */
const PRELUDE = `
  import { fairGroup, go, sleep, spawn, WaitGroup } from 'heddle';
  const done = new Int32Array(new SharedArrayBuffer(1024));
  const STOP = 255;
  function unit(party: number) {
    let x = 1;
    for (let i = 0; i < 2000; i++) x = (Math.imul(x, 31) + i) | 0;
    Atomics.add(done, party * 16, x === 0 ? 0 : 1);
  }
  const work = (party: number) => { while (Atomics.load(done, STOP) === 0) unit(party); };
  const crowd = (party: number, count: number, options, start = go) => {
    for (let i = 0; i < count; i++) start(() => work(party), options);
  };
  const tally = (parties: number) => Array.from({ length: parties }, (_, party) => Atomics.load(done, party * 16));
  const sum = (values: number[]) => values.reduce((a, b) => a + b);
  async function measure(parties: number, units: number) {
    const before = tally(parties);
    while (sum(tally(parties)) - sum(before) < units) await new Promise((resolve) => setTimeout(resolve, 5));
    const gained = tally(parties).map((count, party) => count - before[party]);
    return gained.map((count) => count / sum(gained));
  }
  async function shares(parties: number, length = 1) {
    await measure(parties, 80_000);
    console.log(JSON.stringify(await measure(parties, length * 200_000)));
    Atomics.store(done, STOP, 1);
  }`;

async function resultOf(source: string, threads: number) {
  const { code, stdout, stderr } = await runProgram(`${PRELUDE}\n${source}`, { threads });
  assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
  return JSON.parse(stdout);
}

/** For a quiet machine: SHARE_TOLERANCE=0.1 */
const TOLERANCE = Number(process.env.SHARE_TOLERANCE ?? 0.25);

/** Time for which a thread is descheduled is charged to whoever was running, so a loaded machine gets two longer tries. */
function testShares(title: string, threads: number, weights: number[], source: string) {
  test(`${title} (--threads ${threads})`, async (context) => {
    const total = weights.reduce((a, b) => a + b);
    const due = weights.map((weight) => weight / total);
    const show = (shares: number[]) => shares.map((share) => share.toFixed(3));
    for (let attempt = 1; ; attempt++) {
      const shares = await resultOf(`${source}\nawait shares(${weights.length}, ${attempt ** 2});`, threads);
      context.diagnostic(`${show(shares)} of ${show(due)}`);
      if (shares.every((share, party) => Math.abs(share / due[party] - 1) <= TOLERANCE)) return;
      assert.ok(attempt < 3, `The shares are ${show(shares)}, not ${show(due)}`);
    }
  });
}

// From Linux's table.
const WEIGHTS = { '-5': 3121, 0: 1024, 5: 335 };

for (const threads of [1, 2]) {
  testShares(
    'groups share by the weights of their nice values',
    threads,
    [WEIGHTS[-5], WEIGHTS[0], WEIGHTS[5]],
    '[-5, 0, 5].forEach((nice, party) => crowd(party, 8, { group: fairGroup({ nice }) }));',
  );
  testShares(
    'a group of 1000 tasks gets no more than one of 10',
    threads,
    [1, 1],
    'crowd(0, 1000, { group: fairGroup() }); crowd(1, 10, { group: fairGroup() });',
  );
  testShares(
    'a group with one task gets its share beside two crowds, one of them in no group',
    threads,
    [1, 1, 1],
    'crowd(0, 1, { group: fairGroup() }); crowd(1, 50, { group: fairGroup() }); crowd(2, 50, {});',
  );
  testShares(
    'groups of processes share by weight, and children inherit the group',
    threads,
    [WEIGHTS[0], WEIGHTS[5]],
    `spawn(() => crowd(0, 6, {}, spawn), { group: fairGroup() });
    spawn(() => { crowd(1, 40, {}); work(1); }, { group: fairGroup({ nice: 5 }) });`,
  );
  testShares(
    'low gets one turn in eight, however many tasks it has',
    threads,
    [7, 1],
    "crowd(0, 4, {}); go(() => crowd(1, 40, {}), { priority: 'low' });",
  );
}

test('groups of one task each spread evenly over the threads', async () => {
  const threads = await resultOf(
    `import { currentThread } from 'heddle';
    const mark = (party) => { while (Atomics.load(done, STOP) === 0) Atomics.store(done, party * 16, currentThread() + 1); };
    for (let party = 0; party < 8; party++) {
      go(() => mark(party), { group: fairGroup() });
      await sleep(40);
    }
    let threads = tally(8);
    for (const end = performance.now() + 20_000; sum(threads) !== 12 && performance.now() < end; threads = tally(8)) await sleep(5);
    console.log(JSON.stringify(threads.sort()));
    Atomics.store(done, STOP, 1);`,
    2,
  );
  assert.deepEqual(threads, [1, 1, 1, 1, 2, 2, 2, 2]);
});

testShares(
  'groups that wake together have saved up nothing by sleeping',
  1,
  [1, 1, 1],
  `crowd(0, 4, { group: fairGroup() });
  const alarm = new WaitGroup();
  alarm.add();
  for (const party of [1, 2]) go(async () => {
    await alarm.wait();
    crowd(party, 4, {});
  }, { group: fairGroup() });
  await measure(1, 300_000);
  alarm.done();
  while (tally(2)[1] === 0) await new Promise((resolve) => setTimeout(resolve, 5));`,
);

test('max and high go strictly first, and tasks and processes inherit their priority', async () => {
  const orders = await resultOf(
    `import { chan, isolate } from 'heddle';
    async function race(start) {
      const log = chan(99);
      const busy = (name) => { for (let i = 0; i < 2; i++) { for (let j = 0; j < 500; j++) unit(0); log.trySend(name); } };
      await go(() => {
        for (const priority of ['normal', 'high', 'max']) go(() => void start(() => busy(priority)), { priority });
      }, { priority: 'max' });
      const order = [];
      while (order.length < 6) order.push(await log.recv());
      return order.join();
    }
    console.log(JSON.stringify([await race(go), await isolate(() => race(spawn))]));`,
    1,
  );
  assert.deepEqual(orders, Array(2).fill('max,max,high,high,normal,normal'));
});

for (const threads of [1, 2]) {
  test(`busy high tasks leave normal ones nothing, and the event loop still turns (--threads ${threads})`, async () => {
    const [, normal] = await resultOf("crowd(1, 8, {}); crowd(0, 8, { priority: 'high' }); await shares(2);", threads);
    assert.ok(normal <= (threads === 1 ? 0 : 0.1), `normal got ${normal}`);
  });
}

test('a task that wakes waits for no crowd of another group or a lower priority', async () => {
  const waits = await resultOf(
    `crowd(0, 1000, { group: fairGroup() });
    await measure(1, 50_000);
    async function medianWait() {
      const waits = [];
      for (let i = 0; i < 21; i++) {
        const before = Atomics.load(done, 0);
        await sleep(0);
        waits.push(Atomics.load(done, 0) - before);
      }
      return waits.sort((a, b) => a - b)[10];
    }
    console.log(JSON.stringify([await go(medianWait, { group: fairGroup() }), await go(medianWait, { priority: 'high' })]));
    Atomics.store(done, STOP, 1);`,
    1,
  );
  // A turn for each of the crowd would be some 100,000 units.
  assert.ok(Math.max(...waits) < 2000, `${waits} units of work went first`);
});

test('cpuTime counts the time that a group has run on any thread, and not the time that it slept', async () => {
  const { busy, elapsed, asleep, seen } = await resultOf(
    `const [worker, sleeper] = [fairGroup({ name: 'worker' }), fairGroup()];
    const spin = (ms) => { for (const end = performance.now() + ms; performance.now() < end; ); };
    const start = performance.now();
    await go(() => spin(100), { group: worker });
    const seen = await spawn(() => (spin(100), worker.cpuTime), { group: worker }).join();
    const elapsed = performance.now() - start;
    await go(() => sleep(300), { group: sleeper });
    console.log(JSON.stringify({ busy: worker.cpuTime, elapsed, asleep: sleeper.cpuTime, seen }));`,
    1,
  );
  assert.ok(seen > 110 && busy >= seen && busy <= elapsed + 50 && asleep < 100, JSON.stringify([seen, busy, asleep]));
});
