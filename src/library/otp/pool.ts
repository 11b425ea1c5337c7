// A supervised server for each key, started on first use and stopped when idle.
//
// Every call and cast goes through the pool's process. So it alone decides that a server is idle, and none is lost or
// overtaken while a server stops or restarts.
import {
  Exit,
  Exited,
  type ExitReason,
  freeze,
  type Pid,
  Question,
  type Self,
  type SpawnOptions,
  spawn,
  TimedOut,
  yieldNow,
} from 'heddle';
import {
  checkCount,
  Intensity,
  isOrderly,
  MAX_RESTARTS,
  RESTART_WINDOW,
  stopChild,
  WORKER_SHUTDOWN,
} from './children.ts';
import { type Invocation, type Route, type Server, ServerHandle } from './client.ts';
import { awaitStart, createServer, exitWith, Refusal, STOP, serve, startedBy, stop } from './server.ts';

export interface PoolOptions extends SpawnOptions {
  /** Milliseconds without a call or cast after which a server stops. A minute by default. */
  idle?: number;
  /** For each key, in 5 s. Past it the key's calls throw Exited until those seconds have passed. */
  maxRestarts?: number;
}

export interface ServerPool<K, S> {
  readonly pid: Pid;
  get(key: K): Server<S>;
  stop(): Promise<void>;
}

const DEFAULT_IDLE = 60_000;

interface Envelope {
  key: string;
  invocation: Invocation;
}

class KeyRoute implements Route {
  readonly pool: Pid<unknown>;
  readonly key: string;

  constructor(pool: Pid<unknown>, key: string) {
    this.pool = pool;
    this.key = key;
  }

  call(invocation: Invocation, timeout: number): Promise<unknown> {
    return this.pool.ask({ key: this.key, invocation }, timeout);
  }

  cast(invocation: Invocation): void {
    this.pool.send({ key: this.key, invocation });
  }
}

class Pool {
  readonly pid: Pid<unknown>;

  constructor(pid: Pid<unknown>) {
    this.pid = pid;
  }

  get(key: string): ServerHandle {
    if (typeof key !== 'string') throw new TypeError(`A pool's key must be a string, not ${typeof key}`);
    return new ServerHandle(new KeyRoute(this.pid, key)).frozen();
  }

  stop(): Promise<void> {
    return stop(this.pid);
  }
}

interface Job {
  invocation: Invocation;
  /** None for a cast. */
  question: Question | undefined;
}

interface Entry {
  key: string;
  pid: Pid<unknown> | undefined;
  isStopping: boolean;
  /** In the order in which they came: those that its server has not answered. */
  jobs: Set<Job>;
  usedAt: number;
  intensity: Intensity;
}

type Launch = (key: string) => Pid<unknown>;

class Manager {
  readonly #me: Self<unknown>;
  readonly #launch: Launch;
  readonly #idle: number;
  readonly #maxRestarts: number;
  readonly #entries = new Map<string, Entry>();
  readonly #byPid = new Map<Pid, Entry>();
  #sweepAt = 0;

  constructor(me: Self<unknown>, launch: Launch, idle: number, maxRestarts: number) {
    this.#me = me;
    this.#launch = launch;
    this.#idle = idle;
    this.#maxRestarts = maxRestarts;
  }

  /** Returns its exit reason. */
  async run(): Promise<ExitReason> {
    for (;;) {
      const mail = await this.#nextMail();
      const question = mail instanceof Question ? mail : undefined;
      if (question?.message === STOP) return 'normal';
      if (mail instanceof Exit) {
        const entry = mail.linked ? this.#byPid.get(mail.from) : undefined;
        // The job that it was at must first hear of its end, or the next server would be given it too.
        await yieldNow();
        if (entry) this.#onExit(entry, mail.reason);
        else if (mail.reason !== 'normal') return mail.reason;
      } else if (mail !== undefined) this.#take((question?.message ?? mail) as Envelope, question);
    }
  }

