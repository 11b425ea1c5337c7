import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, test } from 'node:test';
import { outcomeOf, runHog } from './support/hogs.ts';
import { CLI, folderWith, node, runProgram } from './support/run.ts';

/** It starts on the thread of a neighbour that cannot move, and that must outlive it. */
const besidePinned = (start: string, end: string) => `
  const marks = flags();
  const host = spawn(async (me) => {
    const storage = new AsyncLocalStorage();
    const timer = setInterval(() => {}, 1000);
    const home = currentThread();
    (await me.receive()).reply(${start});
    await me.receive();
    await delay(1);
    clearInterval(timer);
    return currentThread() === home;
  });
  const stuck = await host.ask('start');
  await until(() => Atomics.load(marks, 0));
  ${end};
  const reason = await reasonOf(stuck);
  host.send('end');
  print([reason, await host.join(), marks[1]]);`;

const guarded = (code: string) => `async () => { try { marks[0] = 1; await ${code}; } finally { marks[1]++; } }`;

describe('stuck code ends, runs no clean-up, and leaves a pinned neighbour alive', { concurrency: 2 }, () => {
  for (const [where, code] of [
    ['a regular expression', 'stick()'],
    ["a package's loop", 'stubborn.loop()'],
    ['Atomics.wait', 'Atomics.wait(flags(), 0, 0)'],
    ['a call that is not awaited', '[(async () => { [(async () => stick())()]; })()]'],
    ['a callback', 'new Promise(() => setTimeout(() => stick()))'],
    ['an AsyncLocalStorage', 'new AsyncLocalStorage().run(1, () => AsyncLocalStorage.bind(() => stick())())'],
    ['a blocking call', "execSync('sleep 1')"],
  ]) {
    test(`on a kill in ${where}`, async () => {
      const source = besidePinned(`spawn(${guarded(code)})`, 'await delay(50); stuck.kill()');
      assert.deepEqual(await outcomeOf(source, { threads: 1 }), ['killed', true, 0]);
    });
  }

  test('on its timeout, with no grace', async () => {
    const source = besidePinned(`spawn(${guarded('stick()')}, { timeout: 100, grace: 1e6 })`, '');
    assert.deepEqual(await outcomeOf(source, { threads: 1 }), ['timeout', true, 0]);
  });

  test('on an exit signal, after its grace', async () => {
    const source = besidePinned(`spawn(${guarded('stick()')}, { grace: 50 })`, 'stuck.exit()');
    assert.deepEqual(await outcomeOf(source, { threads: 1 }), ['shutdown', true, 0]);
  });
});

test("a dead process's promised timer does not keep the program alive", async () => {
  const source = `
    const pids = [spawn(() => delay(1e6)), spawn(() => go(() => delay(1e6)))];
    print(await isolate(() => delay(150, 'rang')));
    for (const pid of pids) pid.kill();`;
  assert.equal(await outcomeOf(source), 'rang');
});

test('clean-up that cannot be preempted has its grace', async () => {
  const source = `
    const marks = flags();
    const pid = spawn(async () => {
      try { await sleep(1e6); } finally { stubborn.burn(100); marks[0] = 1; }
    }, { timeout: 200, grace: 1e6 });
    print([await reasonOf(pid), marks[0]]);`;
  assert.deepEqual(await outcomeOf(source), ['timeout', 1]);
});

test("a kill of stuck code reaches neither the program's handlers of uncaught errors nor a worker's", async () => {
  const source = `
    const heard = flags();
    process.on('uncaughtException', () => heard[0]++);
    await isolate(async () => (await import('./handlers.js')).listen(heard));
    const stuck = spawn(() => new AsyncLocalStorage().run(1, () => AsyncLocalStorage.bind(() => stick())()), { timeout: 50 });
    print([await reasonOf(stuck), heard[0], await isolate(() => delay(1, 'alive'))]);`;
  const handlers = `export function listen(heard) {
    for (const event of ['uncaughtException', 'uncaughtExceptionMonitor']) Reflect.get(globalThis, 'process').on(event, () => heard[0]++);
  }`;
  assert.deepEqual(await outcomeOf(source, { threads: 1, files: { 'handlers.js': handlers } }), [
    'timeout',
    0,
    'alive',
  ]);
});

