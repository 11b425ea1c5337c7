// What a user sees of a whole process: its start-up, its cost at rest, and the main example.
import { buildSync } from 'esbuild';
import { execute, heddleCommand, nodeCommand } from '../runner/commands.js';
import { extraAtMost, speedUp, speedUpOf } from '../runner/goals.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath, buildPath, projectPath } from '../runner/paths.js';

const driver = (name) => benchPath('drivers', name);
const againstNode = (figures) => ({ heddle: figures.heddle, against: 'node', baseline: figures.node });

/** Times whole processes and compares their output. A first run, not counted, warms the compile and file caches. */
function wallTimes(workload, commands, { runs, expected }) {
  const samples = measure(workload, commands, { runs: runs + 1, expected, sample: execute });
  for (const reports of samples.values()) reports.shift();
  return medians(samples);
}

function startup({ hasHeddle, runs, threads }) {
  const commands = {
    node: nodeCommand(driver('start-node.js')),
    ...(hasHeddle && { heddle: heddleCommand(threads, driver('start-heddle.js')) }),
  };
  // More runs than elsewhere, since these are short and noisy.
  const times = wallTimes('startup', commands, { runs: runs * 5, expected: '42' });
  return [{ title: 'startup, warm cache', unit: 'ms', ...againstNode(times), goal: extraAtMost(60, 'ms') }];
}

function idleCpu({ hasHeddle, runs, small, threads }) {
  const ms = small ? '300' : '2000';
  const commands = {
    node: nodeCommand(driver('idle-node.js'), ms),
    ...(hasHeddle && { heddle: heddleCommand(threads, driver('idle-heddle.js'), ms) }),
  };
  const usage = medians(measure('idle-cpu', commands, { runs }), (sample) => sample.cpuMsPerSecond);
  // Even Node uses a little to wake up, so "no CPU" is taken as within a thousandth of a core of it.
  return [{ title: 'idle-cpu', unit: 'ms/s', ...againstNode(usage), goal: extraAtMost(1, 'ms/s') }];
}

function wordCount({ hasHeddle, runs, small, threads }) {
  const directory = projectPath(small ? 'node_modules/acorn' : 'node_modules');
  const sequential = projectPath('examples/word-count-sequential.ts');
  // Node 20 cannot run TypeScript, and the baseline should not pay for a loader.
  const stripped = buildPath('word-count-sequential.js');
  buildSync({ entryPoints: [sequential], outfile: stripped, bundle: true, platform: 'node', format: 'esm' });
  const commands = {
    node: nodeCommand(stripped, directory),
    ...(hasHeddle && {
      sequential: heddleCommand(threads, sequential, directory),
      heddle: heddleCommand(threads, projectPath('examples/word-count.ts'), directory),
    }),
  };
  const times = wallTimes('word-count', commands, { runs });
  const parallel = { title: 'word-count, whole process', unit: 'ms', heddle: times.heddle };
  return [
    { ...parallel, against: 'sequential, node', baseline: times.node, goal: speedUpOf(1.6) },
    { ...parallel, against: 'sequential, heddle run', baseline: times.sequential, goal: speedUp },
  ];
}

const WORKLOADS = { startup, 'idle-cpu': idleCpu, 'word-count': wordCount };

export const wholeProgramSuite = {
  workloads: Object.keys(WORKLOADS),
  run: (names, settings) => ({ comparisons: names.flatMap((name) => WORKLOADS[name](settings)) }),
};
