// The main thread's list of open ports. It keeps each open on every serving thread, and replaces those that die.
import { inspect } from 'node:util';
import { discard } from '../heap/pack.ts';
import { clearTimeout, now, setInterval, setTimeout } from '../platform/clock.ts';
import { processorCount } from '../platform/cpus.ts';
import { hasEnded, incarnationOf, threadOf } from '../platform/incarnation.ts';
import { writeWhole } from '../platform/output.ts';
import { MAX_THREADS } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { shutdownHooks } from '../process/shutdown.ts';
import { MAX_DELAY, wakeUp } from '../scheduler/idle.ts';
import { defineRemote, THREAD_GONE } from '../scheduler/remote.ts';
import { SERVING, servingQuota } from '../threads/roles.ts';
import { watchHooks } from '../threads/watch.ts';
import { startThread, terminateThread } from '../threads/workers.ts';
import { bind, type Handle } from './handles.ts';
import type { Terms } from './options.ts';
import { isOverdue, PULSE } from './pulse.ts';
import { closeShard, openShard, releaseShard } from './shards.ts';

/** In milliseconds, after the grace. A thread that has not closed its share by then is stuck, and is ended. */
const LAST_CHANCE = 1000;

const ports = new Map<number, Port>();
/** The incarnations of the serving threads that have started. */
let threads: number[] = [];
/** It also keeps the program alive while no thread has a socket yet. */
let watchdog: NodeJS.Timeout | undefined;

const usualCount = (): number => Math.min(processorCount(), MAX_THREADS / 4);
const ignore = (): void => {};
const codeOf = (error: unknown): unknown => (error as NodeJS.ErrnoException | undefined)?.code;

function livingThreads(): number[] {
  threads = threads.filter((incarnation) => !hasEnded(incarnation));
  return threads;
}

class Port {
  readonly owner: Pid | null;
  readonly #terms: Terms;
  #number: number;
  /** It accepts nothing. Each thread listens on a copy. */
  #handle: Handle | undefined;
  /** By incarnation, whether the thread is serving yet. */
  readonly #shards = new Map<number, boolean>();
  #opening: { resolve(): void; reject(error: unknown): void } | undefined;
  readonly #bound: Promise<void>;
  /** Set when it begins to close. The first is fulfilled when another may open the same number. */
  #released: Promise<unknown> | undefined;
  #closed: Promise<void> | undefined;

  constructor(terms: Terms, owner: Pid | null) {
    this.owner = owner;
    this.#terms = terms;
    this.#number = terms.port;
    this.#bound = this.#bind([...ports.values()].filter((other) => other.#number === terms.port));
    ports.set(terms.id, this);
    watchdog ??= setInterval(watch, PULSE);
  }

  get #isStarting(): boolean {
    return [...this.#shards.values()].includes(false);
  }

