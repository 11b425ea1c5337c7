// What belongs to a thread, what belongs to a process, and what is left when a process has died.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { packageOf, refused, testCases, throws } from './isolation/cases.ts';
import { runProgram } from './support/run.ts';

const local = (statements) => `(async () => { ${statements} })()`;
const SPIN = 'function spin(ms) { for (const end = performance.now() + ms; performance.now() < end; ); }';

testCases('perThread', {
  setup: `${SPIN} let hits = 0; const hit = () => hits++;
    const ids = perThread(() => ({ thread: currentThread() })); const counter = perThread(() => ({ n: 0 }));
    const leaky = perThread(() => hit()); const circular = perThread(() => circular());`,
  cases: [
    [
      "gives the caller's thread's value",
      `Promise.all([ids().thread === currentThread(), go(() => ids().thread === currentThread()),
      isolate(() => ids().thread === currentThread())])`,
      [true, true, true],
    ],
    [
      'visits every value once',
      local(`const sums = perThread(() => ({ n: 0 })); sums().n++;
      await Promise.all(Array.from({ length: 20 }, (_, i) => (i % 2 ? isolate(() => void sums().n++) : go(() => void sums().n++))));
      return (await sums.each(async (sum) => sum.n)).reduce((a, b) => a + b);`),
      21,
    ],
    ['visits nothing before the first use', 'perThread(() => 1).each((n) => n)', []],
    [
      "passes on a visitor's error",
      "(ids(), ids.each(() => { throw new RangeError('visit'); }))",
      throws(/^RangeError: visit$/),
    ],
    [
      'keeps code between awaits atomic',
      `Promise.all(Array.from({ length: 6 }, () => isolate(() => {
      const before = ++counter().n; spin(2); return counter().n - before; })))`,
      [0, 0, 0, 0, 0, 0],
    ],
    [
      'tries again after its maker has thrown',
      local(`const tries = new Int32Array(new SharedArrayBuffer(4));
      const flaky = perThread(() => { if (Atomics.add(tries, 0, 1) === 0) throw new Error('first'); return 'second'; });
      return isolate(() => { try { flaky(); } catch (e) { return [e.message, flaky()]; } });`),
      ['first', 'second'],
    ],
    ['refuses a maker that needs itself', 'isolate(() => circular())', throws(/uses its own value/)],
    [
      "refuses a maker that needs the main program's data",
      'isolate(() => leaky())',
      refused(/^`leaky`.*`hits` is data/),
    ],
  ],
});

const dies = (statements) => `isolate(async () => { ${statements}; await sleep(60_000); })`;
const failures = {
  'a timer': "setTimeout(() => { throw new Error('boom'); })",
  'a timer with a named function': 'setTimeout(boom)',
  'a callback that a helper passes on': "defer(() => { throw new Error('boom'); })",
  'an immediate': 'setImmediate(boom)',
  'a tick': 'process.nextTick(boom)',
  'a microtask': 'queueMicrotask(() => boom())',
  'a file callback': "fs.stat('.', boom)",
  'an async callback': 'setTimeout(async () => { await null; boom(); })',
  'a named async callback': 'setTimeout(boomLater)',
  'a rejected promise': "Promise.reject(new Error('boom'))",
  'a chain of promises': 'Promise.resolve().then(boom)',
  'an async call': 'boomLater()',
  'a task': 'go(boom)',
  'a listener': "fs.createReadStream('app.ts').on('data', boom)",
  'an error event': "fs.createReadStream('app.ts').destroy(new Error('boom'))",
  "an error event of a subclass's": "new Source().destroy(new Error('boom'))",
  "a package's callback": 'later(() => boom())',
  "a package's promise": 'rejected()',
  "a package's emitter": 'failing()',
};

/** Each with what its clean-up logs. */
const ASYNC_CALLBACKS = {
  'an async callback': [
    `setTimeout(async () => { try { log.trySend('begun'); await whenSet(cell); log.trySend('went on'); }
    finally { await whenSet(cell); log.trySend('finally'); } })`,
    ['finally'],
  ],
  'what a callback calls': ['later(() => void helper(cell, log))', []],
  'what a callback calls after an await': ['later(async () => { await null; await helper(cell, log); })', []],
  "a callback's loop": [
    "later(async () => { log.trySend('begun'); for await (const _ of each(cell, log)) log.trySend('went on'); })",
    ['closed'],
  ],
  'a callback that a package awaits': ['transaction(async () => { await helper(cell, log); }, log)', ['Cancelled']],
};

