// What Heddle reports: failures (rule 10), deadlocks (rule 11), stalls (rule 6) and `--explain`.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { CLI, folderWith, node } from './support/run.ts';

const ON_WORKER = readFileSync(new URL('./support/on-worker.ts', import.meta.url));
const IMPORTS =
  "import { after, chan, go, Mutex, sleep, WaitGroup } from 'heddle'; import { onWorker } from './on-worker.ts';";

/** The source starts on line 1. Folders are left out of what it prints. */
async function run(source, { flags = [], files = {} } = {}) {
  const cwd = folderWith({ 'app.js': IMPORTS + source, 'on-worker.ts': ON_WORKER, ...files });
  const result = await node([CLI, 'run', '--threads', '2', ...flags, 'app.js'], { cwd });
  return { ...result, stderr: result.stderr.replaceAll(`file://${cwd}/`, '').replaceAll(`${cwd}/`, '') };
}

describe('an error that nobody handles is reported once, with exit code 1', { concurrency: 2 }, () => {
  const FAIL = "\nasync function fail() { throw new Error('boom'); }\n";
  const PROGRAMS = {
    'at the top level': 'await fail();',
    'in a timer': 'setTimeout(fail);',
    'in an awaited task': 'await go(fail);',
    'in an awaited task on a worker': 'await onWorker(fail);',
    'in a task whose handle is dropped, while a timer is pending': 'go(fail); setInterval(() => {}, 1000);',
    'in such a task on a worker': 'await onWorker(() => { go(fail); }); setInterval(() => {}, 1000);',
    'in an async call that a task on a worker does not await': 'await onWorker(() => { fail(); });',
    'in a task whose handle is kept': 'globalThis.task = go(fail);',
    'in such a task, when the program calls process.exit':
      'globalThis.task = go(fail); await go(() => sleep(1)); process.exit(0);',
    'in a task whose handle a worker keeps':
      'await onWorker(() => { go(async () => { const task = go(fail); await chan().recv(); await task; }); });',
    'in a task that the main program waits to hear from': 'globalThis.task = go(fail); await chan().recv();',
  };
  for (const [name, source] of Object.entries(PROGRAMS)) {
    test(name, async () => {
      const { code, stderr } = await run(FAIL + source);
      assert.equal(code, 1, stderr);
      assert.equal(stderr.match(/boom/g).length, 1, stderr);
      assert.match(stderr, /Error: boom\n +at (Timeout\.)?fail .*app\.js:2:31/);
      assert.doesNotMatch(stderr, /\$h_|dist\/|deadlock/);
    });
  }

  test('but not if it is awaited late, or cancelled', async () => {
    const source = `const late = go(fail), cancelled = go(() => sleep(60_000));
      await sleep(5); cancelled.cancel(); await late.catch(() => {});`;
    assert.deepEqual(await run(FAIL + source), { code: 0, signal: null, stdout: '', stderr: '' });
  });

  test('nor if the program handles unhandled rejections', async () => {
    const source = `process.on('unhandledRejection', (error) => console.log(error.message));
      await onWorker(() => { go(fail); }); globalThis.task = go(fail);`;
    assert.deepEqual(await run(FAIL + source), { code: 0, signal: null, stdout: 'boom\nboom\n', stderr: '' });
  });
});

