// The connection to one other node, on the main thread: it carries messages, signals, questions and ends both ways.
//
// A pid that is sent becomes a stand-in there, and is itself again when it comes back. A stand-in that is passed on to
// a third node gets a stand-in in turn. So where nodes form a tree, each has one object for each process. The nodes of
// a cluster form none, and go by names instead: see `cluster/peer.ts`.
import { Exited } from '../errors.ts';
import { consume, consumeAll, discard, isBlock, type Packed } from '../heap/pack.ts';
import { free } from '../platform/allocator.ts';
import { THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { type Ending, endingFor } from '../process/process.ts';
import { Signal } from '../process/signals.ts';
import { Failure } from '../scheduler/task.ts';
import { takeFromBacklog } from './backlog.ts';
import type { Identities, Preamble } from './cargo.ts';
import type { CodeSource } from './code-source.ts';
import { type Creditor, Debt } from './debt.ts';
import { afterLetters } from './errands.ts';
import { Exporter } from './exporter.ts';
import { Forgetting } from './forgetting.ts';
import { expect, FrameReader, FrameWriter, type Operation } from './frames.ts';
import { Importer } from './importer.ts';
import { Pacer } from './pacer.ts';
import { Run } from './run.ts';
import { discardSealed, packForNode, Sealed, toPassOn } from './sealed.ts';
import { RemotePid, type Route, StandIn } from './stand-in.ts';
import type { Receiver, Transport } from './transport.ts';
import { markRun } from './trees.ts';

/** So that the receiver can begin on a burst while the rest is written. */
const FULL_FRAME_BYTES = 2 ** 16;

/** An operation about forgetting a pid has the receiver's address for it as its value. */
const asValue = (address: number): Packed => (address << 1) | 1;

/** By each living pid that has been sent, the connections to tell of its end. The pid may outlive many of them. */
const audiences = new Map<Pid, Set<Peer>>();

export abstract class Peer implements Creditor, Receiver, Route {
  readonly transport: Transport;
  /** Of operations. */
  protected sentCount = 0;
  protected receivedCount = 0;
  protected readonly importer: Importer;
  protected readonly exporter: Exporter;
  readonly #forgetting: Forgetting;
  readonly #standIns = new Set<StandIn>();
  /** How many of the other node's questions each process has yet to answer. */
  readonly #unanswered = new Map<Pid, number>();
  /** Those that have ended, but whose last answers must go first. */
  readonly #ending = new Set<Pid>();
  readonly #frame = new FrameWriter();
  #run: Run | undefined;
  readonly #pacer = new Pacer(() => this.flush());
  #isOpen = true;
  #hasFault = false;

  constructor(
    transport: Transport,
    source: CodeSource,
    identities?: Identities,
    newImporter = (pidNamed: (name: string) => Pid) => new Importer(source, pidNamed),
  ) {
    this.transport = transport;
    this.importer = newImporter((name) => this.pidNamed(name));
    this.exporter = new Exporter(source, this.importer.origins, (pid) => this.reportEndOf(pid), identities);
    this.#forgetting = new Forgetting(this.importer, this.exporter);
    transport.open(this);
  }

  /** The other node has sent what cannot be read, or cannot be held. */
  protected abstract onFault(error: Error): void;

  get isOpen(): boolean {
    return this.#isOpen;
  }

  /** For a pid that the other node has defined. */
  protected pidNamed(_name: string): Pid {
    return this.standInFor(new RemotePid(THREAD, undefined)).pid;
  }

  standInFor(pid: RemotePid): StandIn {
    const standIn = new StandIn(pid, this);
    this.#standIns.add(standIn);
    return standIn;
  }

  /** For a process that has moved to the other node. */
  adopt(standIn: StandIn): void {
    standIn.route = this;
    this.#standIns.add(standIn);
    if (!this.#isOpen) this.onEnded(standIn.pid, endingFor('noconnection'), false);
  }

  disown(standIn: StandIn): void {
    this.#standIns.delete(standIn);
  }

  /** For a pid that both nodes have made for themselves, as the two halves of a spawn. Each side calls both. */
  protected assumeKnown(pid: Pid): void {
    this.exporter.assumeKnown(pid.toRecord());
  }

  protected pair(theirs: number, pid: Pid): void {
    this.importer.assumeKnown(theirs, pid);
  }

  /** Takes the packed value. */
  send(kind: string, about: Pid, packed: Packed = 0, id = 0): void {
    this.#run?.finish(this.#write);
    this.#write(kind, about, packed, id);
    discard(packed);
  }

  readonly #write = (kind: string, about: Pid, packed: Packed, id = 0): void => {
    if (!this.#isOpen) return;
    const size = this.exporter.begin(packed, about, this.sentCount + 1);
    this.enqueue(kind, about.address, id, packed, size, this.exporter.finish());
  };

  protected enqueue(kind: string, pid: number, id: number, value: Packed = 0, size = 0, preamble?: Preamble): void {
    this.#run?.finish(this.#write);
    this.sentCount++;
    if (kind === 'reply' || kind === 'rejection') this.#pacer.onAnswer(id);
    else this.#pacer.onOther();
    this.#frame.add(kind, pid, id, value, size, preamble);
    if (this.#frame.byteLength >= FULL_FRAME_BYTES) this.transport.send(this.#frame.finish());
  }

  flush(): void {
    this.#run?.finish(this.#write);
    if (this.#frame.byteLength > 0) this.transport.send(this.#frame.finish());
  }

  sendMessage(to: RemotePid, message: Packed): void {
    if (!this.addToRun(to, message)) this.send('message', to, message);
    else if (isBlock(message)) free(message);
  }

  addToRun(to: RemotePid, message: Packed): boolean {
    this.#run ??= new Run();
    if (this.#run.to !== to || this.#run.isFull) this.#run.finish(this.#write);
    this.#pacer.onOther();
    return this.#run.add(to, message);
  }

  noteSent(pid: Pid, weight: number): void {
    takeFromBacklog(pid, weight);
  }

  sendSignal(to: RemotePid, _signal: Signal, packed: Packed): void {
    this.send('signal', to, packed);
  }

  sendQuestion(to: RemotePid, id: number, message: Packed): void {
    this.send('question', to, message, id);
  }

  /** Word of the end follows all that the process has sent. */
  reportEndOf(pid: Pid): void {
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
      else peer.sendEnding(pid);
    }
  }

  protected sendEnding(pid: Pid): void {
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
      const reader = new FrameReader(frame);
      for (let operation = reader.next(); operation !== undefined && this.#isOpen; operation = reader.next()) {
        this.receivedCount++;
        this.receive(operation);
      }
    } catch (error) {
      this.#hasFault = true;
      this.onFault(error as Error);
    }
  }

  protected receive({ kind, pid: theirs, id, value, preamble }: Operation): void {
    if (kind === 'forget' || kind === 'forgotten') return this.#forget(kind, (value as number) >> 1, theirs, id);
    const packed = this.importer.read(value, preamble);
    this.perform(kind, this.importer.pidAt(theirs), packed, id);
  }

  #forget(kind: string, ours: number, theirs: number, receivedCount: number): void {
    if (kind === 'forgotten') this.#forgetting.onAgreed(ours, theirs);
    else if (this.#forgetting.considerOffer(ours, theirs, receivedCount))
      this.enqueue('forgotten', ours, 0, asValue(theirs));
  }

  /** Takes the packed value. */
  protected perform(kind: string, pid: Pid, packed: Packed, id: number): void {
    if (kind === 'message') deliver(pid, packed);
    else if (kind === 'run') deliverRun(pid, packed);
    else if (kind === 'signal') this.onSignal(pid, consume(packed) as Signal);
    else if (kind === 'question') this.#ask(pid, id, packed);
    else if (kind === 'reply' || kind === 'rejection') (pid as RemotePid).standIn?.answer(id, kind !== 'reply', packed);
    else if (kind === 'ended') this.onEnded(pid as RemotePid, consume(packed) as Ending);
    else expect(false, 'an operation of an unknown kind');
  }

  protected onSignal(to: Pid, signal: Signal): void {
    const { kind, from } = signal;
    if (kind === 'link' || kind === 'unlink') {
      const { standIn } = from as RemotePid;
      if (standIn === null && (from as Pid).isDead) return;
      standIn?.noteLink(to, kind === 'link');
    }
    to.post(signal);
  }

  protected onEnded({ standIn }: RemotePid, ending: Ending, wasReported = true): void {
    if (standIn === null) return;
    (standIn.route as Peer).disown(standIn);
    standIn.end(ending, wasReported);
    for (const record of this.#isOpen ? this.#forgetting.noteEnded(standIn.pid) : [])
      this.enqueue('forget', record, this.receivedCount, asValue(this.importer.origins.get(record) as number));
  }

  #ask(pid: Pid, id: number, message: Packed): void {
    const debt = this.owe(pid, id);
    this.#pacer.onQuestion(id);
    if (pid.room !== undefined && !pid.isDead) {
      // It waits for a place in the mailbox.
      const fail = (error: unknown): void => debt.end(new Failure(error));
      return void pid.ask(new Sealed(message)).then((value) => debt.end(value), fail);
    }
    const signal = new Signal('ask', THREAD, debt.id, pid.reach() === null ? toPassOn(message) : consume(message));
    if (pid.post(signal)) return;
    discardSealed(signal);
    debt.end(new Failure(Object.assign(new Exited('noproc'), { unread: true })));
  }

  owe(pid: Pid, theirId: number): Debt {
    this.#unanswered.set(pid, (this.#unanswered.get(pid) ?? 0) + 1);
    return new Debt(this, pid, theirId);
  }

  settle({ target: pid, theirId }: Debt, ...answer: [] | [unknown]): void {
    const [input] = answer;
    if (input instanceof Failure) this.#sendAnswer('rejection', pid, theirId, input.error);
    else if (answer.length > 0) this.#sendAnswer('reply', pid, theirId, input);
    const left = (this.#unanswered.get(pid) as number) - 1;
    if (left > 0) return void this.#unanswered.set(pid, left);
    this.#unanswered.delete(pid);
    if (this.#ending.delete(pid)) this.sendEnding(pid);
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
    this.exporter.close();
    this.importer.close();
  }
}

/** A sender on another node cannot be told that the mailbox is full, so its message takes a place on credit. */
function takePlace({ room }: Pid): void {
  if (room === undefined) return;
  room.enter();
  room.count--;
  room.leave();
}

function deliverRun(to: Pid, run: Packed): void {
  markRun(run);
  if (to.room === undefined && to.reach() === null && to.postPacked(run, false)) return;
  for (const message of consumeAll([run])) {
    takePlace(to);
    to.post(message);
  }
}

function deliver(to: Pid, message: Packed): void {
  takePlace(to);
  if (to.reach() !== null) to.post(consume(message));
  else if (!to.postPacked(message, false) && !to.postAbroad(new Sealed(message))) discard(message);
}
