// A *survey*: one question to every thread. This is the asking side, which any thread may load, with or without the runtime.
//
// The question lies in a slot of shared memory, and each thread has a word with a bit for each slot that it has yet to
// answer. A thread looks at that word from its scheduler and its event loop, and the monitor interrupts one that does
// neither. Answers come back on a broadcast channel, so nothing is allocated, and an asker that dies leaves nothing behind.
import { BroadcastChannel, type MessagePort, receiveMessageOnPort, threadId } from 'node:worker_threads';
import { add, compareAndSwap, load, notify, store, wait } from '../platform/atomics.ts';
import { now, setTimeout } from '../platform/clock.ts';
import {
  bytes,
  NEVER_NOTIFIED,
  SURVEY_SLOT_COUNT,
  SURVEY_SLOT_WORDS,
  SURVEY_SLOTS,
  words,
} from '../platform/region.ts';
import { ABSENT, askedOf, HIGHEST_WORKER, LAST_SURVEY, loadOf, stateOf, unreachableOf, wakeMonitor } from './layout.ts';

// A slot. ID is 0 while the rest is being written.
const ID = 0;
const LENGTH = 1;
const TEXT = 2;
const MAX_BYTES = 4 * (SURVEY_SLOT_WORDS - TEXT);

// In milliseconds.
const POLL = 1;
/** Answers wake an event loop, so this is only to see who is silent. */
const SLOW_POLL = 25;
const PATIENCE = 1000;
/** Enough for a thread that the monitor has found in a native call. */
const SHORT_PATIENCE = 200;
/** For a thread that has begun to answer. It may have millions of tasks to count. */
const LONG_PATIENCE = 60_000;

export interface Question {
  name: string;
  argument: unknown;
  channel: string;
}

export type Reply<A> = { thread: number; answer: A } | { thread: number; error: string };

export interface SurveyOptions {
  /** All, by default. */
  threads?: number[];
  /** In milliseconds: how long a thread has to begin its answer. */
  patience?: number;
}

export interface Findings<A> {
  /** In the order of the threads' numbers. A worker that is still starting has run nothing, and is not asked. */
  answers: { thread: number; answer: A }[];
  /** These gave none in time: they are in a native call, or the main thread is, through which interrupts pass. */
  silent: number[];
}

/** Set on the threads that run the runtime, which may be asking and asked at once. */
export const surveyHooks = { beforeAsking(): void {}, whileWaiting(): void {} };

const slotAt = (index: number): number => SURVEY_SLOTS + index * SURVEY_SLOT_WORDS;

/** Nothing, if the slot is being used again. */
export function questionAt(index: number): Question | undefined {
  const slot = slotAt(index);
  const id = load(slot + ID);
  const text = bytes.toString('utf8', 4 * (slot + TEXT), 4 * (slot + TEXT) + words[slot + LENGTH]);
  return id !== 0 && load(slot + ID) === id ? JSON.parse(text) : undefined;
}

/** Returns whether the bit has changed. */
export function markAsked(thread: number, index: number, isAsked: boolean): boolean {
  for (;;) {
    const old = load(askedOf(thread));
    const bits = isAsked ? old | (1 << index) : old & ~(1 << index);
    if (compareAndSwap(askedOf(thread), old, bits)) return bits !== old;
  }
}

const isAtWork = (thread: number): boolean => load(stateOf(thread)) !== ABSENT && words[loadOf(thread)] >= 0;

const threadsAtWork = (): number[] =>
  Array.from({ length: load(HIGHEST_WORKER) + 1 }, (_, thread) => thread).filter(isAtWork);
export const isPending = (thread: number, index: number): boolean => (load(askedOf(thread)) & (1 << index)) !== 0;

/** An id whose slot no thread has yet to read. */
function newId(): number {
  for (let tries = 0; tries < 2 * SURVEY_SLOT_COUNT; tries++) {
    const id = (add(LAST_SURVEY, 1) & (2 ** 30 - 1)) + 1;
    if (!threadsAtWork().some((thread) => isPending(thread, id % SURVEY_SLOT_COUNT))) return id;
  }
  throw new RangeError(`${SURVEY_SLOT_COUNT} questions are already waiting for a thread to answer`);
}

