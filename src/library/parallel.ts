// `parallelMap` and `parallelStream`. Like all of the library, it uses only the public API, and Heddle compiles it.
import { Semaphore } from 'heddle';
import type { Body } from './parallel/batch.ts';
import { type Batch, type Items, type ParallelOptions, Run } from './parallel/run.ts';

export type { ParallelOptions };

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
  return joined(batches) as Awaited<R>[];
}

function joined<R>(batches: Batch<R>[]): R[] {
  const all = new Array<R>(batches.reduce((count, { results }) => count + results.length, 0));
  for (const { first, results } of batches) for (let i = 0; i < results.length; i++) all[first + i] = results[i];
  return all;
}

class Stream<T, R> implements AsyncIterableIterator<R> {
  readonly #begin: () => Run<T, R>;
  #run: Run<T, R> | undefined;
  #results: ArrayLike<R> = [];
  #taken = 0;
  #isOver = false;
  readonly #turn = new Semaphore(1);
  #waiting = 0;

  constructor(begin: () => Run<T, R>) {
    this.#begin = begin;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<R>> {
    if (this.#waiting > 0 || this.#taken === this.#results.length) return this.#nextInTurn();
    return { done: false, value: this.#results[this.#taken++] };
  }

  /** Calls of `next` that overlap get their results in the order of the calls. */
  async #nextInTurn(): Promise<IteratorResult<R>> {
    let hasTurn = false;
    let goesOn = false;
    this.#waiting++;
    try {
      await this.#turn.acquire();
      hasTurn = true;
      while (this.#taken === this.#results.length) {
        if (!this.#isOver) this.#run ??= this.#begin();
        const batch = this.#isOver ? undefined : await this.#run?.nextBatch();
        if (batch === undefined || this.#isOver) return { done: true, value: undefined };
        this.#results = batch.results;
        this.#taken = 0;
      }
      goesOn = true;
      return { done: false, value: this.#results[this.#taken++] };
    } finally {
      if (!goesOn) await this.return();
      this.#waiting--;
      if (hasTurn) this.#turn.release();
    }
  }

  async return(): Promise<IteratorResult<R>> {
    this.#taken = this.#results.length;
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
  if (typeof ordered !== 'boolean') throw new TypeError(`The option "ordered" must be true or false, not ${ordered}`);
  return new Stream(() => new Run(items, body, options, ordered)) as AsyncIterable<Awaited<R>>;
}
