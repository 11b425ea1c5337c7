// Servers under wrk, on loopback: a light route alone, the same beside one that computes fib(35), and a TCP echo.
import { spawnSync } from 'node:child_process';
import { nodeCommand } from '../runner/commands.js';
import { costAtMost, costUnder, rateAtLeast } from '../runner/goals.js';
import { formatFigure } from '../runner/markdown.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath } from '../runner/paths.js';

const SERVERS = {
  Heddle: { peer: 'heddle', program: 'servers/heddle.ts' },
  Go: { peer: 'go' },
  Node: { peer: 'async', program: 'servers/node.js', mode: 'single' },
  cluster: { peer: 'async', program: 'servers/node.js', mode: 'cluster' },
  Piscina: { peer: 'piscina', program: 'servers/node.js', mode: 'piscina' },
};

const FIGURES = {
  p99: { title: 'light p99', unit: 'ms', of: ({ light }) => light.p99Ms },
  rate: { title: 'light requests', unit: '/s', of: ({ light }) => light.perSecond },
  heavy: { title: 'heavy requests', unit: '/s', of: ({ heavy }) => heavy?.perSecond },
  rss: { title: 'RSS', unit: 'MiB', of: ({ rss }) => rss },
  pss: { title: 'PSS', unit: 'MiB', of: ({ pss }) => pss },
};

/** Each goal is a figure, a rival, and the bound. */
const WORKLOADS = {
  'http-mixed': {
    kind: 'http',
    scenario: 'mixed',
    servers: ['Heddle', 'Go', 'cluster', 'Piscina'],
    goals: [
      ['p99', 'Piscina', costAtMost(0.5)],
      ['p99', 'Go', costAtMost(0.1)],
      ['heavy', 'Piscina', rateAtLeast(1)],
    ],
  },
  'express-mixed': {
    kind: 'express',
    scenario: 'mixed',
    servers: ['Heddle', 'Piscina'],
    goals: [['p99', 'Piscina', costAtMost(1)]],
  },
  'http-light': {
    kind: 'http',
    scenario: 'light',
    servers: ['Heddle', 'Go', 'Node', 'cluster'],
    goals: [
      ['rate', 'cluster', rateAtLeast(0.9)],
      ['rss', 'cluster', costUnder(1)],
      ['pss', 'cluster', costUnder(1)],
    ],
  },
  'express-light': { kind: 'express', scenario: 'light', servers: ['Heddle', 'Node', 'cluster'], goals: [] },
  'tcp-echo': {
    kind: 'echo',
    scenario: 'echo',
    servers: ['Heddle', 'Go', 'cluster'],
    goals: [['rate', 'cluster', rateAtLeast(0.9)]],
  },
};

function commandsFor({ kind, scenario, servers }, { peers, threads, small }) {
  const commands = servers.flatMap((name) => {
    const { peer, program, mode } = SERVERS[name];
    const server = peers.find((ready) => ready.name === peer)?.command(mode ? [kind, mode] : [kind], threads, program);
    if (!server) return [];
    const driver = nodeCommand(benchPath('drivers/load.js'), scenario, small ? '1' : '5', server.file, ...server.args);
    return [[name, { ...driver, env: { POOL_THREADS: threads, ...server.env } }]];
  });
  return Object.fromEntries(commands);
}

function runWorkload(name, settings) {
  const workload = WORKLOADS[name];
  const samples = measure(name, commandsFor(workload, settings), { runs: settings.runs, expected: '0 errors' });
  const figures = Object.fromEntries(Object.entries(FIGURES).map(([key, { of }]) => [key, medians(samples, of)]));
  const cell = (server, [key, { unit }]) =>
    key === 'heavy' && workload.scenario !== 'mixed' ? '' : formatFigure(figures[key][server], unit);
  return {
    rows: [...samples.keys()].map((server) => [
      name,
      server,
      ...Object.entries(FIGURES).map((each) => cell(server, each)),
    ]),
    comparisons: workload.goals.map(([key, against, goal]) => ({
      title: `${name}: ${FIGURES[key].title}`,
      unit: FIGURES[key].unit,
      heddle: figures[key].Heddle,
      against,
      baseline: figures[key][against],
      goal,
    })),
  };
}

export function hasWrk() {
  const isMissing = spawnSync('wrk').error !== undefined;
  if (isMissing) console.error('Skipping the servers, because wrk is missing. To get it: apt-get install wrk');
  return !isMissing;
}

export const serverSuite = {
  workloads: Object.keys(WORKLOADS),
  run(names, settings) {
    if (!hasWrk()) return { comparisons: [] };
    const results = names.map((name) => runWorkload(name, settings));
    const columns = ['Workload', 'Server', ...Object.values(FIGURES).map(({ title }) => title)];
    return {
      comparisons: results.flatMap(({ comparisons }) => comparisons),
      table: { heading: 'Servers', columns, rows: results.flatMap(({ rows }) => rows) },
    };
  },
};
