// Notices when the program replaces a built-in, or adds to one. Workers would not have the change.

import { inspect } from 'node:util';
import type { Module } from '../code/module.ts';
import { interrupt } from '../platform/interrupt.ts';
import { type Builtin, builtinOf, contentsOf, ERROR_SETTINGS, isConfined, isOriginal, prototypes } from './builtins.ts';
import { mocks } from './mocks.ts';
import { type Obstacle, obstacles } from './obstacle.ts';

/** What was found shareable in one epoch must be looked at again in the next. */
export const sharing = { epoch: 0 };

/** A data property that a verdict has relied on, with the value that it saw. */
interface Watched {
  holder: Record<string, unknown>;
  key: string;
  seen: unknown;
  onChange: (() => void) | undefined;
}

const watched: Watched[] = [];
const watchedKeys = new Map<object, Set<string>>();
/** The list is compiled once it has stayed the same for this many checks. */
const CHECKS_BEFORE_COMPILING = 50;
let checksSinceChange = 0;
let isUnchanged: (() => boolean) | undefined;

export function watch(holder: object, key: string, onChange?: () => void): unknown {
  const seen = Reflect.get(holder, key);
  const keys = watchedKeys.get(holder) ?? new Set();
  if (keys.has(key)) return seen;
  watchedKeys.set(holder, keys.add(key));
  watched.push({ holder: holder as Record<string, unknown>, key, seen, onChange });
  isUnchanged = undefined;
  checksSinceChange = 0;
  return seen;
}

export function checkWatched(): void {
  // An interrupt has looked already, and has since changed how stacks are formatted.
  if (!isUnchanged?.() && !interrupt.isActive) checkEachWatched();
}

function checkEachWatched(): void {
  for (const entry of watched) {
    const value = entry.holder[entry.key];
    if (Object.is(value, entry.seen)) continue;
    const isSpy = mocks.has?.(value) || mocks.has?.(entry.seen);
    entry.seen = value;
    if (!isSpy) entry.onChange?.();
    sharing.epoch++;
    checksSinceChange = 0;
  }
  isUnchanged = ++checksSinceChange < CHECKS_BEFORE_COMPILING ? undefined : compileCheck();
}

/** V8 folds a load from a constant holder into its optimised code, and discards that code on a write. */
function compileCheck(): () => boolean {
  const constants = watched.map((_, i) => `const h${i}=watched[${i}].holder,v${i}=watched[${i}].seen;`);
  const tests = watched.map(({ key, seen }, i) => {
    const value = `h${i}[${JSON.stringify(key)}]`;
    return typeof seen === 'number' ? `is(${value},v${i})` : `${value}===v${i}`;
  });
  return new Function('watched', 'is', `${constants.join('')}return()=>${tests.join('&&') || true}`)(
    watched,
    Object.is,
  );
}

const namesByModule = new WeakMap<Module, Set<string>>();

/** Every word in the module's functions: more than the properties that they name, and never less. */
function namesIn(module: Module): Set<string> {
  const names = namesByModule.get(module) ?? new Set(module.image.script.match(/[\w$]+/g));
  namesByModule.set(module, names);
  return names;
}

/** The language calls these without the code naming them. */
const IMPLICIT_KEYS: PropertyKey[] = ['toString', 'valueOf', 'then', Symbol.iterator, Symbol.toPrimitive];

/** The members that have been added to a built-in prototype, replaced there or deleted. */
let patchedMembers: { prototype: object; key: PropertyKey }[] = [];
const epochsByModule = new WeakMap<Module, number>();

/** A worker keeps the time zone that it started with, and none starts before the first verdict. */
let firstZone: { name: string | undefined } | undefined;

export function auditPrototypes(): void {
  firstZone ??= { name: process.env.TZ };
  const found: typeof patchedMembers = [];
  for (const [prototype, originals] of prototypes) {
    const contents = contentsOf(prototype);
    for (const [key, value] of contents) if (!Object.is(value, originals.get(key))) found.push({ prototype, key });
    for (const key of originals.keys()) if (!contents.has(key)) found.push({ prototype, key });
  }
  const isSame = (a: (typeof found)[0], i: number): boolean =>
    a.prototype === patchedMembers[i].prototype && a.key === patchedMembers[i].key;
  if (found.length !== patchedMembers.length || !found.every(isSame)) sharing.epoch++;
  patchedMembers = found;
}

function patchedMember(prototype: object, key: PropertyKey): Obstacle {
  const name = builtinOf(prototype)?.path.replace(':prototype', '.prototype');
  return obstacles.patched().via(typeof key === 'string' ? `${name}.${key}` : `${name}[${String(key)}]`);
}

