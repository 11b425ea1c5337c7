// The package.json files around a file.
import { readFileSync, type Stats, statSync } from 'node:fs';
import { dirname, join } from 'node:path';

export interface Manifest {
  type?: string;
  main?: unknown;
  heddle?: { compile?: unknown };
}

export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    // A file in the place of a folder, or a folder that may not be read.
    return undefined;
  }
}

export const isFile = (path: string): boolean => statOf(path)?.isFile() === true;

/** Remembers the answer for each path. */
export function byPath<T>(find: (path: string) => T): (path: string) => T {
  const answers = new Map<string, T>();
  return (path) => {
    if (!answers.has(path)) answers.set(path, find(path));
    return answers.get(path) as T;
  };
}

export function* foldersFrom(start: string): Generator<string> {
  for (let folder = start, last = ''; folder !== last; last = folder, folder = dirname(folder)) yield folder;
}

export const manifestIn = byPath((folder): Manifest | undefined => {
  const path = join(folder, 'package.json');
  if (!isFile(path)) return undefined;
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(path)));
  } catch (error) {
    throw new Error(`Cannot read ${path}: ${(error as Error).message}`);
  }
});
