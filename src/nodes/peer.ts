// The connection to one other node, on the main thread: it carries messages, signals, questions and ends both ways.
//
// A pid that is sent becomes a stand-in there, and is itself again when it comes back. A stand-in that is passed on to
// a third node gets a stand-in in turn. So where nodes form a tree, each has one object for each process.
import { Exited } from '../errors.ts';
import { consume, discard, type Packed } from '../heap/pack.ts';
import { objectOf } from '../heap/records.ts';
import { THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { type Ending, endingFor } from '../process/process.ts';
import type { Signal } from '../process/signals.ts';
import type { Cargo } from './cargo.ts';
import type { CodeSource } from './code-source.ts';
import { addErrand, afterLetters } from './errands.ts';
import { Exporter } from './exporter.ts';
import { Forgetting } from './forgetting.ts';
import { Importer } from './importer.ts';
import { packForNode, Sealed } from './sealed.ts';
import { RemotePid, type Route, StandIn } from './stand-in.ts';
import type { Receiver, Transport } from './transport.ts';

/**
 * A frame is a list of these. Each is about a pid, which it names by the sender's address. One about forgetting the pid
 * has the receiver's address for it in place of a cargo.
 */
export type Operation = [kind: string, pid: number, cargo: Cargo | number, id: number];

/** So that the receiver can begin on a burst while the rest is written. */
const MAX_OPERATIONS_PER_FRAME = 256;

const v8 = (): typeof import('node:v8') => process.getBuiltinModule('node:v8');

/** By each living pid that has been sent, the connections to tell of its end. The pid may outlive many of them. */
const audiences = new Map<Pid, Set<Peer>>();

export abstract class Peer implements Receiver, Route {
  protected readonly transport: Transport;
  /** Of operations. */
  protected sentCount = 0;
  protected receivedCount = 0;
  readonly #importer: Importer;
  readonly #exporter: Exporter;
  readonly #forgetting: Forgetting;
  readonly #standIns = new Set<StandIn>();
  /** How many of the other node's questions each process has yet to answer. */
  readonly #unanswered = new Map<Pid, number>();
  /** Those that have ended, but whose last answers must go first. */
  readonly #ending = new Set<Pid>();
  #operations: Operation[] = [];
  #isOpen = true;
  #hasFault = false;

  constructor(transport: Transport, source: CodeSource) {
    this.transport = transport;
    this.#importer = new Importer(source, () => this.standInFor(new RemotePid(THREAD, undefined)).pid);
    this.#exporter = new Exporter(source, this.#importer.origins, (pid) => this.reportEndOf(pid));
    this.#forgetting = new Forgetting(this.#importer, this.#exporter);
    transport.open(this);
  }

  /** The other node has sent what cannot be read, or cannot be held. */
  protected abstract onFault(error: Error): void;

  protected standInFor(pid: RemotePid): StandIn {
    const standIn = new StandIn(pid, this);
    this.#standIns.add(standIn);
    return standIn;
  }

  /** For a pid that both nodes have made for themselves, as the two halves of a spawn. Each side calls both. */
  protected assumeKnown(pid: Pid): void {
    this.#exporter.assumeKnown(pid.toRecord());
  }

  protected pair(theirs: number, pid: Pid): void {
    this.#importer.assumeKnown(theirs, pid);
  }

  /** Takes the packed value. */
  protected send(kind: string, about: Pid, packed: Packed = 0, id = 0): void {
    if (!this.#isOpen) return discard(packed);
    this.enqueue([kind, about.address, this.#exporter.write(packed, about, this.sentCount + 1), id]);
  }

  protected enqueue(operation: Operation): void {
    this.sentCount++;
    const count = this.#operations.push(operation);
    if (count === 1) addErrand(() => this.#flush());
    else if (count === MAX_OPERATIONS_PER_FRAME) this.#flush();
  }

  #flush(): void {
    if (this.#operations.length === 0) return;
    const operations = this.#operations;
    this.#operations = [];
    this.transport.send(v8().serialize(operations));
  }

  sendMessage(to: RemotePid, message: Packed): void {
    this.send('message', to, message);
  }

  sendSignal(to: RemotePid, _signal: Signal, packed: Packed): void {
    this.send('signal', to, packed);
  }

  sendQuestion(to: RemotePid, id: number, message: Packed): void {
    this.send('question', to, message, id);
  }

  /** Word of the end follows all that the process has sent. */
  protected reportEndOf(pid: Pid): void {
    const known = audiences.get(pid);
    if (known !== undefined) return void known.add(this);
    audiences.set(pid, new Set([this]));
    pid.whenEnded(() => afterLetters(() => Peer.#announceEnd(pid)));
  }

  static #announceEnd(pid: Pid): void {
    const peers = audiences.get(pid) as Set<Peer>;
    audiences.delete(pid);
    for (const peer of peers) {
      if (peer.#unanswered.has(pid)) peer.#ending.add(pid);
      else peer.#sendEnding(pid);
    }
  }

  #sendEnding(pid: Pid): void {
    if (!this.#isOpen) return;
    const ending = pid.readEnding();
    let packed: Packed;
    try {
      packed = packForNode(ending, "return this task's result");
    } catch (error) {
      // A result that cannot be copied is an error only to whoever asks for it.
      packed = packForNode({ reason: ending.reason, threw: true, result: error }, 'return this error');
    }
    this.send('ended', pid, packed);
  }

  onFrame(frame: Uint8Array): void {
    if (this.#hasFault) return;
    try {
      for (const operation of v8().deserialize(frame) as Operation[]) {
        this.receivedCount++;
        this.receive(operation);
      }
    } catch (error) {
      this.#hasFault = true;
      this.onFault(error as Error);
    }
  }

  protected receive([kind, theirs, cargo, id]: Operation): void {
    if (typeof cargo === 'number') {
      if (kind === 'forgotten') this.#forgetting.onAgreed(cargo, theirs);
      else if (this.#forgetting.considerOffer(cargo, theirs, id)) this.enqueue(['forgotten', cargo, theirs, 0]);
      return;
    }
    const packed = this.#importer.read(cargo);
    this.perform(kind, objectOf(this.#importer.translate(theirs)) as Pid, packed, id);
  }

  /** Takes the packed value. */
  protected perform(kind: string, pid: Pid, packed: Packed, id: number): void {
    if (kind === 'message') deliver(pid, packed);
    else if (kind === 'signal') this.onSignal(pid, consume(packed) as Signal);
    else if (kind === 'question') this.#ask(pid, id, packed);
    else if (kind === 'reply' || kind === 'rejection') (pid as RemotePid).standIn?.answer(id, kind !== 'reply', packed);
    else if (kind === 'ended') this.onEnded(pid as RemotePid, consume(packed) as Ending);
    else throw new RangeError(`Another node has sent an unknown operation: ${kind}`);
  }

  protected onSignal(to: Pid, signal: Signal): void {
    const { kind, from } = signal;
    if (kind === 'link' || kind === 'unlink') {
      const { standIn } = from as RemotePid;
      if (standIn === null) return;
      standIn.noteLink(to, kind === 'link');
    }
    to.post(signal);
  }

  protected onEnded({ standIn }: RemotePid, ending: Ending, wasReported = true): void {
    if (standIn === null) return;
    this.#standIns.delete(standIn);
    standIn.end(ending, wasReported);
    for (const record of this.#isOpen ? this.#forgetting.noteEnded(standIn.pid) : [])
      this.enqueue(['forget', record, this.#importer.origins.get(record) as number, this.receivedCount]);
  }

  #ask(pid: Pid, id: number, message: Packed): void {
    if (pid.isDead) {
      discard(message);
      return this.#sendAnswer('rejection', pid, id, Object.assign(new Exited('noproc'), { unread: true }));
    }
    this.#unanswered.set(pid, (this.#unanswered.get(pid) ?? 0) + 1);
    const settle =
      (kind: string) =>
      (value: unknown): void =>
        // What the process sent before its answer is among the errands by now.
        addErrand(() => {
          this.#sendAnswer(kind, pid, id, value);
          const left = (this.#unanswered.get(pid) as number) - 1;
          if (left > 0) return void this.#unanswered.set(pid, left);
          this.#unanswered.delete(pid);
          if (this.#ending.delete(pid)) this.#sendEnding(pid);
        });
    pid.ask(new Sealed(message)).then(settle('reply'), settle('rejection'));
  }

  #sendAnswer(kind: string, pid: Pid, id: number, value: unknown): void {
    const action = 'reply with this value';
    try {
      this.send(kind, pid, packForNode(value, action), id);
    } catch (error) {
      this.send('rejection', pid, packForNode(error, action), id);
    }
  }

  onClose(_cause: Error): void {
    this.#isOpen = false;
    for (const { pid } of [...this.#standIns]) this.onEnded(pid, endingFor('noconnection'), false);
    for (const peers of audiences.values()) peers.delete(this);
    this.#forgetting.close();
    this.#exporter.close();
    this.#importer.close();
  }
}

function deliver(to: Pid, message: Packed): void {
  const { room } = to;
  if (room !== undefined) {
    // Its sender cannot be told that the mailbox is full, so the message takes a place on credit.
    room.enter();
    room.count--;
    room.leave();
  }
  if (to.reach() !== null) to.post(consume(message));
  else if (!to.postAbroad(new Sealed(message))) discard(message);
}
