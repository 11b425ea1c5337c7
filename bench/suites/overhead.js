// What compiling costs ordinary synchronous code, outside tasks and inside one. Plain Node gives the right answers.
import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { heddleCommand, nodeCommand } from '../runner/commands.js';
import { costAtMost } from '../runner/goals.js';
import { formatFigure } from '../runner/markdown.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath } from '../runner/paths.js';
import { geometricMean } from '../runner/statistics.js';

const PROGRAMS = readdirSync(benchPath('programs'))
  .filter((file) => file.endsWith('.js'))
  .map((file) => basename(file, '.js'));

function timeProgram(program, { hasHeddle, runs, small, threads }) {
  const driver = (name) => [benchPath('drivers', name), program, small ? '100' : '2000'];
  const env = { HEDDLE_COMPILE: 'acorn,marked' };
  const commands = {
    node: nodeCommand(...driver('outside-task.js')),
    ...(hasHeddle && {
      outside: { ...heddleCommand(threads, ...driver('outside-task.js')), env },
      inside: { ...heddleCommand(1, ...driver('inside-task.js')), env },
    }),
  };
  return medians(measure(program, commands, { runs }));
}

function row(title, times) {
  const cells = (ms) => [formatFigure(ms, 'ms'), ms && times.node ? (ms / times.node).toFixed(3) : ''];
  return [title, formatFigure(times.node, 'ms'), ...cells(times.outside), ...cells(times.inside)];
}

export const overheadSuite = {
  workloads: PROGRAMS,
  run(programs, settings) {
    const times = programs.map((program) => timeProgram(program, settings));
    // The ratio of two geometric means is the geometric mean of the ratios.
    const means = Object.fromEntries(
      Object.keys(times[0]).map((mode) => [mode, geometricMean(times.map((time) => time[mode]))]),
    );
    const comparison = (title, heddle, goal) => ({
      title: `${title}: mean of ${programs.length} of ${PROGRAMS.length} programs`,
      unit: 'ms',
      heddle,
      against: 'node',
      baseline: means.node,
      goal,
    });
    return {
      comparisons: [
        comparison('inside a task', means.inside, costAtMost(1.15)),
        comparison('outside tasks', means.outside, costAtMost(1.03)),
      ],
      table: {
        heading: 'Synchronous code, a round after warm-up',
        columns: ['Program', 'node', 'Outside tasks', 'Ratio', 'Inside a task', 'Ratio'],
        rows: [...programs.map((program, i) => row(program, times[i])), row('geometric mean', means)],
      },
    };
  },
};
