// The pid of another node's process. It is joined, linked and monitored here, as any other is, and ends when word of
// the process's end comes, or the connection is lost.
//
// All that is sent to it goes by letter to the main thread, whose inbox keeps the order of all senders.
import { IsolationError } from '../errors.ts';
import { consume, discard, type Packed, pack, unpack } from '../heap/pack.ts';
import { objectOf, release, retain } from '../heap/records.ts';
import { THREAD } from '../platform/settings.ts';
import { Pid } from '../process/pid.ts';
import { type Ending, Process, refuse } from '../process/process.ts';
import { Question, refuseQuestion } from '../process/questions.ts';
import { releaseResources } from '../process/resources.ts';
import { Signal } from '../process/signals.ts';
import { breakTies, handleTieSignal } from '../process/ties.ts';
import { definePrimitive } from '../sync/primitive.ts';
import { defineMessage } from '../threads/inbox.ts';
import { addErrand } from './errands.ts';
import { packForNode, Sealed } from './sealed.ts';

const SEND = 'send this message';

export class RemotePid extends Pid {
  /** On the main thread, while the process lives. */
  standIn: StandIn | null = null;

  override reach(): null {
    return null;
  }

  override postAbroad(value: unknown): boolean {
    const signal = value instanceof Signal ? value : undefined;
    const content = signal?.kind === 'ask' ? signal.detail : value;
    const packed = packForNode(content, SEND);
    if (this.isDead) {
      if (!(content instanceof Sealed)) discard(packed);
      return false;
    }
    const address = retain(this.toRecord());
    if (signal === undefined) postMessage(0, address, packed);
    else if (signal.kind === 'ask') postQuestion(0, address, packed, pack([signal.from, signal.id]));
    else postSignal(0, address, packed);
    return true;
  }

  override onBodyCancelled(reason: unknown): void {
    try {
      this.signal('cancel', THREAD, 0, reason);
    } catch (error) {
      if (!(error instanceof IsolationError)) throw error;
      // The process must end, whatever becomes of the reason.
      this.signal('cancel', THREAD, 0, error);
    }
  }
}

definePrimitive(RemotePid);

/** The way to a stand-in's process. Each method takes the packed value. */
export interface Route {
  sendMessage(to: RemotePid, message: Packed): void;
  sendSignal(to: RemotePid, signal: Signal, packed: Packed): void;
  sendQuestion(to: RemotePid, id: number, message: Packed): void;
}

/** The main thread's side of a RemotePid. */
export class StandIn {
  readonly pid: RemotePid;
  readonly route: Route;
  /** It has no body, and only keeps the ties. */
  readonly process: Process;
  /** By id, those that wait for an answer. */
  readonly #questions = new Map<number, Question>();
  #lastId = 0;

  constructor(pid: RemotePid, route: Route) {
    this.pid = pid;
    this.route = route;
    pid.toRecord();
    this.process = new Process(pid, null);
    pid.standIn = this;
  }

  /** Each side keeps a link, and breaks it when the other's process ends. Only this side knows of a monitor. */
  onSignal(signal: Signal, packed: Packed): void {
    const { kind, from } = signal;
    if (kind === 'linked-exit') this.noteLink(from as Pid, false);
    else if (kind === 'link' || kind === 'unlink') this.noteLink(from as Pid, kind === 'link');
    else if (kind === 'monitor' || kind === 'demonitor') handleTieSignal(this.process, signal);
    if (kind === 'linked-exit' || kind === 'monitor' || kind === 'demonitor') discard(packed);
    else this.route.sendSignal(this.pid, signal, packed);
  }

  noteLink(other: Pid, isLinked: boolean): void {
    handleTieSignal(this.process, new Signal(isLinked ? 'link' : 'unlink', other, 0, undefined));
  }

  ask(question: Question, message: Packed): void {
    this.#questions.set(++this.#lastId, question);
    this.route.sendQuestion(this.pid, this.#lastId, message);
  }

  answer(id: number, hasFailed: boolean, value: Packed): void {
    const question = this.#questions.get(id);
    this.#questions.delete(id);
    if (question === undefined) discard(value);
    else if (hasFailed) question.reject(new Sealed(value));
    else question.reply(new Sealed(value));
  }

  /** A node that reports an end has first refused the questions that were read, so the rest are `unread`. */
  end(ending: Ending, wasReported: boolean): void {
    const { pid } = this;
    const { ties } = this.process;
    pid.standIn = pid.process = null;
    releaseResources(ties);
    pid.bury(ending);
    breakTies(pid, ties, ending.reason);
    for (const question of this.#questions.values()) refuseQuestion(question, ending.reason, wasReported);
  }
}

/** Defines a letter whose first word is the address of a RemotePid, which the letter holds. */
export function defineLetterTo(
  handle: (pid: RemotePid, a: number, b: number) => void,
): (thread: 0, address: number, a: number, b?: number) => void {
  return defineMessage((address, a, b) =>
    addErrand(() => {
      handle(objectOf(address) as RemotePid, a, b);
      release(address);
    }),
  );
}

const postMessage = defineLetterTo((pid, message) => {
  if (pid.standIn === null) discard(message);
  else pid.standIn.route.sendMessage(pid, message);
});

const postSignal = defineLetterTo((pid, packed) => {
  const signal = unpack(packed) as Signal;
  if (pid.standIn !== null) return pid.standIn.onSignal(signal, packed);
  discard(packed);
  refuse(pid, pid.readEnding().reason, undefined, signal);
});

const postQuestion = defineLetterTo((pid, message, asker) => {
  const question = new Question(undefined, null, ...(consume(asker) as [thread: number, id: number]));
  if (pid.standIn !== null) return pid.standIn.ask(question, message);
  discard(message);
  refuseQuestion(question, pid.readEnding().reason, true);
});
