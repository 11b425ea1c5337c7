// Gives each request of one of Node's HTTP servers to a process of its own.
import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { inspect } from 'node:util';
import { unpack } from '../heap/pack.ts';
import { now } from '../platform/clock.ts';
import { MAX_DELAY } from '../scheduler/idle.ts';
import { state } from '../scheduler/state.ts';
import { Exchange, Upgrade } from './exchange.ts';
import { type Handler, handlerOf, isLodged } from './guest.ts';
import { backlogMarkOf } from './handles.ts';
import type { Terms } from './options.ts';
import { Shard } from './shard.ts';

/** A client may send requests without waiting for the answers. Node would take any number. */
const MAX_PIPELINED = 256;
/** A whole request may take so many times as long as its head, as with Node's defaults. */
const BODY_FACTOR = 5;
// In milliseconds, from when it stops accepting.
/** A client that is in the habit sends its next request sooner, and is told with the answer that the connection ends. */
const IDLE_AFTER = 100;
const SILENT_AFTER = 1000;

const REQUEST_EVENTS = new Set(['request', 'checkContinue', 'checkExpectation']);
const UPGRADE_EVENTS = new Set(['upgrade', 'connect']);

class HttpShard extends Shard {
  declare protected readonly server: Server;
  /** For each connection, the requests that have not been answered yet. */
  readonly #pending = new Map<Socket, Exchange[]>();
  readonly #emit: (event: string, ...args: unknown[]) => boolean;
  readonly #emitters: Record<string, Handler['run']> = {};
  #closedIdleAt = 0;

  constructor(terms: Terms, server: Server) {
    super(terms, server);
    this.#emit = server.emit.bind(server);
    server.emit = (event: string, ...args: unknown[]) => {
      // A listener may pass its request on as another event.
      const isNew = state.current === null && !isLodged(args[0]) && server.listenerCount(event) > 0;
      if (isNew && REQUEST_EVENTS.has(event)) this.#onRequest(event, args as [IncomingMessage, ServerResponse]);
      else if (isNew && UPGRADE_EVENTS.has(event)) new Upgrade(this, this.#handlerOf(event), args as Upgrade['args']);
      else return this.#emit(event, ...args);
      return true;
    };
  }

  #handlerOf(event: string): Handler {
    const listeners = this.server.rawListeners(event) as Handler['run'][];
    if (listeners.length === 1) return handlerOf(listeners[0], this.server);
    this.#emitters[event] ??= (...args) => this.#emit(event, ...args);
    return handlerOf(this.#emitters[event], this.server);
  }

  #onRequest(event: string, args: [IncomingMessage, ServerResponse]): void {
    const [{ socket }] = args;
    const pending = this.#pending.get(socket) ?? this.#watch(socket);
    while (pending[0]?.isSent) pending.shift();
    if (pending.length >= MAX_PIPELINED) return void socket.destroy();
    pending.push(new Exchange(this, this.#handlerOf(event), args));
    if (this.closingSince === undefined) return;
    pending.at(-2)?.sayConnection('keep-alive');
    pending.at(-1)?.sayConnection('close');
  }

  #watch(socket: Socket): Exchange[] {
    const pending: Exchange[] = [];
    this.#pending.set(socket, pending);
    socket.once('close', () => {
      this.#pending.delete(socket);
      for (const exchange of pending) exchange.onDisconnected();
    });
    return pending;
  }

  /** Node would answer an error with a 400. */
  protected override drop(socket: Socket): void {
    socket.destroy();
  }

  /** Node sends nothing after the answer that ends a connection. */
  protected override onClosing(): void {
    for (const pending of this.#pending.values()) pending.at(-1)?.sayConnection('close');
  }

  /** Node would close idle connections at once, though a request may be on its way. */
  protected override closeServer(): void {
    Object.defineProperty(this.server, 'closeIdleConnections', { value() {}, configurable: true });
    this.server.close();
    Reflect.deleteProperty(this.server, 'closeIdleConnections');
  }

  protected override closeIdle(): void {
    const time = now();
    const since = this.closingSince as number;
    if (time - Math.max(since, this.#closedIdleAt) < IDLE_AFTER) return;
    this.#closedIdleAt = time;
    const sockets = [...this.sockets.keys()];
    // To Node a connection is idle once its response has ended, though most of that may still have to be sent.
    if (sockets.every((socket) => backlogMarkOf(socket) === undefined)) this.server.closeIdleConnections();
    if (time - since > SILENT_AFTER) for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
  }
}

function serverFor(listener: RequestListener, { patience }: Terms): Server {
  const limit = (ms: number): number => Math.min(Math.ceil(ms), MAX_DELAY);
  const options = {
    headersTimeout: limit(patience),
    requestTimeout: limit(BODY_FACTOR * patience),
    connectionsCheckingInterval: limit(patience / 4),
  };
  return process.getBuiltinModule('node:http').createServer(options, listener);
}

function checkedServer(made: unknown): Server {
  const isHttp =
    made instanceof process.getBuiltinModule('node:http').Server ||
    made instanceof process.getBuiltinModule('node:https').Server;
  if (!isHttp) {
    const hints =
      "Of Fastify give `app.server`, after `await app.ready()`. Of Hono give @hono/node-server's `getRequestListener(app.fetch)`";
    throw new TypeError(
      `serve's function must give a request listener, or a server of node:http or node:https, not ${inspect(made, { depth: -1 })}. ${hints}`,
    );
  }
  if (made.listening)
    throw new Error("serve's function gave a server that is listening. Take out its call of `listen`");
  return made as Server;
}

export async function openHttp(terms: Terms): Promise<Shard> {
  const made = await (unpack(terms.recipe) as () => unknown)();
  return new HttpShard(
    terms,
    typeof made === 'function' ? serverFor(made as RequestListener, terms) : checkedServer(made),
  );
}
