// How a node changes its route to a process without letting one message overtake another.
//
// The node at the end of the old route has it *hold* what is sent. The answer to that comes behind all that was sent
// before, and shows that all has arrived which the process had sent. Only then is the node told the new route.
import { consume } from '../heap/pack.ts';
import { afterLetters } from '../nodes/errands.ts';
import { expect } from '../nodes/frames.ts';
import type { StandIn } from '../nodes/stand-in.ts';
import type { Pid } from '../process/pid.ts';
import { type Incarnation, isIncarnation } from './broker.ts';
import { directory } from './directory.ts';
import { defineOperation } from './operations.ts';
import { ClusterPeer, WATCH } from './peer.ts';
import { defineRequest, packValue, request } from './requests.ts';
import { expectData } from './vetting.ts';

const HOLD = 'hold';
const RELEASE = 'release';
const FLUSH = 'flush';

interface Hold {
  /** A later hold takes the place of an earlier one, whose release then counts for nothing. */
  id: number;
  /** The connection on which the process may already be sending. If that ends meanwhile, there may be a gap. */
  next: ClusterPeer | undefined;
  ended: Promise<void>;
}

/** Those that other nodes have asked for. */
const holds = new Map<StandIn, Hold>();
let lastId = 0;

export const newHoldId = (): number => ++lastId;

export const askToHold = (peer: ClusterPeer, pid: Pid, id: number, target?: Incarnation): Promise<void> =>
  request(peer, HOLD, pid, packValue([id, target]));

/** `host` is where the process is now, which may be where it was. */
export function release(peer: ClusterPeer, pid: Pid, id: number, host: Incarnation): void {
  peer.misled.delete(pid);
  peer.send(RELEASE, pid, packValue(host), id);
}

/** Ends when all that is held now has been sent on. */
export const heldIsSent = (): Promise<unknown> => Promise.all(Array.from(holds.values(), ({ ended }) => ended));

export const endOfHold = ({ standIn }: Pid): Promise<void> | undefined => holds.get(standIn as StandIn)?.ended;

function hold(standIn: StandIn, id: number, next: ClusterPeer | undefined): void {
  const ended =
    holds.get(standIn)?.ended ??
    new Promise<void>((resolve) =>
      standIn.hold(() => {
        holds.delete(standIn);
        resolve();
      }),
    );
  holds.set(standIn, { id, next, ended });
}

// A node whose route is another has yet to hear of an earlier move. It will ask the new host, and be redirected.
defineRequest(HOLD, (peer, { standIn }, packed) => {
  const [id, target] = consume(packed) as [number, Incarnation | undefined];
  const isOther = target !== undefined && isIncarnation(target) && target !== peer.node.incarnation;
  if (standIn?.route === peer) hold(standIn, id, isOther ? peer.node.peerFor(target) : undefined);
});

defineOperation(RELEASE, (peer, pid, packed, id) => {
  expectData(packed);
  const host = consume(packed) as Incarnation;
  expect(typeof host === 'string' && isIncarnation(host), 'a host with no name');
  const { standIn } = pid;
  const held = holds.get(standIn as StandIn);
  if (standIn?.route !== peer || held?.id !== id) return;
  if (host !== peer.incarnation) {
    const next = held.next?.incarnation === host ? held.next : peer.node.peerFor(host);
    directory.entryOf(pid).host = host;
    peer.disown(standIn);
    next.adopt(standIn);
    next.send(WATCH, pid);
  }
  try {
    standIn.release();
  } catch (error) {
    // Shared memory is full, and the rest of what was held is lost.
    peer.node.reconnect(standIn.route as ClusterPeer, error as Error);
  }
});

defineRequest(FLUSH, () => {});

/** For a node that takes this one for the host of a process which has gone. What it has sent meanwhile is passed on. */
export async function redirect(peer: ClusterPeer, pid: Pid): Promise<void> {
  const id = newHoldId();
  await askToHold(peer, pid, id);
  await new Promise<void>(afterLetters);
  for (let flushed: unknown; pid.standIn !== null && (flushed !== pid.standIn.route || endOfHold(pid)); ) {
    await endOfHold(pid);
    flushed = pid.standIn?.route;
    if (flushed instanceof ClusterPeer) await request(flushed, FLUSH, pid);
  }
  // The end of a process is told to whoever is still misled.
  if (!pid.isDead) release(peer, pid, id, directory.entryOf(pid).host ?? peer.node.incarnation);
}
