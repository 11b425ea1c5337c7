// The pid of another node's process. It is joined, linked and monitored here, as any other is, and ends when word of
// the process's end comes, or the connection is lost.
//
// All that is sent to it goes by letter to the main thread, whose inbox keeps the order of all senders.
// A process that moves turns its pid into such a one, and the stand-in on its next node into an ordinary pid.

import { IsolationError } from '../errors.ts';
import { discard, type Packed, unpack } from '../heap/pack.ts';
import { objectOf, release, retain } from '../heap/records.ts';
import { allocate, free } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { ENDING, Pid, REMOTE, remoteHooks } from '../process/pid.ts';
import { type Ending, refuse } from '../process/process.ts';
import { Question, refuseQuestion } from '../process/questions.ts';
import { releaseResources } from '../process/resources.ts';
import { Signal } from '../process/signals.ts';
import { breakTies, handleTieSignal, newTies, type Tied } from '../process/ties.ts';
import { definePrimitive } from '../sync/primitive.ts';
import { defineMessage } from '../threads/inbox.ts';
import { addToBacklog, checkRoom, takeFromBacklog, weightOf } from './backlog.ts';
import { addErrand } from './errands.ts';
import { copyOut, endStreak, messageAt, nextAfter, outboxHooks, postOnSheet, recordAt, weightAt } from './outbox.ts';
import { discardSealed, packForNode, Sealed, toPassOn } from './sealed.ts';

const SEND = 'send this message';

declare module '../process/pid.ts' {
  interface Pid {
    /** On the main thread, while it is remote and its process lives. */
    standIn: StandIn | null;
  }
}

// Most pids never have one, and need no room for it.
Pid.prototype.standIn = null;

/** A pid that begins as another node's. */
export class RemotePid extends Pid {
  override mode = REMOTE;
}

/** A block of two words. */
function returnAddressOf({ from, id }: Signal): number {
  const block = allocate(2);
  words[block] = from as number;
  words[block + 1] = id;
  return block;
}

remoteHooks.postAbroad = (pid, value) => {
  const signal = value instanceof Signal ? value : undefined;
  const content = signal?.kind === 'ask' ? signal.detail : value;
  const address = pid.toRecord();
  if (signal === undefined && !(value instanceof Sealed)) checkRoom(address);
  const packed = packForNode(content, SEND);
  const weight = signal === undefined ? weightOf(packed) : 0;
  if (signal !== undefined) endStreak();
  const asker = signal?.kind === 'ask' ? returnAddressOf(signal) : 0;
  const post = signal === undefined ? postMessage : asker === 0 ? postSignal : postQuestion;
  // Under the lock, so that no letter is posted once the process has come here.
  pid.enter();
  const isPosted = pid.isRemoteAndAlive;
  if (isPosted && !(signal === undefined && postOnSheet(address, packed)))
    post(0, retain(address), packed, asker || weight);
  pid.leave();
  if (isPosted && weight > 0) addToBacklog(pid, weight);
  if (isPosted) return true;
  if (asker !== 0) free(asker);
  if (!(content instanceof Sealed)) discard(packed);
  return !pid.isDead && pid.postAbroad(value);
};

remoteHooks.onBodyCancelled = (pid, reason) => {
  try {
    pid.signal('cancel', THREAD, 0, reason);
  } catch (error) {
    if (!(error instanceof IsolationError)) throw error;
    // The process must end, whatever becomes of the reason.
    pid.signal('cancel', THREAD, 0, error);
  }
};

definePrimitive(RemotePid, undefined, ENDING);

/** The way to a stand-in's process. Each method takes the packed value. */
export interface Route {
  sendMessage(to: RemotePid, message: Packed): void;
  /** See `Run.add`. */
  addToRun(to: RemotePid, message: Packed): boolean;
  /** It takes the message's weight from the pid's backlog, once its connection has room. */
  noteSent(to: RemotePid, weight: number): void;
  sendSignal(to: RemotePid, signal: Signal, packed: Packed): void;
  sendQuestion(to: RemotePid, id: number, message: Packed): void;
}

/** An id is never used again, so an answer finds its question whichever node it comes from. */
let lastQuestionId = 0;

/** By address, the pids that have a stand-in. */
const living = new Map<number, RemotePid>();
const pidAt = (address: number): RemotePid => living.get(address) ?? (objectOf(address) as RemotePid);

/** The main thread's side of a RemotePid. */
export class StandIn {
  readonly pid: RemotePid;
  route: Route;
  /** The ties of this node's processes to it. */
  readonly process: Tied;
  /** While its process moves: what has been sent to it, as `Pid.post` takes it. */
  held: unknown[] | null = null;
  /** What that adds to the pid's backlog, so that a fast sender is braked meanwhile. */
  heldWeight = 0;
  /** By id, those that wait for an answer. */
  readonly #questions = new Map<number, Question>();
  #onHoldEnded: (() => void)[] = [];

  constructor(pid: RemotePid, route: Route) {
    this.pid = pid;
    this.route = route;
    living.set(pid.toRecord(), pid);
    this.process = { pid, ties: newTies() };
    pid.standIn = this;
  }

  /** Each side keeps a link, and breaks it when the other's process ends. Only this side knows of a monitor. */
  onSignal(signal: Signal, packed: Packed): void {
    const { kind } = signal;
    this.noteTie(signal);
    if (kind === 'linked-exit' || kind === 'down' || kind === 'monitor' || kind === 'demonitor') discard(packed);
    else this.route.sendSignal(this.pid, signal, packed);
  }

