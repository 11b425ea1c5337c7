// What every thread can know of this node's place in a cluster.
//
// A node's *lease* ends before its entry among the members does. So when others find the entry gone, the lease is over.
// It is never taken up again: the node joins anew, for another *term*.
import { pack, unpack } from '../heap/pack.ts';
import { load, store } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { reals, reserve } from '../platform/region.ts';

/** The time at which the lease ends. Only the pulse thread writes it. */
export const LEASE_END = reserve(4);
/** The main thread counts it up while there is no lease, and as the node leaves. */
const TERM = LEASE_END + 2;
const PACKED_NAME = LEASE_END + 3;

/** 0 while this node is cut off, or in no cluster. */
export const leaseTerm = (): number => (now() < reals[LEASE_END >> 1] ? load(TERM) : 0);
export const beginTerm = (): void => store(TERM, load(TERM) + 1);

/** The name with which it last joined a cluster. */
export const ownNodeName = (): string | undefined => unpack(load(PACKED_NAME)) as string | undefined;
/** The old name's block is not freed: another thread may be reading it. */
export const setOwnNodeName = (name: string): void => store(PACKED_NAME, pack(name));
