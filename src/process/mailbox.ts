// A process's messages, oldest first. It is also the queue of the tasks that wait for any message at all.
import { type Frame, SUSPEND } from '../code/frames.ts';
import { type ExitReason, TimedOut } from '../errors.ts';
import { YIELDING } from '../scheduler/await.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { Deque } from '../scheduler/deque.ts';
import { Deadline, defineRepeat } from '../scheduler/repeat.ts';
import { state } from '../scheduler/state.ts';
import { PARKED, type Task } from '../scheduler/task.ts';
import { setTimeoutLazily, Timeout } from '../scheduler/timers.ts';
import { Listener, NOBODY, type Wait, WaitQueue } from '../scheduler/wait-queue.ts';
import type { Semaphore } from '../sync/semaphore.ts';
import type { Pid } from './pid.ts';
import { Question, refuseQuestion } from './questions.ts';

export type Match = (message: unknown) => unknown;

const REASON = 'a message';

export class Mailbox extends WaitQueue {
  private messages: Deque<unknown> | null = null;
  /** Counts the messages taken, modulo 2³⁰. While it stays the same, a search may go on from where it stopped. */
  takings = 0;
  /** The parked waits that have a `match`, and those that have only a timeout. A message rouses all of the first. */
  matchers: WaitQueue | null = null;
  takers: WaitQueue | null = null;
  /** The questions that it has given out. Nearly always all but the last have been answered. */
  private questions: Question[] | null = null;
  private readonly bound: { room: Semaphore; notices: Set<unknown> } | null;

  constructor(room: Semaphore | undefined) {
    super(REASON, null);
    this.bound = room === undefined ? null : { room, notices: new Set() };
  }

  get length(): number {
    return this.messages === null ? 0 : this.messages.length;
  }

  put(message: unknown): void {
    if (this.exchange(message) !== NOBODY) return this.onTaken(message);
    this.messages ??= new Deque();
    this.messages.push(message);
    this.matchers?.wakeAll();
    this.takers?.wakeOne();
  }

  /** An Exit or a Down, which takes no place of a bounded mailbox. */
  putNotice(notice: object): void {
    this.bound?.notices.add(notice);
    this.put(notice);
  }

  private onTaken(message: unknown): void {
    if (this.bound !== null && !this.bound.notices.delete(message)) this.bound.room.release();
    if (message instanceof Question) this.remember(message);
  }

  private remember(question: Question): void {
    this.questions ??= [];
    const { questions } = this;
    const last = questions.length - 1;
    if (last >= 0 && questions[last].isAnswered) questions[last] = question;
    else if ((questions.push(question) & (questions.length - 1)) === 0 && questions.length > 8) {
      this.questions = questions.filter(({ isAnswered }) => !isAnswered);
    }
  }

  /** The oldest message, or SUSPEND. */
  receive(): unknown {
    throwIfCancelled();
    state.operations++;
    return this.length === 0 ? this.park(undefined) : this.takeAt(0);
  }

  receiveMatching(match: Match | undefined, timeout: number, isWeak: boolean): unknown {
    throwIfCancelled();
    state.operations++;
    const message = this.takeFirst(match, 0);
    if (message !== NOBODY) return message;
    const reception = new Reception(this, match, timeout);
    reception.isWeak = isWeak;
    setTimeoutLazily(reception);
    return reception.park();
  }

  /** The oldest message from the index on that matches, or NOBODY. */
  takeFirst(match: Match | undefined, from: number): unknown {
    for (let index = from; index < this.length; index++) {
      const { takings } = this;
      const isMatch = match === undefined || match(this.messages?.at(index));
      // `match` itself has taken a message.
      if (takings !== this.takings) index = -1;
      else if (isMatch) return this.takeAt(index);
    }
    return NOBODY;
  }

  private takeAt(index: number): unknown {
    const message = (this.messages as Deque<unknown>).removeAt(index);
    this.takings = (this.takings + 1) & (2 ** 30 - 1);
    this.onTaken(message);
    return message;
  }

  postpone(task: Task): void {
    if (task.flags & PARKED && this.remove(task)) receiveLater(task, receiveAgain(task, undefined));
  }

  /** One that has been woken has its message. */
  override repeat(task: Task): Frame | undefined {
    return task.flags & PARKED ? receiveAgain(task, undefined) : undefined;
  }

