// The iteration protocols, for the loops of twins.
import { DONE } from '../code/frames.ts';
import { callTwin } from '../code/stamp.ts';
import { Cancelled } from '../errors.ts';
import { Reader } from '../net/reader.ts';
import { Self } from '../process/self.ts';
import { awaitValue, yieldIfDue } from '../scheduler/await.ts';
import { Channel } from '../sync/channel.ts';
import { STEP, type Stepped } from '../sync/step.ts';
import { Timer } from '../sync/time.ts';

/** `iterator` is what the source's method gave, or DONE if it has none. */
export function checkIterator(iterator: unknown, text: string): Iterator<unknown> {
  if (typeof iterator === 'object' ? iterator !== null : typeof iterator === 'function')
    return iterator as Iterator<unknown>;
  throw new TypeError(
    iterator === DONE ? `${text} is not iterable` : 'Result of the Symbol.iterator method is not an object',
  );
}

const { next: nextOfArray } = [].values();
const { next: nextOfMap } = new Map().values();
const { next: nextOfSet } = new Set().values();
const { next: nextOfString } = ''[Symbol.iterator]();
const { next: nextOfGenerator } = (function* () {})();

/** A loop reads `next` once. It reads a built-in one on each turn instead, so that V8 inlines the call. */
export function nextOf({ next }: Iterator<unknown>): unknown {
  if (
    next === nextOfSet ||
    next === nextOfMap ||
    next === nextOfArray ||
    next === nextOfString ||
    next === nextOfGenerator
  )
    return undefined;
  if (typeof next !== 'function') throw new TypeError(`${String(next)} is not a function`);
  return next;
}

export function iteratorResult(result: unknown): IteratorResult<unknown> {
  if (typeof result === 'object' ? result !== null : typeof result === 'function')
    return result as IteratorResult<unknown>;
  throw new TypeError(`Iterator result ${String(result)} is not an object`);
}

/** An error of the loop's own wins over one from closing. */
export function closeIterator(iterator: Iterator<unknown>, threw: boolean): void {
  try {
    const close = iterator.return;
    if (close !== undefined && close !== null) iteratorResult(close.call(iterator));
  } catch (error) {
    if (!threw) throw error;
  }
}

/** A channel, a mailbox or a connection stands for itself. */
type AsyncCursor = Stepped | { [STEP]?: undefined; iterator: Iterator<unknown>; next: unknown; isAsync: boolean };

const isStepped = (cursor: AsyncCursor): cursor is Stepped => cursor[STEP] !== undefined;

export function openAsyncIterator(
  source: Partial<AsyncIterable<unknown> & Iterable<unknown>> | undefined,
  text: string,
): AsyncCursor {
  if (source instanceof Channel || source instanceof Self || source instanceof Reader || source instanceof Timer)
    return source;
  const asyncMethod = source?.[Symbol.asyncIterator];
  const method = asyncMethod ?? source?.[Symbol.iterator];
  if (typeof method !== 'function') throw new TypeError(`${text} is not async iterable`);
  const iterator = checkIterator(Reflect.apply(method, source, []), text);
  return { iterator, next: iterator.next, isAsync: method === asyncMethod };
}

/** Gives an async iterator's result, and any other source's value or DONE. */
export function stepAsyncIterator(cursor: AsyncCursor, depth: number): unknown {
  if (isStepped(cursor)) return cursor[STEP]();
  if (cursor.isAsync) return callTwin(cursor.next, cursor.iterator, depth, []);
  const result = iteratorResult(Reflect.apply(cursor.next as () => unknown, cursor.iterator, []));
  return result.done ? DONE : result.value;
}

/** A channel's values are not awaited, though they may be tasks. */
export const awaitStep = (cursor: AsyncCursor, step: unknown): unknown =>
  isStepped(cursor) ? yieldIfDue(step) : awaitValue(step);

export function asyncIteratorValue(cursor: AsyncCursor, step: unknown): unknown {
  if (isStepped(cursor) || !cursor.isAsync) return step;
  const result = iteratorResult(step);
  return result.done ? DONE : result.value;
}

/** Returns what to await. */
export function closeAsyncIterator(cursor: AsyncCursor, threw: boolean): unknown {
  if (isStepped(cursor)) return undefined;
  const { iterator } = cursor;
  if (!cursor.isAsync) return closeIterator(iterator, threw);
  const closing = (async () => {
    const close = iterator.return;
    if (close !== undefined && close !== null) iteratorResult(await close.call(iterator));
  })();
  return threw ? closing.catch(() => {}) : closing;
}

/**
 * The loop has failed while it waited for an item. If it was cancelled, the iterator does not know, so it is closed.
 * Nothing waits for that: a generator closes only after the item, which may never come.
 */
export function abandonAsyncIterator(cursor: AsyncCursor, error: unknown): void {
  if (error instanceof Cancelled) closeAsyncIterator(cursor, true);
}

export const lacksKey = (object: unknown, key: string): boolean => !(key in Object(object));

export function keysOf(object: object): string[] {
  const keys: string[] = [];
  for (const key in object) keys.push(key);
  return keys;
}
