// One thread's share of a port: a server of Node's, its sockets, and the processes that work for them.
import { once } from 'node:events';
import type { Server, Socket } from 'node:net';
import { TimedOut } from '../errors.ts';
import { now, pause, setImmediate } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { endingFor, type Process } from '../process/process.ts';
import { wakeAfterPoll } from '../scheduler/processor.ts';
import { openQueues } from '../scheduler/run-queues.ts';
import { BOUND, type Task } from '../scheduler/task.ts';
import { Seats } from '../threads/seats.ts';
import { BACKLOG, backlogMarkOf, type Handle } from './handles.ts';
import type { Terms } from './options.ts';
import { keepPulse } from './pulse.ts';

// In milliseconds.
const POLL = 5;
/** When the grace is over, those that are cancelled get this long to answer and to give back what they hold. */
const LAST_WORDS = 50;
/** Under a flood of connections the system's queue is never empty. */
const MAX_LAST_ACCEPTS = 100;

const turn = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** What a socket had sent, and since when, while more is waiting. */
type Backlog = { mark: number; since: number } | undefined;

export class Shard {
  readonly terms: Terms;
  readonly processes = new Seats<Process>();
  protected readonly server: Server;
  protected readonly sockets = new Map<Socket, Backlog>();
  /** When it stopped accepting. */
  protected closingSince: number | undefined;
  #accepted = 0;
  #sweptAt = 0;
  #reportedAt = Number.NEGATIVE_INFINITY;
  #deadline = Number.POSITIVE_INFINITY;
  #stopped: Promise<void> | undefined;

  constructor(terms: Terms, server: Server) {
    this.terms = terms;
    this.server = server;
    const { sockets } = this;
    function forget(this: Socket): void {
      sockets.delete(this);
    }
    server.prependListener('connection', (socket: Socket) => {
      this.#accepted++;
      sockets.set(socket.once('close', forget), undefined);
      keepPulse(this.#onPulse);
    });
  }

  async listen(handle: Handle): Promise<void> {
    await once(this.server.listen(handle, BACKLOG), 'listening');
    this.server.on('error', (error) => this.#report(error));
  }

  /** The system is out of descriptors or memory, which passes. */
  #report(error: Error): void {
    if (now() - this.#reportedAt < 1000) return;
    this.#reportedAt = now();
    writeWhole(2, `heddle: a connection could not be accepted: ${error.message}\n`);
  }

  /** Starts a process that stays on this thread, ahead of those that were preempted. Returns its seat. */
  start(process: Process): number {
    const body = process.body as Task;
    body.flags |= BOUND;
    const { ties } = process;
    ties.timeout = this.terms.timeout;
    ties.grace = this.terms.grace;
    wakeAfterPoll();
    openQueues(body).woken.push(body);
    return this.processes.add(process);
  }

  readonly #onPulse = (): boolean => {
    if (now() - this.#sweptAt > this.terms.patience / 4) this.#dropThoseWhoDoNotRead();
    return this.sockets.size + this.processes.size > 0;
  };

  #dropThoseWhoDoNotRead(): void {
    const { patience } = this.terms;
    const time = now();
    this.#sweptAt = time;
    for (const [socket, backlog] of this.sockets) {
      const mark = backlogMarkOf(socket);
      if (mark !== backlog?.mark) this.sockets.set(socket, mark === undefined ? undefined : { mark, since: time });
      else if (backlog !== undefined && time - backlog.since >= patience)
        this.drop(socket, new TimedOut(`The peer has read nothing for ${patience} ms`));
    }
  }

  protected drop(socket: Socket, error: Error): void {
    socket.destroy(error);
  }

  stopAccepting(): Promise<void> {
    this.#stopped ??= this.#acceptTheRest();
    return this.#stopped;
  }

  /** To its client, a connection in the system's queue has been accepted already. */
  async #acceptTheRest(): Promise<void> {
    this.closingSince = now();
    this.onClosing();
    await turn();
    for (let before = -1; before !== this.#accepted && now() - this.closingSince < MAX_LAST_ACCEPTS; await turn())
      before = this.#accepted;
    this.closeServer();
  }

  protected onClosing(): void {}

  protected closeServer(): void {
    this.server.close();
  }

  /** Called again and again while it drains. */
  protected closeIdle(): void {}

  async drain(deadline: number): Promise<void> {
    this.#deadline = Math.min(this.#deadline, deadline);
    await this.stopAccepting();
    await this.#untilEmpty(() => this.#deadline);
    for (const process of this.processes.all()) process.stop(endingFor('shutdown'), true);
    const end = now() + LAST_WORDS;
    await this.#untilEmpty(() => end);
    for (const process of this.processes.all()) process.kill(endingFor('killed'));
    for (const socket of this.sockets.keys()) socket.destroy();
  }

  async #untilEmpty(deadline: () => number): Promise<void> {
    while (this.sockets.size + this.processes.size > 0 && now() < deadline()) {
      await pause(POLL);
      this.closeIdle();
    }
  }
}
