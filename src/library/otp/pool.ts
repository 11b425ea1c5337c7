// A supervised server for each key, started on first use and stopped when idle: the handles, and the start.
import {
  Exited,
  type ExitReason,
  freeze,
  type Pid,
  type Self,
  type SpawnOptions,
  self,
  spawn,
  type TaskLocal,
  TimedOut,
  taskLocal,
} from 'heddle';
import { checkCount, MAX_RESTARTS } from './children.ts';
import { type Invocation, type Route, type Server, ServerHandle } from './client.ts';
import { awaitStart, exitWith, Overseer, startedBy } from './lifecycle.ts';
import { runAgent, runGlobalServer } from './pool-agent.ts';
import { type Launch, Manager } from './pool-manager.ts';
import { checkGlobal, createServer, PROBE, serve } from './server.ts';

export interface PoolOptions extends Omit<SpawnOptions, 'mailbox'> {
  /** Milliseconds without a call or cast after which a server stops. A minute by default. */
  idle?: number;
  /** For each key, in 5 s. Past it the key's calls throw Exited until those seconds have passed. */
  maxRestarts?: number;
  /** With the pools of the same `name` on other nodes, it has one server for each key in the whole cluster. */
  global?: boolean;
}

export interface ServerPool<K, S> {
  readonly pid: Pid;
  get(key: K): Server<S>;
  /** Returns once the servers have handled what was sent before, run `onStop` and ended. */
  stop(): Promise<void>;
}

const DEFAULT_IDLE = 60_000;

/** Set in a server of the pool, and so in the processes that it spawns. */
type Within = TaskLocal<{ key: string; pid: Pid }>;

class KeyRoute implements Route {
  readonly pool: Pool;
  readonly key: string;

  constructor(pool: Pool, key: string) {
    this.pool = pool;
    this.key = key;
  }

  async call(invocation: Invocation, timeout: number): Promise<unknown> {
    const server = this.pool.within.get();
    if (server?.key === this.key) await refuseSelf(server.pid);
    return this.pool.pid.ask({ key: this.key, invocation }, timeout);
  }

  cast(invocation: Invocation): void {
    (this.pool.pid as Pid<unknown>).send({ key: this.key, invocation });
  }
}

/** The call goes by way of the pool, where `ask` cannot see that it would come back to the caller. */
async function refuseSelf(server: Pid): Promise<void> {
  try {
    await server.ask(PROBE, 0);
  } catch (error) {
    if (!(error instanceof TimedOut || error instanceof Exited)) throw error;
  }
}

class Pool extends Overseer {
  readonly within: Within;

  constructor(pid: Pid, within: Within) {
    super(pid);
    this.within = within;
  }

  get(key: string): ServerHandle {
    if (typeof key !== 'string') throw new TypeError(`A pool's key must be a string, not ${typeof key}`);
    return new ServerHandle(new KeyRoute(this, key)).frozen();
  }
}

/** A supervised server for each key, started on first use and stopped when idle. Restarts count per key. */
export async function serverPool<K extends string, S extends object>(
  create: (key: K, token: number) => S,
  { idle = DEFAULT_IDLE, maxRestarts = MAX_RESTARTS, global, name, link, signal, ...serverOptions }: PoolOptions = {},
): Promise<ServerPool<K, Awaited<S>>> {
  if (typeof create !== 'function')
    throw new TypeError(`serverPool needs a function that makes a server, not ${typeof create}`);
  checkCount('idle', idle);
  checkCount('maxRestarts', maxRestarts);
  checkGlobal(global, name);
  if ('mailbox' in serverOptions) throw new TypeError('A pool takes no "mailbox" option');
  // Bad options must throw here, and not crash the pool at its first call.
  spawn(() => {}, serverOptions);
  const within: Within = taskLocal();
  const launchGlobal: Launch = (key, pool) => {
    const label = `${name}/${key}`;
    const start = (agent: Pid): Pid<unknown> =>
      spawn(
        (me: Self<unknown>) =>
          within.run({ key, pid: me.pid }, () =>
            runGlobalServer(me, agent, label, idle, (token) => create(key as K, token)),
          ),
        { ...serverOptions, name: label },
      );
    return spawn((me: Self<unknown>) => runAgent(me, pool as Pid<unknown>, label, start), { link: true, pinned: true });
  };
  const launchHere: Launch = (key, pool) =>
    spawn(
      (me: Self<unknown>) =>
        within.run({ key, pid: me.pid }, async () =>
          serve(me, pool, await createServer(() => (create as (key: string) => S)(key))),
        ),
      { ...serverOptions, name: `${name ?? 'pool'}/${key}`, link: true },
    );
  const launch = global ? launchGlobal : launchHere;
  const parent = self().pid;
  const pid = spawn(
    async function pool(me: Self<unknown>) {
      me.trapExits = true;
      if (!(await startedBy(me, parent, () => name === undefined || me.register(name)))) return;
      const manager = new Manager(me, { parent, launch, idle, maxRestarts });
      let reason: ExitReason = 'shutdown';
      try {
        reason = await manager.run();
      } finally {
        await manager.stopAll(reason === 'normal');
      }
      exitWith(me, reason);
    },
    { name, link, signal, pinned: global || serverOptions.pinned },
  );
  await awaitStart(pid);
  return freeze(new Pool(pid, within)) as unknown as ServerPool<K, Awaited<S>>;
}
