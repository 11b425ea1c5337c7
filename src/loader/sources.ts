// The files that the loader would compile.
import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join, sep } from 'node:path';
import { foldersFrom, statOf } from './manifests.ts';
import { requiredFile } from './resolution.ts';
import { isProgramFile, isSelected, OWN_PATH } from './selection.ts';

const SOURCE = /(?<!\.d)\.([cm]?[jt]s|[jt]sx)$/;

/** Their real paths. Of the links, only those in node_modules are followed: they lead to workspaces. */
export function sourcesUnder(roots: string[]): string[] {
  const seen = new Set([dirname(OWN_PATH)]);
  const files: string[] = [];

  function isNew(path: string): boolean {
    return seen.size < seen.add(path).size;
  }

  function visit(path: string, root: string): void {
    if (!isNew(path)) return;
    for (const entry of readdirSync(path, { withFileTypes: true })) {
      const inside = join(path, entry.name);
      if (entry.name === 'node_modules') visitPackages(inside, root);
      else if (entry.isDirectory() && !entry.name.startsWith('.')) visit(inside, root);
      else if (entry.isFile() && SOURCE.test(entry.name) && isNew(inside)) files.push(inside);
    }
  }

  function visitPackages(path: string, root: string): void {
    if (!statOf(path)?.isDirectory() || !isNew(realpathSync(path) + sep)) return;
    for (const name of readdirSync(path)) {
      if (name.startsWith('@')) visitPackages(join(path, name), root);
      else if (!name.startsWith('.') && statOf(join(path, name))?.isDirectory())
        visitPackage(realpathSync(join(path, name)), root);
    }
  }

  function visitPackage(path: string, root: string): void {
    if (isSelected(path + sep, root)) visit(path, root);
    else visitPackages(join(path, 'node_modules'), root);
    // pnpm puts a package's dependencies beside it.
    const holder = basename(dirname(path)).startsWith('@') ? dirname(dirname(path)) : dirname(path);
    if (basename(holder) === 'node_modules') visitPackages(holder, root);
  }

  for (const root of roots.map((path) => realpathSync(path))) {
    if (statOf(root)?.isDirectory()) visit(root, root);
    else if (isNew(root)) files.push(root);
    for (const folder of foldersFrom(root)) visitPackages(join(folder, 'node_modules'), root);
  }
  return files;
}

/** It need not be exact: it only decides what is compiled early. */
const IMPORT = /\b(?:from|import|require\()\s*['"]([^'"\n]+)['"]/g;

/** Those that a script seems to import, at any depth. */
export function sourcesReachedFrom(script: string): string[] {
  const files = new Set([realpathSync(script)]);
  for (const importer of files) {
    for (const [, specifier] of readFileSync(importer, 'utf8').matchAll(IMPORT)) {
      const file = requiredFile(specifier, importer);
      if (file && SOURCE.test(file) && isProgramFile(file)) files.add(file);
    }
  }
  return [...files];
}