/** Any value may be of any type, so a member counts wherever its name appears. */
function obstacleInMembers(keys: { has(key: never): boolean }): Obstacle | undefined {
  const patch = patchedMembers.find(({ key }) => keys.has(key as never));
  if (patch) return patchedMember(patch.prototype, patch.key);
  for (const prototype of prototypes.keys()) {
    for (const [key, original] of (builtinOf(prototype) as Builtin).members) {
      if (typeof original !== 'function' || key === 'constructor' || !keys.has(key as never)) continue;
      if (watch(prototype, key, auditPrototypes) !== original || !isOriginal(original))
        return patchedMember(prototype, key);
    }
  }
  return undefined;
}

/** A patch on a prototype that the module's functions may reach. */
export function obstacleInPrototypes(module: Module): Obstacle | undefined {
  if (epochsByModule.get(module) === sharing.epoch) return undefined;
  // Polyfills replace Function's `toString` only to pass as native.
  const patch = patchedMembers.find(
    ({ prototype, key }) => IMPLICIT_KEYS.includes(key) && prototype !== Function.prototype,
  );
  const obstacle = patch ? patchedMember(patch.prototype, patch.key) : obstacleInMembers(namesIn(module));
  if (!obstacle) epochsByModule.set(module, sharing.epoch);
  return obstacle;
}

/**
 * Follows the path through listed built-ins that are still the originals.
 * `user` is the module that names the root itself, if the root has not been handed around.
 */
export function obstacleInBuiltin(root: unknown, path: string[], user?: Module): Obstacle | undefined {
  let value = root;
  for (const key of path) {
    const builtin = builtinOf(value);
    if (!builtin || typeof value === 'symbol' || !isOriginal(value)) break;
    const holder = value as object;
    if (builtin.members.has(key)) {
      value = watch(holder, key);
      if (mocks.has?.(value)) return undefined;
      if (!Object.is(value, builtin.members.get(key))) return obstacles.patched();
    } else if (builtin.restricted || builtin.names.includes(key)) return obstacles.threadState();
    else if (Object.hasOwn(holder, key)) return obstacles.patched();
    else {
      // It is inherited, as `call` is, or missing until a polyfill adds it.
      if (!(key in holder)) watch(holder, key);
      break;
    }
  }
  if (value === Function) return obstacles.threadState();
  const builtin = typeof value === 'symbol' ? undefined : builtinOf(value);
  return builtin && obstacleInWhole(value as object, builtin, user);
}

const intactIn = new WeakMap<object, number>();

/** Code that has the value itself may use any member. Most code that names a function only calls it. */
function obstacleInWhole(value: object, builtin: Builtin, user: Module | undefined): Obstacle | undefined {
  if (intactIn.get(value) === sharing.epoch) return undefined;
  if (builtin.restricted) return obstacles.threadState();
  if (isConfined(value)) return obstacles.confined();
  if (!isOriginal(value)) return obstacles.patched();
  // An error must cross as one, whatever has been added to its class.
  if (!user && (value === Error || Object.prototype.isPrototypeOf.call(Error, value))) return undefined;
  const named = user && typeof value === 'function' ? namesIn(user) : undefined;
  for (const key of new Set([...Object.getOwnPropertyNames(value), ...builtin.members.keys()])) {
    if (named?.has(key) === false || key === 'name' || key === 'length' || key === 'prototype') continue;
    const original = builtin.members.get(key);
    if (builtin.members.has(key) && mocks.has?.(watch(value, key))) continue;
    const isPatched = builtin.members.has(key)
      ? !Object.is(watch(value, key), original) || !isOriginal(original)
      : !builtin.names.includes(key) && !ERROR_SETTINGS.includes(key);
    if (isPatched) return obstacles.patched().via(key);
  }
  const obstacle = obstacleInDependencies(builtin.path);
  if (!obstacle && !named) intactIn.set(value, sharing.epoch);
  return obstacle;
}

const INSPECT_DEFAULTS = Object.entries(inspect.defaultOptions);
const TO_JSON = new Set(['toJSON']);

/** What a built-in uses without the code naming it. */
function obstacleInDependencies(path: string): Obstacle | undefined {
  if (firstZone && /^(Date|Date\.parse|Intl|Intl\.DateTimeFormat)$/.test(path))
    return watch(process.env, 'TZ') === firstZone.name ? undefined : obstacles.patched().via('process.env.TZ');
  if (path === 'JSON' || path === 'JSON.stringify') return obstacleInMembers(TO_JSON);
  if (!/^(console\.|node:util\.(format|inspect)$)/.test(path)) return undefined;
  const option = INSPECT_DEFAULTS.find(([key, value]) => watch(inspect.defaultOptions, key) !== value);
  if (option) return obstacles.patched().via(`inspect.defaultOptions.${option[0]}`);
  if (!path.startsWith('console')) return undefined;
  for (const name of ['stdout', 'stderr'] as const) {
    const stream = process[name];
    if (watch(stream, 'write') !== Object.getPrototypeOf(stream).write)
      return obstacles.patched().via(`process.${name}.write`);
  }
  return undefined;
}
