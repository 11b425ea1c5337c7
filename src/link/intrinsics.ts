// What twins take from the runtime. The compiler knows only the names.
import { INLINED_ARRAY_METHODS, type Intrinsic } from '../abi/calls.ts';
import { DONE, SUSPEND, save, saveAgain, spill } from '../code/frames.ts';
import { callTwin, codeOf, envOf, stamp, type Twin } from '../code/stamp.ts';
import { isOwnCopy } from '../heap/copy.ts';
import { awaitValue } from '../scheduler/await.ts';
import { shield, unshield } from '../scheduler/cancel.ts';
import { fork } from '../scheduler/fibers.ts';
import { touchThread } from '../scheduler/heaps.ts';
import { lent } from '../scheduler/leases.ts';
import { traced } from '../scheduler/stack.ts';
import { state } from '../scheduler/state.ts';
import { selectAmong } from '../sync/select.ts';
import * as iteration from './iteration.ts';
import { withoutCopy } from './literals.ts';
import { defineTwinsOfPromises } from './promises.ts';

const { call, apply } = Function.prototype;

/** A private member as the target of an assignment. */
class Reference {
  readonly #get: (target: object) => unknown;
  readonly #set: (target: object, value: unknown) => void;
  readonly #target: object;

  constructor(get: (target: object) => unknown, set: (target: object, value: unknown) => void, target: object) {
    this.#get = get;
    this.#set = set;
    this.#target = target;
  }

  get value(): unknown {
    return this.#get(this.#target);
  }

  set value(value: unknown) {
    this.#set(this.#target, value);
  }
}

// The built-ins are taken now, before the program can replace them.
export const intrinsics: Record<Intrinsic, unknown> = {
  SUSPEND,
  DONE,
  state,
  save,
  saveAgain,
  spill,
  await: awaitValue,
  lent,
  fork,
  touch: touchThread,
  shield,
  unshield,
  traced,
  select: selectAmong,
  isOwnCopy,
  withoutCopy,
  ...iteration,
  call: call.bind(call),
  codeOf,
  envOf,
  sloppyThis: (self: unknown) => (self === undefined || self === null ? globalThis : Object(self)),
  notFunction(text: string): never {
    throw new TypeError(`${text} is not a function`);
  },
  reference: (...parts: ConstructorParameters<typeof Reference>) => new Reference(...parts),
  prototypeOf: Object.getPrototypeOf,
  superGet: (home: object, key: PropertyKey, self: unknown) => Reflect.get(Object.getPrototypeOf(home), key, self),
  iteratorKey: Symbol.iterator,
  arrayValues: Array.prototype[Symbol.iterator],
  typedArrayValues: Int8Array.prototype[Symbol.iterator],
  Array,
  arrayFrom: Array.from,
  arrayMethods: Object.fromEntries(INLINED_ARRAY_METHODS.map((name) => [name, Array.prototype[name]])),
  appendFlat(result: unknown[], value: unknown): void {
    if (Array.isArray(value)) value.forEach((item) => void result.push(item));
    else result.push(value);
  },
};

const listOf = (...args: unknown[]): unknown[] => args;
const twinOfCall: Twin = (_env, callee, depth, self, ...args) => callTwin(callee, self, depth, args);
const twinOfApply: Twin = (_env, callee, depth, self, args) =>
  callTwin(callee, self, depth, apply.call(listOf, undefined, args));
stamp(call, { twin: twinOfCall }, undefined);
stamp(apply, { twin: twinOfApply }, undefined);
defineTwinsOfPromises();
