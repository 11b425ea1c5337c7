// For tests of stuck threads. Each program runs in a process of its own, and prints what it has seen as JSON.
import assert from 'node:assert/strict';
import { runProgram } from './run.ts';

const PRELUDE = `
  import { AsyncLocalStorage } from 'node:async_hooks';
  import { execFileSync, execSync, spawnSync } from 'node:child_process';
  import { pbkdf2Sync } from 'node:crypto';
  import { setTimeout as delay } from 'node:timers/promises';
  import { chan, currentThread, Exited, go, isolate, Mutex, perThread, self, sleep, spawn, stats } from 'heddle';
  import { startServer } from 'heddle/otp';
  import * as stubborn from 'stubborn';

  function stick() {
    return /^(a+)+$/.test('a'.repeat(50) + 'b');
  }
  const reasonOf = (pid) => pid.join().then(() => 'normal', (error) => error.reason ?? error.message);
  const flags = () => new Int32Array(new SharedArrayBuffer(64));
  async function until(isTrue) {
    while (!isTrue()) await sleep(2);
  }
  const print = (value) => console.log(JSON.stringify(value));
`;

const PACKAGE = {
  'node_modules/stubborn/package.json': '{"name":"stubborn","type":"module","exports":"./index.js"}',
  'node_modules/stubborn/index.js': `
    import { execSync } from 'node:child_process';
    export function loop() { for (;;); }
    export function loopUntil(flag) { while (Atomics.load(flag, 0) === 0); }
    export function enterForEver(resource) { for (;;) resource.runInAsyncScope(Math.random); }
    export const counter = (flag) => () => Atomics.add(flag, 0, 1);
    export function later(body) { for (const queue of [queueMicrotask, process.nextTick, setImmediate, setTimeout]) queue(() => body()); }
    export function burn(ms) { for (const end = Date.now() + ms; Date.now() < end; ); }
    export async function loopLater() { await null; await new Promise((wake) => setTimeout(wake, 1)); loop(); }
    export function hoard() { for (const all = []; ; ) all.push(new Array(10_000).fill(1)); }
    export const run = (command) => execSync(command).toString();`,
};

export const runHog = (source: string, { files = {}, ...options } = {}) =>
  runProgram(PRELUDE + source, { files: { ...PACKAGE, ...files }, ...options });

const STALL_REPORT = /^heddle: .* has been stuck for a second .*\n( {4}at .*\n)*/gm;

/** What the program printed. On a slow machine any stall may last long enough to be reported. */
export async function outcomeOf(source: string, options = {}) {
  const { code, stdout, stderr } = await runHog(source, options);
  assert.deepEqual({ code, stderr: stderr.replace(STALL_REPORT, '') }, { code: 0, stderr: '' }, stdout);
  return JSON.parse(stdout);
}