  /** A supervisor restarts a process as soon as it has ended, when its port may not even have begun to close. */
  async #bind(earlier: Port[]): Promise<void> {
    for (const other of earlier) if (other.owner?.isDead) void other.close();
    await Promise.all(earlier.map((other) => other.#released));
    ({ port: this.#number, handle: this.#handle } = await bind({ port: this.#number, host: this.#terms.host }));
  }

  async open(): Promise<number> {
    try {
      await this.#bound;
      await new Promise<void>((resolve, reject) => {
        this.#opening = { resolve, reject };
        if (this.#closed) return resolve();
        servingQuota.count = Math.max(servingQuota.count, usualCount());
        staff();
        for (const incarnation of livingThreads()) this.extendTo(incarnation);
      });
      return this.#number;
    } catch (error) {
      await this.close(undefined);
      throw error;
    } finally {
      this.#opening = undefined;
    }
  }

  extendTo(incarnation: number): void {
    if (this.#handle === undefined || this.#closed || this.#shards.has(incarnation)) return;
    this.#shards.set(incarnation, false);
    openShard(threadOf(incarnation), this.#terms, this.#handle.fd).then(
      () => {
        this.#shards.set(incarnation, true);
        this.finishOpening();
      },
      (error) => {
        this.#shards.delete(incarnation);
        if (!this.#closed && codeOf(error) !== THREAD_GONE) this.#onFailure(error);
      },
    );
  }

  /** It does not wait for a thread that is stuck, which joins in if it ever comes back. */
  finishOpening(): void {
    if (this.#opening === undefined) return;
    const serving = this.#serverCount();
    const stuck = [...this.#shards].filter(([each, isServing]) => !isServing && isOverdue(threadOf(each))).length;
    if (serving > 0 && serving + stuck >= usualCount()) this.#opening.resolve();
  }

  #serverCount(): number {
    for (const incarnation of this.#shards.keys()) if (hasEnded(incarnation)) this.#shards.delete(incarnation);
    return [...this.#shards.values()].filter(Boolean).length;
  }

  /** With no thread left, clients would wait in the system's queue for ever. */
  #onFailure(error: unknown): void {
    if (this.#opening) return this.#opening.reject(error);
    if (codeOf(error) === 'HEDDLE_THREAD_DIED') return;
    if (this.#serverCount() === 0 && !this.#isStarting) throw error;
    writeWhole(2, `heddle: a new thread cannot serve port ${this.#number}\n${inspect(error)}\n`);
  }

  /** A later call may shorten the grace. */
  close(grace = this.#terms.grace): Promise<void> {
    const { id, recipe } = this.#terms;
    const deadline = now() + grace;
    this.#released ??= this.#release();
    const timer = setTimeout(() => this.#endStuckThreads(), Math.min(grace + LAST_CHANCE, MAX_DELAY));
    const closing = this.#onEach(async (incarnation) => {
      await closeShard(threadOf(incarnation), id, deadline);
      this.#shards.delete(incarnation);
    });
    this.#closed ??= Promise.all([this.#released, closing]).then(() => {
      this.#opening?.resolve();
      discard(recipe);
      forget(id);
    });
    return this.#closed.finally(() => clearTimeout(timer));
  }

  /** A thread that is starting may still need the descriptor. */
  async #release(): Promise<void> {
    await Promise.all([
      this.#bound.catch(ignore),
      this.#onEach((each) => releaseShard(threadOf(each), this.#terms.id)),
    ]);
    this.#handle?.close();
  }

  /** A thread that has died has closed its sockets. */
  #onEach(action: (incarnation: number) => unknown): Promise<unknown> {
    return Promise.allSettled([...this.#shards.keys()].filter((each) => !hasEnded(each)).map(action));
  }

  #endStuckThreads(): void {
    for (const incarnation of this.#shards.keys())
      if (!hasEnded(incarnation)) terminateThread(0, threadOf(incarnation));
  }
}

function forget(id: number): void {
  ports.delete(id);
  if (ports.size > 0) return;
  clearTimeout(watchdog);
  watchdog = undefined;
  servingQuota.count = 0;
}

/** Each call fills a vacancy, if there is one. */
export function staff(): void {
  for (let i = 0; i < servingQuota.count; i++) startThread(SERVING);
  // With no worker so far, the scheduler is not listening for letters.
  wakeUp();
}

function watch(): void {
  for (const port of ports.values()) port.finishOpening();
  relieveIfDeaf();
}

/** A thread that is stuck accepts nothing. When they all are, one more starts, up to twice the usual number. */
function relieveIfDeaf(): void {
  const living = livingThreads();
  const isSettled = living.length >= servingQuota.count;
  if (!isSettled || living.length === 0 || !living.every((each) => isOverdue(threadOf(each)))) return;
  servingQuota.count = Math.min(living.length + 1, 2 * usualCount());
  staff();
}

watchHooks.onServingStarted = (thread) => {
  const incarnation = incarnationOf(thread);
  threads.push(incarnation);
  for (const port of ports.values()) port.extendTo(incarnation);
};

shutdownHooks.finishRequests = () => Promise.all([...ports.values()].map((port) => port.close()));

/** The processes that have opened a port. Each is watched once, however many it opens. */
const owners = new Set<Pid>();

function closePortsAtEnd(owner: Pid): void {
  owners.add(owner);
  owner.whenEnded(() => {
    owners.delete(owner);
    for (const [id, port] of ports) if (port.owner === owner) closePort(0, id);
  });
}

export const openPort = defineRemote((terms: Terms, owner: Pid | null) => {
  const port = new Port(terms, owner);
  if (owner !== null && !owners.has(owner)) closePortsAtEnd(owner);
  return port.open();
});

export const closePort = defineRemote((id: number, grace: number | undefined) => ports.get(id)?.close(grace));
