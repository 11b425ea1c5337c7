// The target's side of a move. A process that is *arriving* runs only once its last node has committed the move.
import { Code } from '../code/code.ts';
import { flattenMessage } from '../heap/copy.ts';
import { consume, discard, type Packed } from '../heap/pack.ts';
import { afterLetters } from '../nodes/errands.ts';
import { expect } from '../nodes/frames.ts';
import { leaseTerm } from '../nodes/lease.ts';
import type { Frozen, Landing, Survey } from '../nodes/move/index.ts';
import { discardSealed, Sealed } from '../nodes/sealed.ts';
import type { StandIn } from '../nodes/stand-in.ts';
import { THREAD } from '../platform/settings.ts';
import { announceLosses } from '../process/losses.ts';
import { register, registered } from '../process/names.ts';
import { isExitReason, Pid } from '../process/pid.ts';
import { endingFor } from '../process/process.ts';
import type { ReturnAddress } from '../process/questions.ts';
import { Signal } from '../process/signals.ts';
import { newBody, offerBody } from '../process/spawn.ts';
import { newTies } from '../process/ties.ts';
import { Context } from '../scheduler/context.ts';
import { isServed } from '../scheduler/placement.ts';
import { usual } from '../scheduler/run-queues.ts';
import { STARTED } from '../scheduler/task.ts';
import { DIRTY_CPU, DIRTY_IO, PRIVATE, PROCESSES } from '../threads/roles.ts';
import { type Incarnation, isIncarnation } from './broker.ts';
import { directory } from './directory.ts';
import { endOfHold } from './holds.ts';
import { defineOperation } from './operations.ts';
import type { ClusterPeer } from './peer.ts';
import { defineRequest } from './requests.ts';
import { expectData, HEAP_TAGS, isSignal, vet } from './vetting.ts';

// In the order in which they come.
/** Before the process stops. */
export const EXPECT = 'expect';
export const PAPERS = 'papers';
export const HEAP = 'heap';
/** A message or a signal that was sent to it after it stopped. */
export const BACKLOG = 'backlog';
/** A question among those. */
export const ASKED = 'asked';
export const COMMIT = 'commit';

/** What a node must know of a process without reading its heap. */
export interface Papers extends Survey {
  links: Pid[];
  monitors: Frozen['monitors'];
  globalNames: string[];
}

/** The node whose process has asked a question, and its id there. */
export type Creditor = [node: Incarnation, id: number];

/** The code of an error for which the move is tried again. */
export const TOO_SOON = 'HEDDLE_TOO_SOON';

interface Arrival {
  peer: ClusterPeer;
  papers: Papers;
  whole: Packed;
  backlog: unknown[];
  /** In which this node took on the process's names. It may be over by the commit. */
  term: number;
}

const arrivals = new Map<Pid, Arrival>();

export const isArriving = (pid: Pid): boolean => arrivals.has(pid);

function launch(pid: Pid, code: Code | null, wantedLane: number, landing: Landing): void {
  const lane =
    ([DIRTY_CPU, DIRTY_IO, PRIVATE] as const).find((each) => each === wantedLane && isServed(each)) ?? PROCESSES;
  const body = newBody(code, lane, false);
  body.flags |= STARTED;
  body.setContext(new Context(pid, usual));
  offerBody(body, lane, undefined, flattenMessage(landing, 'move this process'));
}

/**
 * Starts a frozen process whose pid is a stand-in that holds. It gets the backlog, then what is held, and then what is
 * sent from now on. Takes the packed value.
 */
export async function land(
  standIn: StandIn,
  { code, lane, links, monitors, names, globalNames }: Papers,
  [whole, returnAddresses, backlog]: [Packed, ReturnAddress[], unknown[]],
  term: number,
): Promise<void> {
  const { pid } = standIn;
  pid.setRemote(false);
  await new Promise<void>(afterLetters);
  const { watchers } = standIn.process.ties;
  const mail = [...backlog, ...standIn.retire()];
  // Each node keeps the ties of its own processes to those of others.
  const linked = new Set(links);
  for (const signal of mail) if (signal instanceof Signal && signal.kind === 'link') linked.add(signal.from as Pid);
  for (const other of linked) {
    other.standIn?.noteLink(pid, true);
    if (other.isDead) mail.push(new Signal('linked-exit', other, 0, other.readEnding().reason));
  }
  for (const [target, id] of monitors)
    if (!target.signal('monitor', pid, id)) mail.push(new Signal('down', target, id, target.readEnding().reason));
  for (const name of names) if (registered(name) === undefined) register({ pid, ties: newTies() }, name);
  if (globalNames.length > 0) mail.unshift(new Signal('fence', THREAD, term, undefined));
  try {
    launch(pid, code, lane, [whole, returnAddresses, watchers, mail]);
  } catch (error) {
    // Shared memory is full.
    discard(whole);
    mail.forEach(discardSealed);
    announceLosses(new Map([[pid, endingFor(error as Error)]]));
    throw error;
  }
}

