// Erlang's gen_server: an object in a process of its own, whose methods run one at a time.
import {
  Cancelled,
  Exit,
  Exited,
  type ExitReason,
  type Pid,
  Question,
  type Self,
  type SpawnOptions,
  spawn,
} from 'heddle';
import { type Invocation, isInvocation, PidRoute, type Server, ServerHandle } from './client.ts';

/** Thrown from a method, it goes to the caller and the server lives. Any other error crashes the server. */
export class Refusal extends Error {
  override name = 'Refusal';
}

export interface RunningServer<S> extends Server<S> {
  readonly pid: Pid;
  /** Returns once it has handled the messages before, run `onStop` and ended. */
  stop(): Promise<void>;
}

interface Hooks {
  onMessage?(message: unknown): unknown;
  onStop?(reason: ExitReason): unknown;
}

export const STOP = 'heddle/otp: stop';
const START = 'heddle/otp: start';

/** The process asks nothing of its starter before this question has come, so it can answer with its error. */
export async function startedBy<T>(me: Self<unknown>, start: () => T): Promise<{ value: Awaited<T> } | undefined> {
  const starter = (await me.receive({
    match: (mail) => mail instanceof Question && mail.message === START,
  })) as Question;
  try {
    const value = await start();
    starter.reply();
    return { value };
  } catch (error) {
    starter.reject(error);
    return undefined;
  }
}

/** Waits for a process that began with `startedBy`. If that fails, or the wait is cancelled, the process has ended. */
export async function awaitStart(pid: Pid<unknown>): Promise<void> {
  let hasStarted = false;
  try {
    await pid.ask(START);
    hasStarted = true;
  } catch (error) {
    if (error instanceof Cancelled) pid.exit('shutdown');
    throw error;
  } finally {
    if (!hasStarted) await ended(pid);
  }
}

/** Why the process ended, once it has. */
export async function ended(pid: Pid<never>): Promise<ExitReason> {
  try {
    await pid.join();
    return 'normal';
  } catch (error) {
    // The error may be the process's own, or this task's cancellation.
    await whileNotCancelled();
    return error instanceof Exited ? error.reason : error instanceof Error ? error : new Error(String(error));
  }
}

const whileNotCancelled = (): Promise<unknown> => Promise.all([undefined]);

/** Asks a server, supervisor or pool to stop, and waits until it has ended. */
export async function stop(pid: Pid<unknown>): Promise<void> {
  try {
    await pid.ask(STOP);
  } catch (error) {
    // It answers by ending.
    if (!(error instanceof Exited)) throw error;
  }
}

export async function serve(me: Self<unknown>, object: Hooks): Promise<void> {
  let reason: ExitReason = 'normal';
  try {
    for await (const mail of me) {
      const question = mail instanceof Question ? mail : undefined;
      const message = question === undefined ? mail : question.message;
      if (isInvocation(message)) await invoke(object, message, question);
      else if (message === STOP) return;
      else if (mail instanceof Exit && !mail.linked && mail.reason !== 'normal') {
        reason = mail.reason;
        return exitWith(me, reason);
      } else await object.onMessage?.(mail);
    }
  } catch (error) {
    reason = (error instanceof Cancelled ? (error.cause ?? 'shutdown') : error) as ExitReason;
    throw error;
  } finally {
    await object.onStop?.(reason);
  }
}

/** Makes this the process's exit reason. The caller then returns. */
export function exitWith(me: Self<unknown>, reason: ExitReason): void {
  me.trapExits = false;
  me.pid.exit(reason);
}

async function invoke(
  object: object,
  { heddleMethod: name, args }: Invocation,
  question: Question | undefined,
): Promise<void> {
  const method = (object as Record<string, unknown>)[name];
  let result: unknown;
  try {
    if (typeof method !== 'function' || name === 'onStop' || name === 'onMessage' || name === 'constructor') {
      throw new Refusal(`The server has no method "${name}"`);
    }
    result = await method.apply(object, args);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (question === undefined) console.error(`heddle: a server refused a cast of "${name}": ${error.message}`);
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
  create: () => S,
  options?: SpawnOptions,
): Promise<RunningServer<Awaited<S>>> {
  if (typeof create !== 'function')
    throw new TypeError(`startServer needs a function that makes the server, not ${typeof create}`);
  const name = options?.name;
  const pid = spawn(async (me: Self<unknown>) => {
    const started = await startedBy(me, () => {
      if (name !== undefined) me.register(name);
      return createServer(create);
    });
    if (started) await serve(me, started.value);
  }, options);
  await awaitStart(pid);
  return new Running(pid).frozen() as unknown as RunningServer<Awaited<S>>;
}

export async function createServer(create: () => unknown): Promise<Hooks> {
  const object = await create();
  if (typeof object !== 'object' || object === null)
    throw new TypeError(`A server must be an object, not ${String(object)}`);
  return object;
}
