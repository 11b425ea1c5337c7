// A pool over the cluster. A key's server holds a global name, belongs to no pool, and stops by itself when it is idle.
// On each node that uses the key an *agent* stands for it before the pool, passes jobs on, and ends when it does.
import { Down, type Pid, Question, type Self, TimedOut, whereis } from 'heddle';
import { awaitStart, exitWith, STOP, startedBy } from './lifecycle.ts';
import { Retiring } from './pool-manager.ts';
import { createServer, Refusal, serve } from './server.ts';

const WAS_IDLE = 'heddle/otp: idle';
/** In milliseconds. However short `idle` is, a new server waits for the job that it was started for. */
const FIRST_WAIT = 5000;
const PASSED = 'heddle/otp: passed';

/** A mailbox that ends when nothing has come for a time. */
class UntilIdle {
  wasIdle = false;
  readonly #me: Self<unknown>;
  readonly #idle: number;
  #hasHadMail = false;

  constructor(me: Self<unknown>, idle: number) {
    this.#me = me;
    this.#idle = idle;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<unknown>> {
    try {
      const timeout = this.#hasHadMail ? this.#idle : Math.max(this.#idle, FIRST_WAIT);
      this.#hasHadMail = true;
      return { done: false, value: await this.#me.receive({ timeout, unref: true }) };
    } catch (error) {
      if (!(error instanceof TimedOut)) throw error;
      this.wasIdle = true;
      return { done: true, value: undefined };
    }
  }
}

export async function runGlobalServer(
  me: Self<unknown>,
  agent: Pid,
  name: string,
  idle: number,
  create: (token: number) => unknown,
): Promise<string | undefined> {
  const token = await startedBy(me, agent, () => me.registerGlobal(name));
  if (token === undefined) return undefined;
  const mailbox = new UntilIdle(me, idle);
  await serve(me, agent, await createServer(() => create(token.value)), mailbox);
  return mailbox.wasIdle ? WAS_IDLE : undefined;
}

async function findOrStart(me: Pid, name: string, start: (agent: Pid) => Pid<unknown>): Promise<Pid<unknown>> {
  for (;;) {
    const found = await whereis<unknown>(name, { timeout: Number.POSITIVE_INFINITY });
    if (found !== undefined) return found;
    const started = start(me);
    try {
      await awaitStart(started);
      return started;
    } catch (error) {
      // Another node was quicker.
      if ((error as { code?: string })?.code !== 'HEDDLE_NAME_TAKEN') throw error;
    }
  }
}

/** It is pinned, and ends only once it has answered all that it has read. */
export async function runAgent(
  me: Self<unknown>,
  pool: Pid<unknown>,
  name: string,
  start: (agent: Pid) => Pid<unknown>,
): Promise<void> {
  let server: Pid<unknown>;
  try {
    server = await findOrStart(me.pid, name, start);
  } catch (error) {
    if ((error as { code?: string })?.code !== 'HEDDLE_NO_CLUSTER') throw error;
    // A node that leaves loses the servers that it has used, which is no crash.
    for (let mail = me.tryReceive(); mail !== undefined; mail = me.tryReceive())
      if (mail.value instanceof Question) mail.value.reject(new Refusal((error as Error).message));
    return pool.send(new Retiring(me.pid));
  }
  let passing = 0;
  let isEnding = false;
  async function pass(question: Question): Promise<void> {
    passing++;
    try {
      question.reply(await server.ask(question.message));
    } catch (error) {
      question.reject(error);
    }
    if (--passing === 0 && isEnding) me.pid.send(PASSED);
  }
  me.monitor(server);
  let mail = await me.receive();
  for (; mail !== STOP && !(mail instanceof Down); mail = await me.receive())
    if (mail instanceof Question) void pass(mail);
  isEnding = true;
  if (passing > 0) await me.receive({ match: (later) => later === PASSED });
  if (!(mail instanceof Down)) return;
  // `noproc`: it had gone by the time that it was found.
  const isOrderly = mail.reason === 'noproc' || (mail.reason === 'normal' && (await server.join()) === WAS_IDLE);
  if (isOrderly) pool.send(new Retiring(me.pid));
  else exitWith(me, mail.reason);
}
