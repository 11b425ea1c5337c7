// Further kinds of operation between a cluster's nodes. One is sent with `peer.send`, in order with all others.
import type { Packed } from '../heap/pack.ts';
import type { Pid } from '../process/pid.ts';
import type { ClusterPeer } from './peer.ts';

/** It takes the packed value. If it throws, the connection ends. */
export type Handler = (peer: ClusterPeer, about: Pid, packed: Packed, id: number) => void;

export const handlers = new Map<string, Handler>();

/** For an operation whose value names code that this node lacks. A kind that has none ends the connection. */
export type Refuser = (peer: ClusterPeer, about: Pid, error: Error, id: number) => void;
export const refusers = new Map<string, Refuser>();

export function defineOperation(kind: string, handle: Handler, refuse?: Refuser): void {
  handlers.set(kind, handle);
  if (refuse !== undefined) refusers.set(kind, refuse);
}
