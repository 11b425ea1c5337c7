// A server that is called each millisecond, while a neighbour sticks, blocks, hoards or is killed.
import { within } from '../runner/goals.js';
import { peerSuite } from '../runner/peer-suite.js';
import { percentile } from '../runner/statistics.js';

const PROGRAMS = { heddle: 'heddle-hogs.ts', piscina: 'piscina-hogs.js' };
const entrantsOf = (workload, peers) =>
  Object.fromEntries(
    ['heddle', 'erlang', 'piscina', ...peers].map((peer) => [peer, { workload, program: PROGRAMS[peer] }]),
  );

const worstCall = { figureOf: ({ callMs }) => Math.max(...callMs), goals: { erlang: within(30, 'ms') } };
const p99OfCalls = { figureOf: ({ callMs }) => percentile(callMs, 99), goals: { erlang: within(1, 'ms') } };

const WORKLOADS = {
  'hog-regex': { title: 'hog-regex: worst call', entrants: entrantsOf('hog-regex', []), ...worstCall },
  'hog-exec': { title: 'hog-exec: worst call', entrants: entrantsOf('hog-exec', ['go']), ...worstCall },
  'hog-memory': { title: 'hog-memory: worst call', entrants: entrantsOf('hog-memory', ['go']), ...worstCall },
  'hog-memory-p99': { entrants: entrantsOf('hog-memory', ['go']), ...p99OfCalls },
  'hog-kill': {
    title: 'hog-kill: worst time from a kill to its Down',
    size: 10,
    smallSize: 2,
    warmUpSize: () => 0,
    entrants: entrantsOf('hog-kill', []),
    figureOf: ({ killMs }) => Math.max(...killMs),
    goals: { erlang: within(20, 'ms') },
  },
};

// The sizes are milliseconds of calls.
export const hogSuite = peerSuite('Bad neighbours', WORKLOADS, () => ({
  size: 1500,
  smallSize: 1100,
  warmUpSize: () => 600,
}));
