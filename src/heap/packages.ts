// Packages and Node's modules, which each thread loads for itself. What they export crosses by name.
import { createRequire, isBuiltin } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { types } from 'node:util';
import { RESOLVE_SLOT } from '../abi/image.ts';
import { compiledCodeOf } from '../code/code.ts';
import { HOLE } from '../code/frames.ts';
import { type Module, modules, type PackageExport } from '../code/module.ts';
import { load, store } from '../platform/atomics.ts';
import { reserve } from '../platform/region.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { builtinHooks, builtinOf, isOriginal } from './builtins.ts';
import { isolationError } from './obstacle.ts';
import { pack, unpack } from './pack.ts';

type Namespace = Record<string, unknown>;

/** Stands for a URL: the package whose exports are Node's globals. */
const GLOBALS = 'node:';
/** The packed URLs of the packages with a top-level `await` that travelling code uses. Old lists are never freed. */
const AWAITING = reserve(2);
const AWAITING_LOCK = AWAITING + 1;

const namespaces = new Map<string, Namespace>([[GLOBALS, globalThis]]);
/** How many packages this thread is in the middle of loading. */
export const loading = { depth: 0 };
const importFailures = new Map<string, unknown>();
const resolutions = new WeakMap<Module, Map<string, string | undefined>>();

function resolve(module: Module, specifier: string): string | undefined {
  if (isBuiltin(specifier)) return specifier.startsWith('node:') ? specifier : `node:${specifier}`;
  const resolved = resolutions.get(module) ?? new Map<string, string | undefined>();
  if (!resolved.has(specifier)) resolutions.set(module, resolved.set(specifier, resolveAfresh(module, specifier)));
  return resolved.get(specifier);
}

function resolveAfresh({ commonJs, slots }: Module, specifier: string): string | undefined {
  if (!commonJs) return (slots[RESOLVE_SLOT] as (specifier: string) => string)(specifier);
  try {
    return pathToFileURL(commonJs.require.resolve(specifier)).href;
  } catch {
    // The file does without it, or has failed to load.
    return undefined;
  }
}

/** The name of a value that `require` gave, of its member, or of the default that a helper made of it. */
export function requiredExport(url: string, imported: string, value: unknown): PackageExport | undefined {
  const namespace = value === HOLE || value === undefined ? undefined : namespaceOf(url);
  if (namespace === undefined) return undefined;
  const whole = types.isModuleNamespaceObject(namespace) ? [] : ['default'];
  const paths = imported === '*' ? [whole] : [[imported], [...whole, imported]];
  const read = (path: string[]): unknown =>
    path.reduce((at, key) => memberOf(at as Namespace, key), namespace as unknown);
  const path = paths.find((each) => Object.is(read(each), value));
  return path && [url, ...path];
}

