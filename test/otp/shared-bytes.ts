// Measures how much shared memory a program has needed.
import assert from 'node:assert/strict';
import { CLI, folderWith, node } from '../support/run.ts';

/** Loaded before Heddle, to get hold of the memory. What has ever been filled of it is no longer zero. */
const SPY = `
  const Real = SharedArrayBuffer;
  globalThis.SharedArrayBuffer = function (bytes) {
    if (bytes < 2 ** 24) return new Real(bytes);
    globalThis.SharedArrayBuffer = Real;
    const memory = new Uint8Array(new Real(bytes));
    process.on('exit', () => {
      let end = 0;
      for (let at = 0; at < end + 2 ** 24; at += 4099) if (memory[at]) end = at;
      console.log(end);
    });
    return memory.buffer;
  };`;

const IMPORTS = `
  import assert from 'node:assert/strict';
  import { setImmediate } from 'node:timers/promises';
  import { Binary, chan, go, isolate, spawn, Table } from 'heddle';`;

/** The most bytes that were in use at once. The program must succeed. */
export async function sharedBytesAfter(source: string): Promise<number> {
  const cwd = folderWith({ 'spy.js': SPY, 'app.ts': IMPORTS + source });
  const { code, stdout, stderr } = await node(['--import', './spy.js', CLI, 'run', '--threads', '2', 'app.ts'], {
    cwd,
  });
  assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
  assert.ok(Number(stdout) > 2 ** 20, stdout);
  return Number(stdout);
}
