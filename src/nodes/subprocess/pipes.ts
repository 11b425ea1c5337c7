// The transport between a subprocess and its parent: two pipes of frames, each frame after its length.
import type { ChildProcess } from 'node:child_process';
import { writeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { settings } from '../../platform/settings.ts';
import type { Receiver, Transport } from '../transport.ts';

// The subprocess's descriptors.
const FROM_PARENT = 3;
const TO_PARENT = 4;
const LENGTH_BYTES = 4;

/** What a subprocess is told in its first argument. The rest are the program's. */
export interface Inheritance {
  threads: number;
  script: string;
}

/** Holds NODE_OPTIONS while the subprocess starts: its preloads belong to the main program. */
export const SAVED_OPTIONS = 'HEDDLE_NODE_OPTIONS';

function withLength(frame: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(LENGTH_BYTES + frame.length);
  bytes.writeUInt32LE(frame.length);
  bytes.set(frame, LENGTH_BYTES);
  return bytes;
}

function readFrames(socket: Socket, receiver: Receiver): void {
  let chunks: Buffer[] = [];
  let size = 0;
  let needed = LENGTH_BYTES;
  socket.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    size += chunk.length;
    if (size < needed) return;
    let rest = chunks.length === 1 ? chunk : Buffer.concat(chunks);
    for (;;) {
      needed = LENGTH_BYTES + (rest.length < LENGTH_BYTES ? 0 : rest.readUInt32LE());
      if (rest.length < needed) break;
      receiver.onFrame(rest.subarray(LENGTH_BYTES, needed));
      rest = rest.subarray(needed);
    }
    size = rest.length;
    chunks = size === 0 ? [] : [rest];
  });
}

/** A subprocess leads a process group, so what it has started ends with it, and a terminal's Ctrl-C is its parent's. */
function killGroup(leader: number): void {
  try {
    process.kill(process.platform === 'win32' ? leader : -leader, 'SIGKILL');
  } catch {
    // None of it is left.
  }
}

export function causeOfExit(exitCode: number | null, signal: string | null): Error {
  const cause = new Error(
    `Its subprocess ${signal === null ? `exited with code ${exitCode}` : `was ended by ${signal}`}`,
  );
  cause.stack = String(cause);
  return Object.assign(cause, { exitCode, signal });
}

const ignore = (): void => {};
/** The ids of the subprocesses that have not exited. */
const running = new Set<number>();
const killRunning = (): void => running.forEach(killGroup);

/** The parent's end. Opening it starts the subprocess, and closing it kills that. */
export class PipesToChild implements Transport {
  #child: ChildProcess | undefined;
  #sockets: Socket[] = [];

  open(receiver: Receiver): void {
    try {
      this.#start(receiver);
    } catch (error) {
      queueMicrotask(() => receiver.onClose(error as Error));
    }
  }

  #start(receiver: Receiver): void {
    const inheritance: Inheritance = { threads: settings.threads, script: process.argv[1] };
    const { NODE_OPTIONS, ...env } = process.env;
    const entry = fileURLToPath(new URL('./subprocess.js', import.meta.url));
    const child = process
      .getBuiltinModule('node:child_process')
      .spawn(process.execPath, [entry, JSON.stringify(inheritance), ...process.argv.slice(2)], {
        env: { ...env, [SAVED_OPTIONS]: NODE_OPTIONS },
        stdio: ['ignore', 'inherit', 'inherit', 'pipe', 'pipe'],
        detached: true,
        windowsHide: true,
      });
    const { pid } = child;
    if (pid === undefined) return void child.on('error', (error) => receiver.onClose(error));
    this.#child = child;
    this.#sockets = [FROM_PARENT, TO_PARENT].map((index) => (child.stdio[index] as Socket).on('error', ignore));
    readFrames(this.#sockets[1], receiver);
    if (running.size === 0) process.on('exit', killRunning);
    running.add(pid);
    child.on('exit', () => {
      this.close();
      running.delete(pid);
      if (running.size === 0) process.off('exit', killRunning);
    });
    child.on('close', (exitCode, signal) => receiver.onClose(causeOfExit(exitCode, signal)));
  }

  send(frame: Uint8Array): void {
    if (this.#sockets[0]?.writable) this.#sockets[0].write(withLength(frame));
  }

  close(): void {
    const pid = this.#child?.pid as number;
    if (!running.has(pid)) return;
    killGroup(pid);
    this.keepAlive(true);
    this.#child = undefined;
  }

  keepAlive(isWanted: boolean): void {
    if (this.#child !== undefined)
      for (const handle of [this.#child, ...this.#sockets]) handle[isWanted ? 'ref' : 'unref']();
  }
}

/** The subprocess's end. Its main thread runs none of the user's code, so it always notices the parent's end. */
export class PipesToParent implements Transport {
  readonly #socket = new (process.getBuiltinModule('node:net').Socket)({ fd: FROM_PARENT, writable: false });

  open(receiver: Receiver): void {
    readFrames(this.#socket, receiver);
    this.#socket.on('error', ignore).on('close', () => this.close());
  }

  /** It blocks, so that nothing is left unwritten at an exit. The parent never does, so the two cannot deadlock. */
  send(frame: Uint8Array): void {
    const bytes = withLength(frame);
    try {
      for (let written = 0; written < bytes.length; ) written += writeSync(TO_PARENT, bytes, written);
    } catch {
      // The parent has gone, as the other pipe is about to show.
    }
  }

  close(): void {
    process.exit();
  }

  /** An exit is cut short after these, because an orderly one would wait for a worker that is stuck in native code. */
  setLastWords(say: (exitCode: number) => void): void {
    process.on('exit', (exitCode) => {
      try {
        say(exitCode);
      } finally {
        killGroup(process.pid);
      }
    });
  }

  keepAlive(isWanted: boolean): void {
    this.#socket[isWanted ? 'ref' : 'unref']();
  }
}
