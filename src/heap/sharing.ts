// Decides what any heap may hold: rule 3 of the contract. A task that reaches only such things is *free*.
//
// A closure reaches its environment, and through its code the variables of modules. The second part cannot change once
// it has been found shareable, so it is remembered on the code.

import { inspect, types } from 'node:util';
import { type CaptureInfo, CELL_VALUE, type UseInfo } from '../abi/image.ts';
import { type Code, compiledCodeOf, type Environment, Kit, kitOf } from '../code/code.ts';
import { HOLE } from '../code/frames.ts';
import { type Cell, type Module, modules } from '../code/module.ts';
import { envOf } from '../code/stamp.ts';
import { interrupt } from '../platform/interrupt.ts';
import { builtinOf, isConfined, listLoadedModules, listModule } from './builtins.ts';
import { hasForeignPrototype, layoutOf } from './class-parts.ts';
import { commonJsExportersOf, type Source, usesOf } from './exports.ts';
import { HANDLE_CLASS, Handle } from './handle.ts';
import { FOREVER, Mark } from './marks.ts';
import { mocks } from './mocks.ts';
import { type Obstacle, obstacles } from './obstacle.ts';
import { noteOddity, ownKeysOf } from './ordinary.ts';
import { auditPrototypes, checkWatched, obstacleInBuiltin, obstacleInPrototypes, sharing } from './patches.ts';
import { auditStatics, obstacleInStatics, readSlot, staticsOf } from './statics.ts';

/** The quick test. False means "look closer". */
export function isKnownShareable(value: unknown): boolean {
  if (typeof value === 'object' ? value === null : typeof value !== 'function') {
    if (typeof value === 'symbol' && value !== HOLE) noteOddity();
    return true;
  }
  if (value instanceof Handle) return value.share();
  return Mark.epochOf(value as object) >= sharing.epoch || mocks.has?.(value) === true;
}

export function obstacleToSharing(value: unknown): Obstacle | undefined {
  if (typeof value === 'function') meet(compiledCodeOf(value));
  return isKnownShareable(value) ? undefined : search((pending) => pending.value(value, 0));
}

/** What keeps a task with this code and environment in its parent's heap. */
export function obstacleToFreedom(code: Code, env: Environment): Obstacle | undefined {
  if (code.freeIn >= sharing.epoch && code.quickCheck?.(env)) return undefined;
  meet(code);
  return search((pending) => pending.closure(code, env));
}

/** What keeps the code, whatever its environment, on the thread that loaded its module. */
export function obstacleToCode(code: Code): Obstacle | undefined {
  meet(code);
  return code.freeIn >= sharing.epoch ? undefined : search((pending) => pending.code(code));
}

/** For a free task that is about to leave its thread: the program may have patched something since its `go`. */
export function isStillFree(code: Code): boolean {
  checkWatched();
  return (
    code.freeIn >= sharing.epoch || code.module.isForeign || (!interrupt.isActive && obstacleToCode(code) === undefined)
  );
}

const met = new WeakSet<Code>();

/** Looking for added properties is too slow for every task, so it is done before the first verdict on each code. */
export function meet(code: Code | undefined): void {
  if (code === undefined || code.module.isForeign || met.has(code)) return;
  met.add(code);
  auditPrototypes();
  auditStatics();
}

/** A failed search is repeated only from where it failed: most obstacles last, and most are met again. */
const lastFailures = new WeakMap<Code, { epoch: number; step: Step; obstacle: Obstacle }>();

interface Step {
  name: string | undefined;
  parent: Step | undefined;
  /** The code whose own verdict depends on this step. */
  code: Code | undefined;
  check(pending: Search): Obstacle | undefined;
}

const search = (start: (pending: Search) => Obstacle | undefined): Obstacle | undefined => new Search().from(start);

/** Breadth first, so that the path to an obstacle is the shortest, and no chain of calls overflows the stack. */
export class Search {
  readonly failures = lastFailures;
  readonly #steps: Step[] = [];
  readonly #codes = new Set<Code>();
  readonly #functions = new Set<object>();
  #current: Step | undefined;

