// Tasks, channels, timers and locks: the same workloads on every peer.
import { SPINNERS } from '../peers/kernels.js';
import { costAtMost, costUnder, speedUp, speedUpOf } from '../runner/goals.js';
import { FASTEST, peerSuite } from '../runner/peer-suite.js';
import { PEERS } from '../runner/peers.js';
import { percentile } from '../runner/statistics.js';
import { fanoutSum, fibonacci, pipelineCents, sumBelow, sumOfPrimesBelow, treeSum } from './answers.js';

const fourTimesGo = { goals: { go: speedUpOf(4) }, boundBy: 'messages' };
const twiceTheFastest = { goals: { [FASTEST]: speedUpOf(2) }, boundBy: 'messages' };

// The small sizes are uneven on purpose, to catch work that is dealt out wrongly.
export const SCHEDULER_WORKLOADS = {
  spawn: { size: 1e6, smallSize: 10_007, ...fourTimesGo },
  skynet: { size: 1e6, smallSize: 1e4, answer: sumBelow, ...fourTimesGo },
  pingpong: { size: 1e6, smallSize: 10_007, answer: (n) => 2 * n, ...fourTimesGo },
  ring: { size: 5e6, smallSize: 50_021, answer: (n) => (n % 503) + 1, ...fourTimesGo },
  mpmc: { size: 2e6, smallSize: 20_011, answer: sumBelow, ...twiceTheFastest },
  select: { size: 1e6, smallSize: 10_007, answer: sumBelow, ...twiceTheFastest },
  timers: { size: 1e6, smallSize: 10_007, ...twiceTheFastest },
  mutex: { size: 2e6, smallSize: 20_011, goals: { go: speedUpOf(1) }, boundBy: 'messages' },
  fib: {
    size: 42,
    smallSize: 30,
    warmUpSize: (n) => n - 8,
    answer: fibonacci,
    boundBy: 'computation',
    goals: { sequential: speedUpOf(1.7) },
  },
  fanout: {
    title: 'fanout: Piscina is batched by hand',
    size: 2e5,
    smallSize: 2003,
    answer: fanoutSum,
    boundBy: 'computation',
    goals: { piscina: costAtMost(1.25) },
  },
  latency: {
    title: `latency: p99 lateness of a 1 ms sleep beside ${SPINNERS} spinners`,
    size: 3000, // Milliseconds.
    smallSize: 300,
    unit: 'µs',
    figureOf: ({ lateUs }) => Math.max(0, percentile(lateUs, 99)),
    shortfallOf: ({ spinnersRan }) => spinnersRan < SPINNERS && `${spinnersRan} of ${SPINNERS} ran`,
    goals: { erlang: costUnder(0.5) },
  },
  idle: {
    title: 'idle: memory of a parked task',
    size: 1e6,
    smallSize: 50_021,
    unit: 'B',
    figureOf: ({ bytesPerTask }) => bytesPerTask,
    goals: { go: costAtMost(1 / 8) },
  },
  pipeline: { size: 1e6, smallSize: 10_007, answer: pipelineCents, boundBy: 'messages' },
  sieve: { size: 30_000, smallSize: 2003, answer: sumOfPrimesBelow, boundBy: 'messages' },
  tree: { size: 2e5, smallSize: 2003, answer: treeSum, boundBy: 'computation' },
};

const entrantsOf = (workload) =>
  Object.fromEntries(
    Object.entries(PEERS)
      .filter(([, peer]) => peer.runs?.includes(workload) ?? true)
      .map(([name]) => [name, {}]),
  );

export const schedulerSuite = peerSuite('Scheduler workloads', SCHEDULER_WORKLOADS, (name) => ({
  entrants: entrantsOf(name),
  goals: { go: speedUp },
}));