/** Where an import comes from, if each thread can load that for itself. */
export function packageUrlOf(module: Module, from: string | undefined): string | undefined {
  if (from === undefined || /^heddle(\/|$)/.test(from)) return undefined;
  const url = resolve(module, from);
  if (url === undefined) return undefined;
  // An alias or a workspace leads to the program's own module, also if that has not started to run.
  const isSource = /^(\.|\/|file:|#)/.test(from) || /^file:.*\.([cm]?[jt]s|[jt]sx)$/.test(url);
  const isPackage = !isSource || url.includes('/node_modules/') || !url.startsWith('file:');
  return isPackage && !url.endsWith('.json') && !modules.some((other) => other.url === url) ? url : undefined;
}

/** What an `import *` would give. Nothing, if the package has a top-level `await` and `importAwaiting` has not got it. */
function namespaceOf(url: string): Namespace | undefined {
  if (namespaces.has(url)) return namespaces.get(url);
  if (importFailures.has(url)) throw importFailures.get(url);
  builtinHooks.beforeUse(isBuiltin(url) ? url.slice('node:'.length) : undefined);
  loading.depth++;
  try {
    const exports = createRequire(import.meta.url)(isBuiltin(url) ? url : fileURLToPath(url));
    namespaces.set(url, types.isModuleNamespaceObject(exports) ? (exports as Namespace) : asNamespace(exports));
  } catch (error) {
    if ((error as NodeJS.ErrnoException)?.code !== 'ERR_REQUIRE_ASYNC_MODULE') throw error;
  } finally {
    loading.depth--;
  }
  return namespaces.get(url);
}

/** A CommonJS module's. Its members are read only on demand, because some load more, or warn. */
function asNamespace(exports: Namespace): Namespace {
  const namespace = Object.create(null, { default: { value: exports, enumerable: true } });
  for (const key of Object.getOwnPropertyNames(Object(exports))) {
    const { enumerable } = Object.getOwnPropertyDescriptor(exports, key) as PropertyDescriptor;
    if (key !== 'default') Object.defineProperty(namespace, key, { get: () => exports[key], enumerable });
  }
  return namespace;
}

/** It cannot wait, because a closure that needs the package may be in mid-call. */
export function loadExport([url, ...path]: PackageExport): unknown {
  const namespace = namespaceOf(url);
  if (namespace === undefined)
    throw isolationError(
      `${fileURLToPath(url)} has a top-level await, and this code cannot wait for it. import() it inside the process.`,
    );
  return path.reduce((holder, key) => (holder as Namespace)[key], namespace as unknown);
}

/** Call it before code that uses the package travels. This thread has loaded the package, so nothing runs again. */
export function announcePackage(url: string): void {
  if (isBuiltin(url) || namespaceOf(url) !== undefined) return;
  lock(AWAITING_LOCK);
  const urls = (unpack(load(AWAITING)) as string[] | undefined) ?? [];
  if (!urls.includes(url)) store(AWAITING, pack([...urls, url]));
  unlock(AWAITING_LOCK);
}

let importedList = 0;

/** Loads the announced packages that only `import()` can. Returns nothing if this thread has them all. */
export function importAwaiting(): Promise<void> | undefined {
  const list = load(AWAITING);
  if (list === importedList) return undefined;
  builtinHooks.beforeUse();
  const importOne = (url: string): Promise<unknown> =>
    import(url).then(
      (namespace) => namespaces.set(url, namespace),
      (error) => importFailures.set(url, error),
    );
  return Promise.all((unpack(list) as string[]).map(importOne)).then(() => {
    importedList = list;
  });
}

const exportsByValue = new Map<unknown, PackageExport>();
const indexed = new Set([GLOBALS]);
const unindexed = new Set<Module>();
let modulesSeen = 0;

/** The name of a function or object that an imported package exports, or of one of Node's global functions. */
export function packageExportOf(value: unknown): PackageExport | undefined {
  if (Object(value) !== value || builtinOf(value) || compiledCodeOf(value as object) || value === Function)
    return undefined;
  indexPackages();
  if (types.isModuleNamespaceObject(value)) return nameOfNamespace(value as Namespace);
  const known = exportsByValue.get(value);
  if (known) return !isBuiltin(known[0]) || isStillNodes(value as object) ? known : undefined;
  if (typeof value !== 'function') return undefined;
  const name = Object.getOwnPropertyDescriptor(value, 'name')?.value;
  const isGlobal = Object.getOwnPropertyDescriptor(globalThis, name)?.value === value && isStillNodes(value);
  return isGlobal ? [GLOBALS, name] : undefined;
}

/** It is a package's function, or a class that extends one. */
export function isFromPackage(value: unknown): boolean {
  let base = value;
  while (typeof base === 'function' && compiledCodeOf(base)) base = Object.getPrototypeOf(base);
  return typeof base === 'function' && packageExportOf(base) !== undefined;
}

const verdicts = new WeakMap<object, boolean>();

/** It has not been replaced. Finding out searches Node's sources. */
function isStillNodes(value: object): boolean {
  if (!verdicts.has(value)) verdicts.set(value, isOriginal(value));
  return verdicts.get(value) as boolean;
}

/** For a primitive, which has no identity. */
export function packageExportNamed(name: string, value: unknown): PackageExport | undefined {
  indexPackages();
  const url = [...indexed].find((each) => {
    const namespace = each !== GLOBALS && namespaces.get(each);
    return namespace && name in namespace && Object.is(namespace[name], value);
  });
  return url === undefined ? undefined : [url, name];
}

/** `require` may give another namespace than `import` does, with the same members. */
function nameOfNamespace(namespace: Namespace): PackageExport | undefined {
  const keys = Object.keys(namespace);
  const url = keys.map((key) => exportsByValue.get(namespace[key])?.[0]).find(Boolean);
  const own = url === undefined ? undefined : namespaces.get(url);
  return own && keys.every((key) => Object.is(own[key], namespace[key])) ? [url as string] : undefined;
}

function indexPackages(): void {
  for (; modulesSeen < modules.length; modulesSeen++) unindexed.add(modules[modulesSeen]);
  for (const module of unindexed) {
    // A CommonJS file imports as it runs.
    if (module.finished || !module.commonJs) unindexed.delete(module);
    if (module.isForeign || module.isOwn) continue;
    for (const from of module.info.packages) {
      const url = packageUrlOf(module, from);
      const hasRun =
        url?.startsWith('file:') && (!module.commonJs || module.commonJs.require.cache[fileURLToPath(url)]?.loaded);
      if (url && (hasRun || url.startsWith('node:'))) namespaceOf(url);
    }
  }
  if (indexed.size === namespaces.size) return;
  for (const [url, namespace] of namespaces) {
    if (indexed.has(url)) continue;
    indexed.add(url);
    // One with a top-level `await` could not be loaded where its export arrives.
    if (((unpack(load(AWAITING)) as string[] | undefined) ?? []).includes(url)) continue;
    index(namespace.default, [url, 'default']);
    if (!isBuiltin(url)) for (const key of Object.keys(namespace)) index(memberOf(namespace, key), [url, key]);
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(Object(namespace.default))))
      if (typeof value === 'function') index(value, [url, 'default', key]);
  }
}

function memberOf(namespace: Namespace, key: string): unknown {
  try {
    return namespace[key];
  } catch {
    // A getter may stand for what has been removed, or needs a package that is not installed.
    return undefined;
  }
}

function index(value: unknown, name: PackageExport): void {
  if (Object(value) === value && !exportsByValue.has(value)) exportsByValue.set(value, name);
}
