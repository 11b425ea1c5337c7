// No test here depends on speed: the stuck code never ends unless the others have gone on.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { outcomeOf, runHog } from './support/hogs.ts';
import { runProgram } from './support/run.ts';

describe('the neighbours of a process that is stuck', { concurrency: 2 }, () => {
  for (const [where, code] of [
    ['a regular expression', 'stick()'],
    ["a package's loop", 'stubborn.loop()'],
    ['Atomics.wait', 'Atomics.wait(flags(), 0, 0)'],
    ['a callback', 'new Promise(() => setTimeout(stick))'],
    ['a comparator', '[1, 2].sort(() => { for (;;); })'],
  ]) {
    test(`in ${where} go on, whatever they wait for`, async () => {
      const source = `
        const [ticks, asks] = [chan(), chan()];
        const { stuck, waiters } = await isolate(async () => {
          const server = await startServer(() => ({ twice: (n) => 2 * n }));
          const holding = (wait) => spawn(async (me) => {
            const heap = { list: Array.from({ length: 100 }, (_, i) => 'é→' + i), map: new Map([[1, new Error('kept')]]) };
            const got = await wait(me);
            return [got, heap.list[99], heap.map.get(1).message];
          });
          const waiters = [
            holding((me) => me.receive()),
            holding((me) => me.receive({ match: (message) => message === 'second', timeout: 60_000 })),
            holding(() => ticks.recv()),
            holding(async () => { const n = await asks.recv(); return server.call.twice(n); }),
            holding(async () => { await sleep(300); return 'slept'; }),
          ];
          await sleep(5);
          return { waiters, stuck: spawn(() => ${code}) };
        });
        await until(() => stats().handoffs > 0);
        for (const message of ['first', 'second']) for (const pid of waiters) pid.send(message);
        await Promise.all([ticks.send('tick'), asks.send(21)]);
        const results = await Promise.all(waiters.map((pid) => pid.join()));
        stuck.kill();
        print([results, await reasonOf(stuck)]);`;
      const results = ['first', 'second', 'tick', 42, 'slept'].map((got) => [got, 'é→99', 'kept']);
      assert.deepEqual(await outcomeOf(source, { threads: 1 }), [results, 'killed']);
    });
  }
});

test('free tasks leave a main thread that is stuck', async () => {
  const source = `
    await isolate(() => sleep(50));
    const done = flags();
    go(async () => { await sleep(20); Atomics.store(done, 0, 1); });
    await sleep(1);
    stubborn.loopUntil(done);
    print('released');`;
  assert.equal(await outcomeOf(source), 'released');
});

test('spare threads retire when idle, and the monitor then sleeps', async () => {
  const source = `
    const stuck = Array.from({ length: 5 }, () => spawn(stick));
    await until(() => stats().handoffs >= 5);
    const most = stats().threads;
    for (const pid of stuck) pid.kill();
    await Promise.all(stuck.map(reasonOf));
    while (stats().threads > 3) await delay(100);
    await delay(600);
    const before = process.resourceUsage().voluntaryContextSwitches;
    await delay(500);
    print([most, process.resourceUsage().voluntaryContextSwitches - before, await isolate(() => 'alive')]);`;
  const [most, switches, answer] = await outcomeOf(source, { threads: 1 });
  assert.ok(most >= 6, `${most} threads`);
  // A monitor that was awake would look more than a hundred times.
  assert.ok(switches < 60, `${switches} context switches`);
  assert.equal(answer, 'alive');
});

test('a short program with no worker is spared the monitor', async () => {
  const source = `
    let started = 0;
    process.on('worker', () => started++);
    await go(() => sleep(300));
    print(started);`;
  assert.equal(await outcomeOf(source), 0);
});

test('a queue of jobs that cannot be preempted does not get a thread for each', async () => {
  const source = `
    let most = 0;
    const jobs = Array.from({ length: 40 }, () => isolate(() => stubborn.burn(30)));
    for (const job of jobs) {
      await job;
      most = Math.max(most, stats().threads);
    }
    print(most);`;
  const most = await outcomeOf(source);
  assert.ok(most <= 9, `${most} threads`);
});

