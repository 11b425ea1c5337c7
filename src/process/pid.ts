// A process's handle, and the way to it from any thread.
//
// On the process's own thread a signal is handed straight over. From another it goes into one list in the pid's record,
// which the process empties before it takes a direct one, and on arriving at a thread. So signals keep their order,
// wherever the sender and the receiver move. `count` is the process's thread while it lives, and then its packed ending.

import { inspect } from 'node:util';
import { type Frame, SUSPEND } from '../code/frames.ts';
import { stamp, type Twin } from '../code/stamp.ts';
import { Exited, type ExitReason } from '../errors.ts';
import { copy } from '../heap/copy.ts';
import { flatten } from '../heap/flatten.ts';
import {
  consume,
  consumeAll,
  discard,
  holdsRecords,
  type Packed,
  packList,
  packMessage,
  packOrExcuse,
  recordsHeldBy,
  unpack,
} from '../heap/pack.ts';
import { type Container, type Estate, objectOf, release, retain } from '../heap/records.ts';
import { checkRoom } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { noteRemotePartner } from '../scheduler/balance.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import type { Guest, Owner } from '../scheduler/context.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { killTask } from '../scheduler/kill.ts';
import { copyOutcome, handOver } from '../scheduler/outcome.ts';
import { defineRepeat } from '../scheduler/repeat.ts';
import { state } from '../scheduler/state.ts';
import { BODY, DETACHED, Failure, type Task } from '../scheduler/task.ts';
import { Listener, WaitQueue } from '../scheduler/wait-queue.ts';
import { MAX_COUNT } from '../sync/arguments.ts';
import { COUNT, definePrimitive, defineSignal, MODE, Primitive, VALUE_LIST, VALUES } from '../sync/primitive.ts';
import type { Semaphore } from '../sync/semaphore.ts';
import { defineMessage } from '../threads/inbox.ts';
import { drainChain, listDetach, listLength, listPush, listShift } from '../threads/shared-list.ts';
import { currentPid } from './main-process.ts';
import { adoptMember, type Fate, releaseMember } from './members.ts';
import { type Ending, Process, withLackOfRoom } from './process.ts';
import { ask } from './questions.ts';
import { reportCrash } from './reports.ts';
import { Signal, type SignalKind } from './signals.ts';

export const IN_TRANSIT = -1;
// The lowest bits of `mode`. The rest count those who wait for its outcome, or have had it.
const DEAD = 1;
/** See `losses.ts`. */
const LOST = 2;
/** A kill has been put in its list. */
const DOOMED = 4;
/** Its process is another node's, or is on its way there. Only the main thread changes this. */
export const REMOTE = 8;
const JOINER = 16;

const ENDED = defineSignal('process ended');
const SEND = 'send this message';
const REASONS = ['normal', 'shutdown', 'killed', 'noproc', 'noconnection', 'timeout', 'heap_limit'];

export const isExitReason = (value: unknown): boolean => value instanceof Error || REASONS.includes(value as string);

/** Set by the nodes. Each does for a remote pid what the method of the name does for another. */
export const remoteHooks = {} as {
  postAbroad(pid: Pid, value: unknown): boolean;
  onBodyCancelled(pid: Pid, reason: unknown): void;
};

/** By address, the pids whose processes are here and can be reached from other threads. */
const residents = new Map<number, Pid>();

export const residentPids = (): Pid[] => [...residents.values()];
/** A look without the lock, at a record that the caller keeps alive. */
export const wasKilled = (record: number): boolean => (words[record + MODE] & DOOMED) !== 0;

export class Pid extends Primitive implements Owner {
  /** Set while the process lives on this thread. */
  process: Process | null = null;
  /** The same, but it stays while the tasks of a killed one are being taken off their threads. */
  resident: Process | null = null;
  /** Set once this thread has heard that the process is ending. */
  fate: Fate | null = null;
  /** The process's tasks that began on this thread, without its body. */
  members: Set<Task> | null = null;
  guest: Guest | null = null;
  /** The thread that spawned it. */
  readonly origin: number;
  /** A permit for each free place of a bounded mailbox. */
  readonly room: Semaphore | undefined;
  private joiners: WaitQueue | null = null;
  /** Until it inflates. */
  private ending: Ending | null = null;
  declare join: () => Promise<never>;
  declare ask: (message: unknown, timeout?: number) => Promise<never>;

