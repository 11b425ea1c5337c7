// For tests of processes, which run on three workers however many cores the machine has.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { currentThread, Exited, go, isolate, sleep, spawn, stats } from 'heddle';
import { anchored, spin } from './threads.ts';

export const forEver = () => sleep(Number.POSITIVE_INFINITY);

export async function until(isTrue: () => unknown): Promise<void> {
  while (!isTrue()) await sleep(1);
}

/** Why the process has ended. */
export async function reasonOf(pid) {
  try {
    await pid.join();
    return 'normal';
  } catch (error) {
    return error instanceof Exited ? error.reason : error;
  }
}

/** Returns once the process has called `ready`, and has reached its next wait. */
export async function started(body, options = {}) {
  const flag = new Int32Array(new SharedArrayBuffer(4));
  const pid = spawn((me) => body(me, () => void sleep(0).then(() => Atomics.store(flag, 0, 1))), options);
  await until(() => Atomics.load(flag, 0));
  return pid;
}

/** For a process with no other tasks: runs until it has been moved off the thread, by rivals that cannot move. */
export function moveOff(thread: number): void {
  while (currentThread() === thread) {
    spawn(() => anchored(() => spin(1)));
    spin(1);
  }
}

/** Starts a task of the calling process that runs `body` on another thread than the process's. */
export function goElsewhere(body) {
  const home = currentThread();
  return go(
    async () => {
      const rivals = [];
      while (currentThread() === home) {
        rivals.push(go(() => anchored(() => spin(1))));
        spin(1);
      }
      // One that was still on a thread as it died would fail the process.
      return await anchored(async () => {
        await Promise.all(rivals.splice(0));
        return await body();
      });
    },
    { parallel: true },
  );
}

/** Fails if the test leaves a process or a task behind. */
export function testCleanly(title: string, body: () => unknown): void {
  test(title, { timeout: 60_000 }, async () => {
    await body();
    const end = performance.now() + 10_000;
    await until(() => (stats().processes === 1 && stats().tasks === 0) || performance.now() > end);
    assert.deepEqual([stats().processes, stats().tasks], [1, 0], 'processes and tasks that are left');
  });
}

/** From a process, whose children start on its own thread, and from the main program, whose children do not. */
export function testFromBothSides(title: string, body: () => unknown): void {
  testCleanly(`${title} (from a process)`, () => isolate(body));
  testCleanly(`${title} (from the main program)`, body);
}
