// `heddle/testing`: virtual time, what makes a run fail, and how simulations get on with the program around them.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { execSync } from 'node:child_process';
import { randomBytes, subtle } from 'node:crypto';
import dns from 'node:dns';
import fs, { existsSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { get } from 'node:http';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as delay, setInterval as intervals } from 'node:timers/promises';
import { promisify } from 'node:util';
import { createGzip, gzip, gzipSync } from 'node:zlib';
import {
  after,
  Cancelled,
  chan,
  currentThread,
  dump,
  Exited,
  go,
  isolate,
  Mutex,
  parallelMap,
  registered,
  scope,
  select,
  self,
  sleep,
  spawn,
  stats,
  TimedOut,
  ticker,
  yieldNow,
} from 'heddle';
import { dial } from 'heddle/net';
import { serverPool, startServer, supervise } from 'heddle/otp';
import { explore, SimulationError, simulate } from 'heddle/testing';
import { folderWith, runProgram } from './support/run.ts';

const HOUR = 3_600_000;
const elapsed = (body) =>
  simulate(async () => {
    await body();
    return performance.now();
  });

describe('the clock', () => {
  test('starts at the same time, and all its faces agree', async () => {
    const faces = await simulate(async () => {
      const start = [new Date().toISOString(), process.hrtime()];
      await sleep(HOUR);
      const times = [Date.now() - Date.UTC(2000, 0), performance.now(), process.hrtime(start[1]), process.uptime()];
      return [start[0], ...times, process.hrtime.bigint(), await isolate(() => new Date())];
    });
    const later = new Date('2000-01-01T01:00:00.000Z');
    assert.deepEqual(faces, ['2000-01-01T00:00:00.000Z', HOUR, HOUR, [3600, 0], 3600, 3_600_000_000_000n, later]);
    assert.ok(Date.now() > Date.UTC(2020, 0));
  });

  const waits = {
    after: () => after(HOUR).recv(),
    ticker: async () => {
      using ticks = ticker(HOUR / 4);
      for (let count = 0; count < 4; count++) await ticks.recv();
    },
    "a scope's timeout": () =>
      assert.rejects(
        scope(() => sleep(2 * HOUR), { timeout: HOUR }),
        TimedOut,
      ),
    "a process's timeout": () =>
      assert.rejects(
        isolate(() => sleep(2 * HOUR), { timeout: HOUR }),
        Exited,
      ),
    "receive's timeout": () => assert.rejects(self().receive({ timeout: HOUR }), TimedOut),
    setTimeout: () => new Promise((resolve) => setTimeout(resolve, HOUR)),
    'setTimeout in a process': () => isolate(() => new Promise((resolve) => setTimeout(resolve, HOUR))),
    'timers/promises': () => go(() => delay(HOUR)),
    'a promisified timer': () => promisify(setTimeout)(HOUR),
    'an async interval': async () => {
      for await (const _ of intervals(HOUR / 3)) if (performance.now() >= HOUR) break;
    },
    'AbortSignal.timeout': () =>
      assert.rejects(delay(2 * HOUR, 0, { signal: AbortSignal.timeout(HOUR) }), { name: 'AbortError' }),
    'a timeout with no ref, when nothing else can happen': () =>
      assert.rejects(
        scope(() => chan().recv(), { signal: AbortSignal.timeout(HOUR) }),
        Cancelled,
      ),
  };
  for (const [name, wait] of Object.entries(waits))
    test(`drives ${name}`, async () => assert.equal(await elapsed(wait), HOUR));

  test("keeps the order of Node's timers, ticks and promises, and their context", async () => {
    const storage = new AsyncLocalStorage();
    await explore(
      async () => {
        const log = [];
        const interval = setInterval(() => log.push('interval'), 4);
        storage.run('context', () => setTimeout(() => log.push(storage.getStore()), 10));
        setTimeout(() => {
          process.nextTick(() => log.push('tick'));
          Promise.resolve().then(() => log.push('promise'));
        }, 10);
        setTimeout((word) => log.push(word), 10, 'third');
        clearTimeout(+setTimeout(() => log.push('cleared'), 5));
        setImmediate(() => log.push('immediate'));
        await sleep(11);
        clearInterval(interval);
        assert.deepEqual(log, ['immediate', 'interval', 'interval', 'context', 'tick', 'promise', 'third']);
      },
      { runs: 50 },
    );
  });

  test('moves on while code spins or polls', async () => {
    const spin = () => {
      for (;;);
    };
    assert.equal(await elapsed(() => assert.rejects(isolate(spin, { timeout: 30 }), { reason: 'timeout' })), 30);
    const polling = async () => {
      const timer = after(20);
      while (!timer.tryRecv()) await yieldNow();
    };
    assert.equal(await elapsed(polling), 20);
    assert.equal(await elapsed(new Function('while (performance.now() < 20);')), 20);
  });

  test('stops the idle servers of a pool', async () => {
    const counts = await simulate(async () => {
      const pool = await serverPool(
        () => ({
          count: 0,
          next() {
            return ++this.count;
          },
        }),
        { idle: HOUR },
      );
      const next = () => pool.get('a').call.next();
      return [await next(), await sleep(HOUR / 2).then(next), await sleep(3 * HOUR).then(next)];
    });
    assert.deepEqual(counts, [1, 2, 1]);
  });
});

