// Times a program of ../programs, each of which exports a `run` that returns a checksum. Arguments: PROGRAM MS
import { median } from '../runner/statistics.js';

/** `callRound` calls the program's `run` once, in whatever context is being measured. */
export async function timeRounds(callRound) {
  const [program, budgetMs] = process.argv.slice(2);
  const { run } = await import(`../programs/${program}.js`);
  const result = await callRound(run);

  async function repeatFor(ms) {
    const durations = [];
    const deadline = performance.now() + ms;
    do {
      const start = performance.now();
      const checksum = await callRound(run);
      durations.push(performance.now() - start);
      if (checksum !== result) throw new Error(`${program} gave ${result}, then ${checksum}`);
    } while (performance.now() < deadline);
    return durations;
  }

  await repeatFor(budgetMs / 2); // Warm-up.
  console.log(JSON.stringify({ ms: median(await repeatFor(budgetMs / 2)), result }));
}
