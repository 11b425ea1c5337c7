// A *batch* is a run of neighbouring items that one process works through. This is that process's side.
import { Binary } from 'heddle';

export type Body<T, R> = (item: T, index: number) => R;

/** In milliseconds: long beside the cost of a process, and short beside a person's patience. */
export const BATCH_TIME = 20;
/** A batch ends with the item or the result that takes it past this weight. */
export const BATCH_BYTES = 2 ** 20;
/** Items may turn slow without warning. A batch then gives the rest back, for other processors to share. */
const OVERTIME = 3 * BATCH_TIME;
/** Of a large batch, whose items have been quick, only one in sixteen is worth a look at the clock. */
const LARGE_BATCH = 256;
const CLOCK_MASK = 15;

export interface Failed {
  error: unknown;
}

export interface Outcome<R> {
  /** For the first so many items: at least one, unless it failed. */
  results: ArrayLike<R>;
  /** That of the item after those. */
  failure: Failed | undefined;
  ms: number;
}

export async function runBatch<T, R>(items: ArrayLike<T>, first: number, body: Body<T, R>): Promise<Outcome<R>> {
  // A large batch soon ends, and would cost more to move than to finish. What cannot be copied keeps it on its thread.
  const anchor = items.length > LARGE_BATCH ? new WeakSet() : undefined;
  const start = performance.now();
  const mask = items.length > LARGE_BATCH ? CLOCK_MASK : 0;
  const results: R[] = [];
  let failure: Failed | undefined;
  try {
    for (let i = 0, bytes = 0; i < items.length && bytes < BATCH_BYTES; i++) {
      const result = await body(items[i], first + i);
      results.push(result);
      bytes += typeof result === 'number' ? WORD : weigh(result);
      if ((i & mask) === mask && performance.now() - start > OVERTIME) break;
    }
  } catch (error) {
    failure = { error };
  }
  anchor?.has(results);
  return { results: compact(results), failure, ms: performance.now() - start };
}

const FEW = 32;

/** Numbers cross threads faster as one block of bytes. */
export function compact<T>(values: T[]): ArrayLike<T> {
  if (values.length < FEW || !values.every(Number.isFinite)) return values;
  return new Float64Array(values as number[]) as ArrayLike<unknown> as ArrayLike<T>;
}

const WORD = 8;
const WEIGHED_DEPTH = 4;
const WEIGHED_PARTS = 8;

/** Roughly the bytes that a value holds. Of a collection it looks at the first few parts, and takes the rest to be alike. */
export function weigh(value: unknown, depth = WEIGHED_DEPTH): number {
  if (typeof value === 'string') return WORD + value.length;
  if (typeof value !== 'object' || value === null || depth === 0) return WORD;
  if (Array.isArray(value)) return weighParts(value, value.length, depth);
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return WORD + value.byteLength;
  if (value instanceof Binary) return WORD + value.length;
  if (value instanceof Map || value instanceof Set) return weighParts(value, value.size, depth);
  let bytes = WORD;
  for (const part of Object.values(value)) bytes += weigh(part, depth - 1);
  return bytes;
}

function weighParts(parts: Iterable<unknown>, count: number, depth: number): number {
  let bytes = 0;
  let weighed = 0;
  for (const part of parts) {
    bytes += weigh(part, depth - 1);
    if (++weighed === WEIGHED_PARTS) return (bytes * count) / weighed;
  }
  return WORD + bytes;
}