  constructor(origin: number, room: Semaphore | undefined) {
    super();
    this.origin = origin;
    this.room = room;
    this.count = IN_TRANSIT;
  }

  send(message: unknown): void {
    this.deliver(message, false);
  }

  /** With `isUnshared`, nobody else can reach what is mutable in the message. */
  deliver(message: unknown, isUnshared: boolean): void {
    state.operations++;
    if (this.room !== undefined) return this.sendIfRoom(message);
    const process = this.reach();
    if (process !== null) process.mailbox.put(isUnshared === true ? message : copy(message, SEND));
    else if (this.postAbroad(message) && this.count > 0) this.drawSender(state.current);
  }

  /** One that only sends is never woken from abroad. */
  private drawSender(sender: Task | null): void {
    if (sender !== null && sender.flags & BODY && !this.isRemote) noteRemotePartner(sender, this.count);
  }

  private sendIfRoom(message: unknown): void {
    const copied = copy(message, SEND);
    if (this.room?.tryAcquire()) this.usePlace(() => this.post(copied));
    else if (!this.isDead) throw new RangeError("Cannot send this message: the process's mailbox is full");
  }

  /** For a sender that has taken a place of the bounded mailbox. */
  usePlace(send: () => boolean): boolean {
    try {
      return send();
    } catch (error) {
      this.room?.release();
      throw error;
    }
  }

  exit(reason: ExitReason = 'shutdown'): void {
    if (!isExitReason(reason)) {
      throw new TypeError(`An exit reason must be an Error or one of ${REASONS.join(', ')}, not ${inspect(reason)}`);
    }
    checkRoom();
    this.signal('exit', currentPid(), 0, reason);
  }

  kill(): void {
    this.signal('kill', THREAD);
  }

  /** False if the process has ended. */
  signal(kind: SignalKind, from: Pid | number, id = 0, detail?: unknown): boolean {
    return this.post(new Signal(kind, from, id, copy(detail, SEND)));
  }

  /** For a value that is a copy already. */
  post(value: unknown): boolean {
    const process = this.reach();
    process?.accept(value);
    return process !== null || this.postAbroad(value);
  }

  /** The process, if it lives here, once it has taken all that was sent to it before. */
  reach(): Process | null {
    if (this.address !== 0 && this.process !== null && listLength(this.address + VALUES) > 0) this.drain();
    return this.process;
  }

  postAbroad(value: unknown): boolean {
    if (this.isRemote) return remoteHooks.postAbroad(this, value);
    // It is dead, but what cannot be sent to a living process is refused all the same.
    if (this.address === 0) {
      copy(value, SEND);
      return false;
    }
    const packed = value instanceof Signal && value.kind !== 'ask' ? packSignal(value) : packMessage(value, SEND);
    if (this.postPacked(packed, value instanceof Signal && value.kind === 'kill')) return true;
    discard(packed);
    // It has just left for another node.
    return (this.mode & DEAD) === 0 && this.postAbroad(value);
  }

  /** Takes the packed value, unless the process has ended or is another node's. The pid has a record. */
  postPacked(packed: Packed, isKill: boolean): boolean {
    this.enter();
    const isHere = (this.mode & (DEAD | REMOTE)) === 0;
    const thread = isHere && listLength(this.address + VALUES) === 0 ? this.count : IN_TRANSIT;
    if (isHere) listPush(this.address + VALUES, packed);
    if (isKill && (this.mode & REMOTE) === 0) this.mode |= DOOMED;
    this.leave();
    if (thread !== IN_TRANSIT) askToDrain(thread, this.address, THREAD);
    return isHere;
  }

  drain(): void {
    if (this.address === 0) return;
    if (this.room !== undefined) return this.drainOneByOne();
    const process = this.resident;
    if (process === null) return;
    this.enter();
    const isLost = (this.mode & LOST) !== 0;
    const chain = isLost ? 0 : listDetach(this.address + VALUES);
    this.leave();
    if (isLost) this.process?.kill(this.readEnding());
    else process.acceptAll(consumeAll(drainChain(chain)));
  }

  /** A message that leaves a bounded mailbox lets a waiting sender in at once, who must find the rest in the list. */
  private drainOneByOne(): void {
    for (let process = this.resident; process !== null; process = this.resident) {
      this.enter();
      const isLost = (this.mode & LOST) !== 0;
      const packed = !isLost && listLength(this.address + VALUES) > 0 ? [listShift(this.address + VALUES)] : [];
      this.leave();
      if (isLost) this.process?.kill(this.readEnding());
      if (packed.length === 0) return;
      process.acceptAll(packed.map(consume));
    }
  }

