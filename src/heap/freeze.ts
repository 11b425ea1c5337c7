import { types } from 'node:util';
import { builtinOf, list, listLoadedModules } from './builtins.ts';
import { compiledClassOf } from './class-parts.ts';
import { kitsWithPrivates } from './flatten.ts';
import { FOREVER, Mark, PORTABLE, UNMARKED } from './marks.ts';
import { isolationError, Obstacle, obstacles, pathUp } from './obstacle.ts';
import { ownKeysOf } from './ordinary.ts';
import { obstacleToPorting } from './porting.ts';
import { TAGS_BY_PROTOTYPE } from './shapes.ts';
import { isKnownShareable, isSharedMemory, obstacleToSharing } from './sharing.ts';

export type Frozen<T> = T extends (...args: never[]) => unknown
  ? T
  : T extends Map<infer K, infer V>
    ? ReadonlyMap<K, Frozen<V>>
    : T extends Set<infer V>
      ? ReadonlySet<V>
      : { readonly [K in keyof T]: Frozen<T[K]> };

function refuseChange(): never {
  throw new TypeError('Cannot change a value that freeze() has frozen');
}
list('heddle:refuseChange', refuseChange);

/** The built-in types that can be frozen, with the methods that `Object.freeze` would leave working. */
const MUTATORS = new Map<object | null, string[]>([
  [null, []],
  [Object.prototype, []],
  [Array.prototype, []],
  [RegExp.prototype, []],
  [Map.prototype, ['set', 'delete', 'clear']],
  [Set.prototype, ['add', 'delete', 'clear']],
  [Date.prototype, Object.getOwnPropertyNames(Date.prototype).filter((name) => name.startsWith('set'))],
]);

/** Freezes deeply, Map and Set included, or throws and changes nothing. From then on it is copied at most once per thread. */
export function freeze<T>(value: T): Frozen<T> {
  try {
    lockAll(reachedFrom(value, obstacleToSharing), FOREVER);
  } catch (error) {
    throw error instanceof Obstacle ? isolationError(`Cannot freeze this value: ${error.withRoot('value')}`) : error;
  }
  return value as Frozen<T>;
}

/** Freezes a module's data, unless some code is seen to write a part of it. Its functions need only be portable. */
export function freezeForProcesses(value: unknown, makeTest: () => (object: object) => boolean): Obstacle | undefined {
  let isFree = true;
  try {
    const objects = reachedFrom(value, (item) => {
      isFree &&= obstacleToSharing(item) === undefined;
      return obstacleToPorting(item);
    });
    if (objects.some(makeTest())) return obstacles.mainProgramsData();
    lockAll(objects, isFree ? FOREVER : PORTABLE);
    return undefined;
  } catch (error) {
    if (!(error instanceof Obstacle)) throw error;
    return makeTest()(value as object) ? obstacles.mainProgramsData() : obstacles.mainProgramsObject(error);
  }
}

/** The objects to freeze. `test` is for all that is not data. Throws an Obstacle, whose path starts after the root. */
function reachedFrom(value: unknown, test: (item: unknown) => Obstacle | undefined): object[] {
  const found = new Map<object, { parent: object | undefined; key: PropertyKey }>();
  const refuse = (obstacle: Obstacle, parent: object | undefined, key: PropertyKey): never => {
    const steps: string[] = [];
    for (let step = { parent, key }; step.parent; step = found.get(step.parent) as typeof step) {
      const name = String(step.key);
      steps.push(typeof step.key === 'string' && !/^\d+$/.test(name) ? `.${name}` : `[${name}]`);
    }
    throw obstacle.via(pathUp(steps));
  };
  const reach = (item: unknown, parent: object | undefined, key: PropertyKey): void => {
    if (isKnownShareable(item) || found.has(item as object)) return;
    const isData =
      typeof item === 'object' &&
      !isSharedMemory(item as object) &&
      !builtinOf(item) &&
      Mark.epochOf(item as object) === UNMARKED;
    const obstacle = isData ? obstacleToFreezing(item as object, test) : test(item);
    if (obstacle) refuse(obstacle, parent, key);
    if (isData) found.set(item as object, { parent, key });
  };
  listLoadedModules();
  reach(value, undefined, '');
  for (const object of found.keys()) {
    for (const key of ownKeysOf(object)) {
      const descriptor = Object.getOwnPropertyDescriptor(object, key) as PropertyDescriptor;
      if (!('value' in descriptor)) refuse(obstacles.accessor(), object, key);
      reach(descriptor.value, object, key);
    }
    let index = 0;
    const reachEntry = (item: unknown, key: unknown): void => {
      reach(key, object, index);
      reach(item, object, index++);
    };
    // A subclass's own methods might hide entries.
    if (types.isMap(object)) Map.prototype.forEach.call(object, reachEntry);
    if (types.isSet(object)) Set.prototype.forEach.call(object, reachEntry);
  }
  return [...found.keys()];
}

function lockAll(objects: object[], epoch: number): void {
  for (const object of objects) {
    for (const name of MUTATORS.get(baseOf(object)) as string[])
      Object.defineProperty(object, name, { value: refuseChange });
    Mark.set(object, epoch);
    Object.freeze(object);
  }
}

/** The first prototype that is not a compiled class's. */
function baseOf(object: object): object | null {
  let prototype = Object.getPrototypeOf(object);
  while (prototype !== null && compiledClassOf(prototype)) prototype = Object.getPrototypeOf(prototype);
  return prototype;
}

function obstacleToFreezing(object: object, test: (item: unknown) => Obstacle | undefined): Obstacle | undefined {
  if (types.isProxy(object)) return obstacles.unfreezable(object);
  const prototype = Object.getPrototypeOf(object);
  const base = baseOf(object);
  const mutators = MUTATORS.get(base);
  if (kitsWithPrivates(prototype).length > 0) return obstacles.privateState(object);
  const isOpaque =
    types.isModuleNamespaceObject(object) || TAGS_BY_PROTOTYPE.get(base)?.shape.isGenuine?.(object) === false;
  // A pattern with these flags writes its `lastIndex` as it matches.
  const keepsState = object instanceof RegExp && (object.global || object.sticky);
  if (keepsState) return obstacles.statefulPattern();
  // An object that takes no more properties cannot be given the methods that refuse.
  if (!mutators || isOpaque || (mutators.length > 0 && !Object.isExtensible(object)))
    return obstacles.unfreezable(object);
  const type = prototype && compiledClassOf(prototype);
  return type && test(type)?.via(`class ${type.name}`);
}
