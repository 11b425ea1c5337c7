// Takes a value apart into a flat list of primitives, tags and references to shareable things.
// `rebuild` makes a copy from the list, on this thread or, through shared memory, on another. So a value gives the same
// copy, or the same error, wherever it goes.
//
// The list holds the value's tag and seed, then the contents and properties of each object in the order it was met.
import { inspect, types } from 'node:util';
import { CELL_VALUE, PREFIX } from '../abi/image.ts';
import { Code, compiledCodeOf, Kit, kitOf } from '../code/code.ts';
import { Frame, NativeCode } from '../code/frames.ts';
import { builtinOf } from './builtins.ts';
import { compiledClassOf, hasForeignPrototype, layoutOf, privateField, prototypeOf } from './class-parts.ts';
import { Form, formOf } from './forms.ts';
import { Handle } from './handle.ts';
import { Mark, PORTABLE, UNMARKED } from './marks.ts';
import { Obstacle, obstacles, pathUp } from './obstacle.ts';
import { isOrdinaryArray, isOrdinaryObject, isVouchedFor, noteOddity, ownKeysOf } from './ordinary.ts';
import { MAX_MESSAGE_BYTES } from './pack.ts';
import { packageExportOf } from './packages.ts';
import { obstacleToPorting, obstacleToPortingCode } from './porting.ts';
import * as shapes from './shapes.ts';
import { isKnownShareable, isSharedMemory, obstacleToSharing } from './sharing.ts';

/**
 * `message`: what rule 5 lets cross between heaps.
 * `process`: the same, for what a process's body captures: see `isolation.ts`.
 * `heap`: a whole heap that moves, which may hold more: frames, unique symbols, closures that assign their captures.
 * `group`: shareable values themselves, on their first trip to shared memory.
 */
export type Purpose = 'message' | 'process' | 'heap' | 'group';

const isCopy = (purpose: Purpose): boolean => purpose === 'message' || purpose === 'process';

const SEARCHED_OBJECTS = 16;
/** What each counts towards a message's size, beside its characters and bytes. Keys count nothing, as a form omits them. */
const VALUE_SIZE = 8;
const OBJECT_SIZE = 32;

export const ENUMERABLE = 1;
export const WRITABLE = 2;
export const CONFIGURABLE = 4;

/** Judges what a list would name instead of copying: a shareable value, or a code. */
export type Vet = (reference: unknown) => Obstacle | undefined;
let currentVet: Vet | undefined;

/** The copies that `body` flattens may name only what `vet` accepts. */
export function withVet<R>(vet: Vet | undefined, body: () => R): R {
  const outer = currentVet;
  currentVet = vet;
  try {
    return body();
  } finally {
    currentVet = outer;
  }
}

/** Takes apart what no other copy may: the tasks and timers of a process that goes to another node. */
export interface Carrier {
  readonly tag: shapes.Tag;
  carries(value: object): boolean;
}

/** Appends to the list and returns the objects that it took apart. Throws an `Obstacle`. */
export function flatten(
  root: unknown,
  purpose: Purpose,
  list: unknown[],
  maxEntries = Number.POSITIVE_INFINITY,
  carrier?: Carrier,
): unknown[] {
  const start = list.length;
  // An error always crosses. A field of one that cannot be copied becomes its description, and we start again.
  let described: Map<object, Set<PropertyKey>> | undefined;
  for (;;) {
    const flattener = new Flattener(purpose, list, start + maxEntries, described, carrier);
    try {
      return flattener.run(root);
    } catch (obstacle) {
      list.length = start;
      if (!(obstacle instanceof Obstacle)) throw obstacle;
      const field = isCopy(purpose) ? flattener.enclosingErrorField() : undefined;
      if (!field || described?.get(field.error)?.has(field.key)) throw flattener.locate(obstacle);
      described ??= new Map();
      described.set(field.error, (described.get(field.error) ?? new Set<PropertyKey>()).add(field.key));
    }
  }
}