  get isDead(): boolean {
    this.enter();
    this.leave();
    return (this.mode & DEAD) !== 0;
  }

  /** A look without the lock. It is up to date for the losses that this thread has been told of. */
  get isLost(): boolean {
    return this.address !== 0 && (words[this.address + MODE] & LOST) !== 0;
  }

  /** A look without the lock. */
  get isRemote(): boolean {
    return ((this.address === 0 ? this.mode : words[this.address + MODE]) & REMOTE) !== 0;
  }

  /** Between `enter` and `leave`. */
  get isRemoteAndAlive(): boolean {
    return (this.mode & (REMOTE | DEAD)) === REMOTE;
  }

  /** For a process that is on no thread. Returns what had been sent to it since it left the last. */
  setRemote(isRemote: boolean): unknown[] {
    this.toRecord();
    this.enter();
    this.mode = isRemote ? this.mode | REMOTE : this.mode & ~REMOTE;
    const undelivered = listDetach(this.address + VALUES);
    this.leave();
    return consumeAll(drainChain(undelivered));
  }

  get wasJoined(): boolean {
    this.enter();
    this.leave();
    return this.mode >= JOINER;
  }

  /** The process begins to live on this thread. */
  settle(process: Process): void {
    this.process = this.resident = process;
    this.moveHouse(THREAD);
    if (this.address !== 0) this.becomeKnown(process);
  }

  private moveHouse(thread: number): void {
    this.enter();
    if ((this.mode & LOST) === 0) this.count = thread;
    this.leave();
  }

  private becomeKnown(process: Process): void {
    residents.set(this.address, this);
    process.enrol();
  }

  /** Returns what had been sent to the process and not yet handed over. */
  bury(ending: Ending, isLost = false): unknown[] {
    this.process = this.resident = null;
    if (this.address !== 0) residents.delete(this.address);
    if (this.isLost) return [];
    const packed = this.address === 0 ? 0 : this.packAnyEnding(ending);
    this.enter();
    const undelivered = this.address === 0 ? 0 : listDetach(this.address + VALUES);
    this.mode |= isLost ? DEAD | LOST : DEAD;
    this.count = packed;
    // The record frees it.
    if (this.address !== 0) listPush(this.address + VALUES, packed);
    else this.ending = ending;
    this.joiners?.wakeAll(ENDED);
    this.leave();
    return consumeAll(drainChain(undelivered));
  }

  /** Whoever waits for room may now find that there is no process. Only who has buried it calls this. */
  openRoom(): void {
    this.room?.release(MAX_COUNT >> 1);
  }

  private packAnyEnding(ending: Ending): number {
    const excuse = (error: RangeError): Ending => withLackOfRoom(ending, error);
    return packOrExcuse(ending, SEND, excuse, (value) => this.packEnding(value as Ending));
  }

  /** The record holds the ending, which must not hold the record in turn. A packed value holds each record once. */
  private packEnding(ending: Ending): number {
    const list: unknown[] = [];
    flatten(ending, 'heap', list);
    const packed = packList(list);
    if (list.includes(this)) release(this.address);
    return packed;
  }

  /** A copy. The process has ended. */
  readEnding(): Ending {
    this.enter();
    this.leave();
    return (this.address === 0 ? copy(this.ending, 'join this process') : unpack(this.count)) as Ending;
  }

  /** A copy of its result, or a Failure. The process has ended. */
  outcome(): unknown {
    const { reason, threw, result } = this.readEnding();
    if (threw) return new Failure(result);
    return reason === 'normal' ? result : new Failure(new Exited(reason));
  }

  /** The operation behind `join`. */
  awaitEnd(): unknown {
    throwIfCancelled();
    this.enter();
    const isDead = (this.mode & DEAD) !== 0;
    this.mode = isDead ? this.mode | JOINER : this.mode + JOINER;
    if (!isDead) this.queues()[0].park(undefined);
    this.leave();
    return isDead ? this.interpret() : SUSPEND;
  }

  /** A join that was given up hears of no crash. */
  override afterWithdrawal(): void {
    if (this.mode >= JOINER) this.mode -= JOINER;
  }

