// The cost of every public operation from each kind of caller, and how the cost of many at once grows with their number.
import { readFileSync } from 'node:fs';
import { NATS_SERVER } from '../peers/cluster/nodes.js';
import { executeForReport, heddleCommand } from '../runner/commands.js';
import { costAtMost } from '../runner/goals.js';
import { formatFigure } from '../runner/markdown.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath } from '../runner/paths.js';
import { geometricMean } from '../runner/statistics.js';

const THREAD_COUNTS = [1, 2, 8];

function figuresOf(program, threads, ms) {
  console.error(`Running operations: ${program} on ${threads} threads`);
  return executeForReport(heddleCommand(threads, benchPath('width', program), String(ms)));
}

/** Each operation on two threads, unless another number is asked for, and the mean of all on each number. */
function timeOperations({ small, threads }) {
  const runs = new Map((threads ? [threads] : THREAD_COUNTS).map((n) => [n, figuresOf('time.js', n, small ? 1 : 200)]));
  const shown = threads ?? 2;
  // A round trip is slow, so V8 needs longer to have seen enough of them.
  const across = NATS_SERVER === undefined ? {} : figuresOf('across.js', shown, small ? 1 : 3000);
  const callersIn = (figures) => Object.keys(Object.values(figures)[0] ?? {});
  const near = callersIn(runs.get(shown));
  const callers = [...near, ...callersIn(across)];
  const cellsOf = (costs) => callers.map((each) => (each in costs ? formatFigure(costs[each]) : ''));
  const meanOf = (figures, caller) => geometricMean(Object.values(figures).map((costs) => costs[caller]));
  const titles = (names) => names.map((name) => `From ${name}`);
  return [
    {
      heading: `Operations on ${shown} threads, in nanoseconds`,
      columns: ['Operation', ...titles(callers)],
      rows: Object.entries(runs.get(shown)).map(([name, costs]) => [name, ...cellsOf({ ...costs, ...across[name] })]),
    },
    {
      heading: 'The geometric mean of those operations, in nanoseconds',
      columns: ['Threads', ...titles(near)],
      rows: [...runs].map(([n, figures]) => [String(n), ...near.map((each) => formatFigure(meanOf(figures, each)))]),
    },
  ];
}

function timeGrowth({ runs, small, threads }) {
  const sizes = JSON.parse(readFileSync(benchPath('width/sizes.json'), 'utf8'));
  const growths = Object.entries(sizes).map(([name, fullSize]) => {
    const size = small ? 100 : fullSize;
    const command = (n) => heddleCommand(threads, benchPath('width/grow.js'), name, String(n));
    const samples = measure(name, { some: command(size), tenfold: command(10 * size) }, { runs });
    return { name, size, ms: medians(samples), MB: medians(samples, ({ kB }) => kB / 1024) };
  });
  const ratioOf = ({ some, tenfold }) => tenfold / some;
  const worst = (unit) => {
    const { name, [unit]: figures } = growths.reduce((a, b) => (ratioOf(b[unit]) > ratioOf(a[unit]) ? b : a));
    const title = `ten times as many, at worst: ${name}`;
    return { title, unit, heddle: figures.tenfold, against: 'a tenth', baseline: figures.some, goal: costAtMost(12) };
  };
  const cells = (figures, unit) => [formatFigure(figures.some, unit), formatFigure(ratioOf(figures), '×')];
  return {
    comparisons: [worst('ms'), worst('MB')],
    table: {
      heading: 'Growth',
      columns: ['Many at once', 'Number', 'Time', 'For ten times as many', 'Memory', 'For ten times as many'],
      rows: growths.map(({ name, size, ms, MB }) => [name, String(size), ...cells(ms, 'ms'), ...cells(MB, 'MB')]),
    },
  };
}

export const widthSuite = {
  workloads: ['operations', 'growth'],
  run(names, settings) {
    if (!settings.hasHeddle) return { comparisons: [] };
    const operations = names.includes('operations') ? timeOperations(settings) : [];
    const { comparisons = [], table = [] } = names.includes('growth') ? timeGrowth(settings) : {};
    return { comparisons, table: [...operations, table].flat() };
  },
};