class Flattener {
  readonly #purpose: Purpose;
  readonly #list: unknown[];
  readonly #limit: number;
  readonly #described: Map<object, Set<PropertyKey>> | undefined;
  readonly #carrier: Carrier | undefined;
  readonly #isVouched = isVouchedFor();
  readonly #vet = currentVet;
  /** Made once there are too many objects to search. */
  #indices: Map<unknown, number> | undefined;
  // For each object, by its index.
  readonly #objects: unknown[] = [];
  readonly #tags: shapes.Tag[] = [];
  readonly #parents: number[] = [];
  readonly #keys: PropertyKey[] = [];
  /** Where the value being added was found. */
  #parent = -1;
  #key: PropertyKey = '';
  #size = 0;

  constructor(
    purpose: Purpose,
    list: unknown[],
    limit: number,
    described: Map<object, Set<PropertyKey>> | undefined,
    carrier: Carrier | undefined,
  ) {
    this.#carrier = carrier;
    this.#purpose = purpose;
    this.#list = list;
    this.#limit = limit;
    this.#described = described;
  }

  run(root: unknown): unknown[] {
    // What is flattened on the way, to share it, is no part of this copy.
    return this.#vet === undefined ? this.#walk(root) : withVet(undefined, () => this.#walk(root));
  }

