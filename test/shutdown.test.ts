// SIGINT and SIGTERM. Each program signals itself when it is ready, so no test depends on speed.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from './support/run.ts';

const IMPORTS = `import { chan, go, isolate, perThread, sleep, spawn } from 'heddle'; import { startServer, supervise } from 'heddle/otp';
  const ready = chan(9); const raise = (signal = 'SIGINT') => process.kill(process.pid, signal);
  async function waitAs(name) { try { await ready.send(1); await sleep(1e6); } finally { await sleep(1); console.log(name); } }\n`;

async function ending(source, threads = 2) {
  const { code, signal, stdout, stderr } = await runProgram(IMPORTS + source, { threads });
  return { end: code ?? signal, lines: stdout.split('\n').filter(Boolean), stderr };
}

for (const [signal, end, threads] of [
  ['SIGINT', 130, 1],
  ['SIGTERM', 143, 4],
]) {
  test(`${signal} cancels tasks, stops supervisors in order, ends processes and disposes`, async () => {
    const source = `const pool = perThread(() => 1, { dispose: async () => { await sleep(1); console.log('disposed'); } });
      const child = (id) => ({ id, start: () => startServer(() => ({ onStop: () => console.log(id) })) });
      await supervise({ children: [child('first'), { id: 'inner', start: () => supervise({ children: [child('second')] }) }, child('third')] });
      spawn(() => { pool(); return waitAs('process'); });
      const task = go(() => waitAs('task'));
      await ready.recv(); await ready.recv();
      raise('${signal}');
      await task;`;
    const lines = ['task', 'third', 'second', 'first', 'process', 'disposed'];
    assert.deepEqual(await ending(source, threads), { end, lines, stderr: '' });
  });
}

test('tasks and processes that spin are cancelled', async () => {
  const source = `const spin = () => { try { ready.trySend(1); for (;;); } finally { console.log('cleaned'); } };
    go(spin); spawn(spin); await ready.recv(); await ready.recv(); raise();`;
  assert.deepEqual(await ending(source), { end: 130, lines: ['cleaned', 'cleaned'], stderr: '' });
});

test('a second signal exits at once', async () => {
  const source = `perThread(() => 1, { dispose: () => console.log('disposed') })();
    go(async () => { try { raise(); await sleep(1e6); } finally { raise('SIGTERM'); await sleep(1e6); } });`;
  assert.deepEqual(await ending(source), { end: 143, lines: [], stderr: '' });
});

test('a dispose that throws is reported, and the rest still run', async () => {
  const source = `perThread(() => 1, { dispose: () => console.log('disposed') })();
    perThread(() => 1, { dispose() { throw new Error('bad dispose'); } })();
    go(() => sleep(1e6)); raise();`;
  const { end, lines, stderr } = await ending(source);
  assert.deepEqual([end, lines, stderr.match(/bad dispose/g).length], [130, ['disposed'], 1]);
});

for (const when of ['before', 'after']) {
  test(`a handler that is added ${when} the first task takes over`, async () => {
    const handler = "process.on('SIGINT', () => setTimeout(() => { console.log('mine'); process.exit(5); }, 50));";
    const start = "go(() => waitAs('cancelled'));";
    const source = `${when === 'before' ? handler + start : start + handler} await ready.recv(); raise();`;
    assert.deepEqual(await ending(source), { end: 5, lines: ['mine'], stderr: '' });
  });
}

test('a handler that sends the signal again, if it is the only one, kills the program', async () => {
  const source = `go(() => waitAs('cancelled'));
    function hook() { if (process.listeners('SIGTERM').length === 1) { process.off('SIGTERM', hook); console.log('hook'); raise('SIGTERM'); } }
    process.on('SIGTERM', hook); await ready.recv(); raise('SIGTERM');`;
  assert.deepEqual(await ending(source), { end: 'SIGTERM', lines: ['hook'], stderr: '' });
});

test('a task that holds the event loop for ever can be interrupted', async () => {
  const source = `const shared = { n: 0 };
    go(() => { for (;;) if (++shared.n % 1e6 === 0 && process.listenerCount('SIGINT') === 0) raise(); });`;
  assert.equal((await ending(source)).end, 'SIGINT');
});

test('a program that has started nothing dies of the signal', async () => {
  const source = "console.log(process.listenerCount('SIGINT')); raise(); setTimeout(() => {}, 1e6);";
  assert.deepEqual(await ending(source), { end: 'SIGINT', lines: ['0'], stderr: '' });
});

test('a step ends with its last process, and does not wait for its time to be up', async () => {
  const noLimits = `const timers = require('node:timers'), { setTimeout } = timers;
    timers.setTimeout = (ring, ms, ...args) => setTimeout(ring, ms === 5000 ? 1e9 : ms, ...args);`;
  const { code, stdout } = await runProgram(`${IMPORTS} spawn(() => waitAs('process')); await ready.recv(); raise();`, {
    files: { 'no-limits.cjs': noLimits },
    env: { NODE_OPTIONS: '--require ./no-limits.cjs' },
  });
  assert.deepEqual([code, stdout], [130, 'process\n']);
});