describe('a seed', () => {
  async function choices() {
    const [a, b, order] = [chan(20), chan(20), chan(20)];
    for (let count = 0; count < 20; count++) [a, b].forEach((channel) => void channel.trySend(0));
    await Promise.all(Array.from({ length: 8 }, (_, index) => go(() => order.send(index))));
    const picks = [];
    for (let count = 0; count < 16; count++) picks.push((await select({ a, b })).case);
    return [Array.from({ length: 8 }, () => order.tryRecv().value).join(), picks.join(), Math.random()];
  }

  test('fixes the order of tasks, the cases of select and Math.random', async () => {
    const [first, again, other] = await Promise.all([1, 1, 2].map((seed) => simulate(choices, { seed })));
    assert.deepEqual(again, first);
    for (const [index, value] of first.entries()) assert.notEqual(other[index], value);
  });

  test('never breaks what the runtime promises', () =>
    explore(
      async () => {
        const shared = { log: [], count: 0 };
        const work = async (name) => {
          shared.log.push(name);
          const call = (async () => shared.log.push(await `${name} again`))();
          const before = shared.count;
          for (let turn = 0; turn < 150_000; turn++) shared.count++;
          assert.equal(shared.count, before + 150_000);
          await call;
        };
        const echo = spawn(async (me) => [await me.receive(), await me.receive()]);
        const tasks = ['a', 'b', 'c'].map((name) => go(() => work(name)));
        echo.send(1);
        echo.send(2);
        await Promise.all(tasks);
        assert.deepEqual(
          shared.log.filter((name) => name.length === 1),
          ['a', 'b', 'c'],
        );
        assert.deepEqual(await echo.join(), [1, 2]);
        assert.deepEqual(await parallelMap([1, 2, 3], (n) => n * n), [1, 4, 9]);
      },
      { runs: 100 },
    ));
});

describe('a run fails', () => {
  const boom = () => {
    throw new RangeError('boom');
  };
  const failures = {
    'a task that nobody awaits': () => void go(boom),
    'a task whose handle is kept': () => [go(boom)].length,
    'a rejection': () => void Promise.reject(new RangeError('boom')),
    'a timer': () => void setTimeout(boom, 1),
    'a tick': () => process.nextTick(boom),
  };
  for (const [name, cause] of Object.entries(failures))
    test(`with the error of ${name}`, () =>
      assert.rejects(
        simulate(async () => {
          cause();
          await sleep(10);
        }),
        { name: 'RangeError', message: 'boom', seed: 0 },
      ));

  test('when a linked process ends the main program', () =>
    assert.rejects(
      simulate(async () => {
        spawn(() => sleep(HOUR), { link: true }).kill();
        await sleep(HOUR);
      }),
      { name: 'Exited', reason: 'killed' },
    ));

  test('with an account in the message and the stack', async () => {
    const error = await explore(async () => {
      const never = chan();
      setInterval(() => {}, 10).unref();
      await go(() => never.recv(), { name: 'reader' });
    }).catch((error) => error);
    assert.ok(error instanceof SimulationError);
    assert.equal(error.code, 'HEDDLE_DEADLOCK');
    for (const text of [error.message, error.stack]) {
      assert.match(text, /task "reader" waits for a .*\n +at .*simulation\.test\.ts:\d+/);
      assert.match(
        text,
        /Run 1 failed\. Replay it with simulate\(body, { seed: 0 }\)\n +0 ms +main +waits for a task, /,
      );
    }
  });

  test('with a deadlock, though timers with no ref go on', () => {
    async function body() {
      const tick = () => setTimeout(tick, 10).unref();
      tick();
      const pool = await serverPool(() => ({ hang: () => chan().recv() }), { idle: 100 });
      await pool.get('a').withTimeout(Number.POSITIVE_INFINITY).call.hang();
    }
    return assert.rejects(simulate(body, { maxSteps: 5000 }), { code: 'HEDDLE_DEADLOCK' });
  });

  test('if a task is left behind, but not for a process, a timer or the loser of a race', async () => {
    const left = { code: 'HEDDLE_LEFT_BEHIND', message: /2 tasks are left behind/ };
    const spin = () => {
      for (;;);
    };
    await assert.rejects(
      simulate(() => void [go(() => sleep(1)), go(spin)]),
      left,
    );
    await simulate(async () => {
      await startServer(() => ({}));
      setInterval(() => {}, 1);
      await Promise.race([sleep(1), sleep(2)]);
      go(() => 'it ends by itself');
    });
  });

  test('if it does not end', async () => {
    const forever = async () => {
      for (;;) await sleep(1);
    };
    await assert.rejects(simulate(forever, { maxSteps: 5000 }), { code: 'HEDDLE_ENDLESS', message: /5000 steps/ });
  });

  test('with a thrown value that is no error as the cause', () =>
    assert.rejects(
      simulate(() => Promise.reject('text')),
      { cause: 'text', seed: 0 },
    ));
});

