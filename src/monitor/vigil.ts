// What the monitor knows of one thread, and what it does when that one is stuck.
import { parentPort } from 'node:worker_threads';
import { compareAndSwap, load, store } from '../platform/atomics.ts';
import { reals, words } from '../platform/region.ts';
import { activityOf, isOverloaded } from '../platform/system-threads.ts';
import {
  ABSENT,
  ANSWER_AGAIN,
  ANSWER_DONE,
  ANSWER_NONE,
  ANSWER_TERMINATE,
  answerOf,
  askedOf,
  beatOf,
  deadlineOf,
  HIGHEST_WORKER,
  IS_DEBUGGED,
  inboxOf,
  loadOf,
  PARKED,
  RUNNING,
  stateOf,
  systemIdOf,
  unreachableOf,
} from '../threads/layout.ts';
import type { Notice } from '../threads/watch.ts';
import type { Interrupter } from './interrupter.ts';

// In milliseconds.
export const STUCK_AFTER = 10;
/** An interrupt takes under one. A thread that has not answered by then is in native code, if it has had a core. */
const UNREACHABLE_AFTER = 5;
/** For a thread that is finding out whether it is at a breakpoint, or that answers from the runtime's own code. */
const LONG_PATIENCE = 1000;
/** The same holds until the machine has had cores enough for this long: the thread may wait for one that has none. */
const CALM_AFTER = 20;
/** A stuck thread with no news is still interrupted, to measure its heap. */
const ROUTINE = 10;
/** On a loaded machine the inspector has been seen to leave a message undelivered. The wait doubles with each retry. */
const RETRY_AFTER = 250;

export const tell = (notice: Notice): void => parentPort?.postMessage(notice);

export class Vigil {
  readonly #thread: number;
  readonly #interrupter: Interrupter;
  #beat = 0;
  /** When it was first seen to have work and this beat. */
  #since = Number.POSITIVE_INFINITY;
  /** When an interrupt became due that has had no answer, and whether it has gone. */
  #dueAt = Number.POSITIVE_INFINITY;
  #isSent = false;
  #retryAfter = RETRY_AFTER;
  #wasPutOff = false;
  #overloadedAt = Number.NEGATIVE_INFINITY;
  #cpuTimeWhenDue = 0;
  #answeredAt = Number.NEGATIVE_INFINITY;
  #isTerminating = false;
  /** Until the next beat. Another interrupt would be terminated in the stuck code's place. */
  #hasTerminated = false;

  constructor(thread: number, interrupter: Interrupter) {
    this.#thread = thread;
    this.#interrupter = interrupter;
  }

