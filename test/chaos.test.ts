// Random kills, timeouts and worker deaths, while survivors keep talking. The seed picks the events, not their timing.
// For the full run: CHAOS_EVENTS=10000 node --import ./dist/register.js test/chaos.test.ts
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from './support/run.ts';

const EVENTS = Number(process.env.CHAOS_EVENTS ?? 400);
const SEED = Number(process.env.CHAOS_SEED ?? 1);
const ROUNDS = 10;

const PROGRAM = `
  import assert from 'node:assert/strict';
  import { setImmediate } from 'node:timers/promises';
  import { chan, Down, go, isolate, Mutex, perThread, registered, select, self, sleep, spawn, stats, Table } from 'heddle';

  let seed = ${SEED};
  const below = (bound) => ((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) >>> 8) % bound;
  const workers = new Map();
  process.on('worker', (worker) => {
    const id = worker.threadId;
    workers.set(id, worker.on('exit', () => workers.delete(id)));
  });
  const builtin = (name) => process.getBuiltinModule(name);
  const isDeath = (reason) => reason?.code === 'HEDDLE_THREAD_DIED';
  const reasonOf = (promise) => promise.then(() => 'normal', (error) => error.reason ?? error);
  const [mutex, ring, offers, table] = [new Mutex(), chan(4), chan(), new Table()];
  const holder = new Int32Array(new SharedArrayBuffer(4));
  const tally = { messages: 0, answers: 0, offers: 0, bystandersLost: 0 };
  let isOver = false;

  async function hold(id) {
    await mutex.run(async () => {
      Atomics.store(holder, 0, id);
      await sleep(0);
      assert.equal(Atomics.load(holder, 0), id, 'two holders of the lock');
    });
  }

  function collect() {
    builtin('node:v8').setFlagsFromString('--expose-gc');
    builtin('node:vm').runInNewContext('gc')();
  }
  /** Only a full collection lets go of a thread's handles. */
  const collector = perThread(() => ({ collect }));

  // The survivors are the main program and a relay, whose thread is its own.
  const relay = spawn(async (me) => {
    collector();
    for await (const message of me) await ring.send(message);
  }, { maxHeap: 2 ** 28, link: true });

  async function circulate() {
    while (!isOver) {
      for (let i = 0; i < 8; i++) relay.send({ number: tally.messages + i });
      for (let i = 0; i < 8; i++) assert.equal((await ring.recv()).number, tally.messages++);
      await hold(-1);
      await sleep(1);
    }
  }

  /** Victims take these, so one may be lost with its taker. None may be taken twice. */
  async function offer() {
    for (; !isOver; await sleep(1)) if (offers.trySend({ number: tally.offers })) tally.offers++;
  }
  const taken = new Uint8Array(new SharedArrayBuffer(2 ** 20));

  /** It shares its thread with victims. Only that thread's death may end it. */
  async function askBystander() {
    while (!isOver) {
      const pid = spawn(async (me) => {
        let next = 0;
        for await (const question of me) question.reply(question.message === next++);
      });
      try {
        for (let number = 0; !isOver; number++, tally.answers++) {
          assert.equal(await pid.ask(number), true, 'a question was lost or repeated');
          await sleep(1);
        }
        pid.kill();
      } catch (error) {
        if (!isDeath(await reasonOf(error.reason ? pid.join() : Promise.reject(error)))) throw error;
        tally.bystandersLost++;
      }
    }
  }

  const stick = () => /^(a+)+$/.test('a'.repeat(60) + '!');
  const BEHAVIOURS = ['wait', 'wait', 'spin', 'lock', 'lock', 'take', 'take', 'tasks', 'tasks', 'stick', 'stickLocked', 'native'];

  async function behave(behaviour, id) {
    if (behaviour === 'spin') for (;;);
    if (behaviour === 'stick') stick();
    if (behaviour === 'stickLocked') await mutex.run(() => table.update('key', stick));
    if (behaviour === 'native') builtin('node:crypto').getDiffieHellman('modp18').generateKeys();
    if (behaviour === 'tasks') await Promise.all([1, 2, 3].map(() => go(() => { for (;;); })));
    while (behaviour === 'lock') await hold(id);
    while (behaviour === 'take') {
      const { value } = await select({ offers, never: chan() });
      assert.equal(Atomics.add(taken, value.number % taken.length, 1), 0, 'an offer was taken twice');
    }
    await sleep(Infinity);
  }

  function expect(reason, expected) {
    if (reason !== expected && !isDeath(reason)) throw new Error('Expected ' + expected, { cause: reason });
  }

  async function kill(behaviour, id, delay) {
    const name = 'victim' + id;
    const pid = spawn((me) => (me.register(name), behave(behaviour, id)));
    const monitor = self().monitor(pid);
    await sleep(delay);
    pid.kill();
    expect((await self().receive({ match: (each) => each instanceof Down && each.monitor === monitor })).reason, 'killed');
    assert.equal(registered(name), undefined);
  }

  const timeOut = async (behaviour, id, timeout) =>
    expect(await reasonOf(isolate(() => behave(behaviour, id), { timeout, grace: 5 })), 'timeout');

  async function exitThread(behaviour, id, delay) {
    const pid = spawn(async () => {
      if (behaviour === 'lock' || behaviour === 'take') go(() => behave(behaviour, id));
      new Table().set('key', { mutex });
      await sleep(delay);
      process.reallyExit(1);
    });
    expect(await reasonOf(pid.join()), 'a death');
  }

  async function terminateThread() {
    const id = await isolate(() => builtin('node:worker_threads').threadId).catch(({ reason }) => expect(reason, 'a death'));
    await workers.get(id)?.terminate();
  }

  const events = { kill: 0, timeOut: 0, exitThread: 0, terminateThread: 0 };
  let lastId = 0;
  async function strike(count) {
    for (let i = 0; i < count; i++) {
      const roll = below(100);
      const event = roll < 55 ? kill : roll < 94 ? timeOut : roll < 98 ? exitThread : terminateThread;
      events[event.name]++;
      const watchdog = setTimeout(() => assert.fail(event.name + ' hangs: ' + behaviour + JSON.stringify(stats())), 20_000);
      const behaviour = BEHAVIOURS[below(BEHAVIOURS.length)];
      await event(behaviour, ++lastId, below(8));
      clearTimeout(watchdog);
    }
  }

  const samples = [];
  for (let round = 0; round < ${ROUNDS}; round++) {
    isOver = false;
    const load = Promise.all([circulate(), offer(), askBystander(), askBystander()]);
    for (let left = ${EVENTS / ROUNDS}; left > 0; left -= 40) {
      await Promise.race([load, Promise.all([1, 2, 3, 4].map(() => strike(Math.min(left, 40) / 4)))]);
      collect();
      await collector.each((each) => each.collect());
      await Promise.all([1, 2, 3].map(() => isolate(collect, { on: 'dirty-cpu' })));
    }
    isOver = true;
    await load;
    for (const end = Date.now() + 20_000; stats().processes > 2 || stats().tasks > 1; await sleep(5))
      assert.ok(Date.now() < end, 'left behind: ' + JSON.stringify(stats()));
    assert.deepEqual([stats().processes, stats().tasks, self().tryReceive()], [2, 1, undefined]);
    for (let i = 0; i < 2; i++) await setImmediate(collect());
    samples.push({ heap: process.memoryUsage().heapUsed, shared: stats().sharedBytes });
  }
  console.log(JSON.stringify({ events, tally, samples, rss: process.memoryUsage().rss }));`;

