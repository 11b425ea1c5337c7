// The compile cache. An entry is named by what was compiled, and starts with a digest of its own text.
// It is written under another name and then renamed, so a reader sees all of it or none.
import { hash, randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import { extname, join } from 'node:path';
import type { Compiled } from '../compiler/index.ts';
import type { Format } from '../compiler/options.ts';

/** The build defines it: a digest of the compiler. */
declare const COMPILER_VERSION: string;

const digest = (text: string): string => hash('sha256', text);
const folder = (): string =>
  process.env.HEDDLE_CACHE_DIR || join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'heddle');

const compiler = (): typeof import('../compiler/index.ts') => createRequire(import.meta.url)('./compiler.js');

/** The compiler is loaded only if the cache does not have the file. */
export function compileFile(source: string, path: string, format: Format): Compiled {
  const name = digest(`${COMPILER_VERSION}${extname(path)}${format}\n${source}`);
  let compiled = read(name);
  if (!compiled) {
    compiled = compiler().compile(source, path, { format });
    write(name, compiled);
  }
  return compiled;
}

// A cache that cannot be read or written costs only time.

function read(name: string): Compiled | undefined {
  try {
    const [checksum, json] = readFileSync(join(folder(), name), 'utf8').split('\n');
    return checksum === digest(name + json) ? JSON.parse(json) : undefined;
  } catch {
    return undefined;
  }
}

function write(name: string, compiled: Compiled): void {
  const json = JSON.stringify(compiled);
  try {
    mkdirSync(folder(), { recursive: true, mode: 0o700 });
    const draft = join(folder(), `${name}.${randomUUID()}`);
    try {
      writeFileSync(draft, `${digest(name + json)}\n${json}`, { mode: 0o600 });
      renameSync(draft, join(folder(), name));
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {}
}
