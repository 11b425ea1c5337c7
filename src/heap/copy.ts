// What crosses between heaps is a copy, on one thread as between two: rule 5 of the contract.
import { types } from 'node:util';
import { IsolationError } from '../errors.ts';
import { flatten } from './flatten.ts';
import { Obstacle } from './obstacle.ts';
import { Rebuilder } from './rebuild.ts';
import { isKnownShareable } from './sharing.ts';

/** A primitive that is its own copy. */
export const isPlainPrimitive = (value: unknown): boolean =>
  typeof value === 'object' ? value === null : typeof value !== 'function' && typeof value !== 'symbol';

/** `action` completes "Cannot …" in the error. */
export function copy<T>(value: T, action: string): T {
  return typeof value === 'number' || value === undefined ? value : copyObject(value, action);
}

function copyObject<T>(value: T, action: string): T {
  if (isPlainPrimitive(value)) return value;
  if (typeof value === 'object') {
    if (isKnownShareable(value)) return value;
    if (isFlatRecord(value as object)) return { ...value };
  }
  return new Rebuilder(flattenMessage(value, action)).next() as T;
}

/** Throws an IsolationError. */
export function flattenMessage(value: unknown, action: string): unknown[] {
  const list: unknown[] = [];
  try {
    flatten(value, 'message', list);
  } catch (error) {
    throw error instanceof Obstacle ? new IsolationError(`Cannot ${action}: ${error}`) : error;
  }
  return list;
}

/** The commonest message. A spread copies it exactly. */
function isFlatRecord(value: object): boolean {
  if (types.isProxy(value) || Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const name of Object.getOwnPropertyNames(value)) {
    const {
      value: field,
      enumerable,
      writable,
      configurable,
    } = Object.getOwnPropertyDescriptor(value, name) as PropertyDescriptor;
    if (!(enumerable && writable && configurable && isPlainPrimitive(field))) return false;
  }
  return Object.isExtensible(value) && Object.getOwnPropertySymbols(value).length === 0;
}
