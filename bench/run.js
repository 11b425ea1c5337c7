// Runs Heddle beside its peers and prints Markdown tables; progress goes to stderr. `--help` lists the options.
// Exits with 1 if a program failed or gave a wrong result. A missed goal only shows in the table.
import { mkdirSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { GOAL_COLUMNS, goalRow } from './runner/goals.js';
import { formatTable } from './runner/markdown.js';
import { parseOptions } from './runner/options.js';
import { buildPath } from './runner/paths.js';
import { PEERS, preparePeers } from './runner/peers.js';
import { hogSuite } from './suites/hogs.js';
import { observerSuite } from './suites/observer.js';
import { overheadSuite } from './suites/overhead.js';
import { processSuite } from './suites/processes.js';
import { projectSuite } from './suites/projects.js';
import { schedulerSuite } from './suites/scheduler.js';
import { serverSuite } from './suites/servers.js';
import { simulationSuite } from './suites/simulation.js';
import { wholeProgramSuite } from './suites/whole-programs.js';

const SUITES = [
  schedulerSuite,
  processSuite,
  hogSuite,
  serverSuite,
  overheadSuite,
  wholeProgramSuite,
  projectSuite,
  simulationSuite,
  observerSuite,
];

function describeSetup({ peers, runs, small, threads }) {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return {
    heading: 'Setup',
    columns: ['Item', 'Value'],
    rows: [
      [
        'Machine',
        `${process.platform} ${process.arch}, ${availableParallelism()} cores (model: ${cpus()[0]?.model}), ${memory}`,
      ],
      ['Threads', String(threads ?? 'default')],
      ['Runs', `median of ${runs}, ${small ? 'small sizes: the figures mean little' : 'full sizes'}`],
      ['Node', process.versions.node],
      ...peers.map(({ title, version }) => [title, version]),
    ],
  };
}

const options = parseOptions({ workloads: SUITES.flatMap((suite) => suite.workloads), peers: Object.keys(PEERS) });
mkdirSync(buildPath(), { recursive: true });
const peers = preparePeers(options.peers);
const settings = { ...options, peers, hasHeddle: peers.some((peer) => peer.name === 'heddle') };

const results = SUITES.flatMap((suite) => {
  const names = suite.workloads.filter((name) => options.workloads.includes(name));
  return names.length > 0 ? [suite.run(names, settings)] : [];
});

const tables = [
  { heading: 'Goals', columns: GOAL_COLUMNS, rows: results.flatMap(({ comparisons }) => comparisons.map(goalRow)) },
  ...results.flatMap(({ table }) => table ?? []),
  describeSetup(settings),
];
console.log(tables.map(formatTable).join('\n\n'));
