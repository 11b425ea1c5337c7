// `parallelMap` and `parallelStream`. Like all of the library, it uses only the public API, and Heddle compiles it.
//
// Items go to processes in *batches*, whose size follows the time that an item takes.
import { type Channel, chan, go, isolate, localChan, Semaphore, type SpawnOptions, stats, type Task } from 'heddle';

export interface ParallelOptions extends SpawnOptions {
  /** How many items may be at work at once. By default, two for each processor. */
  limit?: number;
}

type Items<T> = Iterable<T> | AsyncIterable<T>;
type Body<T, R> = (item: T, index: number) => R;

/** In milliseconds: long beside the cost of a process, and short beside a person's patience. */
const BATCH_TIME = 2;
const MAX_BATCH = 8192;
const MAX_GROWTH = 4;

interface Batch<R> {
  number: number;
  results: R[];
}

interface Finished<R> {
  results: R[];
  ms: number;
}

async function runBatch<T, R>(items: T[], first: number, body: Body<T, R>): Promise<Finished<Awaited<R>>> {
  const start = performance.now();
  const results: Awaited<R>[] = [];
  for (let i = 0; i < items.length; i++) results.push(await body(items[i], first + i));
  return { results, ms: performance.now() - start };
}

/** One pass over a source. A failure anywhere stops all of it, and is thrown by `nextBatch`. */
class Run<T, R> {
  readonly #body: Body<T, R>;
  readonly #options: SpawnOptions;
  readonly #isOrdered: boolean;
  readonly #limit: number;
  /** A permit for each batch that may be at work or wait for the consumer. */
  readonly #room: Semaphore;
  readonly #atWork = new Set<Task<unknown>>();
  readonly #finished = localChan<Batch<R>>(Number.POSITIVE_INFINITY);
  /** By their numbers, the batches that have finished before their turn. */
  readonly #early = new Map<number, Batch<R>>();
  readonly #feeder: Task<void>;
  #size = 1;
  #started = 0;
  #delivered = 0;
  #nextIndex = 0;
  #isFed = false;
  #failure: { error: unknown } | undefined;

  constructor(items: Items<T>, body: Body<T, R>, { limit, ...options }: ParallelOptions, isOrdered: boolean) {
    this.#body = body;
    this.#options = options;
    this.#isOrdered = isOrdered;
    this.#limit = Math.min(limit ?? 2 * stats().processors, 2 ** 30);
    this.#room = new Semaphore(this.#limit);
    this.#feeder = go(() => this.#feed(items));
  }

