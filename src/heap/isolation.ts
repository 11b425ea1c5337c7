// Copies what a process's body captures: rule 4 of the contract.
//
// The body's *own* code is its function, those written inside it, and the closures that it captures. Own code may name
// a module's data that belongs to the main program, if it only reads it: the process then carries a *copy*, which the
// module's slot gives on a worker.
import { type CaptureInfo, CELL_VALUE, PREFIX, type UseInfo } from '../abi/image.ts';
import { type Code, compiledCodeOf, type Environment } from '../code/code.ts';
import { HOLE } from '../code/frames.ts';
import type { Cell, Module } from '../code/module.ts';
import { envOf } from '../code/stamp.ts';
import { THREAD } from '../platform/settings.ts';
import { usesOf } from './exports.ts';
import { flatten } from './flatten.ts';
import { isolationError, Obstacle, obstacles } from './obstacle.ts';
import { noteOddity } from './ordinary.ts';
import { obstacleInPrototypes, sharing } from './patches.ts';
import {
  isChangedBy,
  isData,
  isKnownPortable,
  obstacleInData,
  obstacleInUse,
  obstacleToPorting,
  obstacleToPortingCode,
} from './porting.ts';
import { PACKAGE_FUNCTION } from './shapes.ts';
import { obstacleToFreedom, obstacleToSharing } from './sharing.ts';
import { readSlot } from './statics.ts';

export type Copies = Record<string, unknown>;

/** Set by the processes. */
export const isolationHooks = { currentCopies: (): Copies | undefined => undefined, exposeHeap(): void {} };

/** A key of the copies: the process has captured a package's function, which may keep the callbacks that it is given. */
export const HAS_PACKAGE = `${PREFIX}package`;

/** It starts with the variable's name, which is all that an error shows of it. */
export const copyKey = (module: Module, slot: number): string =>
  `${module.info.slots[slot].name}${PREFIX}in${module.image.ranAt ?? module.url}`;

interface Need {
  module: Module;
  slot: number;
  paths: string[][];
}

const plans = new WeakMap<Code, { epoch: number; needs: Need[] }>();

/** The data that a process must carry to run the code as its own. Throws an Obstacle. */
function needsOf(code: Code): Need[] {
  const known = plans.get(code);
  if (known?.epoch === sharing.epoch) return known.needs;
  const { module, info } = code;
  const needs: Need[] = [];
  if (!module.isForeign && obstacleToPortingCode(code) !== undefined) {
    const patched = obstacleInPrototypes(module);
    if (patched) throw patched;
    for (const use of usesOf(code)) {
      const slot = module.info.slots[use.slot];
      const { name } = slot;
      const value = readSlot(module, slot);
      const isCopied =
        code.copiedSlots?.has(use.slot) ||
        (isData(module, use) ? obstacleInData(module, use) !== undefined : readsChangingStatic(use, value));
      // A worker's own module is there for any process to see, so a copy would depend on where it ran.
      const changes = use.assigns || (use.write && isChangedBy(use.write, value));
      const mayNotCopy = isCopied && (changes || THREAD !== 0);
      const obstacle = mayNotCopy
        ? (use.assigns ? obstacles.assignedByProcess : obstacles.mainProgramsData)()
        : isCopied
          ? undefined
          : obstacleInUse(code, use);
      if (obstacle) throw obstacle.via([name, ...use.path].join('.'));
      if (isCopied) needs.push({ module, slot: use.slot, paths: [use.reads] });
    }
    if (info.makesOddities && !module.isOwn) noteOddity();
    const own = needs.map(({ slot }) => slot);
    for (const index of info.nested) needs.push(...needsOf(module.codes[index]));
    if (needs.length > 0) code.copiedSlots = new Set(own);
  }
  plans.set(code, { epoch: sharing.epoch, needs });
  return needs;
}

const readsChangingStatic = ({ reads }: UseInfo, value: unknown): boolean =>
  typeof value === 'function' && reads.length > 0 && !!compiledCodeOf(value) && !!obstacleToPorting(value);

/** What the flattening under way has met. */
class Findings {
  readonly codes = new Set<Code>();
  /** The objects of which it has taken only parts, and those that it must not: they are reached whole by another way. */
  readonly pruned = new Set<unknown>();
  readonly whole = new Set<unknown>();
}

let met: Findings | undefined;

/** The part of the value that the paths lead to. */
function prune(value: unknown, paths: string[][]): unknown {
  if (Object(value) !== value || paths.some((path) => path.length === 0) || isKnownPortable(value)) return value;
  if (met?.whole.has(value) || (typeof value === 'function' && !obstacleToPorting(value))) return value;
  const part: Record<string, unknown> = {};
  for (const key of new Set(paths.map(([first]) => first))) {
    const rest = paths.filter(([first]) => first === key).map((path) => path.slice(1));
    try {
      part[key] = prune(Reflect.get(value as object, key), rest);
    } catch {
      // A getter has thrown. The process may never read it.
      return value;
    }
  }
  met?.pruned.add(value);
  return part;
}

