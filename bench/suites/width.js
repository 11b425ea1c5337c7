// The cost of every public operation from each kind of caller, and how the cost of many at once grows with their number.
import { readFileSync } from 'node:fs';
import { executeForReport, heddleCommand } from '../runner/commands.js';
import { costAtMost } from '../runner/goals.js';
import { formatFigure } from '../runner/markdown.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath } from '../runner/paths.js';

function timeOperations({ small, threads }) {
  console.error('Running operations');
  const figures = executeForReport(heddleCommand(threads, benchPath('width/time.js'), small ? '1' : '200'));
  const callers = Object.keys(Object.values(figures)[0]);
  return {
    heading: 'Operations, in nanoseconds',
    columns: ['Operation', ...callers.map((caller) => `From ${caller}`)],
    rows: Object.entries(figures).map(([name, costs]) => [name, ...callers.map((each) => formatFigure(costs[each]))]),
  };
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
    const operations = names.includes('operations') ? [timeOperations(settings)] : [];
    const { comparisons = [], table = [] } = names.includes('growth') ? timeGrowth(settings) : {};
    return { comparisons, table: [...operations, table].flat() };
  },
};
