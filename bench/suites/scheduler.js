// Tasks, channels, timers and locks: the same workloads on every peer.
import { SPINNERS } from '../peers/kernels.js';
import { costAtMost, costUnder, speedUp, speedUpOf } from '../runner/goals.js';
import { formatFigure } from '../runner/markdown.js';
import { measure, medians } from '../runner/measure.js';
import { PEERS } from '../runner/peers.js';
import { percentile } from '../runner/statistics.js';
import { fanoutSum, fibonacci, pipelineCents, sumBelow, sumOfPrimesBelow, treeSum } from './answers.js';

const FASTEST = 'fastest peer';

const DEFAULTS = { unit: 'ms', against: 'go', goal: speedUp, answer: (n) => n, warmUpSize: (n) => Math.floor(n / 10) };
const fourTimesGo = { goal: speedUpOf(4) };
const twiceTheFastest = { against: FASTEST, goal: speedUpOf(2) };

// The small sizes are uneven on purpose, to catch work that is dealt out wrongly.
const WORKLOADS = {
  spawn: { size: 1e6, smallSize: 10_007, ...fourTimesGo },
  skynet: { size: 1e6, smallSize: 1e4, answer: sumBelow, ...fourTimesGo },
  pingpong: { size: 1e6, smallSize: 10_007, answer: (n) => 2 * n, ...fourTimesGo },
  ring: { size: 5e6, smallSize: 50_021, answer: (n) => (n % 503) + 1, ...fourTimesGo },
  mpmc: { size: 2e6, smallSize: 20_011, answer: sumBelow, ...twiceTheFastest },
  select: { size: 1e6, smallSize: 10_007, answer: sumBelow, ...twiceTheFastest },
  timers: { size: 1e6, smallSize: 10_007, ...twiceTheFastest },
  mutex: { size: 2e6, smallSize: 20_011, goal: speedUpOf(1) },
  fib: {
    size: 42,
    smallSize: 30,
    warmUpSize: (n) => n - 8,
    answer: fibonacci,
    against: 'sequential',
    goal: speedUpOf(1.7),
  },
  fanout: { size: 2e5, smallSize: 2003, answer: fanoutSum, against: 'piscina', goal: costAtMost(1.25) },
  latency: {
    title: `latency: p99 lateness of a 1 ms sleep beside ${SPINNERS} spinners`,
    size: 3000, // Milliseconds.
    smallSize: 300,
    unit: 'µs',
    figureOf: ({ lateUs }) => Math.max(0, percentile(lateUs, 99)),
    shortfallOf: ({ spinnersRan }) => spinnersRan < SPINNERS && `${spinnersRan} of ${SPINNERS} ran`,
    against: 'erlang',
    goal: costUnder(0.5),
  },
  idle: {
    title: 'idle: memory of a parked task',
    size: 1e6,
    smallSize: 50_021,
    unit: 'B',
    figureOf: ({ bytesPerTask }) => bytesPerTask,
    goal: costAtMost(1 / 8),
  },
  pipeline: { size: 1e6, smallSize: 10_007, answer: pipelineCents },
  sieve: { size: 30_000, smallSize: 2003, answer: sumOfPrimesBelow },
  tree: { size: 2e5, smallSize: 2003, answer: treeSum },
};

function fastestPeer(figures) {
  const rivals = Object.keys(figures).filter((name) => name !== 'heddle' && !Number.isNaN(figures[name]));
  return rivals.sort((a, b) => figures[a] - figures[b])[0];
}

function runWorkload(name, { peers, runs, small, threads }) {
  const workload = { title: name, ...DEFAULTS, ...WORKLOADS[name] };
  const { title, unit, goal } = workload;
  const size = small ? workload.smallSize : workload.size;
  const args = [name, String(workload.warmUpSize(size)), String(size)];
  const entrants = peers.filter((peer) => peer.runs?.includes(name) ?? true);
  const commands = Object.fromEntries(entrants.map((peer) => [peer.name, peer.command(args, threads)]));

  const samples = measure(name, commands, { runs, expected: workload.answer(size) });
  const figures = medians(samples, workload.figureOf);
  const shortfallOf = (peer) =>
    samples
      .get(peer)
      ?.map((sample) => workload.shortfallOf?.(sample))
      .find(Boolean);
  const cell = (peer) => formatFigure(figures[peer], unit) + (shortfallOf(peer) ? ` (${shortfallOf(peer)})` : '');
  const rival = workload.against === FASTEST ? fastestPeer(figures) : workload.against;
  return {
    row: [name, size.toLocaleString('en'), ...peers.map((peer) => cell(peer.name))],
    comparison: {
      title,
      unit,
      goal,
      heddle: figures.heddle,
      against: PEERS[rival]?.title ?? FASTEST,
      baseline: figures[rival],
      shortfall: shortfallOf('heddle'),
    },
  };
}

export const schedulerSuite = {
  workloads: Object.keys(WORKLOADS),
  run(names, settings) {
    const results = names.map((name) => runWorkload(name, settings));
    return {
      comparisons: results.map(({ comparison }) => comparison),
      table: {
        heading: 'Scheduler workloads',
        columns: ['Workload', 'Size', ...settings.peers.map((peer) => peer.title)],
        rows: results.map(({ row }) => row),
      },
    };
  },
};
