// `dump()` and SIGQUIT. The stuck code here never ends, so a dump that waited for it would never come.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { chan, dump, go, scope, select, sleep, yieldNow } from 'heddle';
import { watched } from './support/watched.ts';

const STICK = "/^(a+)+$/.test('a'.repeat(50) + 'b')";
const take = () => dump({ print: false });

async function cancelAll(tasks) {
  for (const task of tasks) task.cancel();
  await Promise.allSettled(tasks);
}

describe('dump', () => {
  test('lists each task once, whatever it waits for, with its caller as running', async () => {
    const [a, b] = [chan(), chan()];
    const named = (name, body) => go(body, { name });
    const tasks = [
      named('receiver', () => a.recv()),
      named('chooser', () => select({ a, b })),
      named('no cases', () => select({})),
      named('sleeper', () => sleep(Number.POSITIVE_INFINITY)),
      named('promised', () => new Promise(() => {})),
      named('limited', () => scope((s) => [1, 2, 3].map(() => s.go(() => b.recv())), { limit: 1 })),
    ];
    while (!/limit \[/.test(take()) || /ready/.test(take())) await sleep(1);
    const text = await named('caller', function caller() {
      return take();
    });
    await cancelAll(tasks);
    assert.deepEqual(
      Array.from(text.matchAll(/^(?!the main)(.*task.*) \[/gm), ([, line]) => line).sort(),
      [
        'task "caller" is running',
        'task "receiver" waits for a value from a channel',
        'task "chooser" waits for a select',
        'task "no cases" waits for a select with no cases',
        'task "sleeper" waits for a timer',
        'task "promised" waits for a promise',
        'task "limited" waits for a scope\'s tasks',
        'a task waits for a value from a channel',
        "2 × a task waits for room in its scope's limit",
      ].sort(),
    );
    assert.match(text, /^heddle: dump of 10 tasks on /);
    assert.match(text, /"caller" is running \[thread \d+\]\n +at take .*\n +at caller \(.*dumps\.test\.ts:\d+:\d+\)/);
  });

  test('shows where a task that has not run will start, and the plain code that is running', async () => {
    const fresh = go(() => {}, { name: 'fresh' });
    const text = take();
    await fresh;
    assert.match(text, /task "fresh" is ready to start \[thread 0\]\n +started at .*dumps\.test\.ts:\d+/);
    assert.match(text, /the main program is running \[thread 0\]\n +at take /);
  });

  test('shows who waits behind a preempted task that shares its data', async () => {
    const shared = { turns: 0 };
    const done = new Int32Array(new SharedArrayBuffer(4));
    const watcher = go(async () => {
      let text = take();
      for (; !text.includes('preempted'); text = take()) await yieldNow();
      Atomics.store(done, 0, 1);
      return text;
    });
    function hog() {
      while (Atomics.load(done, 0) === 0) shared.turns++;
    }
    const [text] = await Promise.all([watcher, go(hog), go(() => shared.turns++, { name: 'second' })]);
    assert.match(text, /task "second" waits for a preempted task that shares its data \[thread 0\]/);
    assert.match(text, /a task is (ready to run|running) \[thread 0\]\n +at hog /);
  });

  test('says how long each has waited in its present wait, with a deep stack too', async () => {
    const [never, again] = [chan(), chan()];
    const dive = async (depth) => (depth === 0 ? await never.recv() : 1 + (await dive(depth - 1)));
    const tasks = [
      go(() => never.recv(), { name: 'shallow' }),
      go(() => dive(500), { name: 'deep' }),
      go(
        async () => {
          for (;;) await again.recv();
        },
        { name: 'woken' },
      ),
    ];
    const secondsOf = (name, text) => Number(new RegExp(`"${name}" waits .* \\[(\\d+) s`).exec(text)?.[1] ?? 0);
    while (['shallow', 'deep', 'woken'].some((name) => secondsOf(name, take()) < 1)) await sleep(50);
    const before = take();
    await again.send(0);
    await sleep(1);
    let after = take();
    for (; !after.includes('"woken" waits'); after = take()) await sleep(1);
    await cancelAll(tasks);
    assert.ok(secondsOf('woken', after) < secondsOf('shallow', after), after);
    assert.ok(secondsOf('deep', after) >= 1 && secondsOf('deep', before) <= process.uptime() + 1, before);
    assert.match(before, /"deep" waits .*(\n +at dive .*){24}\n +…\n/);
  });

  test('refuses a bad option', () => assert.throws(() => dump({ print: 1 }), /print/));
});

describe('a dump of a program', { concurrency: 3 }, () => {
  test('makes a page of very many tasks and processes, over all threads', () => {
    const source = `const gate = chan();
      async function listen() { return 1 + await gate.recv(); }
      for (let i = 0; i < 100_000; i++) go(async () => 1 + await listen());
      for (let i = 0; i < 1000; i++) spawn((me) => me.receive(), { name: 'p' + i });
      while (/ready|queued|process .*running/.test(dump({ print: false }))) await sleep(20);
      dump(); console.log(stats().tasks); await sleep(60_000);`;
    return watched(source, {}, async (program) => {
      await program.until('stdout', /101000\n/);
      await program.until('stderr', /a process/);
      assert.match(program.stderr, /^heddle: dump of 101000 tasks on \d+ threads\n/);
      assert.match(
        program.stderr,
        /\n100000 × a task waits for a value .*\n +at listen \(app\.ts:2:\d+\)\n +at app\.ts:3:/,
      );
      assert.match(program.stderr, /\n1000 × a process \("p\d+", "p\d+", "p\d+", …\) waits for a message \[/);
      assert.ok(program.stderr.split('\n').length < 20, program.stderr);
    });
  });

  test('counts the processes that no thread has taken yet', () =>
    watched('for (let i = 0; i < 3; i++) spawn(() => {}); dump();', {}, (program) =>
      program.until(
        'stderr',
        /^heddle: dump of 3 tasks on 1 thread\n.*\n3 × a task is queued for a thread to take\n$/s,
      ),
    ));

  test('from a process has a stuck worker and a stuck main thread, and names a thread in a native call', () => {
    const source = `import { pbkdf2Sync } from 'node:crypto';
      function stick() { return ${STICK}; }
      spawn(() => stick(), { name: 'stuck', on: 'dirty-cpu' });
      spawn(() => pbkdf2Sync('a', 'b', 2 ** 30, 32, 'sha512'), { on: 'dirty-io' });
      const begun = chan();
      spawn(async () => {
        await begun.send(0);
        for (;; await sleep(100)) console.log(dump({ print: false }) + '=====');
      });
      await begun.recv();
      while (!/no answer.*"stuck" is running/s.test(dump({ print: false }))) await sleep(20);
      stick();`;
    const parts = [
      'thread \\d+ gives no answer: it is in a native call\\n',
      'the main program is running \\[thread 0\\]\\n.*RegExp.test.*\\n +at stick .*\\n +at \\S+app.ts:12:',
      'process "stuck" is running \\[thread \\d+\\]\\n.*RegExp.test.*\\n +at stick .*app.ts:2:',
    ];
    return watched(source, {}, (program) => program.until('stdout', new RegExp(parts.join('[^=]*'))));
  });

  test('comes on each SIGQUIT, once, and the program goes on', () => {
    const source = "go(() => sleep(60_000), { name: 'idle' }); for (;; await sleep(20)) console.log('tick');";
    return watched(source, { env: { HEDDLE_MONITOR: '1' } }, async (program) => {
      for (let count = 1; count <= 3; count++) {
        await program.until('stdout', new RegExp(`(tick\\n){${program.stdout.length / 5 + 5}}`));
        assert.equal(program.stderr.split('heddle: dump').length, count);
        program.signal('SIGQUIT');
        await program.until('stderr', new RegExp(`(task "idle" waits for a timer[^]*){${count}}`));
      }
    });
  });

  /** The monitor starts to listen at some time that the program cannot see. */
  async function quitUntil(program, pattern) {
    await program.until('stdout', /ready/);
    const seen = program.until('stderr', pattern).then(() => true);
    do program.signal('SIGQUIT');
    while (!(await Promise.race([seen, delay(300)])));
  }

  const STUCK = {
    'plain code, with no worker': `await sleep(1100); function stick() { for (;;); } console.log('ready'); stick();`,
    'a task that holds its event loop': `const data = {}; function stick() { for (;;) data.n = 1; } console.log('ready'); go(stick);`,
  };
  for (const [where, stuck] of Object.entries(STUCK)) {
    test(`comes on SIGQUIT while the main thread is stuck in ${where}`, () =>
      watched(`go(() => sleep(60_000), { name: 'idle' }); ${stuck}`, { threads: 1 }, (program) =>
        quitUntil(program, /is running \[thread 0\]\n +at stick \(app\.ts:1:.*task "idle" waits for a timer/s),
      ));
  }

  test('comes on SIGQUIT while the main thread is in a native call', () => {
    const source = `import { pbkdf2Sync } from 'node:crypto';
      await startServer(() => ({}), { name: 'idle' }); console.log('ready'); pbkdf2Sync('a', 'b', 2 ** 30, 32, 'sha512');`;
    return watched(source, {}, (program) =>
      quitUntil(
        program,
        /the main thread gives no answer: it is in a native call\n\nprocess "idle" waits for a message/,
      ),
    );
  });

  test('comes from a monitor that could not start at first, which does not end the program', () => {
    const source = `import { Worker } from 'node:worker_threads';
      // The first to start fails as one does that finds no free descriptor.
      process.once('worker', (worker) => {
        void Worker.prototype.terminate.call(worker);
        worker.emit('error', new Error('EMFILE'));
        process.once('worker', () => setImmediate(stick));
      });
      function stick() { console.log('ready'); for (;;); }
      go(() => sleep(60_000));`;
    return watched(source, { threads: 1, env: { HEDDLE_MONITOR: '1' } }, (program) =>
      quitUntil(program, /^heddle: the monitor thread has failed, .*EMFILE\n.*is running \[thread 0\]\n +at .*stick /s),
    );
  });

  test('does not come while the program has a handler of its own', () => {
    const source = `
      go(() => sleep(60_000));
      process.on('SIGQUIT', () => console.log('mine'));
      process.on('SIGUSR2', () => { process.removeAllListeners('SIGQUIT'); setTimeout(console.log, 0, 'removed'); });
      await sleep(1); console.log('ready');`;
    return watched(source, { env: { HEDDLE_MONITOR: '1' } }, async (program) => {
      await program.until('stdout', /ready/);
      program.signal('SIGQUIT');
      await program.until('stdout', /mine/);
      program.signal('SIGUSR2');
      await program.until('stdout', /removed/);
      assert.equal(program.stderr, '');
      await quitUntil(program, /heddle: dump/);
    });
  });

  test('does not come after a handler that was set with once, which may send the signal again to die of it', () => {
    const source = `go(() => sleep(60_000));
      process.once('SIGQUIT', () => setTimeout(() => console.log('handlers: ' + process.listenerCount('SIGQUIT'))));
      await sleep(1); console.log('ready');`;
    return watched(source, {}, async (program) => {
      await program.until('stdout', /ready/);
      program.signal('SIGQUIT');
      await program.until('stdout', /handlers: \d/);
      assert.deepEqual([program.stdout, program.stderr], ['ready\nhandlers: 0\n', '']);
    });
  });

  test('does not come before its first task: it has no handler, as under Node', () =>
    watched("console.log(process.listenerCount('SIGQUIT'));", { env: { HEDDLE_MONITOR: '1' } }, (program) =>
      program.until('stdout', /^0\n/),
    ));
});
