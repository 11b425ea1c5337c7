// `dial`: opens a connection, which ends with its process.
import type { Socket } from 'node:net';
import { confine } from '../heap/builtins.ts';
import type { Pid } from '../process/pid.ts';
import { closeAtEnd } from '../process/resources.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { currentContext } from '../scheduler/context.ts';
import { waiting } from '../scheduler/fibers.ts';
import { state } from '../scheduler/state.ts';
import type { Waiter } from '../scheduler/wait-queue.ts';
import { Connection } from './connection.ts';
import { checkAddressOptions, DEFAULT_MAX_LINE, DIAL_OPTIONS } from './options.ts';
import { Watch } from './reader.ts';
import type * as api from './types.ts';

/** A caller that leaves the wait leaves no socket behind. */
class Dialling extends Watch {
  readonly #socket: Socket;

  constructor(socket: Socket, maxLine: number) {
    super('a connection', () => {
      if (socket.errored) throw socket.errored;
      return socket.connecting
        ? undefined
        : adopt(new Connection(socket, { maxLine, patience: Number.POSITIVE_INFINITY }));
    });
    this.#socket = socket;
    const notify = (): void => this.notify();
    socket.once('connect', notify).on('error', notify);
  }

  override withdraw(waiter: Waiter): boolean {
    this.abandon();
    return super.withdraw(waiter);
  }

  override finish(): unknown {
    try {
      return super.finish();
    } catch (error) {
      this.abandon();
      throw error;
    }
  }

  override abandon(): void {
    this.#socket.destroy();
  }
}

function adopt(connection: Connection): Connection {
  const ties = (currentContext()?.process as Pid | null | undefined)?.process?.ties;
  if (ties) closeAtEnd(ties, Connection.cutterOf(connection));
  return connection;
}

function connect(_self: unknown, options: api.DialOptions): unknown {
  checkAddressOptions(options, DIAL_OPTIONS);
  throwIfCancelled();
  const { port, host, maxLine = DEFAULT_MAX_LINE } = options;
  const socket = process.getBuiltinModule('node:net').connect({ port, host, allowHalfOpen: true, noDelay: true });
  state.usesEventLoop = true;
  return new Dialling(socket, maxLine).park(undefined);
}

/** Connects by TCP. */
export const dial: (options: api.DialOptions) => Promise<api.Connection> = waiting('dial', connect);

// A connection cannot be copied, so a task that may return one must not be free.
confine(dial);
