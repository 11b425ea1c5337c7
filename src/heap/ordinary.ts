// An object is *ordinary* if its own properties are all plain data under string keys, so that `for…in` sees all of it.
//
// Proving that takes several calls into V8, each as dear as the copy. But a free task holds only what free code has
// made, so while no such code can make any other kind, its objects need no proof.
import { inspect, types } from 'node:util';
import { interrupt } from '../platform/interrupt.ts';
import { reserve, words } from '../platform/region.ts';
import { Mark, UNMARKED } from './marks.ts';

/** Set once and for all, before the code or value that is the reason reaches another thread. */
const ODDITIES_EXIST = reserve(1);

/** Set by the scheduler. */
export const ordinaryHooks = { isInFreeTask: (): boolean => false };

/** A free task may from now on hold a symbol, a proxy, an accessor, a hidden or locked property, or a strange prototype. */
export function noteOddity(): void {
  words[ODDITIES_EXIST] = 1;
}

/** Whether the running code's objects need no proof. */
export const isVouchedFor = (): boolean => words[ODDITIES_EXIST] === 0 && ordinaryHooks.isInFreeTask();

export function isOrdinaryObject(value: object, isVouched: boolean): boolean {
  if (isVouched === true) return value.constructor === Object && Mark.epochOf(value) === UNMARKED;
  if (types.isProxy(value) || Object.getPrototypeOf(value) !== Object.prototype || !Object.isExtensible(value))
    return false;
  for (const name of Object.getOwnPropertyNames(value)) {
    const { enumerable, writable, configurable } = Object.getOwnPropertyDescriptor(value, name) as PropertyDescriptor;
    if (!(enumerable && writable && configurable)) return false;
  }
  return Object.getOwnPropertySymbols(value).length === 0;
}

/** Listing more keys than this, a string for each, costs more than `inspect`, which can skip the elements. */
const LISTED_ELEMENTS = 48;
const ONLY_NAMED = {
  maxArrayLength: 0,
  showHidden: true,
  depth: 0,
  customInspect: false,
  colors: false,
  sorted: false,
};

/** Hidden ones too. A hole may make up for one. */
function hasNamedProperties(array: unknown[]): boolean {
  if (array.length <= LISTED_ELEMENTS || interrupt.isActive)
    return Object.getOwnPropertyNames(array).length !== array.length + 1;
  return inspect(array, ONLY_NAMED).split(':').length !== 2;
}

/** It has no holes and no other properties. Counting values makes no strings, as listing keys would. */
export function isOrdinaryArray(value: object, isVouched: boolean): value is unknown[] {
  if (!Array.isArray(value)) return false;
  const isBare = isVouched
    ? value.constructor === Array && Mark.epochOf(value) === UNMARKED
    : !types.isProxy(value) && Object.getPrototypeOf(value) === Array.prototype && Object.isExtensible(value);
  if (!isBare || (isVouched ? Object.values(value).length !== value.length : hasNamedProperties(value))) return false;
  for (let i = 0; i < value.length; i++) if (value[i] === undefined && !(i in value)) return false;
  return isVouched || Object.getOwnPropertySymbols(value).length === 0;
}

export type Collection = Map<unknown, unknown> | Set<unknown>;

/** A Map or a Set, and nothing more. */
export function isOrdinaryCollection(value: object): value is Collection {
  const prototype = types.isMap(value) ? Map.prototype : types.isSet(value) ? Set.prototype : undefined;
  if (prototype === undefined || Object.getPrototypeOf(value) !== prototype) return false;
  return Object.isExtensible(value) && Mark.epochOf(value) === UNMARKED && Reflect.ownKeys(value).length === 0;
}

/** `Reflect.ownKeys` takes more than twice as long. */
export function ownKeysOf(object: object): (string | symbol)[] {
  const names = Object.getOwnPropertyNames(object);
  const symbols = Object.getOwnPropertySymbols(object);
  if (symbols.length === 0) return names;
  noteOddity();
  return [...names, ...symbols];
}
