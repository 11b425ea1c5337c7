// Rules 2, 6 and 12 of the contract, and fairness.
import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import { chan, go, sleep, stats, yieldNow } from 'heddle';
import { runProgram } from './support/run.ts';
import { results, run, spin, testEverywhere } from './support/threads.ts';

testEverywhere('code between two awaits is atomic for the tasks, calls and callbacks of its heap', async (start) => {
  await run(start, async () => {
    const section = { owner: '', entries: 0 };
    const enter = (owner: string) => {
      section.owner = owner;
      spin(0.7);
      assert.equal(section.owner, owner);
      section.entries++;
    };
    const repeat = async (owner: string) => {
      for (let i = 0; i < 5; i++) {
        enter(owner);
        await yieldNow();
      }
    };
    const before = stats().preemptions;
    await Promise.all([
      go(() => repeat('task')),
      go(() => repeat('other task')),
      repeat('call'),
      sleep(1).then(() => enter('callback')),
      Promise.resolve().then(() => enter('microtask')),
      go(() => spin(1)).finally(() => enter('finally')),
    ]);
    assert.equal(section.entries, 18);
    assert.ok(stats().preemptions > before);
  });
});

test('the event loop never sees the main heap between two awaits of a task', async () => {
  const pair = { left: 0, right: 0 };
  const gaps = new Set<number>();
  const watcher = setInterval(() => gaps.add(pair.left - pair.right), 1);
  await go(async () => {
    for (let i = 0; i < 10 || gaps.size === 0; i++) {
      pair.left++;
      spin(2);
      pair.right++;
      await null;
    }
  });
  clearInterval(watcher);
  assert.deepEqual([...gaps], [0]);
});

testEverywhere('two tasks that keep waking each other starve no third, no timer and no I/O', async (start) => {
  const [ping, pong, stop] = [chan<number>(), chan<number>(), chan()];
  const rally = async () => {
    const partner = go(async () => {
      for await (const value of ping) await pong.send(value);
    });
    while (!stop.closed) await ping.send(1).then(() => pong.recv());
    ping.close();
    return (await partner) ?? 'stopped';
  };
  const player = await start(rally);
  await go(() => sleep(1));
  await new Promise((resolve) => setTimeout(resolve, 1));
  await readFile(import.meta.filename);
  stop.close();
  assert.deepEqual(await results([player]), ['stopped']);
});

test('on one thread, spinners and a ping-pong pair starve nobody', async () => {
  const { code, stdout } = await runProgram(
    `import { readFile } from 'node:fs/promises';
    import { chan, go, sleep } from 'heddle';
    const [ping, pong] = [chan(), chan()];
    const shared = { turns: 0 };
    const hogs = [
      go(() => { for (;;); }),
      go(() => { for (;;) go(() => {}); }),
      go(async () => { for (;;) { await ping.send(1); await pong.recv(); } }),
      go(async () => { for (;;) { await ping.recv(); await pong.send(1); } }),
      go(async () => { for (;;) { shared.turns++; await null; } }),
    ];
    await go(async () => { await sleep(5); await go(() => 0); await readFile('app.ts'); });
    await new Promise((resolve) => setTimeout(resolve, 1));
    for (const hog of hogs) hog.cancel();
    console.log((await Promise.allSettled(hogs)).map(({ reason }) => reason.name).join());`,
    { threads: 1 },
  );
  assert.deepEqual({ code, stdout }, { code: 0, stdout: `${Array(5).fill('Cancelled')}\n` });
});

test('while a task holds the main heap, other heaps and their timers go on, and Heddle says where', async () => {
  const { code, stdout, stderr } = await runProgram(
    `import { chan, go, sleep } from 'heddle';
    const done = chan();
    const waiting = setInterval(() => {}, 1);
    const shared = { turns: 0 };
    const release = async () => { await sleep(1100); done.close(); };
    await go(function hog() { while (!done.closed) if (++shared.turns === 3e6) go(() => release()); });
    clearInterval(waiting);
    console.log('end');`,
    { threads: 1 },
  );
  assert.deepEqual({ code, stdout }, { code: 0, stdout: 'end\n' });
  assert.match(stderr, /kept the event loop waiting.*hog.*app\.ts:6/s);
});