function checkedCapture({ name, cell, assigns, onlyWrites, paths }: CaptureInfo, held: unknown): unknown {
  if (assigns) throw obstacles.assignedByProcess().via(name);
  const value = cell ? (held as Cell)[CELL_VALUE] : held;
  if (typeof value === 'object' && onlyWrites?.every((write) => isChangedBy(write, value)) && obstacleToSharing(value))
    throw obstacles.onlyWritten().via(name);
  if (value === HOLE) throw obstacles.uninitialised().via(name);
  const part = paths ? prune(value, paths) : value;
  return part === value ? held : cell ? { [CELL_VALUE]: part } : part;
}

/** What a process gets of a closure's environment. Throws an Obstacle. */
export function ownEnvironment(code: Code, env: Environment): Environment {
  met?.codes.add(code);
  needsOf(code);
  if (env === undefined || code.info.selfKey !== undefined) {
    for (const capture of code.info.captures) checkedCapture(capture, env?.[capture.key]);
    return env;
  }
  const own: Record<string, unknown> = {};
  for (const capture of code.info.captures) own[capture.key] = checkedCapture(capture, env[capture.key]);
  return own;
}

function copiesFor(codes: Code[]): Copies | undefined {
  const needs = new Map<string, Need>();
  for (const need of codes.flatMap(needsOf)) {
    const key = copyKey(need.module, need.slot);
    needs.set(key, { ...need, paths: [...(needs.get(key)?.paths ?? []), ...need.paths] });
  }
  // Code from another thread needs what the spawning process was given for it.
  const given = isolationHooks.currentCopies() ?? {};
  const copies = codes.some(({ module, copiedSlots }) => module.isForeign && copiedSlots) ? { ...given } : {};
  for (const [key, { module, slot, paths }] of needs) {
    const value = key in given ? given[key] : readSlot(module, module.info.slots[slot]);
    if (value === HOLE) throw obstacles.uninitialised().via(module.info.slots[slot].name);
    copies[key] = prune(value, paths);
  }
  return copies;
}

/** A flattened `[environment, copies, more]`. Throws an IsolationError. */
export function flattenBody(body: object, more: unknown): unknown[] {
  const code = compiledCodeOf(body);
  const list: unknown[] = [];
  const outer = met;
  try {
    if (code === undefined || code.info.layout) throw obstacles.uncompiledBody();
    const env = envOf(body);
    if (obstacleToFreedom(code, env) === undefined || code.info.owner !== undefined) {
      const obstacle = code.info.owner === undefined ? undefined : obstacleToPorting(body);
      if (obstacle) throw obstacle;
      flatten([env, undefined, more], 'heap', list);
      return list;
    }
    // Its copies may hold closures that need more of them.
    met = new Findings();
    const { codes, pruned, whole } = met;
    for (let copied: Code[] = [], hasPackage = false; ; list.length = 0) {
      const own = ownEnvironment(code, env);
      const copies = copied.length > 0 ? copiesFor(copied) : undefined;
      const objects = flatten([own, hasPackage ? { ...copies, [HAS_PACKAGE]: true } : copies, more], 'process', list);
      const needy = [...codes].filter(({ copiedSlots }) => copiedSlots !== undefined);
      const aliased = pruned.size > 0 ? objects.filter((object) => pruned.has(object) && !whole.has(object)) : [];
      const findsPackage: boolean = !hasPackage && list.includes(PACKAGE_FUNCTION);
      if (needy.length === copied.length && aliased.length === 0 && !findsPackage) return list;
      for (const object of aliased) whole.add(object);
      hasPackage ||= findsPackage;
      copied = needy;
    }
  } catch (error) {
    if (!(error instanceof Obstacle)) throw error;
    // The library's body calls the user's, through a variable that the user has never seen.
    const users = code?.module.isOwn ? [...(met?.codes ?? [])].find(({ module }) => !module.isOwn) : undefined;
    const isCalled = users && typeof envOf(body)?.[/^[\w$]*/.exec(error.path[0] ?? '')?.[0] ?? ''] === 'function';
    const obstacle = isCalled ? error.withoutRoot() : error;
    throw isolationError(`Cannot start this process: ${obstacle.forProcess()}`, users);
  } finally {
    met = outer;
  }
}

/** What keeps the value from being sent to any process. */
export function obstacleToTravel(value: unknown): Obstacle | undefined {
  try {
    flatten(value, 'message', []);
    return undefined;
  } catch (error) {
    if (error instanceof Obstacle) return error;
    throw error;
  }
}