describe('real I/O', () => {
  const file = join(folderWith({}), 'written');
  const { stat } = fs;
  const calls = {
    'fs.readFileSync': () => readFileSync(import.meta.filename),
    'fs.writeFileSync': () => isolate(() => fs.writeFileSync(file, '')),
    'fs/promises.writeFile': () => go(() => writeFile(file, '')),
    'child_process.execSync': () => execSync('true'),
    'http.get': () => get('http://127.0.0.1:1'),
    fetch: () => fetch('http://127.0.0.1:1'),
    'net.connect': () => dial({ port: 1, host: '127.0.0.1' }),
    'zlib.gzip': () => gzip('', () => {}),
    'zlib.createGzip': () => createGzip(),
    'crypto.randomBytes': () => randomBytes(4, () => {}),
    'crypto.subtle.digest': () => subtle.digest('SHA-256', Buffer.of(1)),
    // With no name, the real one would throw before it asked anybody.
    'dns.resolve4': () => dns.resolve4(),
    'process.exit': () => process.exit(1),
    import: () => isolate(() => import('node:path')),
    stat: () => stat(file, () => {}),
  };
  for (const [name, call] of Object.entries(calls))
    test(`${name} is an error, even if it is caught`, async () => {
      const swallow = async () => {
        try {
          await call();
        } catch {}
      };
      await assert.rejects(simulate(swallow), (error) => {
        assert.equal(error.code, 'HEDDLE_REAL_IO');
        assert.ok(error.message.startsWith(`${name}() is real I/O`), error.message);
        return true;
      });
      assert.equal(existsSync(file), false);
    });

  test('is not what only computes', async () => {
    assert.deepEqual(await simulate(() => gzipSync('text')), gzipSync('text'));
    assert.equal(await simulate(() => randomBytes(4).length), 4);
    await assert.rejects(
      simulate(() => assert.ok(1 > 2)),
      { code: 'ERR_ASSERTION', message: /1 > 2/ },
    );
  });

  test('is not a fake that the test has set', async (t) => {
    t.mock.method(globalThis, 'fetch', async () => 'fetched');
    t.mock.method(fs, 'readlinkSync', () => 'read');
    assert.deepEqual(await simulate(async () => [await fetch('page'), fs.readlinkSync(file)]), ['fetched', 'read']);
  });

  test('is a timer that was taken before, which the deadlock names', () => {
    const kept = new Function('set', 'return () => new Promise((resolve) => set(resolve, 1))')(setTimeout);
    return assert.rejects(simulate(kept), { code: 'HEDDLE_DEADLOCK', message: /has set a real timer/ });
  });

  test('is a call to a process outside, which lives on', async () => {
    const server = await startServer(() => ({ ping() {} }));
    await assert.rejects(
      simulate(() => server.call.ping()),
      { code: 'HEDDLE_REAL_IO', message: /around the simulation/ },
    );
    await assert.rejects(
      simulate(() => new Promise(() => {})),
      { code: 'HEDDLE_DEADLOCK', message: /real world/ },
    );
    await server.call.ping();
    await server.stop();
  });
});

describe('crashes', () => {
  async function restarts() {
    const child = (id) => ({ id, start: () => startServer(() => ({}), { name: id }) });
    const supervisor = await supervise({ maxRestarts: 10, children: [child('a'), child('b')] });
    for (let turn = 0; turn < 100; turn++) await yieldNow();
    await sleep(1);
    return (await supervisor.children()).map(({ restarts }) => restarts);
  }
  const totals = async (options) => {
    const sums = [0, 0];
    for (let seed = 0; seed < 20; seed++) {
      const counts = await simulate(restarts, { seed, ...options }).catch((error) =>
        assert.ok(error instanceof Exited, 'a child that is crashed as it starts fails its supervisor'),
      );
      for (const [index, count] of (counts ?? []).entries()) sums[index] += count;
    }
    return sums.map(Boolean);
  };

  test('hit supervised processes, or those that are named', async () => {
    assert.deepEqual(await totals({}), [false, false]);
    assert.deepEqual(await totals({ crashes: 2 }), [true, true]);
    assert.deepEqual(await totals({ crashes: 2, victims: /^b$/ }), [false, true]);
  });
});