test('a job that was only slow to load its package does not go to the dirty pool next time', async () => {
  const source = `
    import { isWarm } from 'slow';
    const job = () => isolate(async () => isWarm() && (await isolate(() => currentThread())) === currentThread());
    await job();
    print(await job());`;
  const files = {
    'node_modules/slow/package.json': '{"name":"slow"}',
    'node_modules/slow/index.js': `
      if (!require('node:worker_threads').isMainThread) for (const end = Date.now() + 100; Date.now() < end; );
      exports.isWarm = () => true;`,
  };
  assert.equal(await outcomeOf(source, { files, threads: 1 }), true);
});

for (const [on, size] of [
  ['dirty-cpu', 2],
  ['dirty-io', 10],
]) {
  test(`the ${on} pool runs ${size} processes at once, apart from the others`, async () => {
    const source = `
      const [gate, running] = [flags(), flags()];
      const jobs = Array.from({ length: ${size} + 2 }, () => isolate(() => {
        const place = Atomics.add(running, 0, 1);
        Atomics.wait(gate, 0, 0);
        return { place, thread: currentThread() };
      }, { on: '${on}' }));
      await until(() => Atomics.load(running, 0) >= ${size});
      const ordinary = await isolate(() => currentThread());
      const seen = Atomics.load(running, 0);
      Atomics.store(gate, 0, 1);
      Atomics.notify(gate, 0);
      const threads = new Set((await Promise.all(jobs)).filter(({ place }) => place < ${size}).map(({ thread }) => thread));
      print([seen - stats().handoffs <= ${size}, threads.size, threads.has(ordinary)]);`;
    assert.deepEqual(await outcomeOf(source), [true, size, false]);
  });
}

describe('a blocking call', { concurrency: 2 }, () => {
  // The command ends only when the server has answered.
  const WAIT_FOR_FILE = "'while [ ! -e answered ]; do sleep 0.01; done; echo out'";
  for (const [who, call] of [
    ['of its own', `execSync(${WAIT_FOR_FILE}).toString()`],
    ["of a package's", `stubborn.run(${WAIT_FOR_FILE})`],
  ]) {
    test(`${who} hands the processor off, and the neighbours go on`, async () => {
      const source = `
        import { writeFileSync } from 'node:fs';
        const [asked, calling] = [chan(), flags()];
        const { neighbour, blocked } = await isolate(async () => {
          const neighbour = spawn(async () => (await asked.recv()) + 1);
          await sleep(1);
          return { neighbour, blocked: spawn(() => (Atomics.store(calling, 0, 1), ${call})) };
        });
        await until(() => Atomics.load(calling, 0) && stats().handoffs > 0);
        await delay(100);
        await asked.send(1);
        const answer = await neighbour.join();
        writeFileSync('answered', '');
        print([answer, await blocked.join()]);`;
      assert.deepEqual(await outcomeOf(source, { threads: 1 }), [2, 'out\n']);
    });
  }

  test('in a callback leaves the thread able to wake', async () => {
    const source = `
      const called = flags();
      const pid = spawn((me) => (setTimeout(() => (execSync('true'), called[0]++), 100), me.receive()), { maxHeap: 1e8 });
      await until(() => Atomics.load(called, 0));
      await delay(50);
      pid.send('woken');
      print(await pid.join());`;
    assert.equal(await outcomeOf(source), 'woken');
  });

  test('does not wait for a full dirty-io pool', async () => {
    const source = `
      const running = flags();
      const wait = () => (Atomics.add(running, 0, 1), execSync(${JSON.stringify(WAIT_FOR_FILE.slice(1, -1))}).length);
      const jobs = Array.from({ length: 10 }, () => isolate(wait, { on: 'dirty-io' }));
      await until(() => Atomics.load(running, 0) === 10);
      await isolate(async () => (go(() => sleep(1e6)), await sleep(1), void execSync('touch answered')));
      print((await Promise.all(jobs)).length);`;
    assert.equal(await outcomeOf(source), 10);
  });

  test('gives the results and errors that it does on the main thread', async () => {
    const source = `
      import { gunzipSync, gzipSync } from 'node:zlib';
      function calls() {
        const failureOf = (call) => {
          try { call(); } catch ({ name, message, status, code, stdout, stack }) {
            return [name, message, status, code, String(stdout), stack.includes('app.ts')];
          }
        };
        const { status, stdout } = spawnSync('cat', { input: Buffer.from('in') });
        return [
          execFileSync('sh', ['-c', 'echo $A'], { env: { A: 'é' }, encoding: 'utf8' }),
          [status, Buffer.isBuffer(stdout), String(stdout)],
          failureOf(() => execSync('echo partly; exit 3')),
          failureOf(() => execFileSync('/no/such/file')),
          failureOf(() => execSync(5)),
          pbkdf2Sync('a', 'b', 10_000, 8, 'sha256').toString('hex'),
          gunzipSync(gzipSync(Buffer.alloc(1e6, 'x'))).length,
        ];
      }
      const inProcess = await isolate(async () => {
        const neighbour = go(() => sleep(1e6));
        const pinned = spawn(() => delay(1e6));
        await sleep(1);
        const results = calls();
        pinned.kill();
        return results;
      });
      print([inProcess, calls(), stats().handoffs > 0]);`;
    const [inProcess, onMain, wasHandedOff] = await outcomeOf(source, { threads: 1 });
    assert.deepEqual(inProcess, onMain);
    assert.ok(wasHandedOff);
  });
});

