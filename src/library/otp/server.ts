// Erlang's gen_server: an object in a process of its own, whose methods run one at a time.
import {
  Cancelled,
  Exit,
  type ExitReason,
  type Pid,
  Question,
  type Self,
  type SpawnOptions,
  self,
  spawn,
} from 'heddle';
import { type Invocation, isInvocation, PidRoute, type Server, ServerHandle } from './client.ts';
import { awaitStart, exitWith, mustEndFor, STOP, startedBy, stop } from './lifecycle.ts';

/** Thrown from a method, it goes to the caller and the server lives. Any other error crashes the server. */
export class Refusal extends Error {
  override name = 'Refusal';
}

export interface RunningServer<S> extends Server<S> {
  readonly pid: Pid;
  /** Returns once it has handled the messages before, run `onStop` and ended. */
  stop(): Promise<void>;
}

export interface ServerOptions extends SpawnOptions {
  /** `name` is a name in the whole cluster, and `create` is given its fencing token. */
  global?: boolean;
}

interface Hooks {
  onMessage?(message: unknown): unknown;
  onStop?(reason: ExitReason): unknown;
}

/** A question that a server ignores. Asking it tells a process whether it is that server. */
export const PROBE = 'heddle/otp: probe';

export async function serve(
  me: Self<unknown>,
  parent: Pid,
  object: Hooks,
  mailbox: AsyncIterable<unknown> = me,
): Promise<void> {
  let reason: ExitReason = 'normal';
  try {
    for await (const mail of mailbox) {
      const question = mail instanceof Question ? mail : undefined;
      const message = question === undefined ? mail : question.message;
      if (isInvocation(message)) await invoke(object, message, question);
      else if (message === STOP) return;
      else if (mail instanceof Exit && mustEndFor(mail, parent)) {
        reason = mail.reason;
        return exitWith(me, reason);
      } else if (message !== PROBE) await object.onMessage?.(mail);
    }
  } catch (error) {
    reason = (error instanceof Cancelled ? (error.cause ?? 'shutdown') : error) as ExitReason;
    throw error;
  } finally {
    await object.onStop?.(reason);
  }
}

/** Apart from `invoke`, each of whose calls would otherwise pay the fuel for printing. */
function reportRefusedCast(name: string, { message }: Refusal): void {
  console.error(`heddle: a server refused a cast of "${name}": ${message}`);
}

async function invoke(
  object: object,
  { heddleMethod: name, count, args }: Invocation,
  question: Question | undefined,
): Promise<void> {
  const method = (object as Record<string, unknown>)[name];
  let result: unknown;
  try {
    if (typeof method !== 'function' || name === 'onStop' || name === 'onMessage' || name === 'constructor') {
      throw new Refusal(`The server has no method "${name}"`);
    }
    result = await (count === 1 ? method.call(object, args) : method.apply(object, args ?? []));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (question === undefined) reportRefusedCast(name, error);
    return question?.reject(error);
  }
  try {
    question?.reply(result);
  } catch (error) {
    // The result cannot be copied, and the server's state is as good as before.
    question?.reject(error);
  }
}

class Running extends ServerHandle {
  readonly pid: Pid<unknown>;

  constructor(pid: Pid<unknown>) {
    super(new PidRoute(pid));
    this.pid = pid;
  }

  stop(): Promise<void> {
    return stop(this.pid);
  }
}

/** Optional hooks on the object: `onMessage(message)`, `onStop(reason)`. `name` also registers it. */
export async function startServer<S extends object>(
  create: (token: number) => S,
  { global, ...options }: ServerOptions = {},
): Promise<RunningServer<Awaited<S>>> {
  if (typeof create !== 'function')
    throw new TypeError(`startServer needs a function that makes the server, not ${typeof create}`);
  const { name } = options;
  checkGlobal(global, name);
  const parent = self().pid;
  const pid = spawn(async function server(me: Self<unknown>) {
    const started = await startedBy(me, parent, async () => {
      const token = global ? await me.registerGlobal(name as string) : undefined;
      if (name !== undefined && !global) me.register(name);
      return createServer(() => (token === undefined ? (create as () => S)() : create(token)));
    });
    if (started) await serve(me, parent, started.value);
  }, options);
  await awaitStart(pid);
  return new Running(pid).frozen() as unknown as RunningServer<Awaited<S>>;
}

export function checkGlobal(global: unknown, name: unknown): void {
  if (global !== undefined && typeof global !== 'boolean')
    throw new TypeError(`"global" must be true or false, not ${String(global)}`);
  if (global && name === undefined) throw new TypeError('The option "global" needs a "name"');
}

export async function createServer(create: () => unknown): Promise<Hooks> {
  const object = await create();
  if (typeof object !== 'object' || object === null)
    throw new TypeError(`A server must be an object, not ${String(object)}`);
  return object;
}
