// The entry point of `heddle/testing`.
import { inspect } from 'node:util';
import './runtime.ts';
import { prepareForProcesses } from './guard/one-thread.ts';
import { writeWhole } from './platform/output.ts';
import { THREAD } from './platform/settings.ts';
import { checkOptions, LIMIT_RULE, type OptionRules } from './scheduler/options.ts';
import { checkBody, spawnHooks } from './scheduler/spawn.ts';
import { Run, type Script } from './testing/run.ts';
import { perform } from './testing/stage.ts';
import { MAX_CRASHES, patienceFor, Random, seedFrom, withCrashes } from './testing/strategy.ts';

export { SimulationError } from './testing/verdicts.ts';

export interface SimulateOptions {
  /** It fixes every choice. The default is 0. */
  seed?: number;
  /** Kills from one up to so many processes, at steps that the seed chooses. */
  crashes?: number;
  /** The names of the processes that may be crashed. By default they are those that have a supervisor. */
  victims?: RegExp;
  /** A run that takes more fails. The default is a million. */
  maxSteps?: number;
}

export interface ExploreOptions extends SimulateOptions {
  /** The default is 1,000. */
  runs?: number;
}

/** What a simulation adds to the error with which it fails. */
export interface SimulationFailure extends Error {
  seed: number;
  interleaving: string;
}

const SIMULATE_OPTIONS: OptionRules = {
  seed: ['a whole number from 0', (value) => Number.isSafeInteger(value) && (value as number) >= 0],
  crashes: [
    `a whole number from 0 to ${MAX_CRASHES}`,
    (value) => Number.isInteger(value) && (value as number) >= 0 && (value as number) <= MAX_CRASHES,
  ],
  victims: ['a regular expression', (value) => value instanceof RegExp],
  maxSteps: LIMIT_RULE,
};
const EXPLORE_OPTIONS: OptionRules = { ...SIMULATE_OPTIONS, runs: LIMIT_RULE };

if (THREAD === 0) prepareForProcesses();

function scriptFor(body: () => unknown, options: SimulateOptions, rules: OptionRules): Script {
  checkBody(body, "A simulation's body");
  checkOptions(options, rules);
  if (THREAD !== 0) throw new Error('A simulation runs on the main thread, so a process cannot start one');
  spawnHooks.onFirstUse?.();
  const { seed = 0, crashes, victims, maxSteps = 1_000_000 } = options;
  return { body, seed: crashes === undefined ? seed : withCrashes(seed, crashes), victims, maxSteps };
}

function define(error: Error, key: string, value: unknown, enumerable = false): void {
  Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
}

/** The error that was thrown, if it can take the seed. Its stack also gets the account, and with a `heading` its message. */
function errorOf({ failure, interleaving, reports, script }: Run, heading?: string): Error {
  const thrown = failure?.error;
  const isUsable = thrown instanceof Error && Object.isExtensible(thrown);
  const error = isUsable ? thrown : new Error(`The simulation threw ${inspect(thrown)}`, { cause: thrown });
  const options = `seed: ${script.seed}${script.victims ? `, victims: ${script.victims}` : ''}`;
  const account = `\n\n${heading ?? 'The simulation failed.'} Replay it with simulate(body, { ${options} })\n${interleaving}\n${reports.map((report) => `\n${report}`).join('')}`;
  const { stack = '', message } = error;
  const split = message !== '' && stack.includes(message) ? stack.indexOf(message) + message.length : stack.length;
  define(error, 'stack', stack.slice(0, split) + account + stack.slice(split));
  if (heading !== undefined) define(error, 'message', message + account);
  define(error, 'seed', script.seed, true);
  define(error, 'interleaving', interleaving);
  return error;
}

/** Runs `first`, and then what `after` gives, until one fails. Returns the last. A crash is reported once in all. */
async function runUntilFailure(first: Script, after: (run: Run) => Script | undefined): Promise<Run> {
  const reported = new Set<string>();
  let last!: Run;
  await perform((run) => {
    if (run === undefined) return new Run(first);
    last = run;
    if (run.failure !== undefined) return undefined;
    for (const report of run.reports) if (!reported.has(report) && reported.add(report)) writeWhole(2, report);
    const script = after(run);
    return script && new Run(script);
  });
  return last;
}

/** Runs `body` on one thread and a virtual clock. The seed fixes every choice that the scheduler makes. */
export async function simulate<R>(body: () => R, options: SimulateOptions = {}): Promise<Awaited<R>> {
  const run = await runUntilFailure(scriptFor(body, options, SIMULATE_OPTIONS), () => undefined);
  if (run.failure !== undefined) throw errorOf(run);
  return run.result as Awaited<R>;
}

/** Tries many schedules. Throws the first failure, with the `seed` that replays it. */
export async function explore(body: () => unknown, options: ExploreOptions = {}): Promise<void> {
  const script = scriptFor(body, options, EXPLORE_OPTIONS);
  const { runs = 1000, crashes = 0 } = options;
  const seeds = new Random(script.seed);
  let count = 1;
  const lengths = { sum: 0, count: 0 };
  const mean = (): number => lengths.sum / lengths.count;
  const run = await runUntilFailure(script, ({ choices }) => {
    // A run in which a task has polled for long must not make the next ones longer.
    if (count === 1 || choices < patienceFor(mean())) {
      lengths.sum += choices;
      lengths.count++;
    }
    if (count === runs) return undefined;
    count++;
    return { ...script, seed: seedFrom(seeds.bits(), mean(), crashes) };
  });
  if (run.failure !== undefined) throw errorOf(run, `Run ${count} failed.`);
}