function checkWelcome({ node }: ClusterPeer, pid: Pid, names: string[]): void {
  const taken = names.find((name) => ![undefined, pid].includes(registered(name) as Pid | undefined));
  const problem = node.isLeaving ? 'is leaving' : taken && `has another process named ${JSON.stringify(taken)}`;
  if (problem) throw new Error(`Cannot move this process: the node "${node.name}" ${problem}`);
}

// A rehearsal starts a worker and has it load the code, which would else be part of the pause.
defineRequest(EXPECT, (peer, pid, packed) => {
  const { code, names } = consume(packed) as Survey;
  expect(code instanceof Code, 'a process with no code');
  checkWelcome(peer, pid, names);
  const rehearsal = new Pid(THREAD, undefined);
  launch(rehearsal, code, PROCESSES, [0, [], undefined, []]);
  return new Promise<void>((resolve) => rehearsal.whenEnded(resolve));
});

defineRequest(PAPERS, (peer, pid, packed) => {
  const papers = consume(packed) as Papers;
  const { links, monitors, names, globalNames } = papers;
  const pids = [...links, ...monitors.map(([target]) => target)];
  const areNames = [...names, ...globalNames].every((name) => typeof name === 'string');
  expect(
    papers.code instanceof Code && areNames && pids.every((each) => each instanceof Pid),
    'papers that cannot be read',
  );
  checkWelcome(peer, pid, names);
  const hold = pid.standIn?.route === peer && !arrivals.has(pid) ? endOfHold(pid) : undefined;
  if (hold === undefined) throw Object.assign(new Error('The last move is not over'), { code: TOO_SOON });
  const arrival: Arrival = { peer, papers, whole: 0, backlog: [], term: leaseTerm() };
  arrivals.set(pid, arrival);
  peer.node.names.adopt(pid, globalNames);
  pid.standIn?.hold(() => {
    const hasLanded = !pid.isRemote;
    arrivals.delete(pid);
    if (hasLanded) return;
    peer.node.names.disown(pid);
    discard(arrival.whole);
    arrival.backlog.forEach(discardSealed);
  });
});

function arrivalFrom(peer: ClusterPeer, pid: Pid, packed: Packed): Arrival | undefined {
  const arrival = arrivals.get(pid);
  if (arrival?.peer === peer && pid.isRemote) return arrival;
  discard(packed);
  return undefined;
}

defineRequest(
  HEAP,
  (peer, pid, packed) => {
    const arrival = arrivalFrom(peer, pid, packed);
    if (arrival === undefined) return;
    discard(arrival.whole);
    arrival.whole = packed;
  },
  true,
);

const isNewsOfEnd = (value: unknown): boolean =>
  value instanceof Signal &&
  ['down', 'linked-exit'].includes(value.kind) &&
  value.from instanceof Pid &&
  isExitReason(value.detail);

// The id is 1 for a signal, which this thread must read.
defineOperation(BACKLOG, (peer, pid, packed, id) => {
  if (id === 0) vet('message', packed);
  else expectData(packed, HEAP_TAGS);
  const arrival = arrivalFrom(peer, pid, packed);
  if (arrival === undefined) return;
  const value = id === 0 ? new Sealed(packed) : consume(packed);
  expect(id === 0 || isSignal(value) || isNewsOfEnd(value), 'a signal that cannot be read');
  arrival.backlog.push(value);
});

defineOperation(ASKED, (peer, pid, packed) => {
  vet('question', packed);
  arrivalFrom(peer, pid, packed)?.backlog.push(new Signal('ask', THREAD, 0, new Sealed(packed)));
});

// There is a creditor for each question in the heap, and then for each in the backlog.
defineRequest(COMMIT, (peer, pid, packed) => {
  const arrival = arrivalFrom(peer, pid, 0);
  const creditors = consume(packed) as Creditor[];
  expect(arrival?.whole && creditors.every(([node]) => isIncarnation(node)), 'a move that it has not prepared');
  const { node } = peer;
  const standIn = pid.standIn as StandIn;
  const returnAddresses = creditors.map(([creditor, id]): ReturnAddress => {
    if (creditor === node.incarnation) return standIn.takeQuestion(id)?.returnAddress ?? [THREAD, 0];
    return [THREAD, node.peerFor(creditor).owe(pid, id).id];
  });
  const { papers, whole, backlog } = arrival;
  for (const asked of backlog.toReversed())
    if (asked instanceof Signal && asked.kind === 'ask') [asked.from, asked.id] = returnAddresses.pop() ?? [THREAD, 0];
  peer.disown(standIn);
  directory.entryOf(pid).host = undefined;
  peer.reportEndOf(pid);
  return land(standIn, papers, [whole, returnAddresses, backlog], arrival.term);
});
