// A TCP connection whose waits park the task. The socket's events only wake tasks, so its heap stays preemptible.
import type { Socket } from 'node:net';
import { types } from 'node:util';
import { DONE } from '../code/frames.ts';
import { TimedOut } from '../errors.ts';
import { now, setTimeout } from '../platform/clock.ts';
import { outsideInterrupt } from '../platform/interrupt.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { defineSequel } from '../scheduler/sequels.ts';
import { state } from '../scheduler/state.ts';
import { Failure } from '../scheduler/task.ts';
import { Alarm } from '../scheduler/timers.ts';
import { refuse } from '../sync/arguments.ts';
import { STEP } from '../sync/step.ts';
import { Inflow } from './inflow.ts';
import { Outflow } from './outflow.ts';
import { Reader, Watch } from './reader.ts';

/** With this many bytes unread, the peer has to wait. */
const HIGH_WATER = 2 ** 16;
/** In milliseconds. To close a socket that the peer still sends to may make it drop what it has not read yet. */
const LINGER = 2000;

const closedError = (): Error => Object.assign(new Error('The connection is closed'), { code: 'HEDDLE_CLOSED' });

export interface Limits {
  maxLine: number;
  patience: number;
}

class Lines extends Reader {
  readonly #watch: Watch;

  constructor(watch: Watch) {
    super();
    this.#watch = watch;
  }

  [STEP](): unknown {
    return this.#watch.next();
  }
}

export class Connection extends Reader {
  readonly remoteAddress: string | undefined;
  readonly remotePort: number | undefined;
  readonly #socket: Socket;
  readonly #limits: Limits;
  readonly #inflow = new Inflow();
  readonly #outflow: Outflow;
  readonly #chunks = new Watch('data from a peer', () => this.#takeChunk());
  #lines: Watch | undefined;
  #isPaused = false;
  /** Nothing more will come, or it will be dropped. */
  #isAtEnd: boolean;
  #isClosed = false;
  #failure: Error | undefined;
  /** Set while an unfinished line is waited for. */
  #lineAlarm: Alarm | undefined;
  #cutter: Disposable | undefined;
  declare read: () => Promise<Uint8Array | undefined>;
  declare write: (data: Uint8Array | string) => Promise<void>;
  declare closeWrite: () => Promise<void>;
  declare close: () => Promise<void>;

