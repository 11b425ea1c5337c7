// The calling convention of twins, and the names that compiled code calls.
//
// A twin is `(env, self, depth, ...args)`. It returns its result, or SUSPEND after saving a frame.
// `depth` estimates the bytes of native stack in use. It is odd when the caller awaits the result: an async twin
// then runs as part of its caller, and otherwise as a sibling.

/** Past this depth a twin moves the stack to the heap. V8 allows 984 kB, which leaves native callees most of it. */
export const MAX_DEPTH = 200_000;

/** What each thing costs in fuel. A unit is about a nanosecond; the scheduler corrects for the rest. */
export const FUEL = {
  loopTurn: 1,
  twinCall: 4,
  plainCall: 2,
  bulkCall: 40,
  systemCall: 2000,
  spawn: 30,
  switch: 30,
} as const;

/** A frame holds this many values. If there are more, its last one is a chain of spills. */
export const FRAME_SLOTS = ['a', 'b', 'c'] as const;
export const SPILL_SLOTS = ['a', 'b', 'c', 'd', 'e', 'f'] as const;

/** The globals that are the same on every thread. */
export const STATELESS_GLOBALS = new Set(
  `AggregateError Array ArrayBuffer Atomics BigInt BigInt64Array BigUint64Array Boolean Buffer
  DataView Date Error EvalError Float32Array Float64Array Infinity Int16Array Int32Array Int8Array Intl JSON Map Math NaN
  Number Object Promise Proxy RangeError ReferenceError Reflect RegExp Set SharedArrayBuffer String SuppressedError Symbol
  SyntaxError TextDecoder TextEncoder TypeError URIError URL URLSearchParams Uint16Array Uint32Array Uint8Array
  Uint8ClampedArray WeakMap WeakRef WeakSet atob btoa decodeURI decodeURIComponent encodeURI encodeURIComponent isFinite
  isNaN parseFloat parseInt structuredClone undefined escape unescape Float16Array Iterator`.split(/\s+/),
);

/** The array methods whose loops the compiler writes out, so that their callbacks can be preempted. */
export const INLINED_ARRAY_METHODS = [
  'every',
  'filter',
  'find',
  'findIndex',
  'findLast',
  'findLastIndex',
  'flatMap',
  'forEach',
  'map',
  'reduce',
  'reduceRight',
  'some',
] as const;
export type InlinedArrayMethod = (typeof INLINED_ARRAY_METHODS)[number];

/** A kit's accessor for a private member, which code outside the class body uses. */
export const privateAccessor = (action: 'get' | 'set' | 'has' | 'call', name: string): string => `${action}_${name}`;

/** What a twin script takes from the runtime. */
export type Intrinsic =
  | 'SUSPEND'
  | 'DONE'
  | 'state'
  | 'save'
  | 'saveAgain'
  | 'spill'
  | 'await'
  | 'lent'
  | 'fork'
  | 'touch'
  | 'shield'
  | 'unshield'
  | 'traced'
  | 'select'
  | 'isOwnCopy'
  | 'withoutCopy'
  | 'call'
  | 'codeOf'
  | 'envOf'
  | 'sloppyThis'
  | 'notFunction'
  | 'reference'
  | 'prototypeOf'
  | 'superGet'
  | 'keysOf'
  | 'lacksKey'
  | 'iteratorKey'
  | 'arrayValues'
  | 'typedArrayValues'
  | 'checkIterator'
  | 'nextOf'
  | 'iteratorResult'
  | 'closeIterator'
  | 'openAsyncIterator'
  | 'stepAsyncIterator'
  | 'awaitStep'
  | 'asyncIteratorValue'
  | 'closeAsyncIterator'
  | 'abandonAsyncIterator'
  | 'Array'
  | 'arrayFrom'
  | 'arrayMethods'
  | 'appendFlat';