describe('the program around', () => {
  test('gets back its globals, and the locks and names that a run has left', async () => {
    const globals = () => [Date, Date.now, Math.random, setTimeout, readFileSync, fetch, performance.now, delay];
    const before = [globals(), stats().tasks, stats().processes];
    const mutex = new Mutex();
    await explore(
      async () => {
        self().register('main');
        self().pid.send('unread');
        assert.deepEqual([await self().receive(), self().tryReceive()], ['unread', undefined]);
        self().pid.send('left over');
        await startServer(() => ({}), { name: 'server' });
        spawn(() => mutex.run(() => sleep(HOUR)));
        await sleep(1);
      },
      { runs: 20 },
    );
    assert.deepEqual([globals(), stats().tasks, stats().processes], before);
    assert.deepEqual([mutex.tryLock(), registered('main'), registered('server')], [true, undefined, undefined]);
    assert.equal(self().tryReceive(), undefined);
  });

  test('keeps the fakes that it sets and removes meanwhile', async (t) => {
    const { setInterval: real } = globalThis;
    const before = t.mock.method(globalThis, 'setInterval');
    const during = await simulate(() => {
      before.mock.restore();
      return t.mock.method(Math, 'random', () => 0.5);
    });
    assert.deepEqual([setInterval === real, Math.random()], [true, 0.5]);
    during.mock.restore();
    assert.equal(await isolate(() => Math.random() < 1), true);
  });

  test('may lack a function that a simulation replaces', async (t) => {
    const { timeout } = AbortSignal;
    t.after(() => Object.assign(AbortSignal, { timeout }));
    Object.assign(AbortSignal, { timeout: undefined });
    assert.equal(await simulate(() => 1), 1);
  });

  test('does not make a dump count virtual time', async () => {
    const text = await simulate(async () => {
      const sleeper = go(() => sleep(3 * HOUR), { name: 'sleeper' });
      await sleep(2 * HOUR);
      const text = dump({ print: false });
      await sleeper;
      return text;
    });
    assert.match(text, /"sleeper" waits for a timer \[(under 1|\d+) s, thread 0\]/);
  });

  test('runs the same code on real threads afterwards', async () => {
    const probe = () => isolate(async () => [currentThread(), await delay(1, Date.now() > Date.UTC(2020, 0))]);
    assert.deepEqual(await simulate(probe), [0, false]);
    const [thread, isReal] = await probe();
    assert.ok(thread > 0 && isReal);
  });

  test('goes on, in real time, during an exploration', async () => {
    const dates = [];
    const ticking = go(async () => {
      for (;;) dates.push(await sleep(1).then(Date.now));
    });
    const stop = new Error('enough');
    const body = async () => {
      await sleep(HOUR);
      if (dates.length >= 3) throw stop;
    };
    await assert.rejects(explore(body, { runs: Number.POSITIVE_INFINITY }), stop);
    ticking.cancel();
    await assert.rejects(ticking, Cancelled);
    assert.ok(dates.every((date) => date > Date.UTC(2020, 0)));
  });

  test('ends as it would have, and hears of a crash once', async () => {
    const { code, stdout, stderr } = await runProgram(`import { chan, sleep, spawn } from 'heddle';
      import { explore } from 'heddle/testing';
      explore(async () => {
        setTimeout(() => chan().recv());
        spawn(() => { throw new Error('unheard'); });
        const joined = spawn(() => { throw new Error('joined'); });
        await sleep(5);
        await joined.join().catch(() => {});
      }, { runs: 20 }).then(() => console.log('done'));`);
    assert.deepEqual(
      [code, stdout, stderr.match(/^\S.*/gm)],
      [0, 'done\n', ['heddle: a process crashed', 'Error: unheard']],
    );
  });
});

test('bad arguments are refused', async () => {
  await assert.rejects(simulate(1), /body must be a function/);
  await assert.rejects(
    simulate(() => {}, { seed: 0.5 }),
    /"seed" must be a whole number/,
  );
  await assert.rejects(
    explore(() => {}, { runs: 0 }),
    /"runs" must be a whole number from 1/,
  );
  await assert.rejects(
    simulate(() => simulate(() => {})),
    /cannot start another/,
  );
});
