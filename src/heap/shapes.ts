// The kinds of object that can be copied, each taken apart in two stages so that cycles survive.
// Its *seed* is what it takes to make the empty object. Its *contents* go in once every object exists.
import { Dirent, Stats } from 'node:fs';
import { types } from 'node:util';
import {
  type Code,
  type Constructor,
  compiledCodeOf,
  type Environment,
  type Kit,
  kitOf,
  stamping,
} from '../code/code.ts';
import { Frame, type Resumable } from '../code/frames.ts';
import type { PackageExport } from '../code/module.ts';
import { envOf } from '../code/stamp.ts';
import { builtinOf } from './builtins.ts';
import { extrasOf, layoutOf, privateField, prototypeOf } from './class-parts.ts';
import { ownEnvironment } from './isolation.ts';
import { loadExport, packageExportOf } from './packages.ts';

// biome-ignore lint/suspicious/noExplicitAny: a seed's types are known only to the shape that made it
type Seed = any[];

export interface Shape<T = never> {
  seed?(value: T): unknown[];
  create(...seed: Seed): T;
  contents?(value: T): unknown[];
  fill?(value: T, contents: unknown[]): void;
  /** Rejects an object that only has the prototype. */
  isGenuine?(value: object): boolean;
  /** Its own properties are its elements, or are covered by its contents. */
  skipsProperties?: true;
  /** It belongs to one heap, so it cannot be sent. */
  movesOnly?: true;
  /** Its seed means something only on this node. */
  isBoundToNode?: true;
}

/** Stands for a shape in a flattened value. */
export class Tag {
  static readonly all: Tag[] = [];
  /** The same on every thread, or -1 for a tag that is made while the program runs. */
  readonly index: number;
  readonly shape: Shape<object>;

  constructor(shape?: object, isListed = true) {
    this.index = isListed ? Tag.all.push(this) - 1 : -1;
    this.shape = shape as Shape<object>;
  }
}

const tag = <T>(shape: Shape<T>): Tag => new Tag(shape);

export function expectSound(isSo: boolean): void {
  if (!isSo) throw new TypeError('A packed value is malformed');
}

/** Bytes on their way: a view of the original, or of shared memory. */
export class Bytes {
  readonly view: Uint8Array;

  constructor(view: Uint8Array) {
    this.view = view;
  }
}

function viewOf(bytes: Bytes): Uint8Array {
  expectSound(bytes instanceof Bytes);
  return bytes.view;
}

/** Followed by the index of an object that came earlier. */
export const AGAIN = new Tag();
/** Followed by a prototype, or a compiled class, and then the object as its built-in base. */
export const INSTANCE = new Tag();
/** Followed by a key, its attributes and its value. */
export const ODD_PROPERTY = new Tag();

export const OBJECT = tag<object>({ create: () => ({}) });
export const ARRAY = tag<unknown[]>({
  create: () => [],
  contents: (array) => array,
  fill(array, items) {
    for (const item of items) array.push(item);
  },
  skipsProperties: true,
});
/** An array with holes, more properties or a lock on it. */
const ODD_ARRAY = tag<unknown[]>({ create: () => [] });

export const ERROR = tag<Error>({
  create() {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    const error = new Error();
    Error.stackTraceLimit = stackTraceLimit;
    return error;
  },
});

export const SYMBOL = tag<symbol>({ seed: (symbol) => [symbol.description], create: Symbol, skipsProperties: true });

/** A small Buffer is a slice of a pool that holds other data, so a message takes only the slice. */
export const BUFFER_SLICE = tag<Buffer>({
  seed: (buffer) => [new Bytes(buffer)],
  create: (bytes: Bytes) => Buffer.from(viewOf(bytes)),
  skipsProperties: true,
});

export const FRAME = tag<Frame>({
  seed: ({ code, pc }) => [code, pc],
  create: (code: Resumable, pc: number) => new Frame(code, pc, null, undefined, undefined, undefined),
  contents: ({ parent, a, b, c }) => [parent, a, b, c],
  fill: (frame, [parent, a, b, c]) => void Object.assign(frame, { parent, a, b, c }),
  skipsProperties: true,
});

/** Static fields and the like, as a flat list. */
const extraContents = (target: object): unknown[] =>
  extrasOf(target).flatMap(({ onPrototype, key, descriptor }) => [onPrototype, key, descriptor]);

/** Run once everything is filled: a descriptor is itself an object on its way. */
export const afterFilling: (() => void)[] = [];