class Survey<A> {
  readonly #id = newId();
  readonly #index = this.#id % SURVEY_SLOT_COUNT;
  readonly #threads: number[];
  readonly #replies = new Map<number, Reply<A>>();
  readonly #channel: BroadcastChannel;
  readonly #patience: number;
  /** Of its start or its last reply: a main thread that is busy with its own answer passes no interrupt on. */
  #lastNews: number;
  onReply = (): void => {};

  constructor(name: string, argument: unknown, { threads, patience = PATIENCE }: SurveyOptions) {
    const channel = `heddle-survey-${threadId}-${this.#id}`;
    const text = JSON.stringify({ name, argument, channel } satisfies Question);
    if (Buffer.byteLength(text) > MAX_BYTES) throw new RangeError(`A survey's question may have ${MAX_BYTES} bytes`);
    surveyHooks.beforeAsking();
    this.#threads = threadsAtWork().filter((thread) => threads?.includes(thread) ?? true);
    this.#patience = patience;
    this.#lastNews = now();
    this.#channel = new BroadcastChannel(channel);
    this.#channel.onmessage = (event) => this.#note((event as MessageEvent).data);
    const slot = slotAt(this.#index);
    store(slot + ID, 0);
    words[slot + LENGTH] = bytes.write(text, 4 * (slot + TEXT));
    store(slot + ID, this.#id);
    for (const thread of this.#threads) {
      markAsked(thread, this.#index, true);
      notify(askedOf(thread));
    }
    wakeMonitor();
  }

  #note(reply: Reply<A>): void {
    this.#replies.set(reply.thread, reply);
    this.#lastNews = now();
    this.onReply();
  }

  #isUnread(thread: number): boolean {
    return isPending(thread, this.#index) && load(slotAt(this.#index) + ID) === this.#id;
  }

  #isAwaited(thread: number): boolean {
    if (this.#replies.has(thread) || !isAtWork(thread)) return false;
    const usual = load(unreachableOf(thread)) ? Math.min(SHORT_PATIENCE, this.#patience) : this.#patience;
    return now() - this.#lastNews < (this.#isUnread(thread) ? usual : LONG_PATIENCE);
  }

  isOver(): boolean {
    surveyHooks.whileWaiting();
    const port = this.#channel as unknown as MessagePort;
    for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) this.#note(next.message);
    return !this.#threads.some((thread) => this.#isAwaited(thread));
  }

  end(): Findings<A> {
    this.#channel.close();
    for (const thread of this.#threads) if (this.#isUnread(thread)) markAsked(thread, this.#index, false);
    const findings: Findings<A> = { answers: [], silent: [] };
    for (const thread of this.#threads) {
      const reply = this.#replies.get(thread);
      if (reply === undefined) {
        if (isAtWork(thread)) findings.silent.push(thread);
      } else if ('error' in reply) throw new Error(`Thread ${thread} could not answer: ${reply.error}`);
      else findings.answers.push(reply);
    }
    return findings;
  }
}

/** `name` is one that `defineSurvey` was given, and `argument` a little JSON. */
export async function survey<A>(name: string, argument?: unknown, options: SurveyOptions = {}): Promise<Findings<A>> {
  const asking = new Survey<A>(name, argument, options);
  while (!asking.isOver()) {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((wake) => {
      asking.onReply = wake;
      timer = setTimeout(wake, SLOW_POLL);
    });
    timer?.close();
  }
  return asking.end();
}

/** Like `survey`, and blocks this thread meanwhile. */
export function surveyNow<A>(name: string, argument?: unknown, options: SurveyOptions = {}): Findings<A> {
  const asking = new Survey<A>(name, argument, options);
  while (!asking.isOver()) wait(NEVER_NOTIFIED, 0, POLL);
  return asking.end();
}