  constructor(socket: Socket, limits: Limits) {
    super();
    this.#socket = socket;
    this.#limits = limits;
    this.#outflow = new Outflow(socket);
    this.#isAtEnd = socket.readableEnded;
    this.remoteAddress = socket.remoteAddress;
    this.remotePort = socket.remotePort;
    state.usesEventLoop = true;
    socket.on('data', (chunk: Buffer) => this.#receive(chunk));
    socket.on('end', () => this.#reachEnd());
    socket.on('error', (error) => this.#fail(error));
    socket.on('close', () => this.#outflow.fail(closedError()));
  }

  [STEP](): unknown {
    return this.#chunks.next();
  }

  lines(): Lines {
    this.#lines ??= new Watch('a line from a peer', () => this.#takeLine());
    return new Lines(this.#lines);
  }

  destroy(): void {
    this.#stopReading();
    this.#socket.destroy();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #receive(chunk: Buffer): void {
    if (this.#isAtEnd) return;
    this.#inflow.add(chunk);
    if (this.#inflow.size >= HIGH_WATER) {
      this.#isPaused = true;
      this.#socket.pause();
    }
    this.#notify();
  }

  #notify(): void {
    this.#chunks.notify();
    this.#lines?.notify();
  }

  #reachEnd(): void {
    this.#isAtEnd = true;
    this.#lineAlarm?.cancel();
    this.#notify();
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    this.#outflow.fail(error);
    this.#reachEnd();
  }

  #stopReading(): void {
    this.#isClosed = true;
    this.#reachEnd();
    this.#resume();
  }

  #resume(): void {
    if (!this.#isPaused || (this.#inflow.size >= HIGH_WATER && !this.#isClosed)) return;
    this.#isPaused = false;
    this.#socket.resume();
  }

  #takeChunk(): unknown {
    if (this.#isClosed) return DONE;
    const chunk = this.#inflow.takeChunk();
    this.#resume();
    if (this.#lineAlarm !== undefined && chunk !== undefined) this.#stopTimingLine();
    return chunk ?? this.#endOfInput();
  }

  #takeLine(): unknown {
    if (this.#isClosed) return DONE;
    const inflow = this.#inflow;
    const line = inflow.takeLine(this.#limits.maxLine, this.#isAtEnd && this.#failure === undefined);
    this.#resume();
    if (line !== undefined) this.#stopTimingLine();
    else if (inflow.begun > 0 && !this.#isAtEnd) this.#lineAlarm ??= this.#timeLine();
    return line ?? this.#endOfInput();
  }

  #endOfInput(): typeof DONE | undefined {
    if (this.#failure !== undefined) throw this.#failure;
    return this.#isAtEnd ? DONE : undefined;
  }

  /** A reader that has gone away meanwhile may find the line whole when it comes back. */
  #timeLine(): Alarm {
    const { patience } = this.#limits;
    return new Alarm(now() + patience, () => {
      this.#lineAlarm = undefined;
      const message = `A line has taken more than ${patience} ms to come. The option "patience" sets that limit`;
      this.#lines?.wakeAll(new Failure(new TimedOut(message)));
    });
  }

  #stopTimingLine(): void {
    this.#lineAlarm?.cancel();
    this.#lineAlarm = undefined;
  }

  #endWriting(): void {
    const socket = this.#socket;
    if (!socket.destroyed) socket.end();
    if (!this.#isClosed || socket.destroyed) return;
    const timer = setTimeout(() => socket.destroy(), LINGER).unref();
    socket.unref().once('close', () => timer.close());
  }

  #flush(): unknown {
    throwIfCancelled();
    return this.#socket.destroyed ? undefined : this.#outflow.flush();
  }

  /** As `close`, without waiting. */
  static startClosing(connection: Connection): void {
    if (connection.#isClosed) return;
    // Whoever gave up on that write would otherwise wait for it here, for ever if the peer does not read.
    if (connection.#outflow.isForsaken) return connection.destroy();
    connection.#stopReading();
    connection.#outflow.endWith(() => connection.#endWriting());
  }

  /** For the end of its process, which may come in an interrupt. One that has been closed is left to linger. */
  static cutterOf(connection: Connection): Disposable {
    const cut = (): void => void ((connection.#isClosed && connection.#socket.writableEnded) || connection.destroy());
    connection.#cutter ??= { [Symbol.dispose]: () => outsideInterrupt(cut) };
    return connection.#cutter;
  }

  static {
    const orNothing = defineSequel((_a, _b, chunk) => (chunk === DONE ? undefined : chunk));
    defineWaiting(Connection, 'read', (connection) => orNothing(connection[STEP](), undefined, undefined));
    defineWaiting(Connection, 'write', (connection, data: Uint8Array | string) => {
      if (typeof data !== 'string' && !types.isUint8Array(data))
        refuse("write's data", 'a Uint8Array or a string', data);
      throwIfCancelled();
      if (connection.#socket.destroyed || connection.#outflow.isEnded)
        throw connection.#socket.errored ?? closedError();
      return connection.#outflow.write(data);
    });
    defineWaiting(Connection, 'closeWrite', (connection) => {
      if (!connection.#outflow.isEnded) connection.#outflow.endWith(() => connection.#endWriting());
      return connection.#flush();
    });
    defineWaiting(Connection, 'close', (connection) => {
      Connection.startClosing(connection);
      return connection.#flush();
    });
  }
}
