// The side of a move on which the process lives. One node decides: this one, when it sends the commit.
//
// 1. The target prepares, and the process's global names are marked as on their way. It still runs.
// 2. It is frozen, and its pid becomes a stand-in that holds.
// 3. Every connected node holds too, and the target takes the heap. Once all have answered, nothing is on its way to the
//    process or from it. Until here any failure thaws it where it was.
// 4. The commit. The others are told the new route. If the target is lost from here on, so is the process.
import { Exited, IsolationError, TimedOut } from '../errors.ts';
import { discard, duplicate, type Packed } from '../heap/pack.ts';
import { Debt } from '../nodes/debt.ts';
import { addErrand, afterLetters } from '../nodes/errands.ts';
import { leaseTerm } from '../nodes/lease.ts';
import type { Frozen, Refusal, Survey } from '../nodes/move/index.ts';
import { giveOrder, type Order } from '../nodes/move/orders.ts';
import { packForNode, Sealed } from '../nodes/sealed.ts';
import { type Route, StandIn } from '../nodes/stand-in.ts';
import { clearTimeout, now, pause, setTimeout } from '../platform/clock.ts';
import { THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { abroad, Question, type ReturnAddress } from '../process/questions.ts';
import { Signal } from '../process/signals.ts';
import { MAX_DELAY } from '../scheduler/idle.ts';
import { ASKED, BACKLOG, COMMIT, type Creditor, EXPECT, HEAP, land, PAPERS, type Papers, TOO_SOON } from './arrival.ts';
import { directory } from './directory.ts';
import { askToHold, heldIsSent, newHoldId, release } from './holds.ts';
import { ClusterPeer } from './peer.ts';
import { packValue, request } from './requests.ts';

export interface Limits {
  /** By when the other nodes must have answered. */
  deadline: number;
  /** Until when it waits for what keeps the process here to pass. */
  patience: number;
}

/** In milliseconds. */
const MAX_PAUSE = 100;

/** Throws TimedOut at the deadline. */
export function by<T>(deadline: number, work: Promise<T>, problem: string): Promise<T> {
  if (deadline - now() > MAX_DELAY) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new TimedOut(problem)), deadline - now());
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** The errors for what may keep a process here only for a while. */
export const passing = new WeakSet<object>();

/** The relays that have yet to end. A process that has moved waits for each. */
export const relays = new Set<Pid>();

/** Who is to hear that a process has ended. A pid keeps each listener to its end, so it gets only one. */
const endListeners = new WeakMap<Pid, Set<() => void>>();

function onEnd(pid: Pid, listener: () => void): () => void {
  if (!endListeners.has(pid)) {
    const listeners = new Set<() => void>();
    endListeners.set(pid, listeners);
    pid.whenEnded(() => addErrand(() => afterLetters(() => listeners.forEach((each) => void each()))));
  }
  endListeners.get(pid)?.add(listener);
  return () => endListeners.get(pid)?.delete(listener);
}

function report<R extends object>(pid: Pid, order: Order): Promise<R> {
  return new Promise((resolve, reject) => {
    if (pid.isDead) return reject(new Exited('noproc'));
    const stopListening = onEnd(pid, () => {
      stopWaiting();
      reject(new Exited(pid.readEnding().reason));
    });
    const stopWaiting = giveOrder(pid, order, (answer: R | Refusal) => {
      stopListening();
      if (!('refusal' in answer)) return resolve(answer);
      const error = new IsolationError(`Cannot move this process: ${answer.refusal}`);
      if (answer.mayPass) passing.add(error);
      reject(error);
    });
  });
}

/** A value as `Pid.post` takes it, whose content is packed for another node. Throws an IsolationError. */
function sealed(value: unknown): unknown {
  const seal = (content: unknown): Sealed => new Sealed(packForNode(content, 'move this process with its messages'));
  if (!(value instanceof Signal)) return seal(value);
  if (value.kind === 'ask') return new Signal('ask', value.from, value.id, seal(value.detail));
  discard(seal(value).packed);
  return value;
}

/** The bodies whose code each target has loaded. */
const rehearsed = new WeakMap<ClusterPeer, Set<unknown>>();

const ignore = (): void => {};

export class Departure {
  readonly #pid: Pid;
  readonly #target: ClusterPeer;
  readonly #limits: Limits;
  readonly #term = leaseTerm();
  /** The peers that have been asked to hold, and those among them that need not be asked again. */
  readonly #asked = new Set<ClusterPeer>();
  readonly #holding = new Set<ClusterPeer>();
  #holdId = 0;

  constructor(pid: Pid, target: ClusterPeer, limits: Limits) {
    this.#pid = pid;
    this.#target = target;
    this.#limits = limits;
  }

  /** The peer has only now taken this node for the process's host. */
  askAgain(peer: ClusterPeer): void {
    this.#holding.delete(peer);
  }