function fillExtras(target: object, extras: unknown[]): void {
  if (extras.length === 0) return;
  const prototype = prototypeOf(target);
  afterFilling.push(() => {
    for (let i = 0; i < extras.length; i += 3) {
      const holder = extras[i] ? prototype : target;
      Object.defineProperty(holder, extras[i + 1] as PropertyKey, extras[i + 2] as PropertyDescriptor);
    }
  });
}

const mayBeEnvironment = (env: object): boolean =>
  typeof env === 'object' && !builtinOf(env) && prototypeOf(Object(env.constructor)) !== env;

/** Making a class, or a function that names itself, writes to its environment. */
function linked(code: Code, env: Environment): Code {
  expectSound(code.info.selfKey === undefined || env === undefined || mayBeEnvironment(env));
  code.module.link();
  return code;
}

/** A class may have a static method or getter of that name instead. */
function nameOf(type: object): string | undefined {
  const name = Object.getOwnPropertyDescriptor(type, 'name')?.value;
  return typeof name === 'string' ? name : undefined;
}

export const CLOSURE = tag<object>({
  seed: (closure) => [compiledCodeOf(closure), envOf(closure)],
  create: (code: Code, env: Environment) => unguarded(() => linked(code, env).factory(env)),
  contents: extraContents,
  fill: fillExtras,
  skipsProperties: true,
});

/** A closure that a process's body captures. */
export const OWN_CLOSURE = tag<object>({
  ...CLOSURE.shape,
  seed: (closure) => [compiledCodeOf(closure), ownEnvironment(compiledCodeOf(closure) as Code, envOf(closure))],
});

/** Whether one has ever been rebuilt on this thread. */
export const packageFunctions = { haveArrived: false };

export const PACKAGE_FUNCTION = tag<object>({
  seed: (value) => packageExportOf(value) as PackageExport,
  create(...name) {
    packageFunctions.haveArrived = true;
    return loadExport(name as PackageExport) as object;
  },
  skipsProperties: true,
});

/** The copy will not be a callback of the process that is running. */
function unguarded<T>(make: () => T): T {
  const { isPaused } = stamping;
  stamping.isPaused = true;
  try {
    return make();
  } finally {
    stamping.isPaused = isPaused;
  }
}

export const RUNTIME_TAGS = new Map<object, Tag>();

/** Lets instances of a class of the runtime's be copied, by these fields. Call it while the runtime loads. */
export function defineRuntimeShape<T extends object>(
  { prototype }: { prototype: T },
  fields: string[],
  more?: Partial<Shape<T>>,
): void {
  const shape: Shape<T> = {
    create: () => Object.create(prototype),
    contents: (value) => fields.map((field) => (value as Record<string, unknown>)[field]),
    fill(value, contents) {
      for (let i = 0; i < fields.length; i++) (value as Record<string, unknown>)[fields[i]] = contents[i];
    },
    skipsProperties: true,
    ...more,
  };
  RUNTIME_TAGS.set(prototype, tag(shape));
}

export const CLASS = tag<Constructor>({
  seed(type) {
    const kit = kitOf(type) as Kit;
    return [
      compiledCodeOf(type),
      kit.env,
      layoutOf(kit).derived ? Object.getPrototypeOf(type) : null,
      nameOf(type),
      ...kit.keys,
    ];
  },
  create(code: Code, env: Environment, parent: unknown, name: unknown, ...keys: PropertyKey[]) {
    const type = linked(code, env).factory(env, parent, keys) as Constructor;
    return name !== undefined && nameOf(type) !== undefined
      ? Object.defineProperty(type, 'name', { value: name })
      : type;
  },
  contents(type) {
    const kit = kitOf(type) as Kit;
    return [
      ...layoutOf(kit).staticPrivateFields.map((name) => privateField(kit, 'get', name)(type)),
      ...extraContents(type),
    ];
  },
  fill(type, contents) {
    const kit = kitOf(type) as Kit;
    const names = layoutOf(kit).staticPrivateFields;
    for (const [index, name] of names.entries()) privateField(kit, 'set', name)(type, contents[index]);
    fillExtras(type, contents.slice(names.length));
  },
  skipsProperties: true,
});

/** The parts of a class, which come into being with it. */
export const KIT = tag<Kit>({ seed: (kit) => [kit.cls], create: (type) => kitOf(type) as Kit, skipsProperties: true });
export const METHOD = tag<object>({
  seed: (method) => [kitOf(method)?.cls, kitOf(method)?.members.indexOf(method)],
  create: (type, index: number) => kitOf(type)?.members[index] as object,
  skipsProperties: true,
});
export const PROTOTYPE = tag<object>({
  seed: (prototype) => [prototype.constructor],
  create: (type) => type.prototype,
  skipsProperties: true,
});

