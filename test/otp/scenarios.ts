// Supervision scenarios as data, and how Heddle plays one. scenarios.escript plays the same on Erlang.
import { chan, Exited, Table } from 'heddle';
import { startServer, supervise } from 'heddle/otp';
import { drain } from '../support/threads.ts';
import { nameOf, reasonOf, until } from './support.ts';

export const STRATEGIES = ['one_for_one', 'one_for_all', 'rest_for_one'];
export const RESTARTS = ['permanent', 'transient', 'temporary'];
export const REASONS = ['normal', 'shutdown', 'killed', 'boom'];

/** `fails` lists the attempts to start it that fail, from 1. A `stubborn` one never finishes its clean-up. */
export const worker = (id, more = {}) => ({
  id,
  restart: 'permanent',
  shutdown: 30_000,
  fails: [],
  stubborn: false,
  ...more,
});
export const tree = (id, strategy, maxRestarts, children) => ({
  id,
  restart: 'permanent',
  strategy,
  maxRestarts,
  children,
});

export const crossing = (strategy, restart, reason) => ({
  top: tree('top', strategy, 5, [
    worker('a'),
    worker('b', { restart }),
    worker('c', { restart: 'transient' }),
    worker('d', { restart: 'temporary' }),
  ]),
  steps: [['end', 'b', reason], ['list'], ['stop']],
});

function specOf(child, world) {
  const { id, restart, shutdown, strategy, maxRestarts } = child;
  const { events, pids, attempts } = world;
  const children = child.children?.map((inner) => specOf(inner, world));
  const start = async () => {
    const started = children
      ? await supervise({ strategy, maxRestarts, within: 3_600_000, children })
      : await startServer(() => {
          const fails = child.fails.includes(attempts.update(id, (count = 0) => count + 1));
          events.trySend(`${fails ? 'fail' : 'start'} ${id}`);
          if (fails) throw new Error('cannot start');
          return {
            crash() {
              throw new Error('boom');
            },
            async onStop(reason) {
              if (!child.stubborn) events.trySend(`stop ${id} ${nameOf(reason)}`);
              else await chan().recv();
            },
          };
        });
    pids.set(id, started);
    return started;
  };
  return { id, restart, shutdown, start };
}

/** Gives the events, in order. */
export async function play({ top, steps }): Promise<string[]> {
  const events = chan<string>(Number.POSITIVE_INFINITY);
  const pids = new Table<string, never>();
  const world = { events, pids, attempts: new Table() };
  const supervisor = await specOf(top, world)
    .start()
    .catch(() => void events.trySend('no start'));
  /** Nothing once the supervisor has ended. */
  const list = () =>
    supervisor.children().catch((error) => (error instanceof Exited ? undefined : Promise.reject(error)));
  const untilListed = (holds) => until(async () => (await list().then((all) => !all || holds(all))) as boolean);
  const actions = {
    async end(id, reason) {
      const child = pids.get(id);
      if (reason === 'normal') await child.stop();
      else if (reason === 'killed') child.pid.kill();
      else if (reason === 'boom') child.cast.crash();
      else child.pid.exit(reason);
      await reasonOf(child.pid);
      await untilListed((all) => all.every(({ pid }) => pid !== child.pid));
    },
    running: (id) => untilListed((all) => all.some((child) => child.id === id && child.pid)),
    async replaced(id, other, reason) {
      const old = pids.get(id);
      await actions.end(other, reason);
      await until(() => pids.get(id) !== old);
    },
    async list() {
      const all = await list();
      events.trySend(`list ${all?.map(({ id, pid }) => `${id}${pid ? '+' : '-'}`).join(' ') ?? 'gone'}`);
    },
    add: (child) => supervisor.startChild(specOf(child, world)).catch(() => events.trySend('no child')),
    remove: (id) => supervisor.stopChild(id),
    stop: () => supervisor.stop(),
    kill: () => supervisor.pid.kill(),
    wait: (id) => reasonOf(pids.get(id).pid),
    reason: async (id) => events.trySend(`reason ${id} ${await reasonOf(pids.get(id).pid)}`),
  };
  for (const [action, ...args] of supervisor ? steps : []) await actions[action](...args);
  return drain(events);
}
