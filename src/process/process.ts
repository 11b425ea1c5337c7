// A living process, on its thread: its life from start to end, and what it does with each signal.
//
// It runs until it has a reason to end. It then *stops*: its tasks are cancelled, or killed if its grace runs out. When
// the last has ended it *dies*. Only then do its links and monitors hear, so nothing of it runs, or holds a lock, after.

import { inspect } from 'node:util';
import { Cancelled, type ExitReason } from '../errors.ts';
import { now } from '../platform/clock.ts';
import { THREAD } from '../platform/settings.ts';
import { cancelForAnyReason } from '../scheduler/cancel.ts';
import { killTask } from '../scheduler/kill.ts';
import { copyOutcome, handOver, takeUnobservedOf } from '../scheduler/outcome.ts';
import { DETACHED, Failure, KILLED, RETURNED, type Task } from '../scheduler/task.ts';
import { Alarm } from '../scheduler/timers.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { Mailbox } from './mailbox.ts';
import { endMainProgram } from './main-process.ts';
import { endMembers, endMembersOn, endSparedMembers, type Fate, KILL } from './members.ts';
import type { Pid } from './pid.ts';
import { Question, refuseQuestion } from './questions.ts';
import { reportCrash, reportUnlessJoined } from './reports.ts';
import { releaseResources } from './resources.ts';
import { enrol, setDeadline, strikeOff } from './roster.ts';
import { Self } from './self.ts';
import { Exit, Signal } from './signals.ts';
import { breakTies, breakTiesWithLost, handleTieSignal, newTies, type Ties } from './ties.ts';

/** In milliseconds. */
const DEFAULT_GRACE = 1000;
/** How long a killed process waits for a task whose thread is stuck in code that is not compiled. */
const STUCK_AFTER = 1000;

export interface Ending {
  reason: ExitReason;
  /** `result` is what it threw, which need not be an Error as `reason` must. */
  threw: boolean;
  result: unknown;
}

export const endingFor = (reason: ExitReason): Ending => ({ reason, threw: false, result: undefined });

function endingOf(outcome: unknown): Ending {
  if (!(outcome instanceof Failure)) return { reason: 'normal', threw: false, result: outcome };
  const { error } = outcome;
  return {
    reason: error instanceof Error ? error : new Error(`Uncaught ${inspect(error)}`),
    threw: true,
    result: error,
  };
}

/** For an ending that does not fit in shared memory. A process that has ended well still has. */
export const withLackOfRoom = ({ reason }: Ending, error: RangeError): Ending => ({
  reason: reason instanceof Error ? error : reason,
  threw: true,
  result: error,
});

export const isCrash = (ending: Ending | null): boolean =>
  ending?.threw === true && ending.reason !== 'normal' && !(ending.result instanceof Cancelled);

/** Set by the nodes. */
export const moveHooks = {} as { onOrder(pid: Pid, order: Signal): void };

/** Set by the nodes, for the processes that have a `term`. */
export const fenceHooks = {} as {
  /** Kills it on this thread as soon as the term is over. */
  watch(pid: Pid): void;
  isOver(term: number): boolean;
};

export type Belongings = [messages: unknown[], ties: Ties | null, self: Self | null, usage?: unknown];

/** Keeps an account for each process of this thread. */
export interface Bookkeeper {
  open(process: Process): void;
  close(process: Process): void;
  charge(process: Process, ms: number, reductions: number): void;
  /** What its account holds, to move with it. */
  usageOf(process: Process): unknown;
  restore(process: Process, usage: unknown): void;
  onChildrenShown(process: Process): void;
}

/** Set by the observer. */
export const processHooks: { bookkeeper?: Bookkeeper } = {};

export class Process {
  readonly pid: Pid;
  /** The main program has none. */
  readonly body: Task | null;
  readonly mailbox: Mailbox;
  ending: Ending | null = null;
  /** What most processes never need. */
  protected lazyTies: Ties | null = null;
  private lazySelf: Self | null = null;
  /** For its timeout, then for its grace, and last for stuck tasks. */
  private alarm: Alarm | null = null;
  /** It is stopping, and its time for that is limited. */
  private isBounded = false;
  /** In its thread's roster, or 0. */
  private row = 0;

