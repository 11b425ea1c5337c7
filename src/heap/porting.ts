// Decides what code any process may run: rule 7 of the contract. Such code is *portable*.
//
// Beyond what a free task may reach, it may use what each thread has for itself: packages, and Node's modules and
// globals. It may read a module's data that no code is seen to write, which is frozen for it.
import { IMPORT_SLOT, RESOLVE_SLOT, type SlotInfo, type UseInfo, type Write } from '../abi/image.ts';
import { type Code, compiledCodeOf } from '../code/code.ts';
import { type Module, modules } from '../code/module.ts';
import { builtinOf, isConfined, listModule } from './builtins.ts';
import { compiledClassOf } from './class-parts.ts';
import { freezeForProcesses } from './freeze.ts';
import { Mark, PORTABLE, UNMARKED } from './marks.ts';
import { type Obstacle, obstacles, THREAD_STATE } from './obstacle.ts';
import { sharing, watch } from './patches.ts';
import { isKnownShareable, meet, obstacleToCode, obstacleToSharing, Search, variableObstacle } from './sharing.ts';
import { readSlot } from './statics.ts';

/** Node's own globals: what each held, or its getter, before the program ran. */
const nodeGlobals = Object.getOwnPropertyDescriptors(globalThis);
const portableFunctions = new WeakMap<object, number>();
const failures: Search['failures'] = new WeakMap();

export function obstacleToPorting(value: unknown): Obstacle | undefined {
  if (isKnownPortable(value) || obstacleToSharing(value) === undefined) return undefined;
  return new PortSearch().from((search) => search.value(value, 0));
}

export function obstacleToPortingCode(code: Code): Obstacle | undefined {
  if (code.portableIn >= sharing.epoch || obstacleToCode(code) === undefined) return undefined;
  return new PortSearch().from((search) => search.code(code));
}

/** For one variable that a code names. */
export function obstacleInUse(code: Code, use: UseInfo): Obstacle | undefined {
  meet(code);
  return new PortSearch().from((search) => search.use(code, use));
}

export function isKnownPortable(value: unknown): boolean {
  if (isKnownShareable(value)) return true;
  if (Mark.epochOf(value as object) === UNMARKED) return isConfined(value);
  return (
    typeof value !== 'function' ||
    compiledCodeOf(value)?.module.isForeign ||
    portableFunctions.get(value) === sharing.epoch
  );
}

class PortSearch extends Search {
  override readonly failures = failures;

  protected override isCleared(value: unknown): boolean {
    return isKnownPortable(value);
  }

  protected override isCodeCleared(code: Code): boolean {
    return code.freeIn >= sharing.epoch || code.portableIn >= sharing.epoch;
  }

  protected override obstacleAbroad(): undefined {}

  protected override clear(codes: Set<Code>, functions: Set<object>): void {
    for (const code of codes) code.portableIn = sharing.epoch;
    for (const value of functions) {
      portableFunctions.set(value, sharing.epoch);
      if (Mark.epochOf(value) === UNMARKED) Mark.set(value, PORTABLE);
    }
  }

  override use(code: Code, use: UseInfo): Obstacle | undefined {
    const { module } = code;
    const slot = module.info.slots[use.slot];
    if (slot.key === IMPORT_SLOT) return void usesThread(code);
    if (slot.global) {
      const obstacle = super.use(code, use);
      if (obstacle?.problem !== THREAD_STATE) return obstacle;
      return use.written
        ? obstacles.mainProgramsData()
        : (obstacleInGlobal(slot.name === 'globalThis' ? use.path[0] : slot.name) ?? usesThread(code));
    }
    const url = packageUrlOf(module, slot);
    if (url === undefined)
      return isData(module, use) ? (obstacleInData(module, use) ?? super.use(code, use)) : super.use(code, use);
    if (use.written) return obstacles.patched();
    if (builtinOf(readSlot(module, slot))) {
      const obstacle = super.use(code, use);
      return obstacle?.problem === THREAD_STATE ? usesThread(code) : obstacle;
    }
    const configurer = modules.find(
      (other) => !other.isForeign && other.info.configures.some((from) => resolve(other, from) === url),
    );
    if (configurer && !url.startsWith('node:')) return obstacles.configuredPackage(configurer.url);
    module.packageUrls.set(use.slot, url);
    return usesThread(code);
  }
}

