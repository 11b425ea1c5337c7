// What each task or message costs in shared memory on many processors. They are simulated: see test/model/scale/.
import { executeForReport, nodeCommand } from '../runner/commands.js';
import { formatFigure } from '../runner/markdown.js';
import { projectPath } from '../runner/paths.js';

const WORKLOADS = { 'scale-fan-out': 'fan-out', 'scale-tree': 'tree', 'scale-messages': 'messages' };
const FIGURES = {
  sharedWrites: 'Shared writes',
  contended: 'Contended operations',
  hottestLine: 'Writes to the hottest line',
  accesses: 'All accesses',
  speedUp: 'Speed-up',
};

/** A run gives the same figures on any machine, so one is enough. */
function simulate(processors, count, workloads) {
  console.error(`Simulating ${processors} processors`);
  const program = ['--import', projectPath('dist/register.js'), projectPath('test/model/scale/main.ts')];
  return executeForReport(nodeCommand(...program, String(processors), String(count), ...workloads));
}

export const scaleSuite = {
  workloads: Object.keys(WORKLOADS),
  run(names, { hasHeddle, small }) {
    if (!hasHeddle) return { comparisons: [] };
    const workloads = names.map((name) => WORKLOADS[name]);
    const results = (small ? [8] : [8, 32, 64]).flatMap((count) => simulate(count, small ? 512 : 8192, workloads));
    const rows = workloads
      .flatMap((workload) => results.filter(({ name }) => name === workload))
      .map((row) => [row.name, String(row.processors), ...Object.keys(FIGURES).map((key) => formatFigure(row[key]))]);
    const heading = 'Simulated processors: for each task, leaf or message of 20 µs';
    return {
      comparisons: [],
      table: { heading, columns: ['Workload', 'Processors', ...Object.values(FIGURES)], rows },
    };
  },
};