  constructor(pid: Pid, body: Task | null) {
    this.pid = pid;
    this.body = body;
    this.mailbox = new Mailbox(pid.room);
    pid.settle(this);
    processHooks.bookkeeper?.open(this);
  }

  get ties(): Ties {
    this.lazyTies ??= newTies();
    return this.lazyTies;
  }

  /** For a look that must not make any. */
  get tiesIfAny(): Ties | null {
    return this.lazyTies;
  }

  get label(): string | undefined {
    return this.lazyTies?.label;
  }

  get self(): Self {
    this.lazySelf ??= new Self(this.pid);
    return this.lazySelf;
  }

  /** Brings its row in the roster up to date, if other threads know of it. */
  enrol(): void {
    const { body, pid, row, lazyTies: ties } = this;
    const ticket = body?.extras?.ticket ?? 0;
    if (body === null || (pid.address === 0 && ticket === 0)) return;
    this.row = enrol(row, pid.address, ticket, ties?.grace ?? DEFAULT_GRACE);
    if (row === 0 && ties?.deadline !== undefined && this.ending === null)
      setDeadline(this.row, ties.deadline, 'timeout');
  }

  /** From here on nobody else can announce its end. */
  private leaveRoster(): void {
    if (this.row !== 0) strikeOff(this.row);
    this.row = 0;
  }

  /** Kills it if it has a name in the cluster that another may have taken by now. */
  isFenced(): boolean {
    const term = this.lazyTies?.term;
    if (term === undefined || !fenceHooks.isOver(term)) return false;
    this.kill(endingFor('noconnection'));
    return true;
  }

  noticeLosses(): void {
    if (this.lazyTies !== null) breakTiesWithLost(this.pid, this.lazyTies);
  }

  /** The body is about to start. Returns its argument. */
  begin(): unknown {
    const ties = this.lazyTies;
    if (ties?.timeout !== undefined) {
      ties.deadline = now() + ties.timeout;
      this.watchDeadline(ties.deadline);
    }
    return this.self;
  }

  private watchDeadline(deadline: number): void {
    if (this.isBounded) return;
    this.alarm = new Alarm(deadline, () => this.stop(endingFor('timeout'), true));
    setDeadline(this.row, deadline, 'timeout');
  }

  /** A signal may end the process, and those after it are then for a dead one. */
  acceptAll(values: unknown[]): void {
    for (const value of values) {
      if (this.pid.resident === this) this.accept(value);
      else this.refuse(value);
    }
  }

  accept(value: unknown): void {
    if (!(value instanceof Signal)) return this.mailbox.put(value);
    const { kind, from, id, detail } = value;
    switch (kind) {
      case 'ask':
        return this.mailbox.put(new Question(detail, null, from as number, id));
      case 'linked-exit':
        return this.lazyTies?.links?.delete(from as Pid)
          ? this.onExit(from as Pid, detail as ExitReason, true)
          : undefined;
      case 'exit':
        return this.onExit(from as Pid, detail as ExitReason, false);
      case 'kill':
        return this.kill(endingFor((detail as ExitReason | undefined) ?? 'killed'));
      case 'cancel':
        return this.onBodyCancelled(undefined);
      case 'fail':
        return this.ending === null ? this.stop(endingOf(new Failure(detail)), true) : reportCrash(this.label, detail);
      case 'attach':
        // It has moved to that thread since, and sees the list for itself.
        if (id === THREAD) return;
        this.ties.threads = [...(this.ties.threads ?? []), id];
        return this.pid.fate === null ? undefined : endMembersOn(id, this.pid, this.pid.fate);
      case 'own':
        return this.pid.process === null ? this.refuse(value) : handleTieSignal(this, value);
      case 'detach':
        this.ties.threads = this.ties.threads?.filter((thread) => thread !== id);
        return this.endIfEmpty();
      case 'fence':
        this.ties.term = id;
        return this.isFenced() ? undefined : fenceHooks.watch(this.pid);
      case 'move':
        return moveHooks.onOrder(this.pid, value);
      default:
        return handleTieSignal(this, value);
    }
  }

