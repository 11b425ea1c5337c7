// The built-ins that keep no state, so that a task cannot tell one thread's from another's.
// Each has a path that names it on every thread, and a snapshot of its members, by which a patch is noticed.
import { isBuiltin } from 'node:module';
import { STATELESS_GLOBALS } from '../abi/calls.ts';
import { DONE, HOLE } from '../code/frames.ts';
import { CONSOLE_METHODS } from '../platform/output.ts';
import { THREAD } from '../platform/settings.ts';
import { isPartOfNode } from './originals.ts';

export interface Builtin {
  path: string;
  members: Map<string, unknown>;
  /** The names of all that it had when it was listed, accessors too. */
  names: string[];
  /** Only the listed members are safe, so the object itself may not be passed around. */
  restricted: boolean;
  /** Found out when first asked: see `isOriginal`. */
  original?: boolean;
}

const words = (text: string): string[] => text.split(/\s+/);

const GLOBALS = [...STATELESS_GLOBALS];
const RESTRICTED_GLOBALS = {
  console: [...CONSOLE_METHODS],
  performance: ['now', 'timeOrigin'],
  process: ['arch', 'hrtime', 'pid', 'platform', 'uptime', 'version'],
};

const FILE_FUNCTIONS = words(
  `access appendFile chmod copyFile lstat mkdir mkdtemp readFile readdir readlink realpath rename rm rmdir stat symlink
  truncate unlink utimes writeFile`,
);
const ZLIB_FUNCTIONS = words('brotliCompress brotliDecompress deflate deflateRaw gunzip gzip inflate inflateRaw unzip');
/** A program may set these, and each thread has its own. */
export const ERROR_SETTINGS = ['prepareStackTrace', 'stackTraceLimit'];
const synchronous = (names: string[]): string[] => names.map((name) => `${name}Sync`);
/** `undefined` lists a module whole. */
const MODULES: Record<string, string[] | undefined> = {
  assert: undefined,
  'assert/strict': undefined,
  buffer: words('Buffer atob btoa constants isAscii isUtf8'),
  console: RESTRICTED_GLOBALS.console,
  crypto:
    words(`createHash createHmac getHashes hash hkdfSync pbkdf2Sync randomBytes randomFillSync randomInt randomUUID scryptSync
    timingSafeEqual`),
  fs: [...synchronous([...FILE_FUNCTIONS, 'exists']), 'constants', 'promises'],
  'fs/promises': [...FILE_FUNCTIONS, 'constants'],
  path: undefined,
  'path/posix': undefined,
  'path/win32': undefined,
  perf_hooks: ['performance'],
  process: RESTRICTED_GLOBALS.process,
  'timers/promises': ['setImmediate', 'setTimeout'],
  url: words('URL URLSearchParams fileURLToPath pathToFileURL'),
  util: words('TextDecoder TextEncoder format inspect isDeepStrictEqual stripVTControlCharacters types'),
  zlib: [...synchronous(ZLIB_FUNCTIONS), 'constants', 'crc32'],
};

/** Set on workers. With no name, a package is about to load, which may use any of Node's modules. */
export const builtinHooks = { beforeUse(_name?: string): void {} };

const byValue = new Map<unknown, Builtin>();
/** The roots, and the other paths that have been looked up. */
const byPath = new Map<string, unknown>();
const listedModules = new Set<string>();
let areGlobalsListed = false;
let loadedCount = 0;

/** The prototypes whose members any code can reach without naming them, each with what it held at first. */
export const prototypes = new Map<object, Map<PropertyKey, unknown>>();

/** Each property's value or getter. */
export function contentsOf(holder: object): Map<PropertyKey, unknown> {
  const contents = new Map<PropertyKey, unknown>();
  for (const key of Reflect.ownKeys(holder)) {
    const descriptor = Object.getOwnPropertyDescriptor(holder, key) as PropertyDescriptor;
    contents.set(key, descriptor.get ?? descriptor.value);
  }
  return contents;
}

export function builtinOf(value: unknown): Builtin | undefined {
  if (!areGlobalsListed) listGlobals();
  return byValue.get(value);
}

/** Threads list modules in different orders, so a value may have another path here than the one it came with. */
export function builtinAt(path: string): unknown {
  if (!areGlobalsListed) listGlobals();
  if (!byPath.has(path)) {
    const [root, ...keys] = path.split('.');
    listModule(root);
    const found = keys.reduce((value, key) => byValue.get(value)?.members.get(key), byPath.get(root));
    if (found !== undefined) byPath.set(path, found);
  }
  return byPath.get(path);
}

