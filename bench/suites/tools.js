// What `--trace` and `--observe` cost, side by side with the plain run. The observer has a page open.
import { rmSync, statSync } from 'node:fs';
import { executeForReport, heddleCommand, nodeCommand } from '../runner/commands.js';
import { costAtMost, rateAtLeast } from '../runner/goals.js';
import { formatFigure } from '../runner/markdown.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath, buildPath, projectPath } from '../runner/paths.js';
import { hasWrk } from './servers.js';

const TRACE = buildPath('trace.json');

/** `percent` is the most that each may cost. */
const TOOLS = {
  plain: { flags: [] },
  '--trace': { flags: ['--trace', TRACE], percent: 15 },
  '--observe': { flags: ['--observe'], percent: 5 },
};

const WORKLOADS = {
  'tools-word-count': {
    title: 'word-count',
    unit: 'ms',
    driver: () => [benchPath('drivers/time-program.js')],
    program: (small) => [projectPath('examples/word-count.ts'), projectPath(`node_modules${small ? '/acorn' : ''}`)],
    // The first warms the compile and file caches.
    uncountedRuns: 1,
    figureOf: ({ ms }) => ms,
    goal: (percent) => costAtMost((100 + percent) / 100),
  },
  'tools-http': {
    title: 'http-light',
    unit: '/s',
    driver: (small) => [benchPath('drivers/load.js'), 'light', small ? '1' : '5'],
    program: () => [benchPath('peers/servers/heddle.ts'), 'http'],
    uncountedRuns: 0,
    expected: '0 errors',
    figureOf: ({ light }) => light.perSecond,
    goal: (percent) => rateAtLeast((100 - percent) / 100),
  },
};

function sample(command) {
  try {
    return { ...executeForReport(command), traceBytes: statSync(TRACE, { throwIfNoEntry: false })?.size };
  } finally {
    rmSync(TRACE, { force: true });
  }
}

function runWorkload(name, { runs, small, threads }) {
  const { title, unit, driver, program, uncountedRuns, expected, figureOf, goal } = WORKLOADS[name];
  const commands = Object.entries(TOOLS).map(([tool, { flags }]) => {
    const { file, args } = heddleCommand(threads, ...flags, ...program(small));
    return [tool, nodeCommand(...driver(small), file, ...args)];
  });
  const samples = measure(name, Object.fromEntries(commands), { runs: runs + uncountedRuns, expected, sample });
  for (const reports of samples.values()) reports.splice(0, uncountedRuns);
  const figures = medians(samples, figureOf);
  const sizes = medians(samples, ({ traceBytes }) => traceBytes / 1e6);
  const answers = medians(samples, ({ pageAnswers }) => pageAnswers);
  return {
    rows: Object.keys(TOOLS).map((tool) => [
      title,
      tool,
      formatFigure(figures[tool], unit),
      tool === '--trace' ? formatFigure(sizes[tool], 'MB') : '',
      tool === '--observe' ? String(answers[tool]) : '',
    ]),
    comparisons: ['--trace', '--observe'].map((tool) => ({
      title: `${title} with ${tool}`,
      unit,
      heddle: figures[tool],
      against: 'the plain run',
      baseline: figures.plain,
      goal: goal(TOOLS[tool].percent),
    })),
  };
}

export const toolSuite = {
  workloads: Object.keys(WORKLOADS),
  run(names, settings) {
    if (!settings.hasHeddle) return { comparisons: [] };
    const results = names
      .filter((name) => name !== 'tools-http' || hasWrk())
      .map((name) => runWorkload(name, settings));
    const columns = ['Workload', 'Run', 'Figure', 'The trace', 'Answers to the page'];
    return {
      comparisons: results.flatMap(({ comparisons }) => comparisons),
      table: { heading: 'Tools', columns, rows: results.flatMap(({ rows }) => rows) },
    };
  },
};
