// A NATS server of the tests' own, on a free port of loopback, and programs that join a cluster through it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { Question, spawn as spawnProcess } from 'heddle';
import { CLI, folderWith, ROOT } from './run.ts';

const SERVER = [...process.env.PATH.split(delimiter), '/usr/sbin']
  .map((folder) => join(folder, 'nats-server'))
  .find(existsSync);

/** The options of a test that needs it. */
export const withNats = { skip: SERVER === undefined && 'needs NATS: apt-get install nats-server' };

const children = new Set();
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
});

/** Any thread may lose its core for that long on a loaded machine. */
const STALL = /\nheddle: .*\ba second\b.*(\n {4}at .*)*/g;

/** `output` is all else that it has printed, and `printed` waits for a line. `ended` gives its exit code or signal. */
function run(file, args, options = {}) {
  const child = spawn(file, args, { timeout: 3_600_000, killSignal: 'SIGKILL', ...options });
  children.add(child);
  const lines = [];
  const waits = new Set();
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on('line', (line) => {
      lines.push(line);
      for (const look of waits) look(line);
    });
  }
  const ended = once(child, 'close').then(([code, signal]) => children.delete(child) && (code ?? signal));
  return {
    child,
    ended,
    get output() {
      return `\n${lines.join('\n')}`.replace(STALL, '').slice(1);
    },
    printed: (pattern) =>
      new Promise((resolve, reject) => {
        const look = (line) => pattern.test(line) && waits.delete(look) && resolve(pattern.exec(line));
        waits.add(look);
        lines.some(look);
        ended.then(() => reject(new Error(`It ended before it printed ${pattern}:\n${lines.join('\n')}`)));
      }),
    pause: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
    async kill() {
      child.kill('SIGKILL');
      await ended;
    },
  };
}

/** Gives `servers`, for `joinCluster`. It keeps its port and its store when it restarts. */
export async function startBroker({ config = '', jetstream = true } = {}) {
  const folder = folderWith({});
  writeFileSync(join(folder, 'nats.conf'), config);
  const store = jetstream ? ['-js', '-sd', folder] : [];
  let server: ReturnType<typeof run>;
  const broker = {
    port: -1,
    servers: '',
    async start() {
      server = run(SERVER, ['-c', join(folder, 'nats.conf'), '-a', '127.0.0.1', '-p', broker.port, ...store]);
      broker.port = Number((await server.printed(/client connections on 127\.0\.0\.1:(\d+)/))[1]);
      broker.servers = `127.0.0.1:${broker.port}`;
      await server.printed(/Server is ready/);
    },
    kill: () => server.kill(),
    [Symbol.asyncDispose]: () => server.kill(),
  };
  await broker.start();
  return broker;
}

/** For tests that kill no node: however loaded the machine is, none is taken for dead. */
export const PATIENT = { timeout: 60_000, deadAfter: 60_000 };

/**
 * Runs a script with the options for `joinCluster` as JSON in $JOIN, and returns once it has printed "joined". The usual
 * script does no more. Its application is this project, so it can run the closures of any test file.
 */
export async function startNode(
  options,
  { script = join(ROOT, 'test/support/node.ts'), threads = 1, env = {}, cli = CLI } = {},
) {
  const { NODE_TEST_CONTEXT, ...inherited } = process.env;
  const node = run(process.execPath, [cli, 'run', '--threads', threads, script], {
    env: { ...inherited, ...env, JOIN: JSON.stringify(options) },
  });
  await node.printed(/^joined/);
  return Object.assign(node, { name: options.name, pid: node.child.pid, [Symbol.asyncDispose]: node.kill });
}

/** A process on the node that answers each question with the result of calling it. */
export const startAgent = (node) =>
  spawnProcess(
    async (me) => {
      for (;;) {
        const question = await me.receive({ match: (mail) => mail instanceof Question });
        try {
          question.reply(await question.message());
        } catch (error) {
          question.reject(error);
        }
      }
    },
    { on: node, pinned: true },
  );

/** Gives a function that returns whole numbers below its argument. */
export function seeded(seed: number) {
  let state = seed;
  return (bound: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (state >>> 8) % bound;
  };
}