  async run(): Promise<void> {
    const survey = await this.#inTime(report<Survey>(this.#pid, 'survey'));
    const known = rehearsed.get(this.#target) ?? new Set();
    if (!known.has(survey.code) || survey.names.length > 0)
      await this.#inTime(request(this.#target, EXPECT, this.#pid, packValue(survey)));
    rehearsed.set(this.#target, known.add(survey.code));
    for (let wait = 1; ; wait = Math.min(2 * wait, MAX_PAUSE)) {
      try {
        return await this.#attempt(survey);
      } catch (error) {
        const limit = passing.has(error as object) ? this.#limits.patience : this.#limits.deadline;
        const mayPass = passing.has(error as object) || (error as { code?: string }).code === TOO_SOON;
        if (!mayPass || now() + wait >= limit) throw error;
      }
      await pause(wait);
    }
  }

  #inTime<T>(work: Promise<T>): Promise<T> {
    return by(this.#limits.deadline, work, 'Cannot move this process: it, or another node, has not answered in time');
  }

  async #attempt(survey: Survey): Promise<void> {
    const pid = this.#pid;
    const { names } = this.#target.node;
    const marked = await this.#inTime(names.markMove(pid, this.#target.incarnation));
    // With no limit: once the order is given, the process may freeze at any time.
    const frozen = await report<Frozen>(pid, 'freeze');
    const { ties, monitors, whole, returnAddresses } = frozen;
    const globalNames = names.namesOf(pid);
    const papers: Papers = {
      ...survey,
      names: ties.names ?? [],
      links: [...(ties.links ?? [])],
      monitors,
      globalNames,
    };
    const standIn = new StandIn(pid, this.#target as Route);
    Object.assign(standIn.process.ties, ties);
    standIn.hold(ignore);
    const held = standIn.held as unknown[];
    for (const value of pid.setRemote(true)) held.push(value);
    for (const relay of frozen.relays) {
      relays.add(relay);
      relay.whenEnded(() => relays.delete(relay));
    }
    try {
      for (const [index, value] of held.entries()) held[index] = sealed(value);
      if (names.isRegistering(pid) || globalNames.length !== marked)
        throw Object.assign(new Error('Cannot move this process: it is taking a name'), { code: TOO_SOON });
      await this.#prepare(papers, whole);
      if (!this.#target.isOpen || leaseTerm() !== this.#term) throw new Exited('noconnection');
    } catch (error) {
      this.#releaseAll(this.#target.node.incarnation);
      await land(standIn, papers, [whole, returnAddresses, []], this.#term);
      throw error;
    }
    try {
      await this.#commit(standIn, frozen);
    } catch (error) {
      // Nobody knows where the process is, so all that are tied to it must be told.
      this.#target.node.reconnect(this.#target, error as Error);
      this.#releaseAll(this.#target.incarnation);
      throw error;
    }
  }

  /** When it returns, the commit must follow at once. */
  async #prepare(papers: Papers, whole: Packed): Promise<void> {
    const [pid, target] = [this.#pid, this.#target];
    this.#holdId = newHoldId();
    // What the process has sent to others that are moving must not come after what it sends from the target.
    await new Promise<void>(afterLetters);
    await this.#inTime(heldIsSent());
    const holds = this.#askToHold();
    // The block stays, in case the process does.
    const copy = duplicate(whole);
    await this.#inTime(
      Promise.all([holds, request(target, PAPERS, pid, packValue(papers)), request(target, HEAP, pid, copy)]),
    );
    await new Promise<void>(afterLetters);
    while (this.#unasked().length > 0) {
      await this.#inTime(this.#askToHold());
      await new Promise<void>(afterLetters);
    }
  }

  #unasked(): ClusterPeer[] {
    return this.#target.node.peers.filter((peer) => !this.#holding.has(peer));
  }

  /** A node whose connection ends has told its own processes. */
  #askToHold(): Promise<unknown> {
    const asking = this.#unasked().map((peer) => {
      this.#asked.add(peer);
      this.#holding.add(peer);
      return askToHold(peer, this.#pid, this.#holdId, this.#target.incarnation).catch(ignore);
    });
    return Promise.all(asking);
  }

  #releaseAll(host: string): void {
    for (const peer of this.#asked) release(peer, this.#pid, this.#holdId, host);
    this.#asked.clear();
    this.#holding.clear();
  }

  #commit(standIn: StandIn, { whole, ties, monitors, returnAddresses }: Frozen): Promise<void> {
    const [pid, target] = [this.#pid, this.#target];
    discard(whole);
    directory.entryOf(pid).host = target.incarnation;
    target.adopt(standIn);
    const creditors = returnAddresses.map((address) => this.#creditorOf(standIn, address));
    for (const value of standIn.held?.splice(0) ?? []) {
      if (!(value instanceof Signal)) target.send(BACKLOG, pid, (value as Sealed).packed);
      else if (value.kind === 'ask') {
        creditors.push(this.#creditorOf(standIn, [value.from as number, value.id]));
        target.send(ASKED, pid, (value.detail as Sealed).packed);
      } else {
        standIn.noteTie(value);
        if (value.kind !== 'monitor' && value.kind !== 'demonitor') target.send(BACKLOG, pid, packValue(value), 1);
      }
    }
    const landing = request(target, COMMIT, pid, packValue(creditors));
    standIn.release();
    target.node.names.disown(pid);
    this.#asked.delete(target);
    this.#releaseAll(target.incarnation);
    for (const other of ties.links ?? []) other.standIn?.noteLink(pid, false);
    for (const [watched, id] of monitors) watched.signal('demonitor', pid, id);
    return landing;
  }

  /** The answer will go straight to the node that has asked. */
  #creditorOf(standIn: StandIn, [thread, id]: ReturnAddress): Creditor {
    const debt = thread === THREAD ? abroad.get(id) : undefined;
    if (debt instanceof Debt && debt.creditor instanceof ClusterPeer) {
      debt.passOn();
      return [debt.creditor.incarnation, debt.theirId];
    }
    return [this.#target.node.incarnation, standIn.expectAnswer(new Question(undefined, null, thread, id))];
  }
}
