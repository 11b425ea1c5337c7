// `move`, from any node: it finds the process's host, which moves each process once at a time.
import { Exited, IsolationError } from '../errors.ts';
import { consume } from '../heap/pack.ts';
import { afterLetters } from '../nodes/errands.ts';
import { now } from '../platform/clock.ts';
import type { Pid } from '../process/pid.ts';
import { isArriving } from './arrival.ts';
import { by, Departure, type Limits } from './departure.ts';
import { directory } from './directory.ts';
import { endOfHold, redirect } from './holds.ts';
import type { LocalNode } from './local-node.ts';
import { ClusterPeer, watchHooks } from './peer.ts';
import { defineRequest, packValue, request } from './requests.ts';

const MOVE = 'move';

const departures = new Map<Pid, { departure: Departure; ended: Promise<unknown> }>();

export const movesInProgress = (): Promise<unknown> =>
  Promise.all(Array.from(departures.values(), ({ ended }) => ended));

const endOfMove = (pid: Pid): Promise<unknown> | undefined => departures.get(pid)?.ended ?? endOfHold(pid);

export async function move(node: LocalNode, pid: Pid, to: string, limits: Limits): Promise<void> {
  // A pid that has just been spawned on another node gets its stand-in by letter.
  if (pid.isRemote) await new Promise<void>(afterLetters);
  for (let earlier = endOfMove(pid); earlier !== undefined; earlier = endOfMove(pid))
    await by(limits.deadline, earlier, 'Cannot move this process: an earlier move is not over');
  if (pid.isDead) throw new Exited('noproc');
  const route = pid.standIn?.route;
  if (route instanceof ClusterPeer) {
    const { deadline, patience } = limits;
    return request(route, MOVE, pid, packValue([to, deadline - now(), patience - now()]));
  }
  if (route !== undefined) throw new IsolationError('Cannot move this process: it runs in a subprocess');
  if (to === node.name) return;
  const incarnation = node.members.get(to);
  if (incarnation === undefined)
    throw Object.assign(new Exited('noconnection'), { message: `Cannot move this process: no node "${to}" is up` });
  const departure = new Departure(pid, node.peerFor(incarnation), limits);
  const moved = departure.run().finally(() => departures.delete(pid));
  departures.set(pid, { departure, ended: moved.catch(() => {}) });
  return moved;
}

defineRequest(MOVE, ({ node }, pid, packed) => {
  const [to, timeLeft, patienceLeft] = consume(packed) as [string, number, number];
  return move(node, pid, to, { deadline: now() + timeLeft, patience: now() + patienceLeft });
});

watchHooks.onWatch = (peer, pid) => {
  if (directory.entryOf(pid).host === undefined) return departures.get(pid)?.departure.askAgain(peer);
  peer.misled.add(pid);
  if (!isArriving(pid) && !pid.isDead) redirect(peer, pid).catch(() => {});
};
