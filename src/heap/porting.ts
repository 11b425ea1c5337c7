// Decides what code any process may run: rule 7 of the contract. Such code is *portable*.
//
// Beyond what a free task may reach, it may use what each thread has for itself: packages, and Node's modules and
// globals. It may read a module's data that no code is seen to write, which is frozen for it.
import { BOUND_MEMBER, isLoaderSlot, MUTATORS, type SetUp, type UseInfo, type Write } from '../abi/image.ts';
import { type Code, compiledCodeOf } from '../code/code.ts';
import { type Module, modules, type PackageExport } from '../code/module.ts';
import { builtinOf, isConfined, listModule } from './builtins.ts';
import { compiledClassOf } from './class-parts.ts';
import { exportsOf } from './exports.ts';
import { freezeForProcesses } from './freeze.ts';
import { Mark, PORTABLE, UNMARKED } from './marks.ts';
import { holdsMock, mocks } from './mocks.ts';
import { type Obstacle, obstacles, THREAD_STATE } from './obstacle.ts';
import { isFromPackage, packageExportNamed, packageExportOf, packageUrlOf, requiredExport } from './packages.ts';
import { sharing, watch } from './patches.ts';
import { isCalledAtTopLevel } from './set-up.ts';
import {
  isKnownShareable,
  meet,
  obstacleToCode,
  obstacleToSharing,
  Search,
  sourcesOf,
  variableObstacle,
} from './sharing.ts';
import { dataAt, readSlot } from './statics.ts';

/** Node's own globals: what each held, or its getter, before the program ran. */
const nodeGlobals = Object.getOwnPropertyDescriptors(globalThis);
const portableFunctions = new WeakMap<object, number>();
const failures: Search['failures'] = new WeakMap();
/** The data that is being judged for freezing, with whether one of its own functions has relied on the outcome. */
const freezing = new Map<unknown, boolean>();
/** On a worker these would do nothing, without a word. */
const MAIN_THREAD_ONLY = /^(stdin|exitCode|send|on|once|addListener|prependListener|prependOnceListener)$/;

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
    if (freezing.has(value)) freezing.set(value, true);
    return freezing.has(value) || isKnownPortable(value);
  }

  override value(value: unknown, literalDepth: number): Obstacle | undefined {
    const obstacle = super.value(value, literalDepth);
    const exported = obstacle && typeof value === 'function' ? packageExportOf(value) : undefined;
    return exported ? obstacleInPackage(exported[0]) : obstacle;
  }

  /** The statics of a class or function that captures nothing are module data. */
  override staticValue(holder: object, value: unknown): Obstacle | undefined {
    const { module, info } = compiledCodeOf(holder) as Code;
    const isModuleData = !module.isForeign && info.captures.every(({ key }) => key === info.selfKey);
    if (!isModuleData || !isMutableObject(value)) return this.value(value, 0);
    if (info.changesStatics || isSeenWritten()(holder)) return obstacles.mainProgramsData();
    return freezeData(value) ?? this.value(value, 0);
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
    if (isLoaderSlot(slot.key)) return void usesThread(code);
    const [root, member] = slot.global ? globalPathOf(slot.name, use.path) : [];
    if (root === 'process' && MAIN_THREAD_ONLY.test(member ?? '')) return obstacles.mainThreadOnly();
    if (slot.global) {
      const obstacle = super.use(code, use);
      if (obstacle?.problem !== THREAD_STATE) return obstacle;
      return use.written ? obstacles.mainProgramsData() : (obstacleInGlobal(root) ?? usesThread(code));
    }
    const exported = exportIn(module, use.slot);
    if (exported === undefined) {
      if (isMocked(module, use.slot)) return usesThread(code);
      if (isFromPackage(readSlot(module, slot))) usesThread(code);
      return (isData(module, use) ? obstacleInData(module, use) : undefined) ?? super.use(code, use);
    }
    const [url, name] = exported;
    if (url === 'node:process' && MAIN_THREAD_ONLY.test((name === 'default' ? use.path[0] : name) ?? ''))
      return obstacles.mainThreadOnly();
    if (use.written) return url.startsWith('node:') ? obstacles.mainProgramsData() : obstacles.packageWritten();
    if (builtinOf(readSlot(module, slot))) {
      const obstacle = super.use(code, use);
      return obstacle?.problem === THREAD_STATE ? usesThread(code) : obstacle;
    }
    const obstacle = obstacleInPackage(url);
    if (obstacle) return obstacle;
    module.packageSlots.set(use.slot, exported);
    return usesThread(code);
  }
}

const globalPathOf = (name: string, path: string[]): (string | undefined)[] =>
  name === 'globalThis' || name === 'global' ? path : [name, ...path];

const folderOf = (url: string): string | undefined => /.*\/node_modules\/(@[^/]+\/)?[^/]+\//.exec(url)?.[0];

/** A module has changed the package, or has run another of its files for the effect. */
function obstacleInPackage(url: string): Obstacle | undefined {
  if (!url.startsWith('file:')) return undefined;
  const isPlugIn = (other: string | undefined): boolean =>
    other !== undefined && other !== url && folderOf(url) !== undefined && folderOf(other) === folderOf(url);
  const isConfiguredBy = (module: Module, { configures = [] }: SetUp): boolean =>
    configures.some(
      ([slot]) => (exportIn(module, slot)?.[0] ?? packageUrlOf(module, module.info.slots[slot].from)) === url,
    );
  const configurer = modules.find(
    (module) =>
      !module.isForeign &&
      (isConfiguredBy(module, module.info) ||
        module.codes.some((code) => isConfiguredBy(module, code.info) && isCalledAtTopLevel(code)) ||
        module.info.packagesConfigured.some((from) => packageUrlOf(module, from) === url) ||
        module.info.packagesRun.some((from) => isPlugIn(packageUrlOf(module, from)))),
  );
  return configurer && obstacles.configuredPackage(configurer.url);
}