test('timeouts that race with the end of stuck code kill nothing else', async () => {
  const source = `
    const bystander = spawn(async (me) => {
      let turns = 0;
      while (!me.tryReceive()) turns += await delay(1, 1);
      return turns;
    });
    const reasons = new Set();
    for (let i = 0; i < 60; i++) reasons.add(await reasonOf(spawn(() => stubborn.burn(8 + (i % 12)), { timeout: 12 })));
    bystander.send('stop');
    print([[...reasons].every((reason) => reason === 'normal' || reason === 'timeout'), (await bystander.join()) > 0]);`;
  assert.deepEqual(await outcomeOf(source, { threads: 1 }), [true, true]);
});

const PERMISSION = process.allowedNodeEnvironmentFlags.has('--permission')
  ? '--permission'
  : '--experimental-permission';

const STUCK_PROGRAM = `
  import { spawn, stats } from 'heddle';
  const stuck = spawn(() => /^(a+)+$/.test('a'.repeat(50) + 'b'), { timeout: 100 });
  console.log(await stuck.join().catch((error) => error.reason));`;

test('under --inspect stuck code is ended, and the program exits', async () => {
  const cwd = folderWith({ 'app.ts': STUCK_PROGRAM });
  const { code, stdout, stderr } = await node(['--inspect=127.0.0.1:0', CLI, 'run', 'app.ts'], { cwd });
  assert.deepEqual({ code, stdout }, { code: 0, stdout: 'timeout\n' });
  assert.doesNotMatch(stderr, /Waiting for the debugger/);
});

test("under --inspect a thread that is long in the runtime's own code gets on with it", async () => {
  const app = `import { freeze, isolate, sleep } from 'heddle';
    console.log(await isolate(async () => {
      // Each makes it dearer to ask whether the thread is at a breakpoint.
      const scripts = (await import('./scripts.js')).make(3000);
      await sleep(300);
      return freeze(Array.from({ length: 200_000 }, (_, id) => ({ id }))).length + scripts.length;
    }));`;
  const scripts = "export const make = (length) => Array.from({ length }, (_, i) => new Function('return ' + i));";
  const cwd = folderWith({ 'app.ts': app, 'scripts.js': scripts });
  const { code, stdout } = await node(['--inspect=127.0.0.1:0', CLI, 'run', 'app.ts'], { cwd });
  assert.deepEqual({ code, stdout }, { code: 0, stdout: '203000\n' });
});

test('where the inspector is denied, a timeout still arrives, and Heddle says once what it cannot do', async () => {
  const cwd = folderWith({ 'app.ts': STUCK_PROGRAM });
  const flags = [PERMISSION, '--allow-fs-read=*', '--allow-fs-write=*', '--allow-worker', '--no-warnings'];
  const { code, stdout, stderr } = await node([...flags, CLI, 'run', 'app.ts'], { cwd, timeout: 20_000 });
  assert.deepEqual({ code, stdout }, { code: 0, stdout: 'timeout\n' }, stderr);
  assert.equal(stderr.match(/Node denies the inspector/g)?.length, 1, stderr);
});

test("a process is under the program's permissions", async () => {
  const app = `import { writeFileSync } from 'node:fs'; import { isolate } from 'heddle';
    console.log(await isolate(() => writeFileSync('out', '')).catch((error) => error.code));`;
  const flags = [PERMISSION, '--allow-fs-read', '*', '--allow-worker', '--no-warnings'];
  const { stdout, stderr } = await node([...flags, CLI, 'run', 'app.ts'], { cwd: folderWith({ 'app.ts': app }) });
  assert.equal(stdout, 'ERR_ACCESS_DENIED\n', stderr);
});

test("dead code that is stuck after a package's await takes its thread with it, but not what can move", async () => {
  const source = `
    const { stuck, neighbour } = await isolate(() => ({
      neighbour: spawn((me) => me.receive()),
      stuck: spawn(() => stubborn.loopLater(), { timeout: 100 }),
    }));
    const ended = new Promise((resolve) => workers.forEach((worker) => worker.once('exit', resolve)));
    const reason = await reasonOf(stuck);
    await ended;
    neighbour.send('alive');
    print([reason, await neighbour.join()]);`;
  const spy = "const workers = []; process.on('worker', (worker) => workers.push(worker));";
  const { code, stdout, stderr } = await runHog(spy + source, { threads: 1 });
  assert.deepEqual({ code, stdout }, { code: 0, stdout: '["timeout","alive"]\n' }, stderr);
});

