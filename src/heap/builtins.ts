// The built-ins that keep no state, so that a task cannot tell one thread's from another's.
// Each has a path that names it on every thread, and a snapshot of its members, by which a patch is noticed.
import { isBuiltin } from 'node:module';
import { compiledCodeOf } from '../code/code.ts';
import { DONE, HOLE } from '../code/frames.ts';
import { CONSOLE_METHODS } from '../platform/output.ts';

export interface Builtin {
  path: string;
  members: Map<string, unknown>;
  /** Only the listed members are safe, so the object itself may not be passed around. */
  restricted: boolean;
}

const words = (text: string): string[] => text.split(/\s+/);

const GLOBALS = words(`AggregateError Array ArrayBuffer Atomics BigInt BigInt64Array BigUint64Array Boolean Buffer
  DataView Date Error EvalError Float32Array Float64Array Infinity Int16Array Int32Array Int8Array Intl JSON Map Math NaN
  Number Object Promise Proxy RangeError ReferenceError Reflect RegExp Set SharedArrayBuffer String SuppressedError Symbol
  SyntaxError TextDecoder TextEncoder TypeError URIError URL URLSearchParams Uint16Array Uint32Array Uint8Array
  Uint8ClampedArray WeakMap WeakRef WeakSet atob btoa decodeURI decodeURIComponent encodeURI encodeURIComponent isFinite
  isNaN parseFloat parseInt structuredClone undefined`);
const RESTRICTED_GLOBALS = {
  console: [...CONSOLE_METHODS],
  performance: ['now', 'timeOrigin'],
  process: ['arch', 'hrtime', 'pid', 'platform', 'uptime', 'version'],
};

const FILE_FUNCTIONS = words(
  'access appendFile copyFile lstat mkdir readFile readdir readlink realpath rename rm stat unlink writeFile',
);
const ZLIB_FUNCTIONS = words('brotliCompress brotliDecompress deflate deflateRaw gunzip gzip inflate inflateRaw unzip');
const synchronous = (names: string[]): string[] => names.map((name) => `${name}Sync`);
/** `undefined` lists a module whole. */
const MODULES: Record<string, string[] | undefined> = {
  assert: undefined,
  'assert/strict': undefined,
  buffer: words('Buffer atob btoa constants isAscii isUtf8'),
  console: RESTRICTED_GLOBALS.console,
  crypto:
    words(`createHash createHmac hash hkdfSync pbkdf2Sync randomBytes randomFillSync randomInt randomUUID scryptSync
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
  util: words('TextDecoder TextEncoder format inspect isDeepStrictEqual types'),
  zlib: [...synchronous(ZLIB_FUNCTIONS), 'constants', 'crc32'],
};

const byValue = new Map<unknown, Builtin>();
const byPath = new Map<string, unknown>();
const listedModules = new Set<string>();
/** The prototypes whose methods any code can reach without naming them. */
export const prototypes: object[] = [];

export const builtinOf = (value: unknown): Builtin | undefined => byValue.get(value);

export function builtinAt(path: string): unknown {
  if (!byPath.has(path)) listModule(path.split('.')[0]);
  return byPath.get(path);
}

/** Lists a value and what it holds. With `only`, just those members. */
export function list(path: string, value: unknown, only?: string[]): void {
  byPath.set(path, value);
  const isObject = typeof value === 'function' || (typeof value === 'object' && value !== null);
  if (byValue.has(value) || value === Function || !(isObject || typeof value === 'symbol')) return;
  const members = new Map<string, unknown>();
  byValue.set(value, { path, members, restricted: only !== undefined });
  if (!isObject) return;
  if (path.endsWith('.prototype')) prototypes.push(value);
  for (const key of only ?? Object.getOwnPropertyNames(value)) {
    const isOwnData = 'value' in (Object.getOwnPropertyDescriptor(value, key) ?? {});
    // A plain function's prototype is of no use to anybody.
    if (!(only || isOwnData) || (key === 'prototype' && !/^[A-Z]/.test((value as () => void).name))) continue;
    const member = (value as Record<string, unknown>)[key];
    if (typeof member === 'function' && compiledCodeOf(member)) continue;
    members.set(key, member);
    if (key !== 'length' && key !== 'name')
      list(`${path}.${key}`, member, key === 'promises' ? MODULES['fs/promises'] : undefined);
  }
}

/** Node loads most of these lazily, so they are listed when code first imports them. Returns whether it is Node's. */
export function listModule(specifier: string): boolean {
  const name = specifier.replace(/^node:/, '');
  if (Object.hasOwn(MODULES, name) && !listedModules.has(name)) {
    listedModules.add(name);
    // Objects that two modules share must get their path from the same one on every thread.
    if (name.includes('/')) listModule(name.split('/')[0]);
    list(`node:${name}`, process.getBuiltinModule(name), MODULES[name]);
  }
  return isBuiltin(specifier);
}

for (const [name, only] of Object.entries(RESTRICTED_GLOBALS)) list(name, Reflect.get(globalThis, name), only);
for (const name of GLOBALS) list(name, Reflect.get(globalThis, name));
byValue.set(globalThis, {
  path: 'globalThis',
  members: new Map([...GLOBALS, ...Object.keys(RESTRICTED_GLOBALS)].map((name) => [name, byPath.get(name)])),
  restricted: true,
});
byPath.set('globalThis', globalThis);
list('TypedArray', Object.getPrototypeOf(Int8Array));
list('Function.prototype', Function.prototype);
list('heddle:done', DONE);
list('heddle:hole', HOLE);
listModule('fs');