  from(start: (pending: this) => Obstacle | undefined): Obstacle | undefined {
    return start(this) ?? this.#run();
  }

  protected isCleared(value: unknown): boolean {
    return isKnownShareable(value);
  }

  protected isCodeCleared(code: Code): boolean {
    return code.freeIn >= sharing.epoch;
  }

  /** The thread that ran the module has given its verdict. */
  protected obstacleAbroad(code: Code): Obstacle | undefined {
    return code.isConfined ? obstacles.usesProcess() : undefined;
  }

  /** Nothing stood in the way. */
  protected clear(codes: Set<Code>, functions: Set<object>): void {
    for (const code of codes) {
      code.freeIn = code.module.isForeign ? FOREVER : sharing.epoch;
      code.quickCheck ??= makeQuickCheck(code);
    }
    for (const value of functions) Mark.set(value, sharing.epoch);
  }

  #run(): Obstacle | undefined {
    for (const step of this.#steps) {
      this.#current = step;
      const obstacle = step.check(this);
      if (obstacle) return this.#explain(obstacle, step);
    }
    for (const code of this.#codes) if (code.info.makesOddities && !code.module.isOwn) noteOddity();
    this.clear(this.#codes, this.#functions);
    return undefined;
  }

  value(value: unknown, literalDepth: number): Obstacle | undefined {
    if (this.isCleared(value)) return undefined;
    const object = value as object;
    if (value instanceof Kit) return this.value(value.cls, 0);
    if (value instanceof Handle && value.obstacle()) return value.obstacle();
    if (literalDepth === 0) listLoadedModules();
    if (builtinOf(value)) return obstacleInBuiltin(value, []);
    if (typeof value === 'function') return this.#function(object);
    if (isSharedMemory(object))
      return isOnlyMemory(object) ? void Mark.set(object, FOREVER) : obstacles.mutableObject(value);
    if (literalDepth === 0 || !isBuiltinPrototype(Object.getPrototypeOf(value))) return obstacles.mutableObject(value);
    for (const item of heldBy(object))
      if (!this.isCleared(item)) this.#later(undefined, (next) => next.value(item, literalDepth - 1));
    return undefined;
  }

  closure(code: Code, env: Environment): Obstacle | undefined {
    const { owner } = code.info;
    if (owner !== undefined) return this.value(env?.[code.module.codes[owner].info.selfKey as string], 0);
    for (const capture of code.info.captures) {
      const obstacle = this.#capture(capture, env?.[capture.key]);
      if (obstacle) return obstacle.via(capture.name);
    }
    return this.code(code);
  }

  code(code: Code): Obstacle | undefined {
    if (this.isCodeCleared(code) || this.#codes.has(code)) return undefined;
    if (code.copiedSlots) return obstacles.mainProgramsData().via(copiedName(code));
    const failure = this.failures.get(code);
    if (failure?.epoch === sharing.epoch && failure.step.check(new (this.constructor as typeof Search)()))
      return failure.obstacle;
    this.#codes.add(code);
    const { module, info } = code;
    if (module.isForeign) return this.obstacleAbroad(code);
    const patched = obstacleInPrototypes(module);
    if (patched) return patched;
    for (const use of usesOf(code)) {
      const name = [module.info.slots[use.slot].name, ...use.path].join('.');
      this.#later(name, (next) => next.use(code, use), code);
    }
    for (const index of info.nested) this.#later(undefined, (next) => next.code(module.codes[index]), code);
    return undefined;
  }

  #later(name: string | undefined, check: Step['check'], code?: Code): void {
    this.#steps.push({ name, check, code, parent: this.#current });
  }

  #explain(cause: Obstacle, failed: Step): Obstacle {
    let obstacle = cause;
    for (let step: Step | undefined = failed; step; step = step.parent) {
      if (step.name !== undefined) obstacle = obstacle.via(step.name);
      if (step.code) this.failures.set(step.code, { epoch: sharing.epoch, step: failed, obstacle });
    }
    return obstacle;
  }

