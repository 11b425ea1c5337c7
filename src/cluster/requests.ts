// Operations that have an answer. The request keeps its place among all others on the connection.
import { Exited } from '../errors.ts';
import { consume, type Packed } from '../heap/pack.ts';
import { Malformed } from '../nodes/frames.ts';
import { packForNode } from '../nodes/sealed.ts';
import type { Pid } from '../process/pid.ts';
import { defineOperation, type Handler, type Refuser } from './operations.ts';
import type { ClusterPeer } from './peer.ts';
import { expectData } from './vetting.ts';

const ANSWER = 'answer';

type Outcome = [hasFailed: boolean, value: unknown];

/** By id, those that have no answer yet. */
const awaited = new Map<number, { peer: ClusterPeer; settle(outcome: Outcome): void }>();
let lastId = 0;

export const packValue = (value: unknown): Packed => packForNode(value, 'send this to another node');

/** Takes the packed value. Throws the other node's error, or Exited if the connection ends first. */
export function request<A = void>(peer: ClusterPeer, kind: string, about: Pid, packed: Packed = 0): Promise<A> {
  const id = ++lastId;
  return new Promise((resolve, reject) => {
    const fail = (): void => end([true, new Exited('noconnection')]);
    function end([hasFailed, value]: Outcome): void {
      awaited.delete(id);
      peer.closeListeners.delete(fail);
      if (hasFailed) reject(value);
      else resolve(value as A);
    }
    awaited.set(id, { peer, settle: end });
    peer.closeListeners.add(fail);
    peer.send(kind, about, packed, id);
    if (!peer.isOpen) fail();
  });
}

/** `answer` takes the packed value, and runs at once. The value is data, unless `isHeap`. */
export function defineRequest(
  kind: string,
  answer: (peer: ClusterPeer, about: Pid, packed: Packed) => unknown,
  isHeap = false,
): void {
  const refuse: Refuser = (peer, about, error, id) => {
    if (error instanceof Malformed) peer.node.reconnect(peer, error);
    else peer.send(ANSWER, about, packValue([true, error]), id);
  };
  const handle: Handler = async (peer, about, packed, id) => {
    try {
      if (!isHeap) expectData(packed);
      peer.send(ANSWER, about, packValue([false, await answer(peer, about, packed)]), id);
    } catch (error) {
      refuse(peer, about, error as Error, id);
    }
  };
  defineOperation(kind, handle, refuse);
}

function settle(peer: ClusterPeer, id: number, outcome: Outcome): void {
  if (awaited.get(id)?.peer === peer) awaited.get(id)?.settle(outcome);
}

defineOperation(
  ANSWER,
  (peer, _about, packed, id) => {
    expectData(packed);
    settle(peer, id, consume(packed) as Outcome);
  },
  (peer, _about, error, id) => settle(peer, id, [true, error]),
);
