// `parallelMap` and `parallelStream`. Like all of the library, it uses only the public API, and Heddle compiles it.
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
  const all: R[] = [];
  for (const { results } of batches.sort((a, b) => a.first - b.first)) all.push(...results);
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
        if (results === undefined) await this.#stop();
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
    this.#taken = this.#results.length;
    await this.#stop();
    return { done: true, value: undefined };
  }

  async #stop(): Promise<void> {
    this.#isOver = true;
    await this.#run?.stop();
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
