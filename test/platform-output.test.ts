// Rule 12: output comes in whole lines, in order, and none is lost at exit.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { CLI, folderWith, runProgram } from './support/run.ts';

const files = { 'on-worker.ts': readFileSync(new URL('./support/on-worker.ts', import.meta.url)) };

function start(source, threads, stdout) {
  const cwd = folderWith({ ...files, 'app.js': source });
  const options = { cwd, stdio: ['ignore', stdout, 'inherit'], timeout: 60_000 };
  return spawn(process.execPath, [CLI, 'run', '--threads', String(threads), 'app.js'], options);
}

/** Both threads print lines longer than a pipe holds, at once; then they take turns; then the program exits. */
const TWO_PRINTERS = `import { chan } from 'heddle';
  import { onWorker } from './on-worker.ts';
  const { log } = console;
  const turns = chan(), replies = chan();
  const worker = onWorker(async () => {
    await replies.send();
    for (let i = 0; i < 20; i++) console.log('w'.repeat(100_000));
    await replies.send();
    for await (const n of turns) { log(n + 1); await replies.send(); }
    console.log('worker ends');
  });
  await replies.recv();
  for (let i = 0; i < 20; i++) console.log('m'.repeat(100_000));
  await replies.recv();
  for (let n = 0; n < 200; n += 2) { process.stdout.write(n + '\\n'); await turns.send(n); await replies.recv(); }
  turns.close();
  await worker;
  console.log('main ends');
  process.exit(0);`;

function assertComplete(output) {
  const lines = output.split('\n');
  const long = lines.slice(0, 40).map((line) => (/^(m{100000}|w{100000})$/.test(line) ? line[0] : '?'));
  assert.equal(long.sort().join(''), 'm'.repeat(20) + 'w'.repeat(20));
  assert.deepEqual(lines.slice(40), [...Array.from({ length: 200 }, (_, n) => `${n}`), 'worker ends', 'main ends', '']);
}

describe('output', { concurrency: 2 }, () => {
  test('to a pipe whose reader is slow is whole, ordered and complete', async () => {
    const { stdout } = start(TWO_PRINTERS, 2, 'pipe');
    let output = '';
    for await (const chunk of stdout) {
      output += chunk;
      await delay(2);
    }
    assertComplete(output);
  });

  test('to a file is too', async () => {
    const file = join(folderWith({}), 'output');
    const descriptor = openSync(file, 'w');
    await once(start(TWO_PRINTERS, 2, descriptor), 'exit');
    closeSync(descriptor);
    assertComplete(readFileSync(file, 'utf8'));
  });

  test('of a task is not lost at process.exit when no worker has started', async () => {
    const source = "import { go } from 'heddle'; await go(() => console.log('x'.repeat(3_000_000))); process.exit(0);";
    assert.equal((await text(start(source, 1, 'pipe').stdout)).length, 3_000_001);
  });

  test('to a pipe that its reader has closed does not stop a worker', async () => {
    const source = `import { onWorker } from './on-worker.ts';
      await onWorker(() => { for (let i = 0; i < 100; i++) console.log('x'.repeat(100_000)); });`;
    const child = start(source, 2, 'pipe');
    child.stdout.once('data', () => child.stdout.destroy());
    assert.deepEqual(await once(child, 'exit'), [0, null]);
  });

  for (const FORCE_COLOR of ['0', '1']) {
    test(`looks the same from a worker, with FORCE_COLOR=${FORCE_COLOR}`, async () => {
      const { stdout, stderr } = await runProgram(
        `import { onWorker } from './on-worker.ts';
        const print = () => { console.log('%s', 'a', { n: [1] }); console.table([{ a: 1 }]); console.error(2); console.assert(false, 'b'); };
        print();
        await onWorker(print);`,
        { files, env: { FORCE_COLOR } },
      );
      for (const output of [stdout, stderr]) {
        assert.equal(output, output.slice(0, output.length / 2).repeat(2));
        assert.equal(output.includes('\x1b['), FORCE_COLOR === '1');
      }
    });
  }
});
