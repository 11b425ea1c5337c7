// A user's project, with this checkout and some of its packages linked into it.
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { folderWith, ROOT } from '../support/run.ts';

/** It is a copy of `vitest-project`, with more `files`, in a folder whose name has a space. */
export function projectWith(files) {
  const named = Object.entries({ 'package.json': '{"type":"module"}', ...files });
  const folder = join(folderWith(Object.fromEntries(named.map(([name, text]) => [`my app/${name}`, text]))), 'my app');
  cpSync(join(import.meta.dirname, 'vitest-project'), folder, { recursive: true });
  for (const name of ['heddle', 'vitest', '@vitest/coverage-v8', 'acorn']) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(name === 'heddle' ? ROOT : join(ROOT, 'node_modules', name), link, 'junction');
  }
  return folder;
}

/** The lines of `src/grade.ts` that `grade([3, -1, 4])` does not reach. */
export const UNREACHED_LINES = [13, 22];
