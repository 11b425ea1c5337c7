// The process of one HTTP request, and that of a connection which a request has upgraded.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { SUSPEND } from '../code/frames.ts';
import { setImmediate } from '../platform/clock.ts';
import { type Ending, endingFor } from '../process/process.ts';
import { reportCrash } from '../process/reports.ts';
import { GuestProcess, type Handler } from './guest.ts';
import type { Shard } from './shard.ts';

/** The query may hold secrets. */
const labelOf = ({ method, url = '' }: IncomingMessage): string => `${method} ${url.split('?')[0].slice(0, 200)}`;

/** After Heddle has answered for a handler, its own answer goes nowhere, as if the client had left. */
const ANSWERING = [
  'addTrailers',
  'appendHeader',
  'end',
  'flushHeaders',
  'removeHeader',
  'setHeader',
  'setHeaders',
  'write',
  'writeContinue',
  'writeEarlyHints',
  'writeHead',
  'writeProcessing',
];

function ignoreAnswer(this: unknown, ...args: unknown[]): unknown {
  const callback = args.at(-1);
  if (typeof callback === 'function') process.nextTick(callback);
  return this;
}

/** With no back-pressure, an endless source would never stop. */
function ignoreWrite(...args: unknown[]): boolean {
  ignoreAnswer(...args);
  return false;
}

function silence(response: ServerResponse): void {
  for (const name of ANSWERING) Reflect.set(response, name, name === 'write' ? ignoreWrite : ignoreAnswer);
}

/** Half an answer must not pass for a whole one, and in HTTP/1.0 a plain close is how one ends. TLS has no reset. */
function cut(response: ServerResponse): void {
  const { socket, req } = response;
  if (req.httpVersion === '1.0' && socket !== null && !('encrypted' in socket)) socket.resetAndDestroy();
  response.destroy();
}

/** Node tells of a write after the end a tick later. */
function reportLateError(this: ServerResponse, error: Error): void {
  if (this.listenerCount('error') === 1) reportCrash(labelOf(this.req), error);
}

/** Through Node's own methods, because middleware may have replaced them. */
function refuse(response: ServerResponse, status: number): void {
  const { ServerResponse, STATUS_CODES } = process.getBuiltinModule('node:http');
  for (const name of ANSWERING) Reflect.set(response, name, Reflect.get(ServerResponse.prototype, name));
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  const text = `${STATUS_CODES[status]}\n`;
  const headers = { 'Content-Type': 'text/plain', 'Content-Length': text.length, Connection: 'close' };
  response.writeHead(status, STATUS_CODES[status], headers).end(response.req.method === 'HEAD' ? undefined : text);
  silence(response);
}

/** What a request may emit after its response has ended. */
const LATE_EVENTS = ['data', 'readable', 'end', 'close', 'error'];

export class Exchange extends GuestProcess {
  declare protected readonly args: [IncomingMessage, ServerResponse];
  private isLodged = false;

  override get label(): string {
    return super.label ?? labelOf(this.args[0]);
  }

  protected get isAnswered(): boolean {
    return this.args[1].writableEnded;
  }

  override run(): unknown {
    let result: unknown = SUSPEND;
    try {
      result = super.run();
      return result;
    } finally {
      if (result === SUSPEND || !this.isAnswered || this.hasListeners) this.lodgeBoth();
      else this.args[1].on('error', reportLateError);
    }
  }

  /** Beside the one that Node gives each response. */
  private get hasListeners(): boolean {
    const [request, response] = this.args;
    let count = response.listenerCount('finish') + response.listenerCount('close');
    for (const event of LATE_EVENTS) count += request.listenerCount(event);
    return count > 1;
  }

  private lodgeBoth(): void {
    const [request, response] = this.args;
    this.isLodged = true;
    this.lodge(request);
    this.lodge(response);
  }

  override onBodyEnded(outcome: unknown): void {
    if (!this.isAnswered) this.args[1].on('close', () => this.endIfEmpty());
    super.onBodyEnded(outcome);
  }

  protected override die(): void {
    this.isUnheard = this.isLodged && !this.hasListeners;
    super.die();
  }

  /** The end of its connection can no longer matter to it. */
  get isSent(): boolean {
    return this.hasEnded || this.args[1].writableFinished;
  }

  onDisconnected(): void {
    if (this.hasEnded || this.isAnswered) this.endIfEmpty();
    else this.stop(endingFor('noconnection'), true);
  }

  sayConnection(value: 'close' | 'keep-alive'): void {
    if (!this.hasEnded && !this.args[1].headersSent) this.args[1].setHeader('Connection', value);
  }

  protected onFailure({ reason, threw }: Ending): void {
    const [, response] = this.args;
    if (this.isAnswered || reason === 'noconnection') return;
    silence(response);
    const status = !threw && (reason === 'timeout' || reason === 'shutdown') ? 503 : 500;
    setImmediate(() => (response.headersSent ? cut(response) : refuse(response, status)));
  }
}

/** It lives as long as its socket, so the timeout is not for it. */
export class Upgrade extends GuestProcess {
  declare readonly args: [IncomingMessage, Socket, Buffer];
  protected readonly isAnswered = false;

  constructor(shard: Shard, handler: Handler, args: Upgrade['args']) {
    super(shard, handler, args);
    const [request, socket] = args;
    this.ties.timeout = undefined;
    // Node has taken its own listener off.
    socket.on('error', () => {});
    socket.once('close', () => setImmediate(() => this.stop(endingFor('noconnection'), true)));
    this.lodge(request);
    this.lodge(socket);
  }

  override get label(): string {
    return super.label ?? labelOf(this.args[0]);
  }

  protected onFailure(): void {
    const [, socket] = this.args;
    setImmediate(() => socket.destroy());
  }
}