const VIEW_TYPES = [
  ...[Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array],
  ...[Float32Array, Float64Array, BigInt64Array, BigUint64Array, DataView],
] as (new (
  buffer: ArrayBufferLike,
  offset: number,
  length: number,
) => ArrayBufferView)[];

function viewTag(create: (buffer: ArrayBufferLike, offset: number, length: number) => ArrayBufferView): Tag {
  return tag<ArrayBufferView>({
    seed: (view) => [view.buffer, view.byteOffset, (view as Uint8Array).length ?? view.byteLength],
    create(buffer, offset, length) {
      expectSound(types.isAnyArrayBuffer(buffer));
      return create(buffer, offset, length);
    },
    isGenuine: ArrayBuffer.isView,
    skipsProperties: true,
  });
}

const BOXED = tag<object>({
  seed: (box) => [box.valueOf()],
  create(value) {
    expectSound(Object(value) !== value);
    return Object(value);
  },
  isGenuine: types.isBoxedPrimitive,
  skipsProperties: true,
});

/** In the order of libuv's numbers for the types, from 1. */
const DIRENT_TESTS = [
  'isFile',
  'isDirectory',
  'isSymbolicLink',
  'isFIFO',
  'isSocket',
  'isCharacterDevice',
  'isBlockDevice',
] as const;

/** By the built-in prototype that an object has, or that its classes extend. */
export const TAGS_BY_PROTOTYPE = new Map<object | null, Tag>([
  [Object.prototype, OBJECT],
  [null, OBJECT],
  [Array.prototype, ODD_ARRAY],
  [
    Map.prototype,
    tag<Map<unknown, unknown>>({
      create: () => new Map(),
      contents(map) {
        const contents: unknown[] = [];
        Map.prototype.forEach.call(map, (value, key) => contents.push(key, value));
        return contents;
      },
      fill(map, contents) {
        for (let i = 0; i < contents.length; i += 2) Map.prototype.set.call(map, contents[i], contents[i + 1]);
      },
      isGenuine: types.isMap,
    }),
  ],
  [
    Set.prototype,
    tag<Set<unknown>>({
      create: () => new Set(),
      contents: (set) => [...Set.prototype.values.call(set)],
      fill(set, items) {
        for (const item of items) Set.prototype.add.call(set, item);
      },
      isGenuine: types.isSet,
    }),
  ],
  [
    Date.prototype,
    tag<Date>({ seed: (date) => [date.getTime()], create: (time) => new Date(time), isGenuine: types.isDate }),
  ],
  [
    RegExp.prototype,
    tag<RegExp>({
      seed: ({ source, flags }) => [source, flags],
      create: (source, flags) => new RegExp(source, flags),
      isGenuine: types.isRegExp,
    }),
  ],
  [URL.prototype, tag<URL>({ seed: ({ href }) => [href], create: (href) => new URL(href) })],
  [
    ArrayBuffer.prototype,
    tag<ArrayBuffer>({
      seed: (buffer) => [new Bytes(new Uint8Array(buffer)), buffer.resizable ? buffer.maxByteLength : undefined],
      create(bytes: Bytes, maxByteLength?: number) {
        const view = viewOf(bytes);
        const buffer = new ArrayBuffer(view.length, { maxByteLength });
        new Uint8Array(buffer).set(view);
        return buffer;
      },
      isGenuine: types.isArrayBuffer,
    }),
  ],
  [Stats.prototype, tag<Stats>({ create: () => Object.create(Stats.prototype) })],
  [
    Dirent.prototype,
    tag<Dirent>({
      seed: (entry) => [entry.name, DIRENT_TESTS.findIndex((test) => entry[test]()) + 1, entry.parentPath],
      // Undocumented: the constructor's parameters.
      create: (...seed) => Reflect.construct(Dirent, seed),
      skipsProperties: true,
    }),
  ],
  [Buffer.prototype, viewTag((buffer, offset, length) => Buffer.from(buffer, offset, length))],
  ...VIEW_TYPES.map((View): [object, Tag] => [View.prototype, viewTag((...seed) => new View(...seed))]),
  ...[Number, String, Boolean, BigInt].map(({ prototype }): [object, Tag] => [prototype, BOXED]),
]);

/** Those that may follow INSTANCE. Each makes a new object. */
export const BASE_TAGS = new Set([ERROR, ...TAGS_BY_PROTOTYPE.values()]);