  /** Nothing at the end. */
  async nextBatch(): Promise<Batch<R> | undefined> {
    for await (const batch of this.#finished) {
      this.#room.release();
      return batch;
    }
    if (this.#failure) throw this.#failure.error;
    return undefined;
  }

  /** Returns once the source is closed and the processes have ended. */
  async stop(): Promise<void> {
    const tasks = [this.#feeder, ...this.#atWork];
    this.#fail(undefined);
    await Promise.allSettled(tasks);
  }

  async #feed(items: Items<T>): Promise<void> {
    try {
      if (Array.isArray(items)) await this.#feedArray(items.slice());
      else await this.#feedStream(items);
      this.#isFed = true;
      this.#closeIfDone();
    } catch (error) {
      this.#fail({ error });
    }
  }

  async #feedArray(items: T[]): Promise<void> {
    while (this.#nextIndex < items.length) {
      await this.#room.acquire();
      // The last batches are small, so that no processor is left with a long one.
      const size = Math.min(this.#size, Math.ceil((items.length - this.#nextIndex) / this.#limit));
      this.#start(items.slice(this.#nextIndex, this.#nextIndex + size));
    }
  }

  /** A batch is what has come by the time there is room for one, so a slow source is not kept waiting. */
  async #feedStream(items: Items<T>): Promise<void> {
    // It copies each item as it comes: a source may use its object again.
    const waiting = chan<T>(Number.POSITIVE_INFINITY);
    const taken = localChan<void>(1);
    const reader = go(() => this.#read(items, waiting as Channel<unknown>, taken));
    try {
      for await (const first of waiting) {
        await this.#room.acquire();
        const batch: T[] = [first];
        for (let next = waiting.tryRecv(); next; next = waiting.tryRecv()) batch.push(next.value);
        taken.trySend();
        this.#start(batch);
      }
    } finally {
      // Its error is the source's, unless this task was the first to stop.
      reader.cancel();
      await reader;
    }
  }

  async #read(items: Items<T>, waiting: Channel<unknown>, taken: Channel<void>): Promise<void> {
    try {
      for await (const item of items) {
        await waiting.send(item);
        while (waiting.length >= this.#size) await taken.recv();
      }
    } finally {
      waiting.close();
    }
  }

  #start(items: T[]): void {
    if (this.#finished.closed) return;
    const body = this.#body;
    const first = this.#nextIndex;
    const number = this.#started++;
    this.#nextIndex += items.length;
    // A timeout is for each item.
    const parts = this.#options.timeout === undefined ? [items] : items.map((item) => [item]);
    const task: Task<void> = go(async () => {
      try {
        const results: R[] = [];
        for (const part of parts) {
          const from = first + results.length;
          const { results: more, ms } = await isolate(() => runBatch(part, from, body), this.#options);
          for (const result of more) results.push(result);
          this.#adjust(part.length, ms);
        }
        this.#deliver(number, results);
      } catch (error) {
        this.#fail({ error });
      } finally {
        this.#atWork.delete(task);
      }
    });
    this.#atWork.add(task);
  }

  #adjust(count: number, ms: number): void {
    if (this.#options.timeout !== undefined) return;
    this.#size = Math.max(1, Math.floor(Math.min((count * BATCH_TIME) / ms, this.#size * MAX_GROWTH, MAX_BATCH)));
  }

  #deliver(number: number, results: R[]): void {
    this.#early.set(this.#isOrdered ? number : this.#delivered, { number, results });
    for (let next = this.#early.get(this.#delivered); next; next = this.#early.get(this.#delivered)) {
      this.#early.delete(this.#delivered++);
      this.#finished.trySend(next);
    }
    this.#closeIfDone();
  }

  #closeIfDone(): void {
    if (this.#isFed && this.#delivered === this.#started && !this.#finished.closed) this.#finished.close();
  }

  #fail(failure: { error: unknown } | undefined): void {
    if (this.#finished.closed) return;
    this.#failure = failure;
    this.#finished.close();
    this.#feeder.cancel();
    for (const task of this.#atWork) task.cancel();
  }
}

function check(items: unknown, body: unknown, { limit }: ParallelOptions): void {
  const source = Object(items);
  if (!(Symbol.iterator in source || Symbol.asyncIterator in source))
    throw new TypeError('The items must be iterable or async iterable');
  if (typeof body !== 'function') throw new TypeError(`The body must be a function, not ${typeof body}`);
  if (limit !== undefined && limit !== Number.POSITIVE_INFINITY && !(Number.isInteger(limit) && limit >= 1)) {
    throw new TypeError(`The option "limit" must be a whole number from 1, not ${limit}`);
  }
}

/** `body` over copies of the items, on all cores. The results are in order. The first failure stops the rest. */
export async function parallelMap<T, R>(
  items: Items<T>,
  body: Body<T, R>,
  options: ParallelOptions = {},
): Promise<Awaited<R>[]> {
  check(items, body, options);
  // Unordered, so that one slow item does not hold back the rest.
  const run = new Run(items, body, options, false);
  const batches: Batch<R>[] = [];
  try {
    for (let batch = await run.nextBatch(); batch; batch = await run.nextBatch()) batches.push(batch);
  } finally {
    await run.stop();
  }
  const all: R[] = [];
  for (const { results } of batches.sort((a, b) => a.number - b.number)) for (const result of results) all.push(result);
  return all as Awaited<R>[];
}

class Stream<T, R> implements AsyncIterableIterator<R> {
  readonly #begin: () => Run<T, R>;
  #run: Run<T, R> | undefined;
  #results: R[] = [];
  #taken = 0;
  #isOver = false;

  constructor(begin: () => Run<T, R>) {
    this.#begin = begin;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<R>> {
    while (this.#taken === this.#results.length && !this.#isOver) {
      let results: R[] | undefined;
      try {
        this.#run ??= this.#begin();
        results = (await this.#run.nextBatch())?.results;
      } finally {
        if (results === undefined) await this.return();
      }
      // Another call of `next` may have brought some meanwhile.
      this.#results = this.#results.slice(this.#taken).concat(results ?? []);
      this.#taken = 0;
    }
    return this.#taken < this.#results.length
      ? { done: false, value: this.#results[this.#taken++] }
      : { done: true, value: undefined };
  }

  async return(): Promise<IteratorResult<R>> {
    this.#isOver = true;
    await this.#run?.stop();
    return { done: true, value: undefined };
  }
}

/** Like `parallelMap`, as the results come. It reads ahead only so far, so its memory is bounded on an endless source. */
export function parallelStream<T, R>(
  items: Items<T>,
  body: Body<T, R>,
  { ordered = true, ...options }: ParallelOptions & { ordered?: boolean } = {},
): AsyncIterable<Awaited<R>> {
  check(items, body, options);
  return new Stream(() => new Run(items, body, options, ordered)) as AsyncIterable<Awaited<R>>;
}
