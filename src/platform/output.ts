// Keeps the threads' output whole and in order: each writes straight to the descriptor, under one lock.
// Node would queue a worker's output for the main thread, and lose it at exit.
import { Console } from 'node:console';
import { Writable } from 'node:stream';
import { reserve } from './region.ts';
import { lock, unlock } from './word-lock.ts';
import { writeAll } from './write.ts';

const LOCK = reserve(1);

/** The methods that keep no state between calls. */
export const CONSOLE_METHODS = ['assert', 'debug', 'dir', 'error', 'info', 'log', 'table', 'trace', 'warn'] as const;

export function writeWhole(descriptor: 1 | 2, data: Buffer | string): void {
  const chunk = Buffer.from(data);
  lock(LOCK);
  writeAll(descriptor, chunk);
  unlock(LOCK);
}

/** Has what `Console` asks of a stream to choose colours, so that it chooses as the main thread's does. */
class DirectStream extends Writable {
  readonly #descriptor: 1 | 2;
  #isTTY: boolean | undefined;

  constructor(descriptor: 1 | 2) {
    super();
    this.#descriptor = descriptor;
  }

  get fd(): number {
    return this.#descriptor;
  }

  /** Like Node's own, it outlives a pipeline or a process that ends it. */
  override end(...args: unknown[]): this {
    const done = typeof args.at(-1) === 'function' ? (args.pop() as () => void) : undefined;
    if (args[0] !== undefined && args[0] !== null) this.write(args[0], args[1] as BufferEncoding);
    if (done) this.once('finish', done);
    process.nextTick(() => {
      this.emit('finish');
      this.emit('close');
    });
    return this;
  }

  override destroy(): this {
    return this;
  }

  get isTTY(): boolean {
    this.#isTTY ??= process.getBuiltinModule('tty').isatty(this.#descriptor);
    return this.#isTTY;
  }

  getColorDepth(): number {
    return process.getBuiltinModule('tty').WriteStream.prototype.getColorDepth();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    writeWhole(this.#descriptor, chunk);
    done();
  }
}

export function redirectWorkerConsole(): void {
  const streams = { stdout: new DirectStream(1), stderr: new DirectStream(2) };
  for (const name of ['stdout', 'stderr'] as const) {
    // Node's messages to the worker call the methods that its own stream has under symbols.
    const original = process[name];
    for (const key of Object.getOwnPropertySymbols(Object.getPrototypeOf(original)))
      Reflect.set(streams[name], key, (...args: unknown[]) => Reflect.get(original, key).apply(original, args));
    Object.defineProperty(process, name, { get: () => streams[name], configurable: true });
  }
  Object.assign(console, new Console(streams));
}

/** Nothing that the main thread has printed is still queued, so a worker's line cannot overtake it. */
export const isMainOutputFlushed = (): boolean => process.stdout.writableLength + process.stderr.writableLength === 0;

/** Undocumented: Node queues what a full pipe will not take, and loses it at `process.exit`, unless its handle blocks. */
export function blockMainOutput(): void {
  for (const stream of [process.stdout, process.stderr])
    (stream as { _handle?: { setBlocking?(blocking: boolean): void } })._handle?.setBlocking?.(true);
}

export function shareMainOutput(): void {
  blockMainOutput();
  for (const stream of [process.stdout, process.stderr]) {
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