const SAME_ANSWER = `
  import { chan, go, Mutex, scope, select } from 'heddle';
  class Odd extends Error { constructor(public n: number) { super('odd'); } }
  function steps(n: number) { let count = 0; for (; n > 1; count++) n = n % 2 ? 3 * n + 1 : n / 2; return count; }
  async function tree(from: number, to: number): Promise<number> {
    if (to - from > SIZE) return (await Promise.all([0, 1].map((half) => go(() => tree(half ? (from + to) >> 1 : from, half ? to : (from + to) >> 1))))).reduce((a, b) => a + b);
    let sum = 0;
    for (let n = from; n < to; n++) sum += steps(n);
    return sum;
  }
  const [jobs, answers, never] = [chan<number>(), chan<{ n: number; sum: number }>(2), chan()];
  const log: string[] = [];
  await scope(async (tasks) => {
    for (let i = 0; i < 4; i++) tasks.go(async () => { for await (const n of jobs) await answers.send({ n, sum: await tree(1, n * SIZE) }); });
    tasks.go(async () => { for (let n = 1; n <= 8; n++) await jobs.send(n); jobs.close(); });
    while (log.length < 8) log.push(JSON.stringify((await select({ answers, never })).value));
  });
  const failed = await Promise.allSettled([1, 2, 3].map((n) => go(async () => { await tree(1, 2 * SIZE); if (n % 2) throw new Odd(n); return new WeakMap(); })));
  console.log(log.sort().join(), failed.map(({ reason }) => [reason instanceof Odd, reason.n, reason.message].join()));`;

test('a program gives the same answers and errors on 1, 2 and 8 threads, and when it moves at every point', async () => {
  const answer = async (size: number, options: object) => {
    const { code, stdout, stderr } = await runProgram(`const SIZE = ${size};${SAME_ANSWER}`, options);
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
    // Each run has a folder of its own.
    return stdout.replace(/\(at \S*\/app\.ts/g, '(at app.ts');
  };
  const expected = await answer(4000, { threads: 1 });
  assert.match(expected, /"n":8.*true,1,odd.*false,,Cannot return.*true,3,odd/s);
  for (const threads of [2, 8]) assert.equal(await answer(4000, { threads }), expected);
  assert.equal(await answer(4, { threads: 2, env: { HEDDLE_STRESS: '1' } }), await answer(4, { threads: 1 }));
});

const THREADS = JSON.stringify(new URL('./support/threads.ts', import.meta.url).href);

test('lines come whole and in the order of the sends, and none is lost at exit', async () => {
  const { code, stdout } = await runProgram(`
    import { chan, go } from 'heddle';
    import { awayFrom } from ${THREADS};
    const [there, back] = [chan<number>(), chan<number>()];
    const echo = go(() => awayFrom([0], async () => {
      for await (const n of there) { console.log(n); await back.send(n + 1); }
      console.log('echo ends');
    }));
    for (let n = 0; n < 400; n = (await back.recv()) + 1) { console.log(n - 1); await there.send(n); }
    there.close();
    await echo;
    console.log('joined');
    const shout = (letter: string) => { for (let i = 0; i < 20; i++) console.log(letter.repeat(70_000)); };
    go(() => awayFrom([0, 1], () => shout('a')));
    go(() => awayFrom([0, 2], () => shout('b')));
    go(() => shout('c'));`);
  const lines = stdout.trimEnd().split('\n');
  assert.equal(code, 0);
  assert.deepEqual(lines.slice(0, 402), [...Array.from({ length: 400 }, (_, n) => `${n - 1}`), 'echo ends', 'joined']);
  const shouts = lines.slice(402).map((line) => (line === line[0].repeat(70_000) ? line[0] : '?'));
  assert.equal(shouts.sort().join(''), [...'abc'].map((letter) => letter.repeat(20)).join(''));
});

test('a callback that wakes a task on an idle worker keeps the program alive until that task ends', async () => {
  const { code, stdout } = await runProgram(`
    import { chan } from 'heddle';
    import { onWorker, spin } from ${THREADS};
    const wake = chan();
    await onWorker(async () => { await wake.recv(); spin(50); console.log('finished'); });
    setTimeout(() => wake.trySend(1), 200);`);
  assert.deepEqual({ code, stdout }, { code: 0, stdout: 'finished\n' });
});

test('timers fire while a crowd of tasks shares the main heap', async () => {
  const shared = { turns: 0, ticks: 0 };
  const timer = setInterval(() => shared.ticks++, 1);
  const work = async () => {
    for (; shared.ticks < 20; shared.turns++) await yieldNow();
  };
  await Promise.all(Array.from({ length: 20_000 }, () => go(work)));
  clearInterval(timer);
  assert.ok(shared.turns > 0);
});