const confined = new Set<unknown>();

/** The function is the same on every thread, but a task that calls it must stay in its process's heap. */
export const confine = (value: object): void => void confined.add(value);
export const isConfined = (value: unknown): boolean => confined.has(value);

/** False for a function that had replaced Node's before it was listed. */
export function isOriginal(value: unknown): boolean {
  if (typeof value !== 'function') return true;
  const builtin = byValue.get(value);
  if (!builtin) return isPartOfNode(value);
  builtin.original ??= builtin.path.startsWith('heddle') || isPartOfNode(value);
  return builtin.original;
}

/** Lists a value and what it holds, under a name without dots. With `only`, just those members. */
export function list(root: string, value: unknown, only?: string[]): void {
  byPath.set(root, value);
  listAt(root, value, only);
}

/** A task that is preempted in the arguments of `channel.send(…)` holds the method, and must still be able to move. */
export function listMethods({ name, prototype }: { name: string; prototype: object }): void {
  for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype)))
    if (key !== 'constructor') list(`heddle:${name}:${key}`, value);
}

function listAt(path: string, value: unknown, only?: string[]): void {
  const isObject = typeof value === 'function' || (typeof value === 'object' && value !== null);
  if (byValue.has(value) || value === Function || !(isObject || typeof value === 'symbol')) return;
  const members = new Map<string, unknown>();
  const names = only ?? (isObject ? Object.getOwnPropertyNames(value) : []);
  byValue.set(value, { path, members, names, restricted: only !== undefined });
  // What a replacement holds, the original included, has no such path on a worker. Most functions hold nothing.
  const mayBeReplaced = names.length > 3 && (THREAD === 0 || path.startsWith('node:'));
  if (!isObject || (mayBeReplaced && !isOriginal(value))) return;
  if (THREAD === 0 && /[.:]prototype$/.test(path) && !path.startsWith('heddle'))
    prototypes.set(value, contentsOf(value));
  for (const key of names) {
    const isOwnData = only !== undefined || 'value' in (Object.getOwnPropertyDescriptor(value, key) as object);
    // A plain function's prototype is of no use to anybody.
    if (!isOwnData || (key === 'prototype' && !/^[A-Z]/.test((value as () => void).name))) continue;
    if (value === Error && ERROR_SETTINGS.includes(key)) continue;
    const member = (value as Record<string, unknown>)[key];
    members.set(key, member);
    if (key !== 'length' && key !== 'name')
      listAt(`${path}.${key}`, member, key === 'promises' ? MODULES['fs/promises'] : undefined);
  }
}

/** Node loads most of these lazily, so they are listed when code first imports them. Returns whether it is Node's. */
export function listModule(specifier: string): boolean {
  const name = specifier.replace(/^node:/, '');
  if (Object.hasOwn(MODULES, name) && !listedModules.has(name)) {
    if (!areGlobalsListed) listGlobals();
    listedModules.add(name);
    builtinHooks.beforeUse(name);
    list(`node:${name}`, process.getBuiltinModule(name), MODULES[name]);
  }
  return isBuiltin(specifier);
}

/** For a value that did not come straight from an import: it may be from any module that Node has loaded. */
export function listLoadedModules(): void {
  // Undocumented. It only grows.
  const loaded: string[] = Reflect.get(process, 'moduleLoadList');
  if (loaded.length === loadedCount) return;
  for (const name of Object.keys(MODULES)) if (loaded.includes(`NativeModule ${name}`)) listModule(name);
  loadedCount = loaded.length;
}

function listGlobals(): void {
  areGlobalsListed = true;
  for (const [name, only] of Object.entries(RESTRICTED_GLOBALS)) list(name, Reflect.get(globalThis, name), only);
  for (const name of GLOBALS) list(name, Reflect.get(globalThis, name));
  list('globalThis', globalThis, [...GLOBALS, ...Object.keys(RESTRICTED_GLOBALS)]);
  list('TypedArray', Object.getPrototypeOf(Int8Array));
  list('Function:prototype', Function.prototype);
  list('Iterator:prototype', Object.getPrototypeOf(Object.getPrototypeOf([].values())));
}

list('heddle:done', DONE);
list('heddle:hole', HOLE);
// Nothing patches a worker's built-ins, so it can wait until it needs them. By then it has its own `console`.
if (THREAD === 0) listGlobals();
