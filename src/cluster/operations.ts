// Further kinds of operation between a cluster's nodes. One is sent with `peer.send`, in order with all others.
import type { Packed } from '../heap/pack.ts';
import type { Pid } from '../process/pid.ts';
import type { ClusterPeer } from './peer.ts';

/** It takes the packed value. If it throws, the connection ends. */
export type Handler = (peer: ClusterPeer, about: Pid, packed: Packed, id: number) => void;

export const handlers = new Map<string, Handler>();
export const defineOperation = (kind: string, handle: Handler): void => void handlers.set(kind, handle);
