// Keeps the threads' output whole and in order: each writes straight to the descriptor, under one lock.
// Node would queue a worker's output for the main thread, and lose it at exit.
import { Console } from 'node:console';
import { writeSync } from 'node:fs';
import { Writable } from 'node:stream';
import { wait } from './atomics.ts';
import { reserve } from './region.ts';
import { lock, unlock } from './word-lock.ts';

const LOCK = reserve(2);
const NEVER_NOTIFIED = LOCK + 1;

/** The methods that keep no state between calls. */
export const CONSOLE_METHODS = ['assert', 'debug', 'dir', 'error', 'info', 'log', 'table', 'trace', 'warn'] as const;

export function writeWhole(descriptor: 1 | 2, data: Buffer | string): void {
  const chunk = Buffer.from(data);
  lock(LOCK);
  for (let written = 0; written < chunk.length; ) {
    try {
      written += writeSync(descriptor, chunk, written);
    } catch (error) {
      // Like `console`, drop what a closed stream will not take.
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') break;
      wait(NEVER_NOTIFIED, 0, 1);
    }
  }
  unlock(LOCK);
}

export function redirectWorkerConsole(colorMode: boolean): void {
  const streamTo = (descriptor: 1 | 2): Writable =>
    new Writable({
      write(chunk, _encoding, done) {
        writeWhole(descriptor, chunk);
        done();
      },
    });
  const direct = new Console({ stdout: streamTo(1), stderr: streamTo(2), colorMode });
  for (const method of CONSOLE_METHODS) Object.assign(console, { [method]: direct[method] });
}

/** Nothing that the main thread has printed is still queued, so a worker's line cannot overtake it. */
export const isMainOutputFlushed = (): boolean => process.stdout.writableLength + process.stderr.writableLength === 0;

export function shareMainOutput(): void {
  for (const stream of [process.stdout, process.stderr]) {
    // Undocumented: Node queues what a full pipe will not take, unless its handle blocks.
    (stream as { _handle?: { setBlocking?(blocking: boolean): void } })._handle?.setBlocking?.(true);
    for (const method of ['_write', '_writev'] as const) {
      const write = stream[method] as ((...args: unknown[]) => void) | undefined;
      if (write) stream[method] = locked(write);
    }
  }
}

let isWriting = false;

function locked(write: (...args: unknown[]) => void): (...args: unknown[]) => void {
  return function (this: unknown, ...args) {
    if (isWriting) return write.apply(this, args);
    lock(LOCK);
    isWriting = true;
    try {
      write.apply(this, args);
    } finally {
      isWriting = false;
      unlock(LOCK);
    }
  };
}
