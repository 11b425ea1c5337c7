// Runs Heddle beside its peers, prints Markdown tables and draws a chart. `--help` lists the options.
// Exits with 1 if a program failed or gave a wrong result. A missed goal only shows in the table.
import { mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { GOAL_COLUMNS, goalRow } from './runner/goals.js';
import { formatTable } from './runner/markdown.js';
import { parseOptions } from './runner/options.js';
import { overallComparisons } from './runner/overall.js';
import { buildPath } from './runner/paths.js';
import { library, PEERS, preparePeers } from './runner/peers.js';
import { clusterSuite } from './suites/cluster.js';
import { hogSuite } from './suites/hogs.js';
import { observerSuite } from './suites/observer.js';
import { overheadSuite } from './suites/overhead.js';
import { processSuite } from './suites/processes.js';
import { projectSuite } from './suites/projects.js';
import { savinaSuite } from './suites/savina.js';
import { scaleSuite } from './suites/scale.js';
import { schedulerSuite } from './suites/scheduler.js';
import { serverSuite } from './suites/servers.js';
import { simulationSuite } from './suites/simulation.js';
import { toolSuite } from './suites/tools.js';
import { wholeProgramSuite } from './suites/whole-programs.js';
import { widthSuite } from './suites/width.js';

const SUITES = [
  schedulerSuite,
  processSuite,
  savinaSuite,
  hogSuite,
  serverSuite,
  clusterSuite,
  overheadSuite,
  wholeProgramSuite,
  toolSuite,
  projectSuite,
  simulationSuite,
  scaleSuite,
  observerSuite,
  widthSuite,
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

async function writeChart(file, timings) {
  const { findVersion, install } = library('echarts');
  if (!findVersion()) return console.error(`Skipping the chart, because ECharts is missing. To get it: ${install}`);
  const svg = (await import('./runner/chart.js')).drawChart(timings);
  if (svg === undefined) return;
  writeFileSync(file, `${svg}\n`);
  console.error(`The chart is in ${file}`);
}

const options = parseOptions({ workloads: SUITES.flatMap((suite) => suite.workloads), peers: Object.keys(PEERS) });
mkdirSync(buildPath(), { recursive: true });
const peers = preparePeers(options.peers);
const settings = { ...options, peers, hasHeddle: peers.some((peer) => peer.name === 'heddle') };

const results = SUITES.flatMap((suite) => {
  const names = suite.workloads.filter((name) => options.workloads.includes(name));
  return names.length > 0 ? [suite.run(names, settings)] : [];
});

const timings = results.flatMap((result) => result.timings ?? []);
const comparisons = [...overallComparisons(timings), ...results.flatMap((result) => result.comparisons)];
const tables = [
  { heading: 'Goals', columns: GOAL_COLUMNS, rows: comparisons.map(goalRow) },
  ...results.flatMap(({ table }) => table ?? []),
  describeSetup(settings),
];
console.log(tables.map(formatTable).join('\n\n'));
await writeChart(options.chart, timings);
