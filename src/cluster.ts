// The entry point of `heddle/cluster`. Workers need not load it, so nothing in `cluster/` may reserve memory, or define
// a kind of letter, record or shape.
import './runtime.ts';

export { type Cluster, type ClusterEvents, joinCluster } from './cluster/cluster.ts';
export type { Drained } from './cluster/drain.ts';
export type { ClusterOptions } from './cluster/options.ts';
export type { ClusterNode } from './process/types.ts';
