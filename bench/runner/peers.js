// The contestants: how to find, build and start each.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { execute, HEDDLE_CLI, heddleCommand, nodeCommand } from './commands.js';
import { benchPath, buildPath, projectPath } from './paths.js';

const source = (...parts) => benchPath('peers', ...parts);
const nodeVersion = () => `Node ${process.versions.node}`;

function packageVersion(manifest) {
  return existsSync(manifest) ? JSON.parse(readFileSync(manifest, 'utf8')).version : undefined;
}

function toolOutput(file, ...args) {
  try {
    return execute({ file, args }).result;
  } catch (error) {
    if (error.code !== 'ENOENT') throw error;
  }
}

export const library = (name) => ({
  install: 'npm ci --prefix bench',
  findVersion: () => packageVersion(benchPath('node_modules', name, 'package.json')),
});

/**
 * `findVersion` gives undefined when the peer is missing.
 * A peer runs every scheduler workload unless `runs` says otherwise. Process workloads name their own entrants.
 */
export const PEERS = {
  heddle: {
    title: 'Heddle',
    install: 'npm run build',
    findVersion: () => (existsSync(HEDDLE_CLI) ? packageVersion(projectPath('package.json')) : undefined),
    command: (args, threads, program = 'heddle.ts') => heddleCommand(threads, source(program), ...args),
  },
  go: {
    title: 'Go',
    install: 'apt-get install golang-go',
    findVersion: () => toolOutput('go', 'env', 'GOVERSION'),
    build() {
      const files = readdirSync(source('go')).map((file) => source('go', file));
      execute({ file: 'go', args: ['build', '-o', buildPath('go-peer'), ...files] });
    },
    command: (args, threads) => ({ file: buildPath('go-peer'), args, env: { GOMAXPROCS: threads } }),
  },
  erlang: {
    title: 'Erlang',
    install: 'apt-get install erlang-base',
    runs: ['spawn', 'skynet', 'pingpong', 'ring', 'select', 'timers', 'fib', 'fanout', 'latency', 'idle'],
    findVersion: () =>
      toolOutput('erl', '-noshell', '-eval', 'io:format("OTP ~s", [erlang:system_info(otp_release)]), halt().'),
    build: () => execute({ file: 'erlc', args: ['-o', buildPath(), source('peer_bench.erl'), source('savina.erl')] }),
    command(args, threads) {
      const schedulers = threads ? ['+S', `${threads}:${threads}`] : [];
      return { file: 'erl', args: ['-noshell', '+P', '4000000', ...schedulers, '-run', 'peer_bench', 'main', ...args] };
    },
  },
  distributed: {
    title: 'distributed Erlang',
    install: 'apt-get install erlang-base',
    runs: [],
    findVersion: () => PEERS.erlang.findVersion(),
    build: () => execute({ file: 'erlc', args: ['-o', buildPath(), source('cluster/cluster_bench.erl')] }),
    command: (args, threads) => ({
      ...nodeCommand(source('cluster/erlang.js'), ...args),
      env: { SCHEDULERS: threads },
    }),
  },
  nats: {
    title: 'NATS requests',
    install: 'npm ci',
    runs: [],
    findVersion: () => packageVersion(projectPath('node_modules/@nats-io/transport-node/package.json')),
    command: (args) => nodeCommand(source('cluster/nats.js'), ...args),
  },
  async: {
    title: 'async',
    findVersion: nodeVersion,
    command: (args, _threads, program = 'async.js') => nodeCommand(source(program), ...args),
  },
  effect: {
    title: 'Effect',
    ...library('effect'),
    runs: [
      'spawn',
      'skynet',
      'pingpong',
      'ring',
      'mpmc',
      'select',
      'timers',
      'mutex',
      'fib',
      'fanout',
      'latency',
      'idle',
    ],
    command: (args) => nodeCommand(source('effect.js'), ...args),
  },
  piscina: {
    title: 'Piscina',
    ...library('piscina'),
    runs: ['fib', 'fanout'],
    command: (args, threads, program = 'piscina.js') => ({
      ...nodeCommand(source(program), ...args),
      env: { POOL_THREADS: threads },
    }),
  },
  postmessage: {
    title: 'postMessage',
    runs: [],
    findVersion: nodeVersion,
    command: (args) => nodeCommand(source('post-message.js'), ...args),
  },
  sequential: {
    title: 'sequential',
    runs: ['fib'],
    findVersion: nodeVersion,
    command: (args) => nodeCommand(source('sequential.js'), ...args),
  },
};

/** Builds the named peers, and gives those that are ready, each with its `name` and `version`. */
export function preparePeers(names) {
  return names.flatMap((name) => {
    const peer = PEERS[name];
    try {
      const version = peer.findVersion();
      if (version) {
        peer.build?.();
        return [{ ...peer, name, version }];
      }
      console.error(`Skipping ${name}, which is missing. To get it: ${peer.install}`);
    } catch (error) {
      console.error(`Could not build ${name}: ${error.message}`);
      process.exitCode = 1;
    }
    return [];
  });
}
