// Runs contestants in turn, checks their results, and keeps their samples.
import { executeForReport } from './commands.js';
import { median } from './statistics.js';

/**
 * Gives a Map from each key of `commands` to its samples. Runs are interleaved, so that a slow spell of the machine
 * falls on all alike. Without `expected`, all must agree with the first. One that fails or gives a wrong result is
 * reported, makes the benchmark exit with 1, and keeps no samples.
 */
export function measure(workload, commands, { runs, expected, sample = executeForReport }) {
  console.error(`Running ${workload}`);
  const samples = new Map(Object.keys(commands).map((name) => [name, []]));
  const remaining = new Map(Object.entries(commands));
  let answer = expected;
  for (let run = 0; run < runs; run++) {
    for (const [name, command] of remaining) {
      try {
        const report = sample(command);
        answer ??= report.result;
        if (report.result !== answer) throw new Error(`the result is ${report.result}, but should be ${answer}`);
        samples.get(name).push(report);
      } catch (error) {
        console.error(`${workload} failed on ${name}: ${error.message}`);
        process.exitCode = 1;
        samples.set(name, []);
        remaining.delete(name);
      }
    }
  }
  return samples;
}

/** The median figure of each contestant: NaN for one that failed, and no key for one that did not run. */
export function medians(samples, figureOf = (sample) => sample.ms) {
  return Object.fromEntries([...samples].map(([name, reports]) => [name, median(reports.map(figureOf))]));
}
