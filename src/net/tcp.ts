// A process for each TCP connection.
import type { Socket } from 'node:net';
import type { Code } from '../code/code.ts';
import { unpackList } from '../heap/pack.ts';
import { Rebuilder } from '../heap/rebuild.ts';
import { outsideInterrupt } from '../platform/interrupt.ts';
import { THREAD } from '../platform/settings.ts';
import { Pid } from '../process/pid.ts';
import { endingFor, Process } from '../process/process.ts';
import { establish, type Launch, newBody } from '../process/spawn.ts';
import { usual } from '../scheduler/run-queues.ts';
import { Failure } from '../scheduler/task.ts';
import { PROCESSES } from '../threads/roles.ts';
import { Connection } from './connection.ts';
import type { Terms } from './options.ts';
import { Shard } from './shard.ts';

class Session extends Process {
  readonly #shard: Shard;
  readonly #seat: number;
  readonly #socket: Socket;
  readonly #connection: Connection;

  constructor(shard: Shard, socket: Socket) {
    const [env, copies, code] = new Rebuilder(unpackList(shard.terms.recipe)).next() as [Launch[0], Launch[1], Code];
    super(new Pid(THREAD, undefined), newBody(code, PROCESSES, false));
    this.#shard = shard;
    this.#socket = socket;
    this.#connection = new Connection(socket, shard.terms);
    establish(this, usual, env, copies, undefined);
    socket.on('error', () => this.pid.process?.stop(endingFor('noconnection'), true));
    this.#seat = shard.start(this);
  }

  override get label(): string {
    return super.label ?? `connection from ${this.#connection.remoteAddress}:${this.#connection.remotePort}`;
  }

  override begin(): Connection {
    super.begin();
    return this.#connection;
  }

  /** A peer that has gone away is no crash. */
  override onBodyEnded(outcome: unknown): void {
    const isPeers = outcome instanceof Failure && outcome.error !== null && outcome.error === this.#socket.errored;
    if (isPeers) this.stop(endingFor('noconnection'), true);
    if (this.ending === null && !(outcome instanceof Failure)) Connection.startClosing(this.#connection);
    super.onBodyEnded(isPeers ? undefined : outcome);
  }

  protected override die(): void {
    super.die();
    this.#shard.processes.take(this.#seat);
    if (this.ending?.reason !== 'normal') Connection.cutterOf(this.#connection)[Symbol.dispose]();
    else outsideInterrupt(() => Connection.startClosing(this.#connection));
  }
}

export function openTcp(terms: Terms): Shard {
  const server = process.getBuiltinModule('node:net').createServer({ allowHalfOpen: true, noDelay: true });
  const shard = new Shard(terms, server);
  server.on('connection', (socket) => new Session(shard, socket));
  return shard;
}
