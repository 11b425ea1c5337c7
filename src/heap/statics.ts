// The properties of a compiled function or class. Each thread gets a copy of them, so none may ever change.
//
// The compiler lists the assignments that it can see. The rest (`Object.assign(Config, …)`, a mock) are noticed after
// they have happened, and keep later tasks at home. On a worker they throw.
import type { SlotInfo } from '../abi/image.ts';
import { type Code, compiledCodeOf, kitOf } from '../code/code.ts';
import { HOLE } from '../code/frames.ts';
import { type Module, modules } from '../code/module.ts';
import { extrasOf, layoutOf, privateField, prototypeOf } from './class-parts.ts';
import { Mark } from './marks.ts';
import { type Obstacle, obstacles } from './obstacle.ts';
import { sharing, watch } from './patches.ts';

export interface Static {
  key: string | symbol;
  /** Its value, getter and setter. */
  parts: unknown[];
}

export function staticsOf(target: object): Static[] {
  const statics = extrasOf(target).map(({ key, descriptor: { value, get, set } }) => ({
    key,
    parts: [value, get, set],
  }));
  const kit = kitOf(target);
  if (kit?.cls !== target) return statics;
  for (const name of layoutOf(kit).staticPrivateFields)
    statics.push({ key: `#${name}`, parts: [readPrivate(() => privateField(kit, 'get', name)(target))] });
  return statics;
}

/** While a class's static initialisers run, its later private fields do not exist. */
function readPrivate(read: () => unknown): unknown {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export function readSlot(module: Module, { key }: SlotInfo): unknown {
  try {
    return module.slots[key];
  } catch {
    return HOLE;
  }
}

/** It reads only data properties, so that asking runs no getter. */
export function dataAt(holder: unknown, key: string): unknown {
  try {
    for (let at = Object(holder); at !== null; at = Object.getPrototypeOf(at)) {
      const descriptor = Object.getOwnPropertyDescriptor(at, key);
      if (descriptor) return descriptor.value;
    }
  } catch {
    // A namespace's member is not initialised yet.
  }
  return undefined;
}

/** The name of the property that has been seen to change. */
const changed = new WeakMap<object, string>();
/** The first function of each code that captures nothing, as those of a module's top level are. */
const tracked = new Map<Code, { target: object; statics: Static[] }>();
/** The module variables through which some function assigns a property. */
const writtenSlots: [Module, SlotInfo][] = [];
let modulesSeen = 0;
/** Some function configures a package, so any top level's call may lead to it. */
let hasSetUpFunctions = false;

export function obstacleInStatics(target: object, code: Code, statics: Static[]): Obstacle | undefined {
  const name = changed.get(target) ?? statics.find(isAssigned)?.key;
  if (name !== undefined) return obstacles.assignedProperty().via(String(name));
  if (code.module.isForeign) return undefined;
  const { captures, selfKey, owner } = code.info;
  if (owner !== undefined || captures.some(({ key }) => key !== selfKey)) return undefined;
  if ((tracked.get(code)?.target ?? target) !== target) return undefined;
  if (writtenSlots.some(([module, slot]) => readSlot(module, slot) === target)) return obstacles.writtenValue();
  tracked.set(code, { target, statics });
  for (const holder of [target, prototypeOf(target) ?? {}]) {
    for (const key of Object.getOwnPropertyNames(holder)) {
      if (key !== 'prototype' && key !== 'constructor' && Object.getOwnPropertyDescriptor(holder, key)?.writable)
        watch(holder, key, () => changed.set(target, key));
    }
  }
  return undefined;
}

/** A top level that assigns a function is taken to be setting its own class up, as `A.prototype.b = function` does. */
function isAssigned({ key, parts: [value] }: Static): boolean {
  const name = String(key);
  return modules.some(
    ({ info, finished, isForeign }) =>
      info.assignedInFunctions.includes(name) ||
      (!finished && !isForeign && typeof value !== 'function' && info.assignedAtTopLevel.includes(name)),
  );
}

/** On a worker's copy, a write that the compiler did not see must throw. It would otherwise be lost without a word. */
export function lockStatics(target: object): void {
  if (!compiledCodeOf(target)?.module.isForeign) return;
  for (const { onPrototype, key, descriptor } of extrasOf(target))
    if (!onPrototype && descriptor.writable) Object.defineProperty(target, key, { writable: false });
}

/** Looks for what no watch can see: modules that have loaded since, and properties that have been added. */
export function auditStatics(): void {
  for (; modulesSeen < modules.length; modulesSeen++) {
    const module = modules[modulesSeen];
    if (module.isForeign) continue;
    const { slots, uses, assignedInFunctions, packagesRun, packagesConfigured, assignedMembers } = module.info;
    const { codes, configures = [], calls } = module.info;
    hasSetUpFunctions ||= codes.some((code) => code.configures);
    const written = uses.filter(({ slot, written }) => written && !slots[slot].global);
    for (const { slot } of written) writtenSlots.push([module, slots[slot]]);
    const effects = [written, assignedInFunctions, configures, packagesRun, packagesConfigured, assignedMembers];
    if (effects.some(({ length }) => length > 0) || (hasSetUpFunctions && calls)) sharing.epoch++;
  }
  for (const entry of tracked.values()) {
    const { target, statics } = entry;
    entry.statics = staticsOf(target);
    const differs = ({ key, parts }: Static): boolean =>
      !statics.some((old) => old.key === key && parts.every((part, i) => Object.is(part, old.parts[i])));
    const added = entry.statics.find(differs);
    if (!added) continue;
    // Until it has travelled, a new verdict is enough: a class may be met while its static initialisers still run.
    if (Mark.groupOf(target)) changed.set(target, String(added.key));
    sharing.epoch++;
  }
}
