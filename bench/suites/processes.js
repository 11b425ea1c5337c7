// Processes, mailboxes, servers, data parallelism and fair groups.
import { MESSAGE_WORKLOADS } from '../peers/messages.js';
import { atMost, costAtMost, speedUpOf } from '../runner/goals.js';
import { peerSuite } from '../runner/peer-suite.js';
import { messageSum, sumBelow } from './answers.js';
import { SCHEDULER_WORKLOADS } from './scheduler.js';

const heddle = { program: 'heddle-processes.ts' };

/** A scheduler workload again, at the same sizes, with processes in place of tasks. Erlang's is unchanged. */
const againstErlang = (workload) => ({
  ...SCHEDULER_WORKLOADS[workload],
  entrants: { heddle, erlang: { workload } },
  goals: { erlang: speedUpOf(4) },
});

const againstPiscina = (goal) => ({ entrants: { heddle, piscina: {} }, goals: { piscina: goal } });

const MESSAGE_PLANS = {
  '100B': { size: 2e5, smallSize: 2003, goals: { postmessage: speedUpOf(5) } },
  '10kB': { size: 2e4, smallSize: 211, goals: { postmessage: speedUpOf(1) } },
  '10MB': { size: 20, smallSize: 3, warmUpSize: (n) => Math.ceil(n / 5), goals: { postmessage: speedUpOf(1) } },
};

const messageWorkloads = MESSAGE_WORKLOADS.map(({ name, kind, label, bytes }) => [
  name,
  {
    ...MESSAGE_PLANS[label],
    entrants: { heddle, postmessage: {} },
    boundBy: 'copying',
    answer: (n) => messageSum(kind, bytes, n),
  },
]);

// From Linux's sched_prio_to_weight.
const WEIGHT_OF_NICE = { '-5': 3121, 0: 1024, 5: 335 };

/** By how many percent of its due the worst-served, or best-served, group's share of the work is off. */
function worstDeviation({ groups }) {
  const allWork = groups.reduce((sum, { work }) => sum + work, 0);
  const allWeight = groups.reduce((sum, { nice }) => sum + WEIGHT_OF_NICE[nice], 0);
  const deviation = ({ work, nice }) => Math.abs(work / allWork / (WEIGHT_OF_NICE[nice] / allWeight) - 1);
  return 100 * Math.max(...groups.map(deviation));
}

const shares = {
  size: 3000, // Milliseconds.
  smallSize: 300,
  unit: '%',
  figureOf: worstDeviation,
  goals: { 'the weights': atMost(10, '%') },
};

const WORKLOADS = {
  call: {
    size: 5e5,
    smallSize: 5003,
    boundBy: 'messages',
    entrants: { heddle, go: {}, erlang: {}, async: {}, effect: {} },
    goals: { erlang: speedUpOf(4), go: speedUpOf(1.5) },
  },
  'process-spawn': againstErlang('spawn'),
  'process-skynet': againstErlang('skynet'),
  'process-ring': againstErlang('ring'),
  'process-idle': {
    ...againstErlang('idle'),
    title: 'process-idle: memory of a waiting process',
    goals: { erlang: costAtMost(1 / 4) },
  },
  'isolate-serial': {
    title: 'isolate-serial: one at a time',
    size: 2e4,
    smallSize: 503,
    answer: (n) => sumBelow(n + 1),
    boundBy: 'messages',
    ...againstPiscina(speedUpOf(2)),
  },
  'isolate-concurrent': {
    title: 'isolate-concurrent: a thousand in flight',
    size: 2e5,
    smallSize: 5003,
    answer: (n) => sumBelow(n + 1),
    boundBy: 'messages',
    ...againstPiscina(speedUpOf(10)),
  },
  'parallel-map': {
    ...SCHEDULER_WORKLOADS.fanout,
    title: 'parallel-map: Piscina is batched by hand',
    ...againstPiscina(costAtMost(1.25)),
  },
  ...Object.fromEntries(messageWorkloads),
  'call-backlog': {
    title: 'call-backlog: 100,000 other messages wait',
    size: 2e5,
    smallSize: 2003,
    entrants: { heddle, 'an empty mailbox': { ...heddle, peer: 'heddle', workload: 'call-no-backlog' } },
    // Two runs never cost exactly the same, so "the same" is taken as within a tenth.
    goals: { 'an empty mailbox': costAtMost(1.1) },
  },
  'fair-groups': { title: 'fair-groups: worst share, groups of unequal size', ...shares },
  nice: { title: 'nice: worst share at -5, 0 and 5', ...shares },
};

export const processSuite = peerSuite('Process workloads', WORKLOADS, () => ({ entrants: { heddle } }));