function usesThread(code: Code): undefined {
  code.usesThread = true;
}

function obstacleInGlobal(name: string | undefined): Obstacle | undefined {
  if (name === undefined) return undefined;
  const original = nodeGlobals[name];
  // Node replaces a lazy getter with its value, so those cannot be checked.
  if (original?.get) return undefined;
  if (Object.is(watch(globalThis, name), original?.value)) return undefined;
  return original ? obstacles.patched() : obstacles.mainProgramsData();
}

const resolved = new Map<string, string>();

function resolve(module: Module, specifier: string): string {
  const key = `${module.url}\n${specifier}`;
  if (!resolved.has(key)) resolved.set(key, (module.slots[RESOLVE_SLOT] as (specifier: string) => string)(specifier));
  return resolved.get(key) as string;
}

/** Where a slot comes from, if it is an import that each thread can load for itself. */
function packageUrlOf(module: Module, { from }: SlotInfo): string | undefined {
  if (from === undefined || /^heddle(\/|$)/.test(from)) return undefined;
  if (listModule(from)) return from.startsWith('node:') ? from : `node:${from}`;
  const url = resolve(module, from);
  const isPackage = !/^(\.|\/|file:|#)/.test(from) || url.includes('/node_modules/');
  return isPackage && !url.endsWith('.json') && !modules.some((other) => other.url === url) ? url : undefined;
}

/** The use is of a variable that can change, or of an object that can. */
export function isData(module: Module, use: UseInfo): boolean {
  const slot = module.info.slots[use.slot];
  if (slot.global || slot.key === IMPORT_SLOT || packageUrlOf(module, slot) !== undefined) return false;
  if (variableObstacle(module, use.slot)) return true;
  const value = readSlot(module, slot);
  const isLiteral = new Search().depthOf(module, use.slot) > 0 && !use.written;
  return (
    typeof value === 'object' &&
    !isLiteral &&
    !builtinOf(value) &&
    obstacleToSharing(value) !== undefined &&
    !isKnownPortable(value)
  );
}

/** Freezes the data if it may. */
export function obstacleInData(module: Module, use: UseInfo): Obstacle | undefined {
  if (variableObstacle(module, use.slot)) return obstacles.mainProgramsData();
  const value = readSlot(module, module.info.slots[use.slot]);
  return freezeForProcesses(value, isSeenWritten);
}

export function isChangedBy({ receiver }: Write, value: unknown): boolean {
  // It reads only data properties, so that asking runs no getter.
  const target = receiver?.reduce((holder, key) => Object.getOwnPropertyDescriptor(Object(holder), key)?.value, value);
  const isCollection =
    Array.isArray(target) ||
    ArrayBuffer.isView(target) ||
    [Map, Set, WeakMap, WeakSet, Date].some((type) => target instanceof type);
  return receiver === undefined || isCollection;
}

/** Some code changes it through a module's variable, or its class has a method that changes it. */
function isSeenWritten(): (value: object) => boolean {
  const written = new Set<unknown>();
  for (const module of modules) {
    if (!module.isForeign)
      for (const [index, write] of module.info.writes) {
        const value = readSlot(module, module.info.slots[index]);
        if (isChangedBy(write, value)) written.add(value);
      }
  }
  return (value) => {
    for (
      let prototype = Object.getPrototypeOf(value);
      prototype !== null;
      prototype = Object.getPrototypeOf(prototype)
    ) {
      const type = compiledClassOf(prototype);
      if (type && compiledCodeOf(type)?.info.changesThis) return true;
    }
    return written.has(value);
  };
}