testCases('a process', {
  threads: [1, 3],
  places: ['main', 'process'],
  files: packageOf(
    'pool',
    { type: 'module' },
    {
      'index.js': `import { EventEmitter } from 'node:events';
      export const later = (f) => void setTimeout(f, 1); export const rejected = async () => { await null; throw new Error('boom'); };
      export function failing() { const e = new EventEmitter(); setTimeout(() => e.emit('error', new Error('boom'))); return e; }
      export async function whenSet(cell, value) { while (!Atomics.load(cell, 0)) await new Promise((wake) => setTimeout(wake, 1)); return value; }
      export async function* each(cell, log) { try { for (;;) yield whenSet(cell); } finally { log.trySend('closed'); } }
      export const lease = (cell, log) => whenSet(cell, { release: () => log.trySend('released') });
      export const transaction = (body, log) => body().then(() => log.trySend('commit'), (error) => log.trySend(error.name));
      export function ticks(cell) { const timer = setInterval(() => Atomics.add(cell, 0, 1) === 5 && clearInterval(timer), 1); }`,
    },
  ),
  setup: `${SPIN} import fs from 'node:fs'; import { readFile } from 'node:fs/promises'; import net from 'node:net'; import { once } from 'node:events';
    import { Readable } from 'node:stream'; import { later, rejected, failing, ticks, whenSet, each, lease, transaction } from 'pool';
    class Source extends Readable { _read() {} }
    function boom() { throw new Error('boom'); } async function boomLater() { await null; boom(); }
    function defer(f) { setTimeout(f); } function shout() { console.error('a dead listener ran'); }
    const newCell = () => new Int32Array(new SharedArrayBuffer(4));
    async function until(cell, n) { while (Atomics.load(cell, 0) < n) await sleep(1); return true; }
    async function helper(cell, log) { log.trySend('begun'); await whenSet(cell); log.trySend('went on'); }
    async function afterEnd(end, count, start) { const cell = newCell(), log = chan(Infinity), seen = [];
      const pid = spawn((me) => (start(cell, log), me.receive())); await log.recv(); await end(pid);
      await pid.join().catch(() => {}); Atomics.store(cell, 0, 1); while (seen.length < count) seen.push(await log.recv());
      await sleep(30); return log.length === 0 ? seen.sort() : log.recv(); }
    const connect = (port) => net.connect(port, '127.0.0.1').on('error', () => {}).resume();`,
  cases: [
    ...Object.entries(failures).map(([name, source]) => [
      `alone ends at an error in ${name}`,
      dies(source),
      throws(/^Error: boom$/),
    ]),
    [
      'leaves no timer to keep the program alive',
      'isolate(() => { setInterval(shout, 30_000); setTimeout(shout, 30_000); return 1; })',
      1,
    ],
    [
      'has no callback run once it is dead',
      local(`const cell = newCell();
      await isolate(() => { later(() => shout()); fs.stat('.', shout); ticks(cell); }); return until(cell, 6);`),
      true,
    ],
    ...Object.entries(ASYNC_CALLBACKS).flatMap(([name, [source, cleanUp]]) => [
      [`stops ${name} at a kill`, `afterEnd((pid) => pid.kill(), 0, (cell, log) => ${source})`, []],
      [
        `cancels ${name} at its end`,
        `afterEnd((pid) => pid.exit(), ${cleanUp.length}, (cell, log) => ${source})`,
        cleanUp,
      ],
    ]),
    [
      'gives back what a package lends to a dead callback',
      `afterEnd((pid) => pid.kill(), 1, (cell, log) =>
      later(async () => { log.trySend('begun'); await lease(cell, log); log.trySend('went on'); }))`,
      ['released'],
    ],
    [
      'closes its server and the sockets that it accepted',
      local(`const ports = chan(1), accepted = chan(1);
      const pid = spawn(async () => { const server = net.createServer(() => accepted.trySend(1)).on('close', shout).listen(0, '127.0.0.1');
        await once(server, 'listening'); await ports.send(server.address().port); await sleep(60_000); });
      const socket = connect(await ports.recv()); const closed = new Promise((r) => socket.on('close', r));
      await accepted.recv(); pid.kill(); await closed; return true;`),
      true,
    ],
    [
      'leaves what a perThread opened',
      local(`const cell = newCell();
      const clock = perThread(() => { const timer = setInterval(() => Atomics.add(cell, 0, 1) === 5 && clearInterval(timer), 1); });
      await isolate(() => clock()); return until(cell, 6);`),
      true,
    ],
    ...['isolate', 'go'].map((start) => [
      `may handle a rejection after it was preempted (${start})`,
      `${start}(async () => { const p = readFile('missing'); spin(20); try { await p; } catch (e) { return e.code; } })`,
      'ENOENT',
    ]),
  ],
});

test('a crash in a callback is reported once, without the frames of the library', async () => {
  const source = `import { parallelMap, self, spawn } from 'heddle';
    function boom() { throw new Error('boom'); }
    const me = self();
    me.monitor(spawn(async (own) => { setTimeout(boom); await own.receive(); }));
    await me.receive();
    console.log(await parallelMap([1], boom).catch((error) => error.stack));`;
  const { stdout, stderr, code } = await runProgram(source);
  assert.equal(code, 0);
  assert.equal(stderr.match(/Error: boom/g).length, 1);
  assert.match(stdout, /at boom .*app.ts:2/);
  assert.doesNotMatch(stdout + stderr, /dist\/|\$h_/);
});

test('a function that cuts the stack at itself keeps its callers', async () => {
  const source = `import { go } from 'heddle';
    function make() { const error = new Error('cut'); for (let i = 0; i < 1; i++) Error.captureStackTrace(error, make); return error; }
    function caller() { for (;;) return make().stack; }
    console.log(await go(() => caller()));`;
  assert.match((await runProgram(source)).stdout, /^Error: cut\n +at caller /);
});

test("the files that a process has opened are closed with it, and a package's stay open", async () => {
  const source = `import { open } from 'node:fs/promises';
    import { chan, perThread, sleep, spawn } from 'heddle';
    import { openLog } from 'logger';
    const kept = perThread(() => []);
    const opened = chan();
    const pid = spawn(async (me) => {
      kept().push(await open('app.ts'), await openLog());
      await opened.send(0);
      await me.receive();
    });
    await opened.recv();
    pid.kill();
    await pid.join().catch(() => {});
    const use = (handle) => handle.stat().then(() => 'open', () => 'closed');
    console.log((await kept.each(async (handles) => { await sleep(50); return Promise.all(handles.map(use)); })).join());`;
  const files = packageOf(
    'logger',
    {},
    { 'index.js': "exports.openLog = () => require('fs').promises.open('app.ts');" },
  );
  assert.deepEqual(await runProgram(source, { files }), {
    code: 0,
    signal: null,
    stdout: 'closed,open\n',
    stderr: '',
  });
});
