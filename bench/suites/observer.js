// How soon the observer answers its page, in a program with a million processes.
import { heddleCommand, nodeCommand } from '../runner/commands.js';
import { within } from '../runner/goals.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath } from '../runner/paths.js';

export const observerSuite = {
  workloads: ['observer-million'],
  run([workload], { hasHeddle, runs, small, threads }) {
    if (!hasHeddle) return { comparisons: [] };
    const count = small ? 10_000 : 1_000_000;
    const { file, args } = heddleCommand(threads, benchPath('drivers/many-processes.js'), String(count));
    const commands = { heddle: nodeCommand(benchPath('drivers/ask-observer.js'), file, ...args) };
    const { heddle } = medians(measure(workload, commands, { runs, expected: count }));
    const title = `${workload}: the slowest answer, with ${count} processes`;
    return { comparisons: [{ title, unit: 'ms', heddle, against: '', baseline: undefined, goal: within(1000, 'ms') }] };
  },
};