  #capture({ name, cell, written, depth = 0 }: CaptureInfo, held: unknown): Obstacle | undefined {
    if (cell === 'mutable') return obstacles.assignedVariable();
    const value = cell ? (held as Cell)[CELL_VALUE] : held;
    if (value === HOLE) return obstacles.uninitialised();
    if (written && (typeof value === 'function' || depth > 0 || builtinOf(value))) return obstacles.writtenValue();
    if (!this.isCleared(value)) this.#later(name, (next) => next.value(value, depth));
    return undefined;
  }

  #function(value: object): Obstacle | undefined {
    if (this.#functions.has(value)) return undefined;
    const code = compiledCodeOf(value);
    if (!code || hasForeignPrototype(value)) return obstacles.uncompiledFunction();
    this.#functions.add(value);
    const kit = kitOf(value);
    if (kit?.cls === value && layoutOf(kit).derived)
      this.#later('extends', (next) => next.value(Object.getPrototypeOf(value), 0));
    const statics = staticsOf(value);
    const assigned = obstacleInStatics(value, code, statics);
    if (assigned) return assigned;
    for (const { key, parts } of statics)
      for (const part of parts) this.#later(String(key), (next) => next.staticValue(value, part));
    return this.closure(code, kit ? kit.env : envOf(value));
  }

  staticValue(_holder: object, value: unknown): Obstacle | undefined {
    return this.value(value, 0);
  }

  /** How many levels of the variable's value belong to a literal that its file only reads. */
  depthOf(module: Module, index: number): number {
    const [source] = sourcesOf(module, index) ?? [{ module, slot: index }];
    return source?.module.info.slots[source.slot]?.depth ?? 0;
  }

  use({ module }: Code, { slot: index, path, written }: UseInfo): Obstacle | undefined {
    const slot = module.info.slots[index];
    if (slot.global)
      return written ? obstacles.threadState() : obstacleInBuiltin(globalThis, [slot.name, ...path], module);
    const unsettled = variableObstacle(module, index);
    if (unsettled) return unsettled;
    const value = readSlot(module, slot);
    if (value === HOLE) return obstacles.uninitialised();
    const isPackagesOwn = Object(value) === value && !(typeof value === 'function' && compiledCodeOf(value));
    const isConstant = slot.from?.endsWith('.json') && !slot.required;
    if (sourcesOf(module, index)?.length === 0 && !isPackagesOwn && !isConstant) return obstacles.packageVariable();
    const depth = this.depthOf(module, index);
    if (isConfined(value) && this.isCleared(value)) return undefined;
    if (depth === 0) listLoadedModules();
    if (builtinOf(value))
      return written ? obstacles.patched() : obstacleInBuiltin(value, path, slot.from ? module : undefined);
    return written && (typeof value === 'function' || depth > 0)
      ? obstacles.assignedProperty()
      : this.value(value, depth);
  }
}

class UnsharedSearch extends Search {
  override readonly failures: Search['failures'] = new WeakMap();

  protected override obstacleAbroad(): undefined {}

  protected override clear(): void {}
}

/** Calls of the function share nothing that can change, but for the thread's state, which their twins announce. */
export const callsShareNothing = (value: object): boolean =>
  new UnsharedSearch().from((pending) => pending.value(value, 0)) === undefined;

/** An instance of a subclass is not: its class and its fields are ordinary objects. */
export const isSharedMemory = (value: object): boolean =>
  types.isSharedArrayBuffer(ArrayBuffer.isView(value) ? value.buffer : value) &&
  isBuiltinPrototype(Object.getPrototypeOf(value));

