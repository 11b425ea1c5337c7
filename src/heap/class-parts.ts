// What a compiled function or class has beyond what its factory makes again.
import { privateAccessor } from '../abi/calls.ts';
import type { ClassLayout } from '../abi/image.ts';
import { type Code, type Constructor, compiledCodeOf, type Kit, kitOf } from '../code/code.ts';

export interface Extra {
  onPrototype: boolean;
  key: string | symbol;
  descriptor: PropertyDescriptor;
}

export const layoutOf = (kit: Kit): ClassLayout => (compiledCodeOf(kit.cls) as Code).info.layout as ClassLayout;

/** The kit's accessor for a private field. */
export const privateField = (
  kit: Kit,
  action: 'get' | 'set',
  name: string,
): ((target: object, value?: unknown) => unknown) => Reflect.get(kit, privateAccessor(action, name));

/** It runs no getter. */
export const prototypeOf = (target: object): object | undefined => {
  const prototype = Object.getOwnPropertyDescriptor(target, 'prototype')?.value;
  return Object(prototype) === prototype ? prototype : undefined;
};

/** The last two are a sloppy function's. */
const MADE_WITH_FUNCTION: PropertyKey[] = ['name', 'length', 'arguments', 'caller'];

/** Static fields, and whatever was added to the function or its prototype afterwards. */
export function extrasOf(target: object): Extra[] {
  const kit = kitOf(target);
  const members = kit?.cls === target ? kit.members : [];
  const extrasOn = (holder: object | undefined, onPrototype: boolean): Extra[] =>
    Reflect.ownKeys(holder ?? {})
      .map((key) => ({
        onPrototype,
        key,
        descriptor: Object.getOwnPropertyDescriptor(holder, key) as PropertyDescriptor,
      }))
      .filter(({ key, descriptor: { value, get, set, writable } }) => {
        if (members.includes(value ?? get ?? set) || (onPrototype && value === target)) return false;
        if (!onPrototype && key === 'prototype') return Object(value) !== value;
        return onPrototype || !(MADE_WITH_FUNCTION.includes(key) && writable === false);
      });
  return [...extrasOn(target, false), ...extrasOn(prototypeOf(target), true)];
}

/** A plain function's prototype has been replaced, or made to inherit: its factory would not do that. */
export function hasForeignPrototype(target: object): boolean {
  if (Object.getOwnPropertyDescriptor(target, 'prototype')?.get) return true;
  const prototype = prototypeOf(target);
  if (!prototype || kitOf(target) || Reflect.get(target, Symbol.toStringTag)) return false;
  return prototype.constructor !== target || Object.getPrototypeOf(prototype) !== Object.prototype;
}

/** The compiled class or constructor function whose prototype this is. */
export function compiledClassOf(prototype: object): Constructor | undefined {
  const type = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
  return typeof type === 'function' && prototypeOf(type) === prototype && compiledCodeOf(type) ? type : undefined;
}
