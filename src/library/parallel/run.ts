// One pass over a source: a task reads it, processes work on batches, and the consumer takes their results.
//
// All of it but the processes is in the consumer's heap. A batch holds one of `limit` *places* from its start until the
// consumer takes it, and a free place goes to the lowest index that waits. So memory is bounded, and the batch that an
// ordered consumer needs next always gets a place.
import {
  chan,
  go,
  IsolationError,
  isolate,
  localChan,
  type SpawnOptions,
  sleep,
  stats,
  type Task,
  yieldNow,
} from 'heddle';
import { BATCH_BYTES, BATCH_TIME, type Body, compact, type Failed, type Outcome, runBatch, weigh } from './batch.ts';

export interface ParallelOptions extends Omit<SpawnOptions, 'link' | 'mailbox'> {
  /** How many items may be at work at once. By default, two for each processor. */
  limit?: number;
  /** For each item. */
  timeout?: number;
}

export type Items<T> = Iterable<T> | AsyncIterable<T>;

const MAX_BATCH = 8192;
const MAX_GROWTH = 8;
/** In milliseconds. A source that gives its next item within this is closed before the consumer goes on. */
const PATIENCE = 5;
/** In milliseconds. Batches that are not full start this far apart, or a quick source would pay for many tiny ones. */
const PACE = 5;

/** Neighbouring items, from the index `first`. */
interface Span<T> {
  first: number;
  items: T[];
}

export interface Batch<R> {
  first: number;
  results: ArrayLike<R>;
  failure: Failed | undefined;
}

export class Run<T, R> {
  readonly #body: Body<T, R>;
  readonly #options: SpawnOptions;
  readonly #isOrdered: boolean;
  readonly #limit: number;
  #places: number;
  #size = 1;

  readonly #reader: Task<void>;
  /** The reader leaves by itself once the run is cut, unless it waits for the source, or has yet to ask it. */
  #mayBeStuck = true;
  readonly #watcher: Task<void> | undefined;
  /** What goes through it is a copy. */
  readonly #copier = chan<T>(1);
  /** Read and not yet started. The reader waits for `#taken` while it is full. */
  readonly #fresh: Span<T> = { first: 0, items: [] };
  #freshBytes = 0;
  readonly #taken = localChan<void>(1);
  #partialAt = 0;
  /** Set while it sleeps until then. */
  #pacer: Task<void> | undefined;
  /** How many items there are, once that is known. */
  #total = Number.POSITIVE_INFINITY;
  #sourceEnd: { failure: Failed | undefined } | undefined;

  /** What batches have given back, lowest index first. */
  readonly #leftovers: Span<T>[] = [];
  /** Each with its first index. */
  readonly #atWork = new Map<Task<void>, number>();
  /** Nothing from this index on is wanted. */
  #cutAt = Number.POSITIVE_INFINITY;

  /** By their first indexes, the batches that have finished before their turn. */
  readonly #early = new Map<number, Batch<R>>();
  readonly #finished = localChan<Batch<R>>(Number.POSITIVE_INFINITY);
  #delivered = 0;
  #failure: Failed | undefined;

  /** In order, a failure comes after the results before it. Otherwise it comes at once. */
  constructor(items: Items<T>, body: Body<T, R>, { limit, signal, ...options }: ParallelOptions, isOrdered: boolean) {
    this.#body = body;
    this.#options = options;
    this.#isOrdered = isOrdered;
    this.#places = this.#limit = limit ?? 2 * stats().processors;
    this.#watcher = signal === undefined ? undefined : go(() => this.#endWhenCancelled(), { signal });
    const source = Array.isArray(items) ? items.slice() : items;
    this.#reader = go(() => this.#read(source));
  }