  /** The questions that it holds. */
  unread(): Question[] {
    const [messages] = this.contents() as [unknown[]];
    return messages.filter((message) => message instanceof Question);
  }

  /** Those, and the ones that it has given out. */
  unanswered(): Question[] {
    return [...(this.questions ?? []), ...this.unread()].filter(({ isAnswered }) => !isAnswered);
  }

  /** The process has died: no question will be answered. */
  close(reason: ExitReason): void {
    if (this.questions !== null) for (const question of this.questions) refuseQuestion(question, reason, false);
    while (this.length > 0) {
      const message = this.messages?.shift();
      if (message instanceof Question) refuseQuestion(message, reason, true);
    }
  }

  contents(): unknown[] {
    return [
      Array.from({ length: this.length }, (_, index) => this.messages?.at(index)),
      this.questions,
      this.bound?.notices,
    ];
  }

  restore(contents: unknown[]): void {
    const [messages, questions, notices] = contents as [unknown[], Question[] | null, Set<unknown> | undefined];
    for (const message of messages) this.put(message);
    this.questions = questions;
    if (this.bound !== null && notices) this.bound.notices = notices;
  }
}

/** `match` is the user's code, so it runs only as part of the receiving task, which each new message wakes. */
class Reception extends Timeout implements Wait {
  readonly reason = REASON;
  private readonly mailbox: Mailbox;
  private readonly match: Match | undefined;
  private searched = 0;
  private takings = 0;
  private isOverdue = false;
  private readonly listener = new Listener(() => this.rouse());

  constructor(mailbox: Mailbox, match: Match | undefined, timeout: number) {
    super(state.current as Task, timeout);
    this.mailbox = mailbox;
    this.match = match;
  }

  private get queue(): WaitQueue {
    const key = this.match === undefined ? 'takers' : 'matchers';
    this.mailbox[key] ??= new WaitQueue(REASON, null);
    return this.mailbox[key];
  }

  park(): typeof SUSPEND {
    this.queue.add(this.listener, undefined);
    this.searched = this.mailbox.length;
    this.takings = this.mailbox.takings;
    this.waitingTask.wait = this;
    this.waitingTask.flags |= PARKED;
    return SUSPEND;
  }

  private rouse(): void {
    if (this.waitingTask.flags & PARKED) this.waitingTask.wake(undefined);
  }

  wake(): void {
    this.isOverdue = true;
    this.rouse();
  }

  finish(): unknown {
    let message: unknown;
    try {
      throwIfCancelled();
      message = this.mailbox.takeFirst(this.match, this.takings === this.mailbox.takings ? this.searched : 0);
      if (message === NOBODY && this.isOverdue) throw new TimedOut(`No message came within ${this.delay} ms`);
    } finally {
      if (message !== NOBODY || this.isOverdue) this.withdraw();
    }
    return message === NOBODY ? this.park() : message;
  }

  withdraw(): boolean {
    const wasRoused = !this.queue.remove(this.listener);
    // It may leave the message for which it alone was roused.
    if (wasRoused && this.match === undefined && this.mailbox.length > 0) this.queue.wakeOne();
    this.disarm();
    return true;
  }

  abandon(): void {
    this.withdraw();
  }

  postpone(task: Task): void {
    this.withdraw();
    receiveLater(task, this.repeat(task));
  }

  repeat(task: Task): Frame {
    return receiveAgain(task, new Deadline(this.isOverdue ? 0 : this.timeLeft), this.match, this.isWeak);
  }
}

/** With no deadline, it is a plain wait for any message. */
const receiveAgain = defineRepeat((deadline: Deadline | undefined, match: Match | undefined, isWeak: boolean) => {
  const pid = state.current?.context?.process as Pid;
  const { mailbox } = pid.resident as NonNullable<Pid['resident']>;
  return deadline === undefined
    ? mailbox.receive()
    : mailbox.receiveMatching(match, Math.ceil(deadline.timeLeft), isWeak);
});

function receiveLater(task: Task, stack: Frame): void {
  if (stack.parent === task.frame) task.depth++;
  task.frame = stack;
  task.wait = YIELDING;
  if (task.flags & PARKED) task.wake(undefined);
}
