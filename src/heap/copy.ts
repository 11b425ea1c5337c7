// What crosses between heaps is a copy, on one thread as between two: rule 5 of the contract.
import { flatten } from './flatten.ts';
import { formOf } from './forms.ts';
import { Handle } from './handle.ts';
import { Meetings } from './meetings.ts';
import { isolationError, Obstacle } from './obstacle.ts';
import { type Collection, isOrdinaryArray, isOrdinaryCollection, isOrdinaryObject, isVouchedFor } from './ordinary.ts';
import { MAX_MESSAGE_BYTES } from './pack.ts';
import { Rebuilder } from './rebuild.ts';
import { isKnownShareable } from './sharing.ts';
import { MAX_DEPTH, VIEWS, wholeViewType } from './tree-codec.ts';

/** A primitive that is its own copy. */
export const isPlainPrimitive = (value: unknown): boolean =>
  typeof value === 'object' ? value === null : typeof value !== 'function' && typeof value !== 'symbol';

/** `action` completes "Cannot …" in the error. */
export function copy<T>(value: T, action: string): T {
  return typeof value === 'number' || value === undefined ? value : copyObject(value, action);
}

function copyObject<T>(value: T, action: string): T {
  if (isSmallPrimitive(value)) return value;
  walk.isVouched = isVouchedFor();
  walk.hasFailed = false;
  walk.depth = walk.size = 0;
  const result = copyContainer(value as object);
  met.clear();
  return (
    walk.hasFailed === false && walk.size <= MAX_MESSAGE_BYTES
      ? result
      : new Rebuilder(flattenMessage(value, action)).next()
  ) as T;
}

/** Throws an IsolationError. */
export function flattenMessage(value: unknown, action: string): unknown[] {
  const list: unknown[] = [];
  try {
    flatten(value, 'message', list);
  } catch (error) {
    throw error instanceof Obstacle ? isolationError(`Cannot ${action}: ${error}`) : error;
  }
  return list;
}

// The commonest message is a tree of ordinary objects and arrays. It is copied as it is walked, and at anything else the
// walk gives up. It runs no code of the user's, so nothing can tell, and nothing can enter it twice.

/** The most that an object with a form counts towards a message's size, beside its text. */
const OBJECT_SIZE = 400;
const ITEM_SIZE = 8;
/** No literal has so many strings of this length that it could pass the size limit. */
const MAX_SMALL_TEXT = 2 ** 14;

const isSmallPrimitive = (value: unknown): boolean =>
  typeof value === 'string' ? value.length <= MAX_SMALL_TEXT : isPlainPrimitive(value);

const walk = { isVouched: false, hasFailed: false, depth: 0, size: 0 };
/** All but the root, which can be met again only in a cycle: the next time round, it is here. */
const met = new Meetings();

/** A copy of a message would hold this same value. */
export const isOwnCopy = (value: unknown): boolean =>
  isSmallPrimitive(value) || (typeof value === 'object' && isKnownShareable(value));

function copyContainer(value: object): unknown {
  if (typeof value === 'object') {
    walk.size += OBJECT_SIZE;
    if (isOrdinaryObject(value, walk.isVouched)) {
      const form = formOf(value);
      if (form !== undefined) return form.map(value as never, copyField, walk);
    } else if (isOrdinaryArray(value, walk.isVouched)) {
      walk.size += ITEM_SIZE * value.length;
      const items = value.slice();
      for (let i = 0; i < items.length && walk.hasFailed === false; i++) items[i] = copyField(items[i]);
      return items;
    } else if (ArrayBuffer.isView(value) && walk.size + value.byteLength < MAX_MESSAGE_BYTES) {
      walk.size += value.byteLength;
      const type = wholeViewType(value);
      // Two views of one buffer must stay so.
      if (type >= 0 && met.isFirst(value.buffer))
        return new (VIEWS[type] as Int32ArrayConstructor)(value as Int32Array);
    } else if (walk.depth === 0 && isOrdinaryCollection(value) && holdsOnlyPrimitives(value)) {
      return value instanceof Map ? new Map(value) : new Set(value);
    }
  }
  if (typeof value === 'symbol' || typeof value === 'string' || !isKnownShareable(value)) walk.hasFailed = true;
  return value;
}

function holdsOnlyPrimitives(collection: Collection): boolean {
  let size = 0;
  const weigh = (part: unknown): number =>
    typeof part === 'string' ? 8 + part.length : isPlainPrimitive(part) ? 8 : Number.POSITIVE_INFINITY;
  collection.forEach((value, key) => {
    size += weigh(key) + weigh(value);
  });
  return size < MAX_MESSAGE_BYTES / 2;
}

function copyField(value: unknown): unknown {
  if (typeof value === 'string') walk.size += value.length;
  if (isPlainPrimitive(value) || walk.hasFailed === true || (value instanceof Handle && value.share())) return value;
  walk.hasFailed = walk.depth === MAX_DEPTH || walk.size > MAX_MESSAGE_BYTES || !met.isFirst(value);
  if (walk.hasFailed === true) return value;
  walk.depth++;
  const copied = copyContainer(value as object);
  walk.depth--;
  return copied;
}
