// What only a whole program shows: its output, its exit code, and the threads that it starts.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { runProgram } from './support/run.ts';

const run = (source: string, options = {}) =>
  runProgram(
    `import { chan, currentThread, go, isolate, self, sleep, spawn, stats } from 'heddle';\n${source}`,
    options,
  );

const count = (text: string, part: string) => text.split(part).length - 1;

describe('crashes', { concurrency: 2 }, () => {
  test('a crash is reported once, with its name and TypeScript stack, however many watch, and the program goes on', async () => {
    const { code, stdout, stderr } = await run(`function explode(n: number): never {
        throw new RangeError('boom ' + n);
      }
      const me = self();
      me.trapExits = true;
      const pid = spawn(async (me) => explode(await me.receive()), { name: 'parser', link: true });
      me.monitor(pid);
      pid.send(1);
      console.log((await me.receive()).reason.message, (await me.receive()).reason.message);`);
    assert.deepEqual({ code, stdout }, { code: 0, stdout: 'boom 1 boom 1\n' });
    assert.match(stderr, /^heddle: the process "parser" crashed\nRangeError: boom 1\n {4}at explode \(.*app\.ts:3:/);
    assert.equal(count(stderr, 'boom'), 1);
  });

  test('a crash that is joined or isolated is not reported, even if the spawner is preempted first', async () => {
    const outcome = await run(`async function crashOften() {
        let caught = 0;
        for (let i = 0; i < 300; i++) {
          const pid = spawn(() => { throw new Error('boom'); });
          if (currentThread() !== 0) for (const end = performance.now() + 0.1; performance.now() < end; );
          try { await pid.join(); } catch { caught++; }
          try { await isolate(() => { throw new Error('boom'); }); } catch { caught++; }
        }
        return caught;
      }
      console.log(await crashOften(), await isolate(crashOften));`);
    assert.deepEqual(outcome, { code: 0, signal: null, stdout: '600 600\n', stderr: '' });
  });

  test('a crash is reported if the only join was given up', async () => {
    const { code, stderr } = await run(`const pid = spawn(async (me) => { throw new Error(await me.receive()); });
      const joiner = go(() => pid.join());
      await sleep(5);
      joiner.cancel();
      await joiner.catch(() => pid.send('boom'));`);
    assert.deepEqual([code, count(stderr, 'Error: boom')], [0, 1]);
  });

  test('a failure that nobody awaits, in a task, a promise or a timer, ends its process and no other', async () => {
    const { code, stdout, stderr } = await run(`const fail = (text) => { throw new Error(text); };
      const bodies = [
        () => { go(() => fail('task')); },
        () => { sleep(1).then(() => fail('promise')); },
        () => { setTimeout(() => fail('timer')); },
        () => { const list = []; go(() => { list.push(1); throw new WeakMap(); }); },
      ];
      const me = self();
      for (const body of bodies) {
        const pid = spawn(async (me) => { await me.receive(); body(); await me.receive(); });
        me.monitor(pid);
        pid.send('start');
        const { reason } = await me.receive();
        console.log(reason.name === 'Error' ? reason.message : reason.name);
      }`);
    assert.deepEqual({ code, stdout }, { code: 0, stdout: 'task\npromise\ntimer\nIsolationError\n' });
    assert.equal(count(stderr, 'a process crashed'), 4);
  });

  test("a failed task whose handle a living process holds is reported at exit, and is not the program's", async () => {
    const { code, stderr } = await run(`spawn(async (me) => {
        const task = go(() => { throw new Error('boom'); });
        await me.receive();
        await task;
      });`);
    assert.deepEqual([code, count(stderr, 'Error: boom')], [0, 1]);
  });

  test('a kill, an exit and a timeout are not crashes', async () => {
    const outcome = await run(`const idle = () => (go(() => sleep(1e9)), sleep(1e9));
      const pids = [spawn(idle), spawn(idle), spawn(idle, { timeout: 1 })];
      pids[0].kill();
      pids[1].exit(new Error('why'));`);
    assert.deepEqual(outcome, { code: 0, signal: null, stdout: '', stderr: '' });
  });
});

describe('the main program', { concurrency: 2 }, () => {
  test('it has a name and a mailbox, and answers questions', async () => {
    const outcome = await run(`import { whereis } from 'heddle';
      const me = self();
      me.register('main');
      const task = isolate(async () => (await whereis('main')).ask(20));
      const question = await me.receive();
      question.reply(question.message + 1);
      console.log(await task);`);
    assert.deepEqual(outcome, { code: 0, signal: null, stdout: '21\n', stderr: '' });
  });

  for (const [what, body] of [
    ["a linked process's crash", "throw new Error('boom')"],
    ['an exit signal', "main.exit(new Error('boom'))"],
    ['a kill', 'main.kill()'],
  ]) {
    test(`${what} ends it with exit code 1`, async () => {
      const { code, stdout, stderr } = await run(`const main = self().pid;
        spawn(() => { ${body}; }, { link: true });
        await sleep(1e9);
        console.log('went on');`);
      assert.deepEqual({ code, stdout }, { code: 1, stdout: '' });
      assert.match(stderr, /An exit signal has ended the main program: (boom|killed)/);
    });
  }

  test('it lasts while a process has work, and not for one that only waits', async () => {
    const outcome = await run(`spawn((me) => me.receive());
      spawn((me) => me.receive({ timeout: 1e8, unref: true }));
      spawn(async () => { await sleep(50); spawn(() => console.log('last')); }, { timeout: 1e9 });`);
    assert.deepEqual(outcome, { code: 0, signal: null, stdout: 'last\n', stderr: '' });
  });

  test('if it waits for processes that wait for ever, each is in the deadlock report', async () => {
    const { code, stderr } =
      await run(`const deaf = spawn((me) => me.receive({ match: () => false }), { name: 'deaf' });
      const idle = spawn((me) => me.receive(), { name: 'idle' });
      await spawn(() => deaf.ask('?'), { name: 'asker' }).join();`);
    assert.equal(code, 2);
    for (const wait of ['"deaf" waits for a message', '"idle" waits for a message', '"asker" waits for an answer'])
      assert.ok(stderr.includes(wait), stderr);
    assert.match(stderr, /the main program waits for a process to end/);
  });
});

describe('threads', { concurrency: 2 }, () => {
  test('with NODE_OPTIONS set, its preloads run once and a process sees changes to process.env', async () => {
    const outcome = await run(
      `await isolate(() => 1);
      process.env.LATER = 'seen';
      console.log([await isolate(() => process.env.LATER), process.env.NODE_OPTIONS].join());`,
      {
        env: { NODE_OPTIONS: '--require ./preload.cjs' },
        files: { 'preload.cjs': "if (require('worker_threads').workerData?.heddle) throw new Error('twice');" },
      },
    );
    assert.deepEqual(outcome, { code: 0, signal: null, stdout: 'seen,--require ./preload.cjs\n', stderr: '' });
  });

  for (const threads of [1, 3]) {
    test(`with --threads ${threads}, busy processes and their tasks use that many workers, never the main thread`, async () => {
      const { stdout, stderr } = await run(
        `const seen = new Int32Array(new SharedArrayBuffer(64));
        const mark = () => { for (;;) Atomics.store(seen, currentThread(), 1); };
        const starts = [
          () => [1, 2, 3, 4, 5, 6].map(() => spawn(mark)),
          () => [spawn(() => { for (let i = 0; i < 6; i++) spawn(mark, { link: true }); return sleep(1e9); })],
          () => [spawn(() => { for (let i = 0; i < 6; i++) go(mark); return sleep(1e9); })],
        ];
        for (const start of starts) {
          seen.fill(0);
          const pids = start();
          while (seen.filter(Boolean).length < ${threads}) await sleep(1);
          await sleep(50);
          console.log([...seen.keys()].filter((thread) => seen[thread]).join());
          for (const pid of pids) pid.kill();
          while (stats().processes > 1) await sleep(1);
        }`,
        { threads },
      );
      assert.deepEqual({ stdout, stderr }, { stdout: (threads === 1 ? '1\n' : '1,2,3\n').repeat(3), stderr: '' });
    });
  }
});
