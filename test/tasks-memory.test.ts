import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CLI, folderWith, node, runProgram } from './support/run.ts';

const THREADS = JSON.stringify(new URL('./support/threads.ts', import.meta.url).href);

/** Each round makes and drops hundreds of handles, waits and messages, on the main thread and on both workers. */
const CHURN = `
  import { setImmediate } from 'node:timers/promises';
  import { after, chan, go, Mutex, Once, scope, select, sleep, stats, taskLocal, WaitGroup } from 'heddle';
  import { onWorker } from ${THREADS};
  const [requests, idle, local] = [chan<any>(), chan(), taskLocal<number>()];
  const forEver = go(() => idle.recv());
  const serve = async () => {
    for await (const { reply, mutex, once, group, task } of requests) {
      await select({ idle, timeout: after(1e9), sent: reply.offer({ text: 'x'.repeat(200), result: await task }) });
      await mutex.run(() => once.run(() => { throw new Error('once'); })).catch(() => group.done());
    }
  };
  // Only a full collection lets go of a handle. A free task cannot name \`gc\`, so it goes through Function.
  const collect = async () => {
    const heapUsed = Reflect.get(Object, 'constructor')('gc(); return process.memoryUsage().heapUsed')();
    await setImmediate();
    return heapUsed;
  };
  const collectors = [chan<any>(), chan<any>()];
  for (const orders of collectors) await onWorker(async () => { for await (const reply of orders) await reply.send(await collect()); });
  await onWorker(serve);
  await onWorker(serve);
  async function request(n: number) {
    const [reply, group] = [chan(), new WaitGroup()];
    group.add();
    await requests.send({ reply, group, mutex: new Mutex(), once: new Once(), task: go(() => [n]) });
    await Promise.race([forEver, go(() => reply.recv())]);
    await group.wait();
    await scope((tasks) => tasks.go(() => select({ idle, sent: reply.offer([n]), late: after(1e9) })).cancel(), { timeout: 1e9 });
  }
  const samples = [];
  for (let round = 0; round < 40; round++) {
    await Promise.all([1, 2, 3, 4].map((n) => go(async () => { for (let i = 0; i < 50; i++) await local.run(i, () => request(n)); })));
    const [heaps, reply] = [[await collect()], chan()];
    for (const orders of collectors) heaps.push(await orders.send(reply).then(() => reply.recv()));
    samples.push([stats().sharedBytes, ...heaps]);
  }
  console.log(JSON.stringify(samples));
  process.exit();`;

test('shared memory and the heaps stay flat over many rounds of handles, selects and cancellations', async () => {
  const cwd = folderWith({ 'app.ts': CHURN });
  // Without the compilers, whose code would grow the heap.
  const args = [
    '--expose-gc',
    '--no-opt',
    '--no-maglev',
    '--no-sparkplug',
    '--single-threaded-gc',
    CLI,
    'run',
    'app.ts',
  ];
  const { code, stdout, stderr } = await node(args, { cwd, timeout: 240_000 });
  assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
  const samples: number[][] = JSON.parse(stdout);
  const leastOf = (from: number, kind: number) => Math.min(...samples.slice(from, from + 5).map((each) => each[kind]));
  // In bytes for each request. The smallest block of shared memory has 32.
  const [shared, ...heaps] = [0, 1, 2, 3].map((kind) => (leastOf(35, kind) - leastOf(10, kind)) / 5000);
  assert.ok(shared < 28 && Math.max(...heaps) < 60, `Growth of ${shared} in shared memory and ${heaps} in the heaps`);
});

test('replies in channels that nobody holds any more do not fill shared memory', async () => {
  // In all they are half as large again as the region.
  const { code, stdout, stderr } = await runProgram(
    `import { chan } from 'heddle';
    import { onWorker } from ${THREADS};
    const requests = chan<any>();
    const server = await onWorker(async () => {
      const text = 'x'.repeat(200_000);
      for await (const reply of requests) await reply.send(text);
    });
    server.result.catch((error) => console.error(error));
    for (let i = 0; i < 8000; i++) await requests.send(chan(1));
    requests.close();
    console.log('end');`,
    { timeout: 240_000 },
  );
  assert.deepEqual({ code, stdout, stderr }, { code: 0, stdout: 'end\n', stderr: '' });
});