function usesThread(code: Code): undefined {
  code.usesThread = true;
}

function obstacleInGlobal(name: string | undefined): Obstacle | undefined {
  if (name === undefined) return undefined;
  const original = nodeGlobals[name];
  // Node replaces a lazy getter with its value, so those cannot be checked.
  if (original?.get) return undefined;
  const value = watch(globalThis, name);
  if (Object.is(value, original?.value) || mocks.has?.(value)) return undefined;
  return original ? obstacles.patched() : obstacles.mainProgramsData();
}

/** What a slot is, if each thread can load it for itself: an import of a package, straight or through the program's modules. */
function exportIn(module: Module, index: number): PackageExport | undefined {
  const slot = module.info.slots[index];
  const { from, key, required, member } = slot;
  const imported = member?.name ?? slot.imported;
  if (imported === undefined) return undefined;
  if (from !== undefined) listModule(from);
  const url = packageUrlOf(module, from);
  if (url !== undefined && required) return requiredExport(url, imported, readSlot(module, slot));
  if (url !== undefined) return imported === '*' ? [url] : [url, imported];
  if (sourcesOf(module, index)?.some((source) => source.slot >= 0) !== false) return undefined;
  const value = readSlot(
    module,
    key.endsWith(BOUND_MEMBER) ? { ...slot, key: key.slice(0, -BOUND_MEMBER.length) } : slot,
  );
  if (variableObstacle(module, index)) return undefined;
  if (Object(value) === value) return packageExportOf(value);
  return sourcesOf(module, index)?.length === 0 ? packageExportNamed(imported, value) : undefined;
}

/** It has a spy, or is an import that no compiled module exports. */
function isMocked(module: Module, index: number): boolean {
  if (mocks.has === undefined) return false;
  const slot = module.info.slots[index];
  const isFromCode = mocks.mayBeModules && slot.imported !== '*' && slot.from?.endsWith('.json') === false;
  return (isFromCode && sourcesOf(module, index)?.length === 0) || holdsMock(readSlot(module, slot));
}

const isMutableObject = (value: unknown): boolean =>
  typeof value === 'object' && !builtinOf(value) && obstacleToSharing(value) !== undefined && !isKnownPortable(value);

/** The use is of a variable that can change, or of an object that can. */
export function isData(module: Module, use: UseInfo): boolean {
  const slot = module.info.slots[use.slot];
  if (slot.global || isLoaderSlot(slot.key) || exportIn(module, use.slot) !== undefined) return false;
  if (isMocked(module, use.slot)) return false;
  if (variableObstacle(module, use.slot)) return true;
  const isLiteral = new Search().depthOf(module, use.slot) > 0 && !use.written;
  return !isLiteral && isMutableObject(readSlot(module, slot));
}

/** Freezes the data if it may. */
export function obstacleInData(module: Module, use: UseInfo): Obstacle | undefined {
  if (variableObstacle(module, use.slot)) return obstacles.mainProgramsData();
  return freezeData(readSlot(module, module.info.slots[use.slot]));
}

function freezeData(value: unknown): Obstacle | undefined {
  if (freezing.has(value)) return undefined;
  freezing.set(value, false);
  try {
    const obstacle = freezeForProcesses(value, isSeenWritten);
    // The verdicts that were given meanwhile are wrong.
    if (obstacle && freezing.get(value)) sharing.epoch++;
    return obstacle;
  } finally {
    freezing.delete(value);
  }
}

export function isChangedBy({ path, method }: Write, value: unknown): boolean {
  if (method === undefined) return true;
  const target = path.reduce(dataAt, value);
  const called = dataAt(target, method);
  const code = typeof called === 'function' ? compiledCodeOf(called) : undefined;
  if (code) return code.info.changesThis === true;
  const isCollection =
    Array.isArray(target) ||
    ArrayBuffer.isView(target) ||
    [Map, Set, WeakMap, WeakSet, Date].some((type) => target instanceof type);
  return isCollection && MUTATORS.test(method);
}

/** Some code changes it through a module's variable, or its class has a method that changes it. */
function isSeenWritten(): (value: object) => boolean {
  const written = new Set<unknown>();
  const note = (module: Module, index: number, write: Write): void => {
    let value = readSlot(module, module.info.slots[index]);
    if (!isChangedBy(write, value)) return;
    written.add(value);
    for (const key of write.path) {
      value = dataAt(value, key);
      written.add(value);
    }
  };
  const sloppyWrites = new Set<string>();
  for (const module of modules) {
    if (module.isForeign) continue;
    if (!module.finished) written.add(exportsOf(module));
    for (const name of module.info.commonJs?.sloppyWrites ?? []) sloppyWrites.add(name);
    for (const [index, write] of module.info.writes) note(module, index, write);
    // These include what a class does through its own name.
    for (const { slot, write } of module.info.uses)
      if (write && !module.info.slots[slot].global) note(module, slot, write);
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
    // Sloppy code would not throw if it wrote to frozen data, so a property's name is taken as proof.
    return written.has(value) || (sloppyWrites.size > 0 && Object.keys(value).some((key) => sloppyWrites.has(key)));
  };
}
