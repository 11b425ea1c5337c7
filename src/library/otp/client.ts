// The caller's side of a server: `call` and `cast`, over a *route* that knows where the server is.
import { Exited, freeze, type Pid, registered, sendTo, sleep, TimedOut, whereis } from 'heddle';
import { now } from './clock.ts';

type NotCallable = 'onMessage' | 'onStop' | 'then' | symbol;

type Methods<S, Reply extends boolean> = {
  [K in keyof S as K extends NotCallable
    ? never
    : S[K] extends (...args: never[]) => unknown
      ? K
      : never]: S[K] extends (...args: infer A) => infer R
    ? (...args: A) => Reply extends true ? Promise<Awaited<R>> : undefined
    : never;
};

/** An object in a process of its own, one call at a time. A handle. */
export interface Server<S> {
  /** Throws TimedOut after 5 s; Exited if the server is or goes down. */
  readonly call: Methods<S, true>;
  readonly cast: Methods<S, false>;
  withTimeout(ms: number): Server<S>;
}

/** An array costs more to copy than all the rest, so the commonest calls have none. */
export interface Invocation {
  heddleMethod: string;
  count: number;
  /** The one argument, or an array of two or more. */
  args: unknown;
}

const invocationOf = (heddleMethod: string, args: unknown[]): Invocation => ({
  heddleMethod,
  count: args.length,
  args: args.length > 1 ? args : args[0],
});

export const isInvocation = (message: unknown): message is Invocation =>
  typeof message === 'object' && message !== null && 'heddleMethod' in message;

export interface Route {
  call(invocation: Invocation, timeout: number): Promise<unknown>;
  cast(invocation: Invocation): void;
}

export class PidRoute implements Route {
  readonly pid: Pid<unknown>;

  constructor(pid: Pid<unknown>) {
    this.pid = pid;
  }

  // A message that is written out needs no copy, unless its argument does.
  call({ heddleMethod, count, args }: Invocation, timeout: number): Promise<unknown> {
    return this.pid.ask({ heddleMethod, count, args }, timeout);
  }

  cast({ heddleMethod, count, args }: Invocation): void {
    this.pid.send({ heddleMethod, count, args });
  }
}

// In milliseconds.
const CALL_TIMEOUT = 5000;
const MAX_PAUSE = 20;

async function lookUp(name: string, timeout: number): Promise<Pid | undefined> {
  try {
    return await whereis(name, { timeout });
  } catch (error) {
    if (error instanceof TimedOut) return undefined;
    throw error;
  }
}

class NameRoute implements Route {
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }

  async call(invocation: Invocation, timeout: number): Promise<unknown> {
    const deadline = now() + timeout;
    for (let pause = 0.25, left = timeout; ; pause = Math.min(2 * pause, MAX_PAUSE), left = deadline - now()) {
      const pid = registered(this.name) ?? (await lookUp(this.name, left));
      try {
        if (pid) return await pid.ask(invocation, Math.ceil(deadline - now()));
      } catch (error) {
        if (!(error instanceof Exited && error.unread)) throw error;
      }
      if (left <= 0)
        throw new TimedOut(`No server named ${JSON.stringify(this.name)} took the call within ${timeout} ms`);
      await sleep(Math.min(pause, left));
    }
  }

  /** As in Erlang, a cast to a name that nobody has is dropped. */
  cast(invocation: Invocation): void {
    sendTo(this.name, invocation);
  }
}

/** Not `then`, or awaiting `server.call` itself would call the server. */
const isMethodName = (key: string | symbol): key is string => typeof key === 'string' && key !== 'then';

// A proxy's target must not be frozen, so each gets an array that holds the handle.
const CALLS: ProxyHandler<ServerHandle[]> = freeze({
  get: (target: ServerHandle[], key: string | symbol) => {
    const { route, timeout } = target[0];
    return isMethodName(key) ? (...args: unknown[]) => route.call(invocationOf(key, args), timeout) : undefined;
  },
});
const CASTS: ProxyHandler<ServerHandle[]> = freeze({
  get: (target: ServerHandle[], key: string | symbol) => {
    const { route } = target[0];
    return isMethodName(key) ? (...args: unknown[]) => route.cast(invocationOf(key, args)) : undefined;
  },
});

export class ServerHandle {
  readonly route: Route;
  readonly timeout: number;

  constructor(route: Route, timeout = CALL_TIMEOUT) {
    this.route = route;
    this.timeout = timeout;
  }

  get call(): unknown {
    return new Proxy([this], CALLS);
  }

  get cast(): unknown {
    return new Proxy([this], CASTS);
  }

  withTimeout(ms: number): ServerHandle {
    if (typeof ms !== 'number' || Number.isNaN(ms))
      throw new TypeError(`A timeout must be a number of milliseconds, not ${ms}`);
    return new ServerHandle(this.route, ms).frozen();
  }

  /** Frozen data may be captured or sent anywhere, and stays `===` to itself. */
  frozen(): this {
    return freeze(this) as this;
  }
}

/** Follows the name across restarts; a call made during a restart waits for the new server. */
export function serverNamed<S>(name: string): Server<S> {
  if (typeof name !== 'string') throw new TypeError(`A server's name must be a string, not ${typeof name}`);
  return new ServerHandle(new NameRoute(name)).frozen() as unknown as Server<S>;
}