  private onExit(from: Pid, reason: ExitReason, linked: boolean): void {
    if (this.lazyTies?.trapExits) this.mailbox.putNotice(new Exit(from, reason, linked));
    else if (reason !== 'normal' || (from === this.pid && !linked))
      this.stop(endingFor(reason), this.lazyTies?.grace !== undefined);
  }

  /** Through the task that `isolate` gave, or a `signal` option. */
  onBodyCancelled(reason: unknown): void {
    if (this.ending !== null) return;
    const isIsolated = ((this.body as Task).flags & DETACHED) === 0;
    const cancelled = new Cancelled('The process was cancelled', reason === undefined ? undefined : { cause: reason });
    this.stop(isIsolated ? endingOf(new Failure(cancelled)) : endingFor('shutdown'), true);
  }

  onBodyEnded(outcome: unknown): void {
    const isNews = outcome instanceof Failure && !(outcome.error instanceof Cancelled);
    if (this.ending === null) {
      const copied = copyOutcome(outcome);
      // A result that cannot be copied is an error only to whoever asks for it.
      const isLost = copied instanceof Failure && !(outcome instanceof Failure);
      this.stop(isLost ? { reason: 'normal', threw: true, result: copied.error } : endingOf(copied), true);
    } else if (isNews && this.pid.fate !== KILL) reportCrash(this.label, outcome.error);
    this.endIfEmpty();
  }

  /** The first reason wins. With `isBounded`, the process is killed if its clean-up outlasts its grace. */
  stop(ending: Ending, isBounded: boolean): void {
    const { body } = this;
    if (body === null) return endMainProgram(ending.reason);
    const isFirst = this.ending === null;
    this.ending ??= ending;
    if (this.isEmpty) return;
    if (isBounded && !this.isBounded)
      this.allow(this.lazyTies?.grace ?? DEFAULT_GRACE, () => this.kill(this.ending as Ending));
    if (!isFirst) return;
    cancelForAnyReason(body, ending.reason);
    this.endTasks(ending.reason);
  }

  /** One of its tasks is stuck in code that is not compiled, where no cancellation can reach it. */
  onStuck(isCleaningUp: boolean): void {
    const { ending } = this;
    if (ending === null) return;
    if (ending.reason === 'timeout' && !isCleaningUp) this.kill(ending);
    else this.stop(ending, true);
  }

  private allow(ms: number, then: () => void): void {
    this.isBounded = true;
    this.alarm?.cancel();
    this.alarm = new Alarm(now() + ms, then);
    this.noteDeadline(now() + ms);
  }

  private noteDeadline(deadline: number): void {
    const { reason } = this.ending as Ending;
    setDeadline(this.row, deadline, reason instanceof Cancelled ? 'cancelled' : reason);
  }

  private endTasks(fate: Fate): void {
    for (const thread of this.lazyTies?.threads ?? []) endMembersOn(thread, this.pid, fate);
    endMembers(this.pid, fate);
  }

  private get hasOnlyOwnMembers(): boolean {
    return ((this.body as Task).flags & RETURNED) !== 0 && !this.lazyTies?.threads?.length;
  }

  protected get isEmpty(): boolean {
    return this.hasOnlyOwnMembers && !this.pid.members?.size;
  }

  endIfEmpty(): void {
    const { pid } = this;
    if (this.ending === null || !this.hasOnlyOwnMembers) return;
    if (pid.members?.size) return endSparedMembers(pid);
    // A thread may have said that it has tasks, in a signal that is still in the list.
    if (pid.address !== 0) pid.drain();
    if (pid.resident === this && this.isEmpty) this.die();
  }

