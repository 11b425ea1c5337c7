// For the full run: MEMORY_COUNT=1000000 node --import ./dist/register.js test/process-memory.test.ts
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { seriesOf } from './soak/memory.ts';
import { CLI, folderWith, node } from './support/run.ts';

const COUNT = Number(process.env.MEMORY_COUNT ?? 40_000);
const ROUNDS = 20;
const IMPORT_SAMPLER = `import { sampleMemory } from '${new URL('./soak/memory.ts', import.meta.url)}';`;

const program = (round: string) => `
  import { chan, Down, go, isolate, self, sleep, spawn, Table } from 'heddle';
  ${IMPORT_SAMPLER}
  const COUNT = ${COUNT / ROUNDS};

  /** Each process ends in one of five ways, with a link, a monitor, a name, a deadline, a task or a message. */
  async function processes() {
    const me = self();
    me.trapExits = true;
    for (let made = 0; made < COUNT; made += 100) {
      const results = [];
      for (let i = 0; i < 20; i++) {
        const name = 'name' + i;
        results.push(isolate(() => [name], { timeout: 1e9 }), spawn((me) => (me.register(name), me.pid)).join());
        spawn((me) => (go(() => sleep(1e9)), me.receive()), { link: true }).send({ name });
        const [killed, stopped] = [spawn((me) => me.receive({ match: () => false })), spawn(() => sleep(1e9))];
        killed.send({ unread: killed });
        me.monitor(killed);
        me.monitor(stopped);
        killed.kill();
        stopped.exit();
      }
      await Promise.all(results);
      for (let i = 0; i < 60; i++) await me.receive();
    }
  }

  const drain = spawn(async (me) => { for await (const reply of me) reply.trySend({ never: 'read' }); });
  async function channels() {
    for (let made = 0; made < COUNT; made += 100) {
      let last;
      for (let i = 0; i < 100; i++) drain.send((last = chan(1)));
      await last.recv();
    }
  }

  const judge = spawn(async (me) => { for await (const question of me) question.reply((await Promise.allSettled(question.message)).length); });
  /** All have failed before their handles leave. Half are awaited here too. */
  async function failures() {
    const tasks = Array.from({ length: COUNT / 10 }, () => go(() => { throw new Error('planned'); }));
    await sleep(5);
    await judge.ask(tasks);
    if (samples.length % 2 === 0) await Promise.allSettled(tasks);
  }

  /** The table lets go last, when no thread has an object for them. */
  async function cycles() {
    using table = new Table();
    for (let i = 0; i < COUNT / 10; i++) {
      const channel = chan(1);
      channel.trySend([channel, 'x'.repeat(500)]);
      table.set(i, channel);
    }
    await sampleMemory();
  }

  // What cannot be copied keeps a process on its thread, and so that thread alive.
  const keeper = spawn(async (me) => { const pin = new WeakSet(); for await (const question of me) question.reply(pin.has(me)); });

  // Only a full collection lets go of a handle, and on a loaded machine a process may run on any thread.
  const samples = [];
  for (let round = 0; round < ${ROUNDS}; round++) {
    await ${round};
    await keeper.ask(0);
    samples.push(await sampleMemory());
  }
  console.log(JSON.stringify(samples));`;

for (const [what, round] of [
  ['processes made and ended by the main program', 'processes()'],
  ['processes made and ended by a process', 'isolate(processes)'],
  ['channels sent to a process and dropped', 'channels()'],
  ['turns, each tenth a failure that is awaited on another thread,', 'failures()'],
  ['turns, each tenth a channel that holds itself in a table,', 'cycles()'],
]) {
  test(`${COUNT} ${what} leave the heaps and shared memory flat`, async (context) => {
    const cwd = folderWith({ 'app.ts': program(round) });
    // Without V8's compilers, whose code would grow the heaps.
    const args = ['--no-opt', '--no-maglev', '--no-sparkplug', CLI, 'run', '--threads', '1', 'app.ts'];
    const { code, stdout, stderr } = await node(args, { cwd, timeout: 120_000 + COUNT / 2 });
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
    const { 'resident memory': _, ...series } = seriesOf(JSON.parse(stdout));
    const leastOf = (from: number, sizes: number[]) => Math.min(...sizes.slice(from, from + 4));
    const [shared, ...heaps] = Object.values(series).map(
      (each) => (leastOf(16, each) - leastOf(6, each)) / (COUNT / 2),
    );
    assert.ok(heaps.length >= 2, 'No worker was there throughout');
    const growth = `Bytes for each: ${shared.toFixed(2)} of shared memory, ${heaps.map((heap) => heap.toFixed(2))} of the heaps`;
    context.diagnostic(growth);
    // The smallest block of shared memory has 32 bytes.
    assert.ok(shared < 12 && Math.max(...heaps) < 25, growth);
  });
}

test("an idle worker keeps no ended process's result", async () => {
  const source = `import { spawn } from 'heddle';
    ${IMPORT_SAMPLER}
    function grow() {
      const numbers = new Array(500_000).fill(0.5);
      for (const end = performance.now() + 20; performance.now() < end; );
      return 'x'.repeat(8 * numbers.length);
    }
    const run = async () => (await spawn(grow).join()).length;
    for (let count = 0; count < 3; count++) await run();
    await sampleMemory();
    console.log((await sampleMemory()).shared);`;
  const { stdout, stderr } = await node([CLI, 'run', 'app.ts'], { cwd: folderWith({ 'app.ts': source }) });
  // Each result takes 4 MB.
  assert.ok(Number.parseInt(stdout, 10) < 2e6, stdout + stderr);
});

test('a new worker adds no forms that an earlier one has sent', async () => {
  const source = `import { spawn, stats } from 'heddle';
    const shapes = () => Array.from({ length: 1000 }, (_, i) => ({ [String(i % 100).padEnd(2000, 'x')]: i }));
    const sizes = [];
    for (let worker = 0; worker < 4; worker++) {
      const pid = spawn(async (me) => { for await (const question of me) question.reply(shapes()); }, { maxHeap: 2 ** 28 });
      await pid.ask(0);
      await pid.ask(0);
      sizes.push(stats().sharedBytes);
    }
    console.log(sizes[3] - sizes[0]);
    process.exit();`;
  const { stdout, stderr } = await node([CLI, 'run', 'app.ts'], { cwd: folderWith({ 'app.ts': source }) });
  // The keys take 200 kB.
  assert.ok(Number.parseInt(stdout, 10) < 200_000, stdout + stderr);
});
