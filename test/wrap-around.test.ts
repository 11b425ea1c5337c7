// Starts each counter that is kept in 32 bits or fewer just before its edge, and drives it across.
// The rings of parcels do that in `model-runtime.test.ts`. Lengths and counts of holders are bounded by shared memory.
import { alteredCommand, atStart, testInOneProgram } from './support/altered.ts';

const command = alteredCommand([
  [/const ([\w$]+) = new Int32Array\(region\);/, '$& const WORDS = $1;'],
  // Questions, surveys, periods, and the sharing epoch.
  [/do\s+words[\w$]*\[([\w$]+)\] = /, 'WORDS[$1] ||= 2 ** 30 - 3; $&'],
  [/const id = \(add[\w$]*\(LAST_SURVEY/, 'WORDS[LAST_SURVEY] ||= 2 ** 31 - 2; $&'],
  ['{ periods: 0,', '{ periods: 2 ** 30 - 20,'],
  ['{ epoch: 0 }', '{ epoch: 2 ** 30 - 1 }'],
  [/count: 0,(\s+switches: 0)/, 'count: 2 ** 31 - 40,$1'],
  // Each thread's beat, and its generation.
  [/const GENERATIONS = .*/, '$& if (THREAD === 0) WORDS.fill(2 ** 20 - 2, GENERATIONS + 1, GENERATIONS + 256);'],
  atStart('WORDS[beatOf(THREAD)] = 2 ** 31 - 20'),
  // Crashes, stalls, and the ids of buffers and listeners.
  [/const countOne = \(kind\) => \+\+(reals\[.*\]);/, 'const countOne = (kind) => ($1 ||= 2 ** 32 - 2, ++$1);'],
  [/let now = .*/, 'let now = () => globalThis.frozenTime ?? performance.now();'],
  atStart('globalThis.inside = { secondsWaited, setWaitClock, survey }'),
  atStart("defineSurvey('thread', () => THREAD)"),
]);

const PRELUDE = `
  import assert from 'node:assert/strict';
  import { setImmediate } from 'node:timers/promises';
  import { freeze, go, isolate, Mutex, self, sleep, spawn, stats, ticker } from 'heddle';
  import { dial, listen } from 'heddle/net';
  const range = (length: number) => Array.from({ length }, (_, index) => index);
  const spin = (ms: number) => { for (const end = performance.now() + ms; performance.now() < end; ); };`;

const CASES = {
  "a scheduler's count of periods, while a task holds the event loop and others compete": `
    const written = { laps: 0 };
    const rivals = ['low', 'normal'].map((priority) => go(() => { for (;;); }, { priority }));
    await go(async () => { await sleep(1); for (; written.laps < 100; written.laps++) spin(0.1); });
    for (const rival of rivals) rival.cancel();
    await Promise.allSettled(rivals);`,
  "the balancer's count of periods": `
    for (const before = stats().steals + stats().migrations; stats().steals + stats().migrations === before; )
      await Promise.all(range(8).map(() => go(() => spin(2))));`,
  'the ids of questions': `
    const pid = spawn(async (me) => {
      const questions = [];
      while (questions.length < 8) questions.push(await me.receive());
      for (const question of questions.reverse()) question.reply(question.message);
    });
    assert.deepEqual(await Promise.all(range(8).map((number) => pid.ask(number))), range(8));`,
  "a mailbox's count of takings, and the ids of monitors": `
    const me = self();
    Object.assign(me.process.mailbox, { takings: 2 ** 30 - 1 });
    for (const message of ['a', 'b']) me.pid.send(message);
    const waiting = me.receive({ match: (message) => message === 'c' });
    assert.equal(me.tryReceive().value, 'a');
    me.pid.send('c');
    assert.deepEqual([await waiting, me.tryReceive().value, me.process.mailbox.takings], ['c', 'b', 2]);
    me.process.ties.lastMonitorId = 2 ** 32 - 2;
    const pid = spawn((own) => own.receive());
    const monitors = range(4).map(() => me.monitor(pid));
    pid.send('end');
    for (const monitor of monitors) assert.equal((await me.receive()).monitor, monitor);`,
  'the ids of shared buffers and of listeners': `
    const buffers = range(4).map((number) => new Int32Array(new SharedArrayBuffer(4)).fill(number));
    assert.deepEqual(await isolate(() => buffers.map((buffer) => buffer[0])), range(4));
    const listeners = await Promise.all(range(2).map((number) => listen((c) => c.write(String(number)), { port: 0, host: '127.0.0.1' })));
    for (const [number, listener] of listeners.entries()) {
      { await using connection = await dial({ port: listener.port, host: '127.0.0.1' }); assert.equal(String(await connection.read()), String(number)); }
      await listener.close();
    }`,
  'the count of crashes': `
    const crash = () => assert.rejects(spawn(async (me) => { await sleep(1); throw new Error('planned'); }).join());
    for (let i = 0; i < 4; i++) await crash();
    const before = stats().crashes;
    await crash();
    // A crash is counted just after its joiners are woken.
    while (stats().crashes <= Math.max(before, 2 ** 32)) await sleep(1);`,
  'the sharing epoch': `
    const frozen = freeze({ value: 1 });
    const { max } = Math;
    for (let i = 0; i < 4; i++) {
      Math.max = i % 2 === 0 ? (...numbers) => max(...numbers) : max;
      await go(() => 0);
      assert.equal(await go(() => frozen, { parallel: true }), frozen);
      assert.equal(await isolate(() => go(() => frozen, { parallel: true })), frozen);
    }`,
  'the ids of surveys': `
    for (let i = 0; i < 4; i++)
      assert.deepEqual((await inside.survey('thread', 0, { threads: [0], patience: 60_000 })).answers, [{ thread: 0, answer: 0 }]);`,
  "a thread's beat, by which stuck code is found": `
    await assert.rejects(isolate(() => /^(a+)+$/.test('a'.repeat(60) + '!'), { timeout: 20 }), { reason: 'timeout' });`,
  "a thread's generation": `
    const mutex = new Mutex();
    for (let i = 0; i < 3; i++) {
      const dying = spawn(() => mutex.run(() => process.reallyExit(1)), { maxHeap: 2 ** 28 });
      await assert.rejects(dying.join(), ({ reason }) => reason.code === 'HEDDLE_THREAD_DIED');
    }
    await mutex.lock();`,
};

/** These stop the main thread's clock, so no worker may run. */
const CLOCK_CASES = {
  "a Mutex's ticks, after 70 minutes": `
    for (const [waited, isHandedOver] of [[0.5, false], [2, true]]) {
      const mutex = new Mutex();
      await mutex.lock();
      globalThis.frozenTime = 2 ** 22 - 0.25;
      const waiting = mutex.lock();
      frozenTime += waited;
      mutex.unlock();
      assert.equal(mutex.tryLock(), !isHandedOver);
      if (!isHandedOver) mutex.unlock();
      await waiting;
    }`,
  "a ticker's count": `
    globalThis.frozenTime = 2 ** 23;
    const ticks = ticker(1);
    for (const tick of [2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1, 2 ** 32, 2 ** 32 + 1]) {
      frozenTime = 2 ** 23 + tick;
      assert.deepEqual([ticks.tryRecv(), ticks.tryRecv()], [{ value: undefined }, undefined]);
    }`,
  'the second at which a task began to wait, after 97 days': `
    globalThis.frozenTime = 2 ** 23 * 1000 - 2000;
    const task = go(() => sleep(Infinity));
    while (task.wait === null) await setImmediate();
    inside.setWaitClock(frozenTime + 5000);
    assert.equal(inside.secondsWaited(task), 5);
    task.cancel();`,
};

testInOneProgram(command, PRELUDE, CASES, 2);
testInOneProgram(command, PRELUDE, CLOCK_CASES, 1);
