// Node's hooks for `import`. They run on the importing thread, or on a thread of their own where Node cannot do that.
// So each is a generator, which yields what the next hook returns, and gets it back settled.
import { readFileSync } from 'node:fs';
import type {
  LoadFnOutput,
  LoadHook,
  LoadHookContext,
  ResolveFnOutput,
  ResolveHook,
  ResolveHookContext,
} from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { compileFile, withSourceMap } from './cache.ts';
import { importedCommonJs } from './commonjs.ts';
import { exportsOfValue } from './required-modules.ts';
import { aliasedFile, fileAt, isRelative, ownModule } from './resolution.ts';
import { formatOf, isDialect, isProgramFile } from './selection.ts';

/** Starts a specifier that holds, as JSON, another specifier and the URL of the module that imports it. */
export const IMPORT_PREFIX = 'heddle-import:';

type Steps<T> = Generator<T | Promise<T>, T, T>;
type Hook<Context, T> = (
  subject: string,
  context: Context,
  next: (subject: string, context: Context) => T | Promise<T>,
) => Steps<T>;

const pathOf = (url: string | undefined): string | undefined =>
  url?.startsWith('file:') ? fileURLToPath(url) : undefined;

function urlOfFileAt(url: URL): string | undefined {
  const file = fileAt(fileURLToPath(url));
  return file && pathToFileURL(file).href + url.search + url.hash;
}

function projectUrl(specifier: string, importer: string): string | undefined {
  if (isRelative(specifier) || /^(\/|file:)/.test(specifier))
    return urlOfFileAt(new URL(specifier, pathToFileURL(importer)));
  const file = aliasedFile(specifier, importer);
  return file && pathToFileURL(file).href;
}

const resolving: Hook<ResolveHookContext, ResolveFnOutput> = function* (given, inherited, next) {
  const [specifier, parentURL] = given.startsWith(IMPORT_PREFIX)
    ? JSON.parse(given.slice(IMPORT_PREFIX.length))
    : [given, inherited.parentURL];
  const own = ownModule(specifier);
  if (own) return { url: pathToFileURL(own).href, format: 'module', shortCircuit: true };
  const context = { ...inherited, parentURL };
  const importer = pathOf(parentURL);
  try {
    return yield next((importer && isDialect(importer) && projectUrl(specifier, importer)) || specifier, context);
  } catch (error) {
    const { code, url } = error as { code?: string; url?: string };
    const isMissing = /^ERR_(MODULE_NOT_FOUND|UNSUPPORTED_DIR_IMPORT|PACKAGE_IMPORT_NOT_DEFINED)$/.test(code ?? '');
    if (!isMissing || !importer || !(isDialect(importer) || isProgramFile(importer))) throw error;
    // Undocumented: the error has the URL that a package's subpath, `exports` or `imports` led to.
    const found = projectUrl(specifier, importer) ?? (url && urlOfFileAt(new URL(url)));
    if (!found) throw error;
    return yield next(found, context);
  }
};

/** For JSON that is imported without `with { type: 'json' }`: the same value, and its members by name. */
function jsonFacade(url: string, path: string): string {
  let keys: string[] = [];
  try {
    const value = JSON.parse(new TextDecoder().decode(readFileSync(path)));
    if (!Array.isArray(value) && typeof value === 'object') keys = Object.keys(value);
  } catch {
    // Node reports what is wrong with the file.
  }
  return `import value from ${JSON.stringify(url)} with{type:'json'};${exportsOfValue(keys)}`;
}

const loading: Hook<LoadHookContext, LoadFnOutput> = function* (url, context, next) {
  const path = pathOf(url);
  if (path === undefined || context.importAttributes?.type) return yield next(url, context);
  if (path.endsWith('.json')) return { format: 'module', source: jsonFacade(url, path), shortCircuit: true };
  const loaded = yield next(url, isDialect(path) ? { ...context, format: 'module' } : context);
  // Node has `require` load JavaScript that is CommonJS.
  if (loaded.format !== 'module' || !(isDialect(path) || isProgramFile(path))) return loaded;
  const source = typeof loaded.source === 'string' ? loaded.source : new TextDecoder().decode(loaded.source);
  const compiled = compileFile(source, path, formatOf(path));
  if (compiled.format === 'module') return { ...loaded, source: withSourceMap(compiled, url) };
  if (isDialect(path)) return { ...loaded, format: 'commonjs', source: importedCommonJs(compiled.text) };
  return { ...loaded, source: withSourceMap(compileFile(source, path, 'module'), url) };
};

async function runAsync<T>(steps: Steps<T>): Promise<T> {
  let step = steps.next();
  while (!step.done)
    step = await Promise.resolve(step.value).then(
      (value) => steps.next(value),
      (error) => steps.throw(error),
    );
  return step.value;
}

/** Synchronous hooks also see `require`, which is dealt with alike on every Node, and elsewhere. */
function synchronous<Context extends { conditions: string[] }, T>(hook: Hook<Context, T>) {
  return (subject: string, context: Context, next: (subject: string, context: Context) => T): T => {
    if (![...(context.conditions ?? [])].includes('import')) return next(subject, context);
    const steps = hook(subject, context, next);
    let step = steps.next();
    while (!step.done) step = steps.next(step.value as T);
    return step.value;
  };
}

export const resolve: ResolveHook = (...args) => runAsync(resolving(...args));
export const load: LoadHook = (...args) => runAsync(loading(...args));
export const synchronousHooks = { resolve: synchronous(resolving), load: synchronous(loading) };
