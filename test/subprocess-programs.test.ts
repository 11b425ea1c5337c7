// Whole programs with subprocesses: what runs where, what is printed, and when each side ends.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { describe, test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { packageOf } from './isolation/cases.ts';
import { runProgram } from './support/run.ts';

const PRELUDE = `import { pbkdf2Sync } from 'node:crypto';
import { isolate, self, sleep, spawn } from 'heddle';
const on = 'subprocess', me = self(), parent = me.pid;
`;
const run = (source, options) => runProgram(PRELUDE + source, options);

/** An orphan that has died stays listed until init has reaped it. */
function isRunning(id) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', id], { encoding: 'utf8' }).trim().startsWith('Z');
  } catch (error) {
    if (error.status !== 1) throw error;
    return false;
  }
}

async function assertAllEnd(ids) {
  for (const end = Date.now() + 10_000; ids.some(isRunning) && Date.now() < end; ) await pause(20);
  const left = ids.filter(isRunning);
  for (const id of left) process.kill(Number(id), 'SIGKILL');
  assert.deepEqual(left, []);
}

describe('a subprocess', { concurrency: 2 }, () => {
  test('runs no top level or preload, and loads packages for itself', async () => {
    const files = {
      'preload.cjs': "if (require('node:worker_threads').isMainThread) console.log('preload');",
      'lib.ts': "console.log('lib'); export let hits = 0; export const hit = () => hits++;",
      'late.ts': 'export class Late { get answer() { return 42; } }',
      ...packageOf('plain', {}, { 'index.js': 'exports.twice = (n) => 2 * n;' }),
      ...packageOf('slow', { type: 'module' }, { 'index.js': 'await 0; export const thrice = (n) => 3 * n;' }),
    };
    const source = `import { twice } from 'plain'; import { thrice } from 'slow'; import { hit, hits } from './lib.ts';
      hit();
      console.log(await isolate(() => [twice(2), thrice(2), hits, process.env.NODE_OPTIONS, process.argv[1].endsWith('app.ts')].join(), { on }));
      console.log((await isolate(async () => new (await import('./late.ts')).Late(), { on })).answer);`;
    const { stdout, stderr } = await run(source, { files, env: { NODE_OPTIONS: '-r ./preload.cjs' } });
    assert.deepEqual([stdout, stderr], ['preload\nlib\n4,6,1,-r ./preload.cjs,true\n42\n', '']);
  });

  test('prints whole lines, in order with its messages, up to its crash', async () => {
    const { stdout, stderr, code } = await run(`
      const print = (mark) => { for (let i = 0; i < 2000; i++) console.log(mark.repeat(80)); };
      const pid = spawn(async (inner) => {
        print('a'); console.log('sent'); parent.send(0); await inner.receive();
        console.log('last'); process.kill(process.pid, 'SIGKILL'); await sleep(9999);
      }, { on, name: 'printer' });
      me.monitor(pid); print('b'); await me.receive(); console.log('received'); pid.send(0); await me.receive();`);
    const lines = stdout.trimEnd().split('\n');
    assert.equal(lines.filter((line) => /^(a{80}|b{80})$/.test(line)).length, 4000);
    assert.deepEqual(
      lines.filter((line) => line.length !== 80),
      ['sent', 'received', 'last'],
    );
    assert.match(stderr, /^heddle: the process "printer" crashed\n.*was ended by SIGKILL/);
    assert.equal(code, 0);
  });

  test('has its crash reported once, unless it is joined', async () => {
    const { stderr } = await run(`spawn(() => { throw new Error('unseen'); }, { on });
      await spawn(() => { throw new Error('joined'); }, { on }).join().catch(() => {});`);
    assert.match(stderr, /^heddle: a process crashed\nError: unseen\n +at .*app\.ts:4:\d+\)?\n$/);
  });

  test('that exits while stuck has delivered what it sent, and prints nothing of its own', async () => {
    const { stdout, stderr } = await run(`
      const pid = spawn(async () => {
        spawn(() => pbkdf2Sync('a', 'b', 2e8, 64, 'sha512'), { on: 'dirty-cpu' });
        await sleep(300); parent.send('last'); process.exit(7);
      }, { on });
      console.log(await pid.join().catch((error) => error.reason.exitCode), me.tryReceive()?.value);`);
    assert.deepEqual([stdout, stderr], ['7 last\n', '']);
  });

  test('keeps the program alive while it has work, and not while it only waits', async () => {
    const { stdout, code } = await run(`
      const pid = spawn(async (inner) => {
        for await (const ms of inner) { await isolate(() => sleep(ms), { on }); console.log(process.pid); }
      }, { on });
      pid.send(1); setTimeout(() => pid.send(200), 1200);`);
    const ids = stdout.trim().split('\n');
    assert.deepEqual([ids.length, code], [2, 0]);
    await assertAllEnd(ids);
  });

  test('that only waits leaves a program that joins it deadlocked', async () => {
    const { stderr, code } = await run('await spawn((inner) => inner.receive(), { on }).join();');
    assert.match(stderr, /deadlock/);
    assert.equal(code, 2);
  });

  test('that is killed while idle is heard of before the program ends', async () => {
    const { stdout, code } = await run(`
      const pid = spawn((inner) => (parent.send(process.pid), inner.receive()), { on });
      const id = await me.receive(); await sleep(100); process.kill(id, 'SIGKILL');
      console.log(await pid.join().catch((error) => error.reason.signal));`);
    assert.deepEqual([stdout, code], ['SIGKILL\n', 0]);
  });

  for (const [how, ending] of [
    ['exits', 'process.exit()'],
    ['is killed', "process.kill(process.pid, 'SIGKILL')"],
  ]) {
    test(`ends when its parent ${how}, however stuck, with all that it has started`, async () => {
      const { stdout } = await run(`import { spawn as start } from 'node:child_process';
        spawn(() => {
          parent.send(start('sleep', ['60'], { stdio: 'ignore' }).pid);
          spawn(() => { parent.send(process.pid); pbkdf2Sync('a', 'b', 2e8, 64, 'sha512'); }, { on });
          parent.send(process.pid);
          for (const end = Date.now() + 60_000; Date.now() < end; );
        }, { on });
        console.log([await me.receive(), await me.receive(), await me.receive()].join()); ${ending};`);
      assert.match(stdout, /^\d+,\d+,\d+\n$/);
      await assertAllEnd(stdout.trim().split(','));
    });
  }

  test('runs its clean-up at a shutdown', async () => {
    const { stdout, code } = await run(`
      spawn(async () => { try { parent.send(0); await sleep(60_000); } finally { console.log('cleaned'); } }, { on });
      await me.receive(); process.kill(process.pid, 'SIGTERM');`);
    assert.deepEqual([stdout, code], ['cleaned\n', 143]);
  });

  test('frees the results of ended processes, which here add up to more than shared memory holds', async () => {
    const { stdout, stderr } = await run(`
      const echo = spawn(async (inner) => { for await (const question of inner) question.reply(question.message); }, { on });
      const held = spawn(() => 'held');
      await echo.ask(held);
      for (let i = 0; i < 140; i++) {
        const pid = spawn(() => new Uint8Array(2 ** 23));
        await pid.join(); await echo.ask(pid);
      }
      console.log(await echo.ask(held) === held, await held.join());`);
    assert.deepEqual([stdout, stderr], ['true held\n', '']);
  });

  test('that cannot start ends its process with the cause', async () => {
    const { stdout } = await run(`process.execPath += '-missing';
      console.log(await isolate(() => 1, { on }).catch((error) => error.reason.code));`);
    assert.equal(stdout, 'ENOENT\n');
  });
});