  /** Nothing at the end. */
  async nextBatch(): Promise<Batch<R> | undefined> {
    for await (const batch of this.#finished) {
      this.#places++;
      this.#startBatches();
      return batch;
    }
    if (!this.#failure) return undefined;
    // If it is the body that cannot be copied, this throws the same error, but at the consumer's line.
    if (this.#failure.error instanceof IsolationError) await tryToCopy(this.#body);
    throw this.#failure.error;
  }

  /** Returns once the source is closed and the processes have ended. */
  async stop(): Promise<void> {
    try {
      this.#end(undefined);
    } finally {
      // As clean-up, which runs to its end in a cancelled caller too.
      // In steps, so that one pause of the thread does not use up the source's time.
      for (let waited = 0; this.#mayBeStuck && waited < PATIENCE; waited++) await sleep(1);
      if (this.#mayBeStuck) this.#reader.cancel();
      await Promise.allSettled([this.#reader, this.#watcher, this.#pacer, ...this.#atWork.keys()]);
    }
  }

  async #endWhenCancelled(): Promise<void> {
    try {
      await localChan().recv();
    } catch (error) {
      this.#end({ error });
    }
  }

  async #read(items: Items<T>): Promise<void> {
    let failure: Failed | undefined;
    this.#mayBeStuck = false;
    try {
      if (Array.isArray(items)) await this.#readArray(items);
      else if (Symbol.asyncIterator in Object(items)) await this.#readAsync(items as AsyncIterable<T>);
      else await this.#readSync(items as Iterable<T>);
    } catch (error) {
      failure = { error };
    }
    this.#mayBeStuck = false;
    this.#total = this.#fresh.first + this.#fresh.items.length;
    this.#sourceEnd = { failure };
    if (failure && !this.#isOrdered) this.#end(failure);
    this.#startBatches();
    this.#endIfDone();
  }

  async #readArray(items: T[]): Promise<void> {
    this.#total = items.length;
    const fresh = this.#fresh.items;
    for (let i = 0; i < items.length; i++) {
      const item = items[i];
      const isFull = typeof item === 'number' ? fresh.push(item) >= this.#size : this.#add(item);
      if (isFull && !(await this.#handOn())) return;
    }
  }

  /** Not `for await`, which would await the items. */
  async #readSync(items: Iterable<T>): Promise<void> {
    let due = performance.now() + BATCH_TIME;
    for (const item of items) {
      if (!this.#add(item) && performance.now() < due) continue;
      await this.#handOn();
      await yieldNow();
      if (this.#isCut) return;
      due = performance.now() + BATCH_TIME;
    }
  }

  /** The next item may never come, so a batch is whatever is there when a place is free. */
  async #readAsync(items: AsyncIterable<T>): Promise<void> {
    try {
      this.#mayBeStuck = true;
      for await (const item of items) {
        this.#mayBeStuck = false;
        if (this.#add(item) || (this.#places > 0 && !this.#pacer)) await this.#handOn();
        if (this.#isCut) return;
        this.#mayBeStuck = true;
      }
    } catch (error) {
      // The iterator of one of Node's streams would close it only after its next chunk.
      const stream = items as { pipe?: unknown; destroy?(): void };
      if (typeof stream.pipe === 'function') stream.destroy?.();
      throw error;
    }
  }

  /** Returns whether the batch is full. Each item is copied by itself: a source may use its object again, or twice. */
  #add(item: T): boolean {
    let copy = item;
    if (typeof item !== 'number') {
      this.#copier.trySend(item);
      copy = (this.#copier.tryRecv() as { value: T }).value;
      this.#freshBytes += weigh(copy);
    }
    this.#fresh.items.push(copy);
    return this.#isFull;
  }

  get #isFull(): boolean {
    return this.#fresh.items.length >= this.#size || this.#freshBytes >= BATCH_BYTES;
  }

  get #isCut(): boolean {
    return this.#cutAt !== Number.POSITIVE_INFINITY;
  }

  /** Returns once there is room for more items, or false if none is wanted. */
  async #handOn(): Promise<boolean> {
    this.#startBatches();
    while (!this.#isCut && this.#isFull) await this.#taken.recv();
    return !this.#isCut;
  }

  #startBatches(): void {
    while (this.#places > 0) {
      const span = this.#leftovers[0] ?? this.#fresh;
      const { first } = span;
      if (span.items.length === 0 || first >= this.#cutAt) return;
      if (span === this.#fresh && !this.#isFull && !this.#sourceEnd && !this.#mayStartPartial()) return;
      // The last batches are small, so that no processor is left with a long one.
      const share = this.#total === Number.POSITIVE_INFINITY ? MAX_BATCH : (this.#total - first) / this.#limit;
      const items = span.items.splice(0, Math.min(this.#size, Math.ceil(Math.max(share, this.#size / MAX_GROWTH))));
      span.first += items.length;
      if (span === this.#fresh) {
        if (span.items.length === 0) this.#freshBytes = 0;
        this.#taken.trySend();
      } else if (span.items.length === 0) this.#leftovers.shift();
      this.#places--;
      const task: Task<void> = go(async () => {
        const outcome = await attempt(compact(items), first, this.#body, this.#options);
        this.#atWork.delete(task);
        this.#onOutcome({ first, items }, outcome);
      });
      this.#atWork.set(task, first);
    }
  }

  /** If not now, it tries again when it may. */
  #mayStartPartial(): boolean {
    const time = performance.now();
    if (time >= this.#partialAt) {
      this.#partialAt = time + PACE;
      return true;
    }
    this.#pacer ??= go(async () => {
      await sleep(this.#partialAt - time);
      this.#pacer = undefined;
      this.#startBatches();
    });
    return false;
  }

  #onOutcome({ first, items }: Span<T>, { results, failure, ms }: Outcome<R>): void {
    const count = results.length;
    if (failure) this.#cut(first + count);
    else {
      this.#resize(count, count < items.length, ms);
      if (count < items.length) {
        this.#leftovers.push({ first: first + count, items: items.slice(count) });
        this.#leftovers.sort((a, b) => a.first - b.first);
      }
    }
    this.#early.set(this.#isOrdered ? first : this.#delivered, { first, results, failure });
    for (let next = this.#early.get(this.#delivered); next; next = this.#early.get(this.#delivered)) {
      this.#early.delete(this.#delivered);
      this.#delivered += next.results.length;
      this.#finished.trySend(next);
      if (next.failure) return this.#end(next.failure);
    }
    this.#startBatches();
    this.#endIfDone();
  }

  #resize(count: number, wasCutShort: boolean, ms: number): void {
    // A timeout is a process's, so each item then needs its own.
    if (this.#options.timeout !== undefined) return;
    const most = wasCutShort ? count : Math.max(this.#size, count * MAX_GROWTH);
    this.#size = Math.max(1, Math.floor(Math.min((count * BATCH_TIME) / ms, most, MAX_BATCH)));
  }

  #cut(index: number): void {
    if (index >= this.#cutAt) return;
    this.#cutAt = index;
    this.#taken.trySend();
    for (const [task, first] of this.#atWork) if (first >= index) task.cancel();
  }

  #endIfDone(): void {
    if (this.#sourceEnd && this.#delivered === this.#total) this.#end(this.#sourceEnd.failure);
  }

  /** The first end wins. */
  #end(failure: Failed | undefined): void {
    if (this.#finished.closed) return;
    this.#failure = failure;
    this.#finished.close();
    this.#watcher?.cancel();
    this.#pacer?.cancel();
    this.#cut(0);
  }
}

const tryToCopy = (body: unknown): Task<string> => isolate(() => typeof body);

/** Returns only once the process has ended, even if the caller is cancelled. */
async function attempt<T, R>(
  items: ArrayLike<T>,
  first: number,
  body: Body<T, R>,
  options: SpawnOptions,
): Promise<Outcome<R>> {
  let work: Task<Outcome<R>> | undefined;
  try {
    work = isolate(() => runBatch(items, first, body), options);
    const outcome = await work;
    work = undefined;
    return outcome;
  } catch (error) {
    return { results: [], failure: { error }, ms: 0 };
  } finally {
    if (work) await Promise.allSettled([work]);
  }
}