test('a process that is stuck for a second is reported once, by its name and line', async () => {
  const source = `
    const stuck = [1, 2].map(() => spawn(() => stick(), { name: 'parser' }));
    await delay(2000);
    for (const pid of stuck) pid.kill();`;
  const { code, stderr } = await runHog(source);
  assert.equal(code, 0);
  assert.match(stderr, /^heddle: the process "parser" has been stuck for a second in code that cannot be preempted\n/);
  assert.match(stderr, /at stick \(.*app\.ts:11:\d+\)/);
  assert.equal(stderr.match(/^heddle:/gm).length, 1);
});

test('a task that keeps its siblings waiting for a second is reported', async () => {
  const source = `
    await isolate(async () => {
      const shared = { count: 0 };
      go(async () => { await sleep(1); shared.count++; });
      await sleep(0);
      (function hog() { for (const end = Date.now() + 1500; Date.now() < end; ) shared.count++; })();
    });`;
  const { code, stderr } = await runHog(source);
  assert.equal(code, 0);
  assert.match(stderr, /^heddle: a task has kept others that share its data waiting for a second.*\n +at hog \(/);
});

test('a thread that Node is handing a shared buffer reads no letter that names it meanwhile', async () => {
  const source = `
    import { isolate, sleep, spawn, Table } from 'heddle';
    // After this the monitor is known to be at work.
    await isolate(() => /^(a+)+$/.test('a'.repeat(60) + '!'), { timeout: 20 }).catch(() => {});
    const steps = new Int32Array(new SharedArrayBuffer(8));
    // As slow as Node's own code is when it must load MessageEvent first.
    const SLOW = \`(steps) => { const { prototype } = BroadcastChannel; prototype.dispatchEvent = function (event) {
      delete prototype.dispatchEvent;
      Atomics.store(steps, 1, 1);
      for (const end = Date.now() + 300; Date.now() < end; );
      return this.dispatchEvent(event);
    } }\`;
    const pid = spawn(async (me) => {
      await sleep(20);
      process.getBuiltinModule('node:vm').runInThisContext(SLOW, { filename: 'node:slow' })(steps);
      Atomics.store(steps, 0, 1);
      return (await me.receive())[0];
    });
    while (Atomics.load(steps, 0) === 0) await sleep(1);
    const buffer = new Int32Array(new SharedArrayBuffer(4)).fill(7);
    new Table().set('broadcast', buffer);
    while (Atomics.load(steps, 1) === 0) await sleep(1);
    pid.send(buffer);
    console.log(String(await pid.join()));`;
  const { code, stdout, stderr } = await runProgram(source, { threads: 1 });
  assert.deepEqual({ code, stdout }, { code: 0, stdout: '7\n' }, stderr);
});