  noteTie(signal: Signal): void {
    const { kind, from } = signal;
    if (kind === 'linked-exit') this.noteLink(from as Pid, false);
    else if (kind === 'link' || kind === 'unlink') this.noteLink(from as Pid, kind === 'link');
    else if (kind === 'monitor' || kind === 'demonitor') handleTieSignal(this.process, signal);
  }

  noteLink(other: Pid, isLinked: boolean): void {
    handleTieSignal(this.process, new Signal(isLinked ? 'link' : 'unlink', other, 0, undefined));
  }

  ask(question: Question, message: Packed): void {
    this.route.sendQuestion(this.pid, this.expectAnswer(question), message);
  }

  /** Returns the id that the answer will have. */
  expectAnswer(question: Question): number {
    this.#questions.set(++lastQuestionId, question);
    return lastQuestionId;
  }

  takeQuestion(id: number): Question | undefined {
    const question = this.#questions.get(id);
    this.#questions.delete(id);
    return question;
  }

  /** Until it is released, retires or ends. */
  hold(onEnded: () => void): void {
    this.held ??= [];
    this.#onHoldEnded.push(onEnded);
  }

  #takeHeld(): unknown[] {
    const held = this.held ?? [];
    this.held = null;
    takeFromBacklog(this.pid, this.heldWeight);
    this.heldWeight = 0;
    for (const onEnded of this.#onHoldEnded.splice(0)) onEnded();
    return held;
  }

  /** Its process is now this node's. Returns what has been held. */
  retire(): unknown[] {
    this.pid.standIn = null;
    living.delete(this.pid.address);
    for (const question of this.#questions.values()) refuseQuestion(question, 'noconnection', false);
    return this.#takeHeld();
  }

  /** Sends on what has been held. */
  release(): void {
    for (const value of this.#takeHeld()) {
      if (!(value instanceof Signal)) this.route.sendMessage(this.pid, packForNode(value, SEND));
      else if (value.kind !== 'ask') this.onSignal(value, packForNode(value, SEND));
      else this.ask(new Question(undefined, null, value.from as number, value.id), packForNode(value.detail, SEND));
    }
  }

  answer(id: number, hasFailed: boolean, value: Packed): void {
    const question = this.takeQuestion(id);
    if (question === undefined) return discard(value);
    const answer = toPassOn(value);
    question.answer(answer, hasFailed ? 1 : 0, !(answer instanceof Sealed));
  }

  /** A node that reports an end has first refused the questions that were read, so the rest are `unread`. */
  end(ending: Ending, wasReported: boolean): void {
    const { pid } = this;
    const { ties } = this.process;
    pid.standIn = null;
    living.delete(pid.address);
    releaseResources(pid, ties);
    pid.bury(ending);
    breakTies(pid, ties, ending.reason);
    for (const question of this.#questions.values()) refuseQuestion(question, ending.reason, wasReported);
    for (const value of this.#takeHeld()) {
      discardSealed(value);
      refuse(pid, ending.reason, undefined, value);
    }
  }
}

/** Defines a letter whose first word is the address of a RemotePid, which the letter holds. */
export function defineLetterTo(
  handle: (pid: RemotePid, a: number, b: number) => void,
): (thread: 0, address: number, a: number, b?: number) => void {
  const errand = (address: number, a: number, b: number): void => {
    handle(pidAt(address), a, b);
    release(address);
  };
  return defineMessage((address, a, b) => addErrand(errand, address, a, b));
}

function takeMessage(pid: RemotePid, message: Packed, weight: number): void {
  const { standIn } = pid;
  if (standIn?.held === null) {
    standIn.route.sendMessage(pid, message);
    return standIn.route.noteSent(pid, weight);
  }
  if (standIn !== null) {
    standIn.heldWeight += weight;
    return void standIn.held?.push(new Sealed(message));
  }
  takeFromBacklog(pid, weight);
  discard(message);
}

const postMessage = defineLetterTo(takeMessage);

outboxHooks.read = (first, end) => {
  const pids: RemotePid[] = [];
  /** For each pid, what has gone into runs. */
  const weights: number[] = [];
  for (let at = first; at < end; at = nextAfter(at)) {
    const pid = pidAt(recordAt(at));
    const index = pids.includes(pid) ? pids.indexOf(pid) : pids.push(pid) - 1;
    const { standIn } = pid;
    if (index === weights.length) weights.push(0);
    if (standIn?.held === null && standIn.route.addToRun(pid, messageAt(at))) weights[index] += weightAt(at);
    else takeMessage(pid, copyOut(at), weightAt(at));
  }
  for (const [index, pid] of pids.entries()) {
    if (pid.standIn === null) takeFromBacklog(pid, weights[index]);
    else pid.standIn.route.noteSent(pid, weights[index]);
    release(pid.address);
  }
};

const postSignal = defineLetterTo((pid, packed) => {
  const signal = unpack(packed) as Signal;
  const { standIn } = pid;
  if (standIn?.held === null) return standIn.onSignal(signal, packed);
  discard(packed);
  if (standIn !== null) standIn.held?.push(signal);
  else refuse(pid, pid.readEnding().reason, undefined, signal);
});

const postQuestion = defineLetterTo((pid, message, asker) => {
  const thread = words[asker];
  const id = words[asker + 1];
  free(asker);
  if (pid.standIn?.held) return void pid.standIn.held.push(new Signal('ask', thread, id, new Sealed(message)));
  const question = new Question(undefined, null, thread, id);
  if (pid.standIn !== null) return pid.standIn.ask(question, message);
  discard(message);
  refuseQuestion(question, pid.readEnding().reason, true);
});