  /** When it should next be at work. Infinity if only another thread can wake it. */
  get dueTime(): number {
    if (load(stateOf(this.#thread)) === ABSENT || words[loadOf(this.#thread)] < 0) return Number.POSITIVE_INFINITY;
    return load(askedOf(this.#thread)) !== 0 ? 0 : this.#workTime;
  }

  /** The same, but for surveys. With no worker, there is nowhere to take a stuck thread's work. */
  get #workTime(): number {
    if (load(HIGHEST_WORKER) === 0) return Number.POSITIVE_INFINITY;
    const state = load(stateOf(this.#thread));
    return state === RUNNING ? 0 : state === PARKED ? reals[deadlineOf(this.#thread)] : Number.POSITIVE_INFINITY;
  }

  /** Returns how long the thread has had work without a beat. */
  look(time: number): number {
    const thread = this.#thread;
    if (load(answerOf(thread)) === ANSWER_TERMINATE) return this.#terminate();
    const beat = words[beatOf(thread)];
    if (beat !== this.#beat || this.dueTime > time) this.#begin(beat);
    if (this.dueTime > time) return 0;
    this.#since = Math.min(this.#since, time);
    if (time > this.#since && isOverloaded()) this.#overloadedAt = time;
    if (time - this.#since >= STUCK_AFTER) this.#attend(time);
    return time - this.#since;
  }

  /** It sends no more interrupts. Returns whether the worker may be in the last one, or about to be. */
  windDown(): boolean {
    const thread = this.#thread;
    if (thread === 0 || load(stateOf(thread)) === ABSENT || words[beatOf(thread)] !== this.#beat) return false;
    const answer = load(answerOf(thread));
    if (answer === ANSWER_TERMINATE) return this.#terminate() > 0;
    if (!this.#isSent || this.#hasTerminated || load(unreachableOf(thread))) return false;
    // One that has answered gets another look's time to return.
    this.#isSent = answer === ANSWER_NONE;
    return true;
  }

  #begin(beat: number): void {
    this.#beat = beat;
    this.#since = this.#dueAt = Number.POSITIVE_INFINITY;
    this.#answeredAt = Number.NEGATIVE_INFINITY;
    this.#isSent = this.#hasTerminated = false;
    store(unreachableOf(this.#thread), 0);
  }

  #attend(time: number): void {
    const thread = this.#thread;
    const answer = load(answerOf(thread));
    if (answer === ANSWER_TERMINATE) return;
    if (this.#isSent && answer !== ANSWER_NONE) {
      this.#isSent = false;
      // One that came at a bad moment is tried again, but does not count as an answer.
      if (answer === ANSWER_DONE || answer === ANSWER_AGAIN) this.#noteAnswer(time);
      else this.#wasPutOff = true;
    }
    if (time - this.#dueAt > this.#retryAfter && !this.#hasTerminated) this.#retry();
    const hasMail = load(inboxOf(thread)) !== 0 || load(askedOf(thread)) !== 0;
    const hasNews = answer !== ANSWER_DONE || hasMail || reals[deadlineOf(thread)] <= time;
    if (!this.#isSent && (hasNews || time - this.#answeredAt >= ROUTINE)) {
      if (time < this.#dueAt) this.#becomeDue(time);
      if (!compareAndSwap(answerOf(thread), answer, ANSWER_NONE)) return;
      this.#isSent = this.#hasTerminated || this.#interrupter.interrupt(thread, this.#beat, this.#workTime <= time);
    }
    const mayBeSlow = this.#wasPutOff || time - this.#overloadedAt < CALM_AFTER;
    const usual = load(IS_DEBUGGED) || mayBeSlow ? LONG_PATIENCE : UNREACHABLE_AFTER;
    const patience = this.#interrupter.isDenied && !mayBeSlow ? 0 : usual;
    if (thread === 0 || time - this.#dueAt < patience || load(unreachableOf(thread)) || this.#lacksCore()) return;
    store(unreachableOf(thread), 1);
    tell({ unreachable: thread });
  }

  #retry(): void {
    this.#retryAfter *= 2;
    this.#isSent = false;
    this.#interrupter.reconnect();
  }

  #becomeDue(time: number): void {
    this.#retryAfter = RETRY_AFTER;
    this.#dueAt = time;
    this.#wasPutOff = false;
    this.#cpuTimeWhenDue = activityOf(words[systemIdOf(this.#thread)])?.cpuTime ?? 0;
  }

  /** Such a thread will go on with whatever it was running, so none of its processes may be announced dead. */
  #lacksCore(): boolean {
    const activity = activityOf(words[systemIdOf(this.#thread)]);
    return activity?.isRunnable === true && activity.cpuTime - this.#cpuTimeWhenDue < UNREACHABLE_AFTER;
  }

  #noteAnswer(time: number): void {
    this.#answeredAt = time;
    this.#dueAt = Number.POSITIVE_INFINITY;
    store(unreachableOf(this.#thread), 0);
  }

  /** The thread waits inside the interrupt until the order is queued behind it, so no other code can run in between. */
  #terminate(): number {
    if (this.#isTerminating) return STUCK_AFTER;
    this.#hasTerminated = true;
    this.#isTerminating = this.#interrupter.terminate(this.#thread, () => {
      this.#isTerminating = false;
      store(answerOf(this.#thread), ANSWER_DONE);
    });
    return STUCK_AFTER;
  }
}