  repeat(task: Task): Frame {
    return joinAgain(task, this);
  }

  whenEnded(action: () => void): void {
    this.enter();
    const isDead = (this.mode & DEAD) !== 0;
    if (!isDead) this.queues()[0].add(new Listener(action), undefined);
    this.leave();
    if (isDead) action();
  }

  awaits(): object[] {
    return [this];
  }

  override interpret(): unknown {
    const outcome = this.outcome();
    if (outcome instanceof Failure) throw outcome.error;
    return outcome;
  }

  queues(): WaitQueue[] {
    this.joiners ??= new WaitQueue('a process to end', this);
    return [this.joiners];
  }

  override seed(): unknown[] {
    return [this.origin, this.room];
  }

  override moveTo(address: number): void {
    super.moveTo(address);
    if (this.resident !== null) this.becomeKnown(this.resident);
    const { ending } = this;
    this.ending = null;
    if (ending !== null) this.bury(ending);
  }

  adopt(task: Task): void {
    adoptMember(this, task);
  }

  release(task: Task): void {
    releaseMember(this, task);
  }

  fail(error: unknown): void {
    const copied = (copyOutcome(new Failure(error)) as Failure).error;
    if (!this.post(new Signal('fail', THREAD, 0, copied))) this.report(error);
  }

  report(error: unknown): void {
    reportCrash(this.resident?.label, error);
  }

  bodyArgument(): unknown {
    return this.process?.begin();
  }

  onBodyCancelled(reason: unknown): void {
    if (this.isRemote) remoteHooks.onBodyCancelled(this, reason);
    else this.process?.onBodyCancelled(reason);
  }

  onBodyEnded(body: Task, outcome: unknown): void {
    if (this.resident !== null) this.resident.onBodyEnded(outcome);
    else if ((body.flags & DETACHED) === 0) handOver(body, this.outcome());
  }

  belongings(maxMessages: number): unknown {
    return this.members?.size ? undefined : this.process?.belongings(maxMessages);
  }

  depart(): void {
    this.toRecord();
    this.process?.leaveThread();
    this.process = this.resident = null;
    this.moveHouse(IN_TRANSIT);
    residents.delete(this.address);
  }

  arrive(body: Task, belongings: unknown): void {
    Process.restore(this, body, belongings);
    this.drain();
  }

  afterArrival(): void {
    this.process?.enrol();
    this.process?.noticeLosses();
  }
}

/** Only a reason can be too large, and the error then takes its place. */
const packSignal = (signal: Signal): number =>
  packOrExcuse(signal, SEND, (error) => new Signal(signal.kind, signal.from, signal.id, error));

export function sendUnshared(this: Pid, message: unknown): void {
  this.deliver(message, true);
}

const joinAgain = defineRepeat((pid: Pid) => pid.awaitEnd());

/** The address may by now be another process's, which then only looks in vain. */
const askToDrain = defineMessage((address, sender) => {
  const pid = residents.get(address);
  const body = pid?.process?.body;
  pid?.drain();
  if (body) noteRemotePartner(body, sender);
});

const endingAt = (address: number): Packed =>
  words[address + MODE] & DEAD && listLength(address + VALUES) > 0 ? words[address + COUNT] : 0;

/** A process that has ended holds its result. */
export const ENDING: Container = {
  isEmpty: (address) => !holdsRecords(endingAt(address)),
  contents: (address) => [endingAt(address)],
  isOwnNameFree: true,
  clear(address) {
    if ([...recordsHeldBy(endingAt(address))].includes(address)) retain(address);
    VALUE_LIST.clear(address);
  },
};

/** The dead worker may have had tasks of the process. */
function inherit(address: number, { thread, processes }: Estate): void {
  if (!processes.has(address)) (objectOf(address) as Pid).signal('detach', thread, thread);
}

definePrimitive(Pid, inherit, ENDING);
defineWaiting(Pid, 'join', (pid) => pid.awaitEnd());
defineWaiting(Pid, 'ask', ask);

/** A process that kills itself stops there and then. */
const twinOfKill: Twin = (_env, pid: Pid) => {
  const task = state.current as Task;
  pid.kill();
  if (task.context?.process !== pid) return undefined;
  killTask(task);
  return SUSPEND;
};
stamp(Pid.prototype.kill, { twin: twinOfKill }, undefined);
