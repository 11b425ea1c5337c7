// What TypeScript and bundlers resolve, and Node does not: aliases, folders, and missing or emitted extensions.
// A TypeScript file is asked about before Node is. JavaScript that Node can resolve keeps its meaning.
import Module, { isBuiltin } from 'node:module';
import { dirname, extname, isAbsolute, join, resolve } from 'node:path';
import { isFile, manifestIn } from './manifests.ts';
import { isDialect, isProgramFile, OWN_PATH } from './selection.ts';
import { aliasesOf } from './tsconfig.ts';

/** Whichever copies of Heddle are installed, these names lead to the one that runs. */
const OWN_MODULES = new Map([
  ['heddle', 'index.js'],
  ['heddle/cluster', 'cluster.js'],
  ['heddle/net', 'net.js'],
  ['heddle/otp', 'otp.js'],
  ['heddle/testing', 'testing.js'],
  ['heddle/register', 'register.js'],
]);

export const ownModule = (specifier: string): string | undefined =>
  OWN_MODULES.has(specifier) ? OWN_PATH + OWN_MODULES.get(specifier) : undefined;

const SOURCES: Record<string, string[]> = {
  '.js': ['.ts', '.tsx'],
  '.jsx': ['.tsx'],
  '.mjs': ['.mts'],
  '.cjs': ['.cts'],
};
const IMPLIED = ['.ts', '.tsx', '.js', '.jsx'];

function asFile(path: string): string | undefined {
  const extension = extname(path);
  const sources = SOURCES[extension]?.map((source) => path.slice(0, -extension.length) + source) ?? [];
  return [path, ...sources, ...IMPLIED.map((implied) => path + implied)].find(isFile);
}

function asFolder(path: string): string | undefined {
  const main = manifestIn(path)?.main;
  const inside = typeof main === 'string' ? [join(path, main), join(path, main, 'index')] : [];
  return [...inside, join(path, 'index')].map(asFile).find(Boolean);
}

/** The file that an absolute path stands for. One that ends with a separator is a folder's. */
export const fileAt = (path: string): string | undefined =>
  /[\\/]$/.test(path) ? asFolder(path) : (asFile(path) ?? [`${path}.json`].find(isFile) ?? asFolder(path));

export const isRelative = (specifier: string): boolean => /^\.\.?(\/|$)/.test(specifier);

/** An alias of declarations is for the type checker. */
export function aliasedFile(specifier: string, importer: string): string | undefined {
  if (isBuiltin(specifier)) return undefined;
  return aliasesOf(specifier, importer)
    .map((path) => asFile(path) ?? asFolder(path))
    .find((file) => file !== undefined && !/\.d\.[cm]?ts$/.test(file));
}

export function requiredFile(specifier: string, importer: string): string | undefined {
  if (!isRelative(specifier) && !isAbsolute(specifier)) return aliasedFile(specifier, importer);
  return fileAt(resolve(dirname(importer), specifier) + (/(^|\/)\.{0,2}$/.test(specifier) ? '/' : ''));
}

type ResolveFilename = (request: string, parent?: Module, isMain?: boolean, options?: { paths?: string[] }) => string;

/** Undocumented: `require` and `require.resolve` call `Module._resolveFilename`. Node 20 has no hook for them. */
export function resolveRequires(): void {
  const loader = Module as unknown as { _resolveFilename: ResolveFilename };
  const original = loader._resolveFilename;
  loader._resolveFilename = function (request, parent, isMain, options) {
    const byNode = (specifier: string): string => original.call(this, specifier, parent, isMain, options);
    const importer = options?.paths ? undefined : parent?.filename;
    const own = ownModule(request);
    if (own || !importer) return own ?? byNode(request);
    if (isDialect(importer)) return byNode(requiredFile(request, importer) ?? request);
    try {
      return byNode(request);
    } catch (error) {
      const isMissing = (error as NodeJS.ErrnoException).code === 'MODULE_NOT_FOUND';
      const file = isMissing && isProgramFile(importer) && requiredFile(request, importer);
      if (!file) throw error;
      return byNode(file);
    }
  };
}