  /** Each first handles what it has been sent, if it can in time. */
  async stopAll(isOrderly: boolean): Promise<void> {
    const pids = [...this.#byPid.keys()] as Pid<unknown>[];
    if (isOrderly) await Promise.allSettled(pids.map((pid) => pid.ask(STOP, WORKER_SHUTDOWN)));
    for (const pid of pids) pid.exit('shutdown');
    for (const pid of pids) await stopChild(this.#me, pid, WORKER_SHUTDOWN);
  }

  /** Nothing, if it is time to look for idle servers. */
  async #nextMail(): Promise<unknown> {
    const time = performance.now();
    if (time >= this.#sweepAt) this.#sweep(time);
    try {
      return await this.#me.receive({
        timeout: this.#entries.size === 0 ? undefined : this.#sweepAt - time,
        unref: true,
      });
    } catch (error) {
      if (error instanceof TimedOut) return undefined;
      throw error;
    }
  }

  #sweep(time: number): void {
    this.#sweepAt = time + Math.max(this.#idle / 4, 1);
    for (const entry of this.#entries.values()) {
      if (entry.jobs.size > 0 || entry.isStopping || time - entry.usedAt < this.#idle) continue;
      if (entry.pid) {
        entry.isStopping = true;
        entry.pid.send(STOP);
      } else if (entry.intensity.count === 0) this.#entries.delete(entry.key);
    }
  }

  #take({ key, invocation }: Envelope, question: Question | undefined): void {
    let entry = this.#entries.get(key);
    if (!entry) {
      entry = {
        key,
        pid: undefined,
        isStopping: false,
        jobs: new Set(),
        usedAt: 0,
        intensity: new Intensity(this.#maxRestarts, RESTART_WINDOW),
      };
      this.#entries.set(key, entry);
    }
    const job = { invocation, question };
    entry.jobs.add(job);
    if (!entry.pid) this.#start(entry);
    else if (!entry.isStopping) void this.#forward(entry, job);
  }

  #start(entry: Entry): void {
    if (entry.intensity.isExceeded) {
      for (const { question } of entry.jobs) question?.reject(new Exited('shutdown'));
      return entry.jobs.clear();
    }
    entry.pid = this.#launch(entry.key);
    entry.usedAt = performance.now();
    this.#byPid.set(entry.pid, entry);
    for (const job of entry.jobs) void this.#forward(entry, job);
  }

  /** A job that the server never read stays, for the next one. */
  async #forward(entry: Entry, job: Job): Promise<void> {
    try {
      const result = await entry.pid?.ask(job.invocation);
      job.question?.reply(result);
    } catch (error) {
      if (error instanceof Exited && error.unread) return;
      job.question?.reject(error);
      if (!job.question && error instanceof Refusal) console.error(`heddle: a server refused a cast: ${error.message}`);
    }
    entry.jobs.delete(job);
    entry.usedAt = performance.now();
  }

  #onExit(entry: Entry, reason: ExitReason): void {
    this.#byPid.delete(entry.pid as Pid);
    const hasCrashed = !entry.isStopping && !isOrderly(reason);
    entry.pid = undefined;
    entry.isStopping = false;
    if (hasCrashed) entry.intensity.allowsRestart();
    if (hasCrashed || entry.jobs.size > 0) this.#start(entry);
  }
}

/** A supervised server for each key, started on first use and stopped when idle. Restarts count per key. */
export async function serverPool<K extends string, S extends object>(
  create: (key: K) => S,
  { idle = DEFAULT_IDLE, maxRestarts = MAX_RESTARTS, name, link, signal, ...serverOptions }: PoolOptions = {},
): Promise<ServerPool<K, Awaited<S>>> {
  if (typeof create !== 'function')
    throw new TypeError(`serverPool needs a function that makes a server, not ${typeof create}`);
  checkCount('idle', idle);
  checkCount('maxRestarts', maxRestarts);
  const launch: Launch = (key) =>
    spawn(async (me: Self<unknown>) => serve(me, await createServer(() => create(key as K))), {
      ...serverOptions,
      name: `${name ?? 'pool'}/${key}`,
      link: true,
    });
  const pid = spawn(
    async (me: Self<unknown>) => {
      me.trapExits = true;
      if (!(await startedBy(me, () => name === undefined || me.register(name)))) return;
      const manager = new Manager(me, launch, idle, maxRestarts);
      let reason: ExitReason = 'shutdown';
      try {
        reason = await manager.run();
      } finally {
        await manager.stopAll(reason === 'normal');
      }
      exitWith(me, reason);
    },
    { name, link, signal },
  );
  await awaitStart(pid);
  return freeze(new Pool(pid)) as unknown as ServerPool<K, Awaited<S>>;
}
