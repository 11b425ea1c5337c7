// `ask`: a message whose sender waits for an answer. The answer goes straight to the waiting task, past its mailbox.

import { SUSPEND } from '../code/frames.ts';
import { Exited, type ExitReason, TimedOut } from '../errors.ts';
import { copy } from '../heap/copy.ts';
import { consume, discard, packAwaited } from '../heap/pack.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { checkRoom, isLackOfRoom } from '../platform/allocator.ts';
import { CACHE_LINE, reserve, words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { YIELDING } from '../scheduler/await.ts';
import { noteRemotePartner, noteRemoteWake } from '../scheduler/balance.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { state } from '../scheduler/state.ts';
import { BODY, Failure, PARKED, type Task } from '../scheduler/task.ts';
import { setTimeoutLazily, Timeout } from '../scheduler/timers.ts';
import { Listener, type Wait } from '../scheduler/wait-queue.ts';
import { checkDelay } from '../sync/arguments.ts';
import { defineMessage } from '../threads/inbox.ts';
import type { Pid } from './pid.ts';
import { Signal } from './signals.ts';

const SEND = 'send this message';
const REPLY = 'reply with this value';

/** Who takes an answer: a task's wait, or this node on behalf of another. */
export interface Asker {
  readonly target: Pid;
  readonly waitingTask?: Task;
  /** The input is a value or a Failure. */
  end(input: unknown): void;
}

/** By id, those whose questions have left this thread. An answer that finds none is too late. */
export const abroad = new Map<number, Asker>();
/** A worker goes on from the last with its number, so that an answer to that one finds no wait. */
const LAST_ID = reserve(MAX_THREADS * CACHE_LINE) + THREAD * CACHE_LINE;

/** Returns the id. */
export function expectAnswer(asker: Asker): number {
  do words[LAST_ID] = (words[LAST_ID] % 2 ** 30) + 1;
  while (abroad.has(words[LAST_ID]));
  abroad.set(words[LAST_ID], asker);
  return words[LAST_ID];
}

export class Asking extends Timeout implements Asker, Wait {
  readonly reason = 'an answer';
  isOver = false;
  private id = 0;
  /** Takes it out of the queue for a place in a full mailbox. */
  leaveQueue: (() => void) | null = null;

  readonly target: Pid;
  /** Takes the input in place of a task that has gone to another node. */
  declare divert?: (input: unknown) => void;

  constructor(task: Task, timeout: number, target: Pid) {
    super(task, timeout);
    this.target = target;
  }

  awaits(): object[] {
    return [this];
  }

  idAbroad(): number {
    if (this.id === 0 && !this.isOver) this.id = expectAnswer(this);
    return this.id;
  }

  end(input: unknown): void {
    if (this.isOver === true) return;
    this.withdraw();
    if (this.divert !== undefined) return this.divert(input);
    this.waitingTask.wait = YIELDING;
    this.waitingTask.wake(input);
  }

  wake(): void {
    this.end(new Failure(new TimedOut(`No answer came within ${this.delay} ms`)));
  }

  withdraw(): boolean {
    this.isOver = true;
    this.disarm();
    if (this.id !== 0) abroad.delete(this.id);
    this.leaveQueue?.();
    return true;
  }

  finish(_task: Task, input: unknown): unknown {
    return input;
  }
}

/** No wait has the id 0. */
export type ReturnAddress = [thread: number, id: number];

/** What a process receives when it is asked. Only the first answer counts. */
export class Question<M = unknown> {
  readonly message: M;
  /** @internal */
  isAnswered = false;
  /** The wait itself while it is on this thread, and else its thread and id. */
  private asking: Asking | null;
  private thread: number;
  private id: number;

  /** @internal */
  constructor(message: M, asking: Asking | null, thread: number, id: number) {
    this.message = message;
    this.asking = asking;
    this.thread = thread;
    this.id = id;
  }

  reply(value?: unknown): void {
    this.answer(value, 0, false);
  }

  /** Makes `ask` throw a copy of the error. */
  reject(error: unknown): void {
    this.answer(error, 1, false);
  }

  /**
   * Where the answer goes.
   * @internal
   */
  get returnAddress(): ReturnAddress {
    return [this.thread, this.asking === null ? this.id : this.asking.idAbroad()];
  }

  /** @internal */
  set returnAddress(address: ReturnAddress) {
    this.asking = null;
    [this.thread, this.id] = address;
  }

  /** @internal */
  answer(value: unknown, failed: 0 | 1, isUnshared: boolean): void {
    if (this.isAnswered === true) return;
    if (this.thread !== THREAD) answerAbroad(this.thread, this.id, packAwaited(value, REPLY), (THREAD << 1) | failed);
    else {
      const copied = isUnshared === true ? value : copy(value, REPLY);
      (this.asking ?? abroad.get(this.id))?.end(failed === 0 ? copied : new Failure(copied));
    }
    this.isAnswered = true;
  }

  static {
    defineRuntimeShape(Question, ['message', 'isAnswered'], {
      seed: (question) => question.returnAddress,
      create: (thread: number, id: number) => new Question(undefined, null, thread, id),
      movesOnly: true,
    });
  }
}

export function replyUnshared(this: Question, value: unknown): void {
  this.answer(value, 0, true);
}

const answerAbroad = defineMessage(takeAnswer, (_id, packed) => discard(packed));

function takeAnswer(id: number, packed: number, threadAndFailed: number): void {
  const value = consume(packed);
  const asking = abroad.get(id);
  if (asking === undefined) return;
  const thread = threadAndFailed >> 1;
  // Many may ask one process, so they go to it. Two processes that ask each other must not swap places.
  const task = asking.waitingTask;
  if (task !== undefined) (task.flags & BODY ? noteRemotePartner : noteRemoteWake)(task, thread);
  asking.end(threadAndFailed & 1 ? new Failure(value) : value);
}

const exited = (reason: ExitReason, unread: boolean): Exited => Object.assign(new Exited(reason), { unread });

export function refuseQuestion(question: Question, reason: ExitReason, unread: boolean): void {
  if (question.isAnswered) return;
  try {
    question.answer(exited(copy(reason, REPLY), unread), 1, true);
  } catch (error) {
    if (!isLackOfRoom(error)) throw error;
    question.reject(Object.assign(exited('noproc', unread), { stack: String(error) }));
  }
}

/** Nobody knows whether a lost process had taken a question from its mailbox. */
export function refuseQuestionsTo(lost: Set<Pid>): void {
  for (const asking of abroad.values())
    if (lost.has(asking.target)) asking.end(new Failure(exited(asking.target.readEnding().reason, false)));
}

export function ask(
  pid: Pid,
  message: unknown,
  timeout: number = Number.POSITIVE_INFINITY,
  isUnshared = false,
): unknown {
  checkDelay("ask's timeout", timeout);
  throwIfCancelled();
  const task = state.current as Task;
  if (task.context?.process === pid) throw new Error('A process cannot ask itself: it would wait for its own answer');
  state.operations++;
  const asking = new Asking(task, timeout, pid);
  if (pid.room !== undefined) sendWhenRoom(pid, asking, copy(message, SEND));
  else if (!send(pid, asking, message, isUnshared)) throw exited('noproc', true);
  task.wait = asking;
  task.flags |= PARKED;
  setTimeoutLazily(asking);
  return SUSPEND;
}

/** False if the process has ended. */
function send(pid: Pid, asking: Asking, message: unknown, isUnshared: boolean): boolean {
  const process = pid.reach();
  if (process !== null) {
    process.mailbox.put(new Question(isUnshared === true ? message : copy(message, SEND), asking, THREAD, 0));
    return true;
  }
  let isSent = false;
  try {
    isSent = pid.postAbroad(new Signal('ask', THREAD, asking.idAbroad(), message));
    return isSent;
  } finally {
    if (!isSent) asking.withdraw();
  }
}

function sendWhenRoom(pid: Pid, asking: Asking, message: unknown): void {
  const room = pid.room as NonNullable<Pid['room']>;
  const sendNow = (): void => {
    if (!pid.usePlace(() => send(pid, asking, message, true))) throw exited('noproc', true);
  };
  const listener = new Listener(() => {
    asking.leaveQueue = null;
    if (asking.isOver) return room.release();
    try {
      sendNow();
    } catch (error) {
      asking.isOver = false;
      asking.end(new Failure(error));
    }
  });
  checkRoom();
  if (room.acquireOr(1, listener)) sendNow();
  else asking.leaveQueue = () => room.queues()[0].withdraw(listener);
}
