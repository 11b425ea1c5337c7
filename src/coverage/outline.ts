// The functions and blocks of a file on disk.
import { readFileSync } from 'node:fs';
import type { FunctionOutline } from '../compiler/index.ts';
import type { Format } from '../compiler/options.ts';
import { withTools } from '../loader/selection.ts';
import { syntaxOf } from '../loader/tsconfig.ts';

/** The `source` is the `file` without its BOM. */
export function outlineOf(
  path: string,
  format: Format,
): { file: string; source: string; functions: FunctionOutline[] } {
  const file = readFileSync(path, 'utf8');
  const source = file.replace(/^\ufeff/, '');
  const functions = withTools((require) => {
    const compiler: typeof import('../compiler/index.ts') = require('./compiler.js');
    return compiler.outline(source, path, { format, syntax: syntaxOf(path) });
  });
  return { file, source, functions };
}
