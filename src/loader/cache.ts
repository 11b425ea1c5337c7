// The compile cache. An entry is named by what was compiled, and starts with a digest of its own text.
// It is written under another name and then renamed, so a reader sees all of it or none. It holds no path.
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { extname, join, resolve } from 'node:path';
import type { Compiled } from '../compiler/index.ts';
import type { CompileOptions, Format } from '../compiler/options.ts';
import { noteCompiled } from './ahead.ts';
import { statOf } from './manifests.ts';
import { withTools } from './selection.ts';
import { syntaxOf } from './tsconfig.ts';

/** The build defines it: a digest of the compiler. */
declare const COMPILER_VERSION: string;

const LIMIT_BYTES = 512 * 2 ** 20;
/** The cache is measured about once in so many bytes written, by whichever program happens to write them. */
const BYTES_BETWEEN_TRIMS = LIMIT_BYTES / 64;
/** An entry or a draft. The folder may hold other files, which are not Heddle's to remove. */
const OWN_FILE = /^[0-9a-f]{64}(\.[0-9a-f-]{36})?$/;

/** It takes milliseconds to load, and most threads never come here. */
const crypto = () => process.getBuiltinModule('node:crypto');
const DIGEST_LENGTH = 64;
const digest = (text: string | Buffer): string => crypto().hash('sha256', text);

/** The compiler is loaded only if the cache does not have the file. */
export function compileFile(source: string, path: string, format: Format): Compiled {
  const { name, compile } = entryFor(source, path, format);
  let compiled = read(name);
  if (compiled) return compiled;
  compiled = compile();
  try {
    const size = write(name, compiled);
    if (parseInt(name.slice(0, 8), 16) % BYTES_BETWEEN_TRIMS < size) trim(new Set([name]));
    noteCompiled(cacheFolder());
  } catch {
    // A cache that cannot be written costs only time.
  }
  return compiled;
}

/** The map is for debuggers and coverage tools. */
export function withSourceMap({ text, mappings }: Compiled, url: string): string {
  const map = Buffer.from(JSON.stringify({ version: 3, sources: [url], names: [], mappings })).toString('base64');
  return `${text}\n//# sourceMappingURL=data:application/json;base64,${map}\n`;
}

/** Puts a file into the cache, or throws. Returns the name of its entry. */
export function storeFile(source: string, path: string, format: Format): string {
  const { name, compile } = entryFor(source, path, format);
  if (!read(name)) write(name, compile());
  return name;
}

let compiler: typeof import('../compiler/index.ts') | undefined;

function entryFor(text: string, path: string, format: Format): { name: string; compile(): Compiled } {
  const source = text.replace(/^\ufeff/, '');
  const options: CompileOptions = { format, syntax: syntaxOf(path) };
  return {
    name: digest(`${COMPILER_VERSION}${extname(path)}${JSON.stringify(options)}\n${source}`),
    compile: () =>
      withTools((require) => {
        compiler ??= require('./compiler.js') as NonNullable<typeof compiler>;
        return compiler.compile(source, path, options);
      }),
  };
}

let chosenFolder: string | undefined;

export function cacheFolder(): string {
  const { HEDDLE_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  chosenFolder ??= resolve(HEDDLE_CACHE_DIR || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'heddle'));
  return chosenFolder;
}

/** The cache holds code that is run, so only this user and root may be able to change it. Windows has no modes. */
function flawOf({ uid, mode }: Stats): string | undefined {
  if (process.geteuid === undefined) return undefined;
  if (uid !== process.geteuid() && uid !== 0)
    return 'it belongs to another user. Set HEDDLE_CACHE_DIR to a folder of your own';
  return mode & 0o022 ? 'other users can write to it. Run chmod go-w on it' : undefined;
}

let hasWarned = false;

function warn(cause: string): void {
  if (!hasWarned) writeSync(2, `heddle: the cache in ${cacheFolder()} is not used: ${cause}.\n`);
  hasWarned = true;
}

let isFolderSound = false;

function read(name: string): Compiled | undefined {
  try {
    const flaw = isFolderSound ? undefined : folderFlaw();
    if (flaw) return void warn(flaw);
    isFolderSound = true;
    const path = join(cacheFolder(), name);
    if (flawOf(statSync(path))) return undefined;
    const entry = readFileSync(path);
    const body = entry.subarray(DIGEST_LENGTH);
    if (entry.toString('latin1', 0, DIGEST_LENGTH) !== digest(body)) return undefined;
    const lineEnd = body.indexOf('\n');
    const [ownName, details] = JSON.parse(body.toString('utf8', 0, lineEnd));
    return ownName === name ? { ...details, text: body.toString('utf8', lineEnd + 1) } : undefined;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'EACCES' && statOf(cacheFolder())) warn('this user cannot read it. Run chmod -R a+rX on it');
    return undefined;
  }
}

function folderFlaw(): string | undefined {
  const stats = statSync(cacheFolder());
  return stats.isDirectory() ? flawOf(stats) : undefined;
}

/** Makes the folder, or throws why it cannot be used. */
export function prepareCache(): void {
  mkdirSync(cacheFolder(), { recursive: true, mode: 0o700 });
  const flaw = folderFlaw();
  if (flaw) throw new Error(`The cache in ${cacheFolder()} cannot be used: ${flaw}.`);
}

/** Returns the entry's size. */
function write(name: string, { text, ...details }: Compiled): number {
  prepareCache();
  const body = `${JSON.stringify([name, details])}\n${text}`;
  const draft = join(cacheFolder(), `${name}.${crypto().randomUUID()}`);
  try {
    writeFileSync(draft, digest(body) + body, { mode: 0o600 });
    renameSync(draft, join(cacheFolder(), name));
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
  return body.length;
}

/** Brings the cache down to its limit. What was last used longest ago goes first, and what is `needed` stays. */
export function trim(needed: Set<string>): void {
  const files = readdirSync(cacheFolder()).flatMap((name) => {
    const stats = OWN_FILE.test(name) && statOf(join(cacheFolder(), name));
    return stats ? { name, size: stats.size, used: Math.max(stats.atimeMs, stats.mtimeMs) } : [];
  });
  let excess = files.reduce((sum, { size }) => sum + size, -LIMIT_BYTES);
  for (const { name, size } of files.filter(({ name }) => !needed.has(name)).sort((a, b) => a.used - b.used)) {
    if (excess <= 0) return;
    rmSync(join(cacheFolder(), name), { force: true });
    excess -= size;
  }
}