describe('a deadlock', { concurrency: 2 }, () => {
  test('is reported with the stack and reason of every task, on every thread, and of the main program', async () => {
    const { code, stderr } = await run(`
      const never = chan(), mutex = new Mutex();
      async function listen() { await never.recv(); }
      await mutex.lock();
      await onWorker(() => { go(() => listen(), { name: 'listener' }); });
      for (let i = 0; i < 3; i++) go(async () => { await mutex.lock(); });
      async function main() { await Promise.all([go(() => chan().send(1))]); }
      await main();`);
    assert.equal(code, 2);
    assert.match(stderr, /^heddle: deadlock/);
    assert.match(stderr, /task "listener" waits for .*channel\n +at listen \(app\.js:3:\d+\)\n +at app\.js:5:/);
    assert.match(stderr, /3 × a task waits for .*(lock|mutex).*\n +at app\.js:6:/i);
    assert.match(stderr, /a task waits for .*channel.*\n +at app\.js:7:/);
    assert.match(stderr, /the main program waits for a task\n +at async main \(app\.js:7:\d+\)\n +at async app\.js:8:/);
  });

  test('is found in a main function that the top level does not await', async () => {
    const source = `import './config.js';
      async function main() { try { await chan().recv(); } finally { console.log('went on'); } }
      main();`;
    const { code, stdout, stderr } = await run(source, { files: { 'config.js': 'await 0;' } });
    assert.deepEqual([code, stdout], [2, '']);
    assert.match(stderr, /the main program waits for .*\n +at async main \(app\.js:2:/);
  });

  test('runs no more of the program once it is found', async () => {
    const source = `const value = chan().recv();
      go(async () => { try { await value; } finally { console.log('went on'); } });
      await value;`;
    const { code, stdout } = await run(source);
    assert.deepEqual([code, stdout], [2, '']);
  });

  const NO_DEADLOCK = {
    'tasks are left waiting': 'go(() => chan().recv()); await onWorker(() => { go(() => chan().recv()); });',
    'a race has left a loser waiting': 'Promise.race([chan().recv(), sleep(1)]);',
    'the top level has ended, and left a call waiting':
      'const wait = async () => chan().recv(); await Promise.race([wait(), sleep(1)]);',
    'only a worker has a timer': 'await onWorker(() => sleep(100));',
    'only a timer that nobody waits on is left': 'after(60_000);',
    'a beforeExit listener ends the wait':
      "const group = new WaitGroup(); group.add(1); process.once('beforeExit', () => group.done()); await group.wait();",
    'the program exits by itself': 'setTimeout(() => process.exit(0)); await chan().recv();',
  };
  for (const [name, source] of Object.entries(NO_DEADLOCK)) {
    test(`is not reported if ${name}`, async () =>
      assert.deepEqual(await run(source), { code: 0, signal: null, stdout: '', stderr: '' }));
  }
});

describe('a task that holds the main heap for a second', { concurrency: 2 }, () => {
  const HOG = `
    const shared = { turns: 0 };
    function hog() { for (const end = Date.now() + 1300; Date.now() < end; ) shared.turns++; }
    `;

  test('is reported once, with its place, if a timer waits behind it', async () => {
    const { code, stderr } = await run(
      `${HOG}const timer = setInterval(() => {}, 10); await go(hog); clearInterval(timer);`,
    );
    assert.equal(code, 0);
    assert.match(
      stderr,
      /^heddle: a task has kept the event loop waiting.*\n +at hog \(app\.js:3:\d+\)\n.*--explain.*\n$/,
    );
  });

  test('is not if nothing does', async () => {
    assert.equal((await run(`${HOG}await go(hog);`)).stderr, '');
  });
});

test('--explain says for each site whether it ran in parallel, and if not, why and what to do', async () => {
  const { code, stderr } = await run(
    `
    const results = [];
    for (let i = 0; i < 3; i++) await go(() => results.push(i));
    await go(() => 1);
    await onWorker(() => go(() => 2));`,
    { flags: ['--explain'] },
  );
  assert.equal(code, 0);
  assert.match(stderr, /app\.js:3:39\n +not parallel \(3 tasks\): `results` is an Array.*freeze\(\) it/);
  assert.match(stderr, /app\.js:4:11\n +parallel \(1 task; none had to leave its thread\)/);
  assert.match(stderr, /app\.js:5:26\n +parallel \(1 task/);
  assert.match(stderr, /on-worker\.ts:.*\n +parallel \(1 task; 1 went to another thread\)/);
});
