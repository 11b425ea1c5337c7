// Three nodes on loopback, beside distributed Erlang and plain NATS requests.
import { NATS_SERVER } from '../peers/cluster/nodes.js';
import { costAtMost, speedUp, speedUpOf, within } from '../runner/goals.js';
import { peerSuite } from '../runner/peer-suite.js';

const heddle = { program: 'cluster/heddle.ts' };
const all = { heddle, distributed: {}, nats: {} };

const WORKLOADS = {
  'cluster-send': {
    size: 2e6,
    smallSize: 20_000,
    entrants: { heddle, distributed: {} },
    goals: { distributed: speedUpOf(2) },
  },
  'cluster-calls': { size: 3e5, smallSize: 3000, entrants: all, goals: { nats: speedUpOf(2), distributed: speedUp } },
  'cluster-call': {
    size: 2e4,
    smallSize: 200,
    entrants: all,
    goals: { nats: costAtMost(1.25), distributed: speedUp },
  },
  // The longest that a caller waits while a server with 1 MB of state goes from node to node under load.
  'cluster-move': {
    size: 21,
    smallSize: 3,
    warmUpSize: (n) => n,
    entrants: { heddle },
    goals: { '': within(50, 'ms') },
  },
  'cluster-death': { size: 1, smallSize: 1, entrants: { heddle }, goals: { '': within(3000, 'ms') } },
};

const suite = peerSuite('Cluster', WORKLOADS, () => ({ warmUpSize: (n) => Math.ceil(n / 2) }));

export const clusterSuite = {
  ...suite,
  run(names, settings) {
    if (NATS_SERVER !== undefined) return suite.run(names, settings);
    console.error('Skipping the cluster, because NATS is missing. To get it: apt-get install nats-server');
    return { comparisons: [] };
  },
};
