// The soak: mixed load that checks its own results, in rounds. After each it waits for calm, and measures memory.
// It exits with 0 only if nothing hung, nothing was wrong, and memory was flat. The seed picks the work, not its timing.
//
//   npm run soak -- --seconds 1800 [--seed 1] [--rounds 30] [--only tree,http]
import assert from 'node:assert/strict';
import { subscribe } from 'node:diagnostics_channel';
import { parseArgs } from 'node:util';
import { go, isolate, self, sleep, stats } from 'heddle';
import { Dice, PLANNED, range } from './dice.ts';
import { growthOf, type Sample, sampleMemory, seriesOf } from './memory.ts';
import * as ofProcesses from './processes.ts';
import { startServices, stuck, threadDeath } from './services.ts';
import * as ofTasks from './tasks.ts';
import { startWatchdog } from './watchdog.ts';

const text = (given?: string) => ({ type: 'string', default: given }) as const;
const { values } = parseArgs({ options: { seconds: text('60'), seed: text('1'), rounds: text(), only: text() } });
const [seconds, seed] = [Number(values.seconds), Number(values.seed)];
const rounds = Number(values.rounds ?? Math.min(Math.ceil(seconds / 10), 60));
assert.ok(seconds > 0 && Number.isInteger(seed) && rounds >= 1, '--seconds, --seed and --rounds take numbers');

/** So many activities run at once. */
const WIDTH = 12;
/** With fewer rounds than this, or fewer activities, nothing is said of memory: V8 is still compiling. */
const [MIN_ROUNDS, MIN_ACTIVITIES] = [6, 30_000];
/** In bytes. A heap varies with what V8 has optimised, and the rest with the number of threads. */
const HEAP_SLACK = 2 ** 20;
const SLACKS = { 'shared memory': 2 ** 18, 'resident memory': 2 ** 27 };

const watch = startWatchdog(60_000);
subscribe('heddle:crash', ({ error }) => {
  if (error?.message !== PLANNED && error?.code !== 'HEDDLE_THREAD_DIED') throw error;
});

/** From the main program's own code, in a free task, or in a process. */
const anywhere = (activity: (dice: Dice) => Promise<void>) => (dice: Dice) => {
  const [place, own] = [dice.below(5), dice.seed()];
  const run = () => activity(new Dice(own));
  return place === 0 ? run() : place < 3 ? go(run) : isolate(run);
};

const services = await watch('starting', startServices);
const portable = Object.entries({ ...ofTasks, ...ofProcesses }).map(([name, activity]) => [name, anywhere(activity)]);
const common = { ...Object.fromEntries(portable), ...services.activities };
const rare = { stuck, threadDeath };
const activities = { ...common, ...rare };
const names = values.only?.split(',') ?? Object.keys(activities);
for (const name of names) assert.ok(name in activities, `--only takes some of ${Object.keys(activities)}, not ${name}`);
const lottery = names.flatMap((name) => Array(name in rare ? 1 : 50).fill(name));

const done = Object.fromEntries(names.map((name) => [name, 0]));
const countDone = (): number => Object.values(done).reduce((a, b) => a + b);
const dice = new Dice(seed);

/** Each activity has a turn first, so that a short run has them all. */
const untried = [...names];

async function keepBusy(own: Dice, end: number) {
  while (performance.now() < end || untried.length > 0) {
    const [name, ownSeed] = [untried.pop() ?? own.oneOf(lottery), own.seed()];
    await watch(`${name} (${ownSeed})`, async () => activities[name](new Dice(ownSeed)));
    done[name]++;
  }
}

const calm = stats();

async function awaitCalm() {
  while (stats().tasks > calm.tasks || stats().processes > calm.processes) await sleep(10);
  assert.deepEqual([stats().tasks >= 0, stats().processes > 0, self().tryReceive()], [true, true, undefined]);
}

const kilobytes = (bytes: number): number => Math.round(bytes / 1024);
const samples: Sample[] = [];

for (let round = 1; round <= rounds; round++) {
  const end = performance.now() + (1000 * seconds) / rounds;
  await Promise.all(range(WIDTH).map(() => keepBusy(new Dice(dice.seed()), end)));
  await watch('the end of the last tasks', awaitCalm);
  const { shared, heaps, resident } = await watch('measuring', sampleMemory);
  samples.push({ shared, heaps, resident });
  const memory = `shared ${kilobytes(shared)} kB, heaps ${Object.values(heaps).map(kilobytes).join(' ')} kB`;
  console.log(
    `round ${round} of ${rounds}: ${countDone()} activities, ${memory}, resident ${kilobytes(resident / 1024)} MB`,
  );
}
await watch('stopping', services.stop);
await watch('the end of every task', async () => {
  while (stats().tasks !== 0 || stats().processes !== 1) await sleep(10);
});

const { steals, migrations, preemptions, handoffs } = stats();
console.log(JSON.stringify({ node: process.version, seed, done, steals, migrations, preemptions, handoffs }));
if (rounds < MIN_ROUNDS || countDone() < MIN_ACTIVITIES) console.log('right, and too short to judge memory');
else {
  for (const [name, series] of Object.entries(seriesOf(samples))) {
    const isFlat = growthOf(series) < (SLACKS[name] ?? HEAP_SLACK);
    console.log(`${name}: ${isFlat ? 'flat' : 'GROWS'}, ${kilobytes(growthOf(series))} kB in the last third`);
    if (!isFlat) process.exitCode = 1;
  }
  console.log(process.exitCode ? 'right, but memory grows' : 'right, and flat');
}
