// How many schedules `explore` tries in a second, from a cold start.
import { heddleCommand } from '../runner/commands.js';
import { rateAtLeast } from '../runner/goals.js';
import { measure, medians } from '../runner/measure.js';
import { benchPath } from '../runner/paths.js';

export const simulationSuite = {
  workloads: ['explore'],
  run(_names, { hasHeddle, runs, small, threads }) {
    const comparisons = (hasHeddle ? (small ? [100] : [1000, 20_000]) : []).map((count) => {
      const commands = { heddle: heddleCommand(threads, benchPath('drivers/schedules.js'), String(count)) };
      const { heddle } = medians(measure('explore', commands, { runs, expected: count }), ({ rate }) => rate);
      const title = `explore, ${count} schedules`;
      return { title, unit: '/s', heddle, against: 'the goal', baseline: 5000, goal: rateAtLeast(1) };
    });
    return { comparisons };
  },
};