test(`${EVENTS} kills, timeouts and worker deaths harm no survivor, and leave memory flat`, async (context) => {
  const { code, stdout, stderr } = await runProgram(PROGRAM, { threads: 3, timeout: 60_000 + 100 * EVENTS });
  const deaths = stderr.match(/^heddle: a worker thread has died.*\n/gm) ?? [];
  const rest = stderr.replace(
    /^heddle: (a worker thread has died|.* has been stuck for a second).*\n( {4}at .*\n)*/gm,
    '',
  );
  assert.deepEqual({ code, rest }, { code: 0, rest: '' });
  const { samples, ...figures } = JSON.parse(stdout);
  const growthOf = (kind) => samples.at(-1)[kind] - samples[ROUNDS / 2 - 1][kind];
  context.diagnostic(JSON.stringify({ deaths: deaths.length, ...figures }));
  for (const kind of ['heap', 'shared']) context.diagnostic(`${kind}: ${samples.map((each) => each[kind] >> 10)} KiB`);
  assert.ok(deaths.length > 0 && figures.tally.messages > 0 && figures.tally.answers > 0);
  assert.ok(growthOf('heap') < 2 ** 20, 'the heap grows');
  assert.ok(growthOf('shared') < 2 ** 20, 'shared memory grows');
});