/** Another thread's view would have neither the properties of this one, nor a length that follows the buffer's. */
function isOnlyMemory(memory: object): boolean {
  if (!types.isTypedArray(memory)) return Object.keys(memory).length === 0;
  const { buffer, byteOffset, byteLength, BYTES_PER_ELEMENT } = memory;
  if ((buffer as SharedArrayBuffer).growable && buffer.byteLength - byteOffset - byteLength < BYTES_PER_ELEMENT)
    return false;
  // Listing its keys would make a string for each element.
  return !inspect(memory, { maxArrayLength: 0, customInspect: false, showHidden: false, depth: 0 }).includes(':');
}

const isBuiltinPrototype = (prototype: object | null): boolean =>
  prototype === null || builtinOf(prototype)?.path.endsWith('.prototype') === true;

function heldBy(literal: object): unknown[] {
  if (literal instanceof Map) return [...literal.keys(), ...literal.values()];
  if (literal instanceof Set) return [...literal];
  return ArrayBuffer.isView(literal) ? [] : ownKeysOf(literal).map((key) => Reflect.get(literal, key));
}

/** For an import that is not Heddle's or Node's: the variables that it may be bound to. */
export function sourcesOf(module: Module, index: number): Source[] | undefined {
  const slot = module.info.slots[index];
  const { from, required, member } = slot;
  if (from === undefined ? !member : /^heddle(\/|$)/.test(from) || listModule(from)) return undefined;
  // The variable has a value of its own.
  if (required && !member) return [{ module, slot: -1 }];
  return exportersOf(member?.name ?? (slot.imported as string), readSlot(module, slot));
}

/** The variable itself may still be assigned. */
export function variableObstacle(module: Module, index: number): Obstacle | undefined {
  const variables: Source[] = [{ module, slot: index }, ...(sourcesOf(module, index) ?? [])];
  return variables.some((each) => each.isAssigned || (each.slot >= 0 && isUnsettled(each.module, each.slot)))
    ? obstacles.assignedVariable()
    : undefined;
}

/** A variable of which the code, or one inside it, has been given a copy. */
function copiedName({ module, info, copiedSlots }: Code): string {
  const [slot] = copiedSlots ?? [];
  if (slot !== undefined) return module.info.slots[slot].name;
  const inner = info.nested.map((index) => module.codes[index]).find((code) => code.copiedSlots);
  return inner ? copiedName(inner) : 'a variable of its module';
}

function isUnsettled(module: Module, index: number): boolean {
  const { mutable, late } = module.info.slots[index];
  return mutable === true || (late === true && !module.settled.has(index));
}

/** The variables that an import may be bound to. Name and value identify them, so no specifier has to be resolved. */
function exportersOf(imported: string, value: unknown): Source[] {
  const loaded = modules.filter(({ isForeign }) => !isForeign);
  const names = new Set([imported]);
  for (const name of names) {
    for (const { info } of loaded) for (const [from, to] of info.renames) if (to === name) names.add(from);
  }
  return loaded.flatMap((module) => [
    ...commonJsExportersOf(module, names, value),
    ...module.info.exports
      .filter(
        ([name, slot]) => names.has(name) && (slot < 0 || Object.is(readSlot(module, module.info.slots[slot]), value)),
      )
      .map(([, slot]) => ({ module, slot })),
  ]);
}

/** Generated, so that each code reads its captures through inline caches of its own. */
function makeQuickCheck({ info }: Code): Code['quickCheck'] {
  if (info.owner !== undefined) return undefined;
  const tests = info.captures.map(({ key, cell, written }) => {
    if (cell === 'mutable') return 'false';
    const value = cell ? `env.${key}.${CELL_VALUE}` : `env.${key}`;
    const isHandle = 'typeof v==="object"&&v!==null&&v[handleClass]!==void 0&&v[handleClass]===v.constructor';
    return `(v=${value},${cell ? 'v!==hole&&' : ''}${written ? 'typeof v!=="function"&&' : ''}(typeof v==="number"||${isHandle}||isShareable(v)))`;
  });
  return new Function(
    '...given',
    `const[isShareable,hole,handleClass]=given;return env=>{let v;return ${tests.join('&&') || true}}`,
  )(isKnownShareable, HOLE, HANDLE_CLASS);
}