  #walk(root: unknown): unknown[] {
    this.#add(root);
    for (let index = 0; index < this.#objects.length; index++) {
      this.#parent = index;
      this.#addInside(this.#objects[index] as object, this.#tags[index]);
    }
    this.#checkSize(0);
    return this.#objects;
  }

  #checkSize(coming: number): void {
    if (this.#size + coming <= MAX_MESSAGE_BYTES || !isCopy(this.#purpose)) return;
    // The fault is the container's, whichever of its keys came last.
    if (this.#parent >= 0) [this.#key, this.#parent] = [this.#keys[this.#parent], this.#parents[this.#parent]];
    throw obstacles.pastLimit(MAX_MESSAGE_BYTES);
  }

  locate(obstacle: Obstacle): Obstacle {
    const path = pathUp(this.#trail().map(({ key }) => describeStep(key)));
    // The only heap that is vetted is that of a body which needs no copy.
    const isBody = this.#purpose === 'process' || (this.#purpose === 'heap' && this.#vet !== undefined);
    return isBody ? obstacle.inCapture(path) : obstacle.via(`value${path}`);
  }

  enclosingErrorField(): { error: object; key: PropertyKey } | undefined {
    const step = this.#trail().find(({ parent }) => this.#tags[parent] === shapes.ERROR);
    return step && { error: this.#objects[step.parent] as object, key: step.key };
  }

  /** Innermost first. */
  #trail(): { parent: number; key: PropertyKey }[] {
    const trail = [];
    for (
      let parent = this.#parent, key = this.#key;
      parent >= 0;
      key = this.#keys[parent], parent = this.#parents[parent]
    ) {
      trail.push({ parent, key });
    }
    return trail;
  }

  #add(value: unknown): void {
    const list = this.#list;
    this.#size += typeof value === 'string' ? VALUE_SIZE + value.length : VALUE_SIZE;
    if (typeof value === 'object' ? value === null : typeof value !== 'function' && typeof value !== 'symbol') {
      list.push(value);
      return;
    }
    const index = this.#indices === undefined ? this.#objects.indexOf(value) : (this.#indices.get(value) ?? -1);
    const tag = index < 0 && typeof value === 'object' ? this.#tagOfOrdinary(value as object) : undefined;
    if (index >= 0) list.push(shapes.AGAIN, index);
    else if (tag !== undefined) this.#begin(value, tag);
    else if (this.#carrier?.carries(value as object)) this.#begin(value, this.#carrier.tag);
    else if (this.#isReference(value as object | symbol)) this.#addReference(value);
    else if (typeof value === 'symbol') this.#begin(value, shapes.SYMBOL);
    else if (typeof value === 'function') this.#begin(value, this.#tagOfFunction(value));
    else this.#addObject(value as object);
  }

  #addReference(value: unknown): void {
    const obstacle = this.#vet?.(value);
    if (obstacle) throw obstacle;
    this.#list.push(value);
  }

  /** The quick way, for most objects. What is shared is never extensible, or is not of these two kinds. */
  #tagOfOrdinary(value: object): shapes.Tag | undefined {
    if (isOrdinaryObject(value, this.#isVouched)) return formOf(value);
    return isOrdinaryArray(value, this.#isVouched) ? shapes.ARRAY : undefined;
  }

  #isReference(value: object | symbol): boolean {
    const purpose = this.#purpose;
    if (typeof value === 'symbol') {
      if (!builtinOf(value)?.path.startsWith('heddle:')) noteOddity();
      if (Symbol.keyFor(value) !== undefined || builtinOf(value)) return true;
      if (isCopy(purpose)) throw obstacles.uniqueSymbol();
      return purpose === 'heap' || Mark.groupOf(value) !== undefined;
    }
    if (value instanceof Handle && purpose === 'heap') {
      if (value.pinsItsHeap()) throw obstacles.uncopyable(value);
      return true;
    }
    if (purpose === 'group' && Mark.epochOf(value) !== UNMARKED) {
      return Mark.groupOf(value) !== undefined || types.isSharedArrayBuffer(value);
    }
    if (isKnownShareable(value)) return true;
    const builtin = builtinOf(value);
    if (builtin) return !isCopy(purpose) || !builtin.restricted;
    if (purpose === 'group') return types.isSharedArrayBuffer(value);
    if (typeof value !== 'function') return Mark.epochOf(value) === PORTABLE;
    return compiledCodeOf(value) !== undefined && !obstacleToPorting(value);
  }

  #tagOfFunction(value: object): shapes.Tag {
    const code = compiledCodeOf(value);
    const kit = kitOf(value);
    // A message holds one only as the class of an error.
    const mayBePackages = !code && (this.#purpose !== 'message' || prototypeOf(value) instanceof Error);
    if (mayBePackages && packageExportOf(value) && (this.#purpose === 'group' || !obstacleToPorting(value)))
      return shapes.PACKAGE_FUNCTION;
    if (this.#purpose === 'group') return !kit ? shapes.CLOSURE : kit.cls === value ? shapes.CLASS : shapes.METHOD;
    if (value instanceof Handle) throw value.obstacle();
    if (!code || kit || hasForeignPrototype(value)) throw obstacleToPorting(value) ?? obstacles.uncompiledFunction();
    if (this.#purpose === 'process') return shapes.OWN_CLOSURE;
    // A heap that moves holds only code that has been checked, and it brings its process's copies.
    if (this.#purpose === 'heap' && (code.module.isForeign || code.copiedSlots)) return shapes.CLOSURE;
    const assigned = this.#purpose === 'message' && code.info.captures.find(({ assigns }) => assigns);
    const obstacle = assigned ? obstacles.assignedVariable().via(assigned.name) : obstacleToPortingCode(code);
    if (obstacle) throw obstacle;
    return shapes.CLOSURE;
  }

  #addObject(value: object): void {
    if (types.isProxy(value)) throw obstacles.uncopyable(value);
    const prototype = Object.getPrototypeOf(value);
    if (prototype === Frame.prototype) return this.#begin(value, shapes.FRAME);
    const own = shapes.RUNTIME_TAGS.get(prototype);
    if (own?.shape.movesOnly && this.#purpose !== 'heap') throw obstacles.uncopyable(value);
    if (own?.shape.isBoundToNode && this.#vet !== undefined) throw obstacles.boundToProgram(value);
    if (own) return this.#begin(value, own);
    if (prototype === Kit.prototype) return this.#begin(value, shapes.KIT);
    if (value instanceof shapes.Bytes) this.#size += value.view.length;
    if (value instanceof Code) return this.#addReference(value);
    if (value instanceof NativeCode || value instanceof shapes.Bytes) return void this.#list.push(value);
    if (compiledClassOf(value)) return this.#begin(value, shapes.PROTOTYPE);
    if (prototype === Object.prototype && !(Symbol.toStringTag in value)) return this.#begin(value, shapes.OBJECT);
    if (this.#purpose !== 'group' && isSharedMemory(value) && !obstacleToSharing(value))
      return this.#addReference(value);
    if (value instanceof Error) return this.#addError(value);

    let base = prototype;
    while (!shapes.TAGS_BY_PROTOTYPE.has(base)) {
      if (!compiledClassOf(base)) throw obstacles.uncopyable(value);
      base = Object.getPrototypeOf(base);
    }
    const tag = shapes.TAGS_BY_PROTOTYPE.get(base) as shapes.Tag;
    if (tag.shape.isGenuine?.(value) === false || types.isModuleNamespaceObject(value))
      throw obstacles.uncopyable(value);
    if (base !== prototype) {
      const obstacle = obstacleToPorting(prototype.constructor);
      if (obstacle) throw obstacle.via(`class ${prototype.constructor.name}`);
    }
    if (base !== prototype || base === null) return this.#begin(value, tag, prototype?.constructor ?? null);
    const isPooled = prototype === Buffer.prototype && (value as Buffer).buffer.byteLength === Buffer.poolSize;
    this.#begin(value, isPooled && isCopy(this.#purpose) ? shapes.BUFFER_SLICE : tag);
  }

  /** It crosses as its own class if every thread can have that, and else as the nearest base that can. */
  #addError(error: Error): void {
    let prototype = Object.getPrototypeOf(error);
    while (
      !Object.hasOwn(prototype, 'constructor') ||
      obstacleToPorting(prototype.constructor) ||
      hasHiddenState(prototype)
    ) {
      if (!isCopy(this.#purpose)) throw obstacles.uncopyable(error);
      prototype = Object.getPrototypeOf(prototype);
    }
    this.#begin(error, shapes.ERROR, prototype.constructor);
    this.#errorBases.set(error, prototype);
  }

  #lazyErrorBases: Map<object, object> | undefined;
  get #errorBases(): Map<object, object> {
    this.#lazyErrorBases ??= new Map();
    return this.#lazyErrorBases;
  }

  /** The object gets its index after its seed, because the seed's objects are made first. */
  #begin(value: unknown, tag: shapes.Tag, type?: unknown): void {
    const list = this.#list;
    if (list.length > this.#limit) throw obstacles.tooLarge();
    this.#size += OBJECT_SIZE;
    this.#checkSize(0);
    if (type !== undefined) {
      list.push(shapes.INSTANCE);
      this.#add(type);
    }
    list.push(tag);
    if (tag.shape.seed) {
      const seed = tag.shape.seed(value as object);
      list.push(seed.length);
      for (const part of seed) this.#add(part);
    }
    const count = this.#objects.push(value);
    if (count === SEARCHED_OBJECTS) this.#indices = new Map(this.#objects.map((object, index) => [object, index]));
    else this.#indices?.set(value, count - 1);
    this.#tags.push(tag);
    this.#parents.push(this.#parent);
    this.#keys.push(this.#key);
  }

  #addInside(object: object, tag: shapes.Tag): void {
    const list = this.#list;
    if (tag instanceof Form) {
      for (const key in object) {
        this.#key = key;
        this.#add((object as Record<string, unknown>)[key]);
      }
      return;
    }
    if (tag.shape.contents) {
      const contents = tag.shape.contents(object);
      if (list.length + contents.length > this.#limit) throw obstacles.tooLarge();
      this.#checkSize(VALUE_SIZE * contents.length);
      list.push(contents.length);
      for (let i = 0; i < contents.length; i++) {
        this.#key = i;
        this.#add(contents[i]);
      }
    }
    if (tag.shape.skipsProperties) return;
    const prototype = tag === shapes.ERROR ? this.#errorBases.get(object) : Object.getPrototypeOf(object);
    for (const kit of kitsWithPrivates(prototype)) {
      for (const name of layoutOf(kit).privateFields) {
        this.#key = `#${name}`;
        this.#addField(object, privateField(kit, 'get', name)(object));
      }
    }
    const keys = ownKeysOf(object);
    // An error that loses its class keeps what it inherited from it.
    const inherited =
      tag === shapes.ERROR && prototype !== Object.getPrototypeOf(object)
        ? ['name', 'message', 'code'].filter((key) => key in object && !keys.includes(key))
        : [];
    const isKept = (key: PropertyKey): boolean => typeof key !== 'symbol' || Symbol.keyFor(key) !== undefined;
    const kept = tag === shapes.ERROR && isCopy(this.#purpose) ? [...keys.filter(isKept), ...inherited] : keys;
    list.push(kept.length);
    for (const key of kept) this.#addProperty(object, key, tag === shapes.ERROR);
    list.push(Object.isExtensible(object));
    if (this.#purpose !== 'group' && !Object.isExtensible(object)) noteOddity();
  }

  #addProperty(object: object, key: string | symbol, isError: boolean): void {
    this.#key = key;
    let descriptor = Object.getOwnPropertyDescriptor(object, key);
    if (!descriptor || !('value' in descriptor)) {
      if (!isError) throw obstacles.accessor();
      descriptor = {
        value: Reflect.get(object, key),
        enumerable: descriptor?.enumerable,
        writable: true,
        configurable: true,
      };
    }
    const { enumerable, writable, configurable } = descriptor;
    if (!(enumerable && writable && configurable)) {
      if (this.#purpose !== 'group' && object.constructor === Object) noteOddity();
      this.#list.push(
        shapes.ODD_PROPERTY,
        (enumerable ? ENUMERABLE : 0) | (writable ? WRITABLE : 0) | (configurable ? CONFIGURABLE : 0),
      );
    }
    if (typeof key === 'string') this.#list.push(key);
    else this.#add(key);
    this.#addField(object, descriptor.value);
  }

  #addField(object: object, value: unknown): void {
    this.#add(this.#described?.get(object)?.has(this.#key) ? inspect(value, { depth: 0 }) : value);
  }
}

/** A key that the compiler invented is shown as the variable that it stands for, or not at all. */
function describeStep(key: PropertyKey): string {
  if (typeof key !== 'string') return `[${String(key)}]`;
  if (key === CELL_VALUE) return '';
  return `.${key.startsWith(PREFIX) ? key.slice(PREFIX.length) : key.split(PREFIX)[0]}`;
}

/** A package's class among these has getters or private fields, which a copy made without its constructor would break. */
function hasHiddenState(prototype: object): boolean {
  for (let at = prototype; at !== null && !builtinOf(at); at = Object.getPrototypeOf(at)) {
    if (compiledClassOf(at)) continue;
    const hasGetter = Object.values(Object.getOwnPropertyDescriptors(at)).some(({ get }) => get);
    if (hasGetter || String(at.constructor).includes('.#')) return true;
  }
  return false;
}

const NO_KITS: Kit[] = [];

/** The classes of the prototype chain that give their instances private members, base first. */
export function kitsWithPrivates(prototype: object | null): Kit[] {
  if (prototype === Object.prototype || prototype === null) return NO_KITS;
  const type = compiledClassOf(prototype);
  const kit = type && kitOf(type);
  const inherited = kitsWithPrivates(Object.getPrototypeOf(prototype));
  return kit && layoutOf(kit).hasBlankPath ? [...inherited, kit] : inherited;
}