test('a breakpoint does not count as stuck', async () => {
  const app = `
    import { createInterface } from 'node:readline';
    import { isolate, sleep, stats } from 'heddle';
    await isolate(() => sleep(400));
    console.log('ready');
    for await (const _ of createInterface(process.stdin)) break;
    const before = stats().handoffs;
    await isolate(() => { debugger; });
    console.log(stats().handoffs - before);
    process.exit();`;
  // A debugger's client, on the program's own inspector port.
  const client = `
    const socket = new WebSocket(process.argv[1]);
    let id = 0;
    const post = (method, params) => socket.send(JSON.stringify({ id: ++id, method, params }));
    const tell = (sessionId, method) => post('NodeWorker.sendMessageToWorker', { sessionId, message: JSON.stringify({ id: 1, method }) });
    socket.onopen = () => post('NodeWorker.enable', { waitForDebuggerOnStart: false });
    socket.onmessage = ({ data }) => {
      const { method, params } = JSON.parse(data);
      if (method === 'NodeWorker.attachedToWorker' && /heddle-.*:\\d+$/.test(params.workerInfo.title)) tell(params.sessionId, 'Debugger.enable');
      if (params?.message?.includes('debuggerId')) console.log('attached');
      if (!params?.message?.includes('"Debugger.paused"')) return;
      setTimeout(() => { tell(params.sessionId, 'Debugger.resume'); socket.close(); }, 1500);
    };`;
  const args = ['--inspect=127.0.0.1:0', CLI, 'run', '--threads', '1', 'app.ts'];
  const program = spawn(process.execPath, args, { cwd: folderWith({ 'app.ts': app }), timeout: 30_000 });
  let [stdout, stderr] = ['', ''];
  program.stdout.on('data', (text) => (stdout += text));
  program.stderr.on('data', (text) => (stderr += text));
  await once(program.stdout, 'data');
  const url = /ws:\S+/.exec(stderr)[0];
  const debug = spawn(process.execPath, ['--experimental-websocket', '-e', client, url], { timeout: 30_000 });
  await once(debug.stdout, 'data');
  const start = performance.now();
  await new Promise((resolve) => setTimeout(resolve, 300));
  program.stdin.write('go\n');
  await once(program, 'close');
  assert.ok(performance.now() - start > 1500, 'It did not pause');
  assert.doesNotMatch(stderr, /stuck/);
  assert.equal(stdout, 'ready\n0\n');
});

test('a kill loses none of the callbacks that wait on its thread, from wherever the scheduler was entered', async () => {
  const source = `
    const done = flags();
    const entries = [(wake) => wake(), setImmediate, (wake) => setTimeout(wake, 1), (wake) => stat('.', wake)];
    await isolate(async () => {
      const count = stubborn.counter(done);
      for (let round = 0; round < 16; round++) {
        // A neighbour on each side, in the same list of Node's.
        await new Promise((wake) => [count, wake, count].forEach((callback) => entries[round % 4](callback)));
        const pid = spawn(() => {
          const resource = new AsyncResource('Busy');
          stubborn.later(stubborn.counter(done));
          stubborn.enterForEver(resource);
        }, { timeout: 1 });
        await reasonOf(pid);
      }
      await until(() => Atomics.load(done, 0) === 16 * 6);
    });
    print(stats().processes);`;
  const imports = "import { AsyncResource } from 'node:async_hooks'; import { stat } from 'node:fs';";
  assert.equal(await outcomeOf(imports + source, { threads: 1 }), 1);
});

test("V8's --allow-natives-syntax is not taken for a permission", async () => {
  const cwd = folderWith({ 'app.ts': "import { isolate } from 'heddle'; console.log(await isolate(() => 'ran'));" });
  const { stdout, stderr } = await node(['--allow-natives-syntax', CLI, 'run', 'app.ts'], { cwd });
  assert.equal(stdout, 'ran\n', stderr);
});

test('a program exits while the monitor keeps interrupting its stuck worker', async () => {
  const source = `import { sleep, spawn } from 'heddle';
    const flag = new Int32Array(new SharedArrayBuffer(4));
    for (let count = 0; count < 3; count++) spawn(() => { Atomics.add(flag, 0, 1); /^(a+)+$/.test('a'.repeat(60) + '!'); });
    while (Atomics.load(flag, 0) < 3) await sleep(5);
    await sleep(30);
    process.exit(3);`;
  for (let run = 0; run < 4; run++) assert.equal((await runProgram(source, { threads: 3, timeout: 20_000 })).code, 3);
});