  kill(ending: Ending): void {
    const { body, pid } = this;
    if (body === null) return endMainProgram(ending.reason);
    if (pid.process === null) return;
    if (this.ending !== ending && isCrash(this.ending)) reportCrash(this.label, this.ending?.result);
    this.ending = ending;
    // Until it dies, signals reach it as they do from other threads.
    pid.toRecord();
    this.leaveTheLiving();
    this.allow(STUCK_AFTER, () => this.die());
    this.noteDeadline(0);
    killTask(body);
    this.endTasks(KILL);
    this.endIfEmpty();
  }

  /** From here on its callbacks do not run. Whoever hears of its end finds its names free and its port closed. */
  private leaveTheLiving(): void {
    if (this.pid.process === null) return;
    this.pid.process = null;
    if (this.lazyTies !== null) releaseResources(this.pid, this.lazyTies);
  }

  protected die(): void {
    const { pid, lazyTies: ties } = this;
    const body = this.body as Task;
    this.leaveRoster();
    const { isLost } = pid;
    if (isLost) this.ending = pid.readEnding();
    const ending = this.ending as Ending;
    const { reason, threw, result } = ending;
    this.alarm?.cancel();
    counters[COUNTERS.processes]--;
    processHooks.bookkeeper?.close(this);
    this.leaveTheLiving();
    const undelivered = pid.bury(ending);
    if (isCrash(ending) && body.flags & DETACHED) reportUnlessJoined(pid, this.label, result);
    for (const error of takeUnobservedOf(pid)) reportCrash(this.label, error);
    if (ties !== null) breakTies(pid, ties, reason);
    this.mailbox.close(reason);
    for (const value of undelivered) this.refuse(value);
    if (!isLost) pid.openRoom();
    if ((body.flags & (RETURNED | DETACHED)) !== RETURNED) return;
    // Its caller hears of the kill as of any other failure.
    body.flags &= ~KILLED;
    handOver(body, threw || reason !== 'normal' ? pid.outcome() : result);
  }

  private refuse(value: unknown): void {
    refuse(this.pid, (this.ending as Ending).reason, this.label, value);
  }

  belongings(maxMessages: number): Belongings | undefined {
    const ties = this.lazyTies;
    const isTied = this.ending !== null || ties?.resources !== undefined || ties?.threads?.length;
    if (isTied || this.mailbox.length > maxMessages) return undefined;
    return [this.mailbox.contents(), ties, this.lazySelf, processHooks.bookkeeper?.usageOf(this)];
  }

  leaveThread(): void {
    this.leaveRoster();
    this.alarm?.cancel();
    processHooks.bookkeeper?.close(this);
  }

  static restore(pid: Pid, body: Task, belongings: unknown): void {
    const process = new Process(pid, body);
    const [contents, ties, self, usage] = belongings as Belongings;
    process.mailbox.restore(contents);
    process.lazyTies = ties;
    process.lazySelf = self;
    processHooks.bookkeeper?.restore(process, usage);
    if (ties?.deadline !== undefined) process.watchDeadline(ties.deadline);
    if (ties?.term !== undefined) fenceHooks.watch(pid);
  }
}

/** Answers what reached a process too late, as if it had come just before its end. */
export function refuse(pid: Pid, reason: ExitReason, label: string | undefined, value: unknown): void {
  if (!(value instanceof Signal)) return;
  const { kind, from, id, detail } = value;
  if (kind === 'ask') refuseQuestion(new Question(detail, null, from as number, id), reason, true);
  else if (kind === 'link') (from as Pid).signal('linked-exit', pid, 0, reason);
  else if (kind === 'monitor') (from as Pid).signal('down', pid, id, reason);
  else if (kind === 'attach') endMembersOn(id, pid, KILL);
  else if (kind === 'fail') reportCrash(label, detail);
  else if (kind === 'own') (detail as Disposable)[Symbol.dispose]();
}
