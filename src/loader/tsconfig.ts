// The tsconfig that governs a file: the nearest, or the one among its references that includes the file.
import { dirname, join, resolve } from 'node:path';
import type { SyntaxOptions } from '../compiler/options.ts';
import { byPath, isFile } from './manifests.ts';
import { isDialect, packageOf, withTools } from './selection.ts';

interface Project {
  syntax: SyntaxOptions;
  aliases: ((specifier: string) => string[]) | null;
  includes(path: string): boolean;
  /** The paths of other tsconfig files. */
  references: string[];
}

const projectAt = byPath((path): Project => {
  const library: typeof import('get-tsconfig') = withTools((require) => require('get-tsconfig'));
  try {
    const config = library.parseTsconfig(path);
    const options = config.compilerOptions ?? {};
    let matcher: ReturnType<typeof library.createFilesMatcher> | undefined;
    return {
      // Only what differs from the defaults, so that a file has the same entry in the cache without its tsconfig.
      syntax: {
        emitDecoratorMetadata: options.emitDecoratorMetadata || undefined,
        experimentalDecorators: options.experimentalDecorators || undefined,
        jsx: options.jsx,
        jsxFactory: options.jsxFactory,
        jsxFragmentFactory: options.jsxFragmentFactory,
        jsxImportSource: options.jsxImportSource,
        strictNullChecks: (options.emitDecoratorMetadata && options.strictNullChecks) || undefined,
        // The library has set it for the targets that imply it.
        useDefineForClassFields: (options.useDefineForClassFields ?? options.target === undefined) ? undefined : false,
        verbatimModuleSyntax: options.verbatimModuleSyntax || undefined,
      },
      aliases: library.createPathsMatcher({ path, config }),
      includes(file) {
        matcher ??= library.createFilesMatcher({ path, config }, true);
        return matcher(file) !== undefined;
      },
      references: (config.references ?? [])
        .map((reference) => resolve(dirname(path), reference.path))
        .map((target) => (target.endsWith('.json') ? target : join(target, 'tsconfig.json'))),
    };
  } catch (error) {
    throw new Error(`Cannot read ${path}: ${(error as Error).message}`);
  }
});

const nearestTo: (folder: string) => Project | undefined = byPath((folder) => {
  const path = join(folder, 'tsconfig.json');
  if (isFile(path)) return projectAt(path);
  return dirname(folder) === folder ? undefined : nearestTo(dirname(folder));
});

/** An installed package has none: its tsconfig is for its authors, and may extend one that was not installed. */
const projectOf = byPath((path): Project | undefined => {
  const nearest = packageOf(path) ? undefined : nearestTo(dirname(path));
  if (!nearest?.references.length || nearest.includes(path)) return nearest;
  const referred = nearest.references.filter(isFile).map(projectAt);
  return referred.find((project) => project.includes(path)) ?? nearest;
});

export const syntaxOf = (path: string): SyntaxOptions => (isDialect(path) && projectOf(path)?.syntax) || {};

/** Where `paths` and `baseUrl` say that a specifier may lead. */
export const aliasesOf = (specifier: string, importer: string): string[] =>
  projectOf(importer)?.aliases?.(specifier) ?? [];
