// Which files Heddle compiles.
import { realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { getEnvironmentData } from 'node:worker_threads';
import { BUNDLED } from '../abi/bundling.ts';
import type { Format } from '../compiler/options.ts';
import { byPath, foldersFrom, manifestIn, statOf } from './manifests.ts';

// This is the first of Heddle's code to run. In a bundle for `require` it has no URL.
if (!/\/(hooks\.js|vitest\.js|selection\.ts)(\?|$)/.test(import.meta.url ?? '')) throw new Error(BUNDLED);

export const OWN_PATH = dirname(fileURLToPath(import.meta.url)) + sep;

const isTypeScript = (path: string): boolean => /\.([cm]?ts|tsx)$/.test(path);
/** Node 20 cannot run it as it is. */
export const isDialect = (path: string): boolean => isTypeScript(path) || path.endsWith('.jsx');

const typeOfPackageAround = byPath((start) => {
  for (const folder of foldersFrom(start)) {
    if (basename(folder) === 'node_modules') break;
    if (manifestIn(folder)) return manifestIn(folder)?.type;
  }
  return undefined;
});

/** What a file is unless its syntax says otherwise. */
export function formatOf(path: string): Format {
  if (/\.c[jt]s$/.test(path)) return 'commonjs';
  return /\.m[jt]s$/.test(path) || typeOfPackageAround(dirname(path)) === 'module' ? 'module' : 'commonjs';
}

/** The package in node_modules that holds a file. */
export function packageOf(path: string): { name: string; folder: string } | undefined {
  const match = /^(.*\/node_modules\/((?:@[^/]+\/)?[^/]+))\//.exec(path.replaceAll(sep, '/'));
  return match ? { name: match[2], folder: match[1] } : undefined;
}

/** The packages that are listed in the package.json files at and above a path. */
const listedAbove = byPath((path) =>
  [...foldersFrom(statOf(path) ? realpathSync(path) : path)].flatMap((folder): string[] => {
    const { compile = false } = manifestIn(folder)?.heddle ?? {};
    if (typeof compile === 'boolean') return [];
    if (Array.isArray(compile) && compile.every((name) => typeof name === 'string')) return compile;
    throw new TypeError(
      `"heddle.compile" in ${join(folder, 'package.json')} must be true or a list of packages' names, not ${JSON.stringify(compile)}`,
    );
  }),
);

const namedInEnvironment = process.env.HEDDLE_COMPILE?.split(',').map((name) => name.trim()) ?? [];
let script: string | undefined;

/** It is the program's own, or in a package that is to be compiled. The program is where `start` is. */
export function isSelected(path: string, start: string): boolean {
  const home = packageOf(path);
  if (home === undefined) return true;
  const { name, folder } = home;
  return (
    namedInEnvironment.includes(name) ||
    listedAbove(start).includes(name) ||
    manifestIn(folder)?.heddle?.compile === true
  );
}

/** While Heddle's tools run: the files that they have loaded, and that the program would want compiled. */
let borrowed: string[] | undefined;

export function isProgramFile(path: string): boolean {
  script ??= (getEnvironmentData('heddle:script') as string | undefined) ?? process.cwd();
  if (path.startsWith(OWN_PATH) || !isSelected(path, script)) return false;
  borrowed?.push(path);
  return borrowed === undefined;
}

/** What `use` loads is not compiled, for the compiler cannot wait for itself. The program gets its own copy of that. */
export function withTools<T>(use: (require: NodeJS.Require) => T): T {
  const require = createRequire(import.meta.url);
  const outer = borrowed;
  borrowed = [];
  try {
    return use(require);
  } finally {
    for (const path of borrowed) delete require.cache[path];
    borrowed = outer;
  }
}
