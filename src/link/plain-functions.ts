// Stamps the commonest functions that have no twin. V8 compiles the test for a private field away only where the field is
// there: each call of a function that lacks it costs a twin 12 ns.
import { codeOf, stamp } from '../code/stamp.ts';

const BUILT_IN = [Array, Buffer, DataView, Date, Map, Number, RegExp, Set, String, WeakMap, WeakSet];

function stampMembers(holder: object): void {
  for (const key of Object.getOwnPropertyNames(holder)) {
    const { value } = Object.getOwnPropertyDescriptor(holder, key) as PropertyDescriptor;
    if (typeof value === 'function' && key !== 'constructor' && Object.isExtensible(value) && !codeOf(value))
      // Each has a record of its own, in which a simulation may put a twin.
      stamp(value, { twin: undefined }, undefined);
  }
}

/** `own` are Heddle's functions and classes. */
export function stampPlainFunctions(own: object[]): void {
  stampMembers({ ...own });
  for (const { prototype } of [...BUILT_IN, Object.getPrototypeOf(Int8Array), ...own])
    if (prototype) stampMembers(prototype);
}
