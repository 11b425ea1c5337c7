#!/usr/bin/env node
// The `heddle` command.
import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { loader } from './register.ts';

const USAGE = `Usage: heddle run [--threads N] [--explain] FILE [ARGUMENTS]

  --threads N   how many threads may run tasks (default: the CPUs that this process may use)
  --explain     at exit, say for each go() whether its tasks ran in parallel, and if not, why
  --help, --version`;

const OPTIONS = {
  threads: { type: 'string' },
  explain: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
} as const;

/** Applies Heddle's own arguments. Returns the file and the arguments after it, or nothing if all is done. */
function readArguments(args: string[]): string[] | undefined {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const unknown = tokens.find((token) => token.kind === 'option' && !Object.hasOwn(OPTIONS, token.name));
  const [command, file] = tokens.filter((token) => token.kind === 'positional');
  const end = file?.index ?? args.length;
  if (unknown?.kind === 'option' && unknown.index < end) throw new Error(`Unknown option ${unknown.rawName}`);
  const { values } = parseArgs({ args: args.slice(0, end), options: OPTIONS, allowPositionals: true });
  if (values.help) return void console.log(USAGE);
  if (values.version)
    return void console.log(JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8')).version);
  if (values.threads !== undefined) loader.setThreads(values.threads, '--threads');
  if (command?.value !== 'run') throw new Error(command ? `Unknown command "${command.value}"` : 'Name a command');
  if (!file) throw new Error('Name the file to run');
  if (!statSync(file.value, { throwIfNoEntry: false })?.isFile()) loader.refuse(`There is no file "${file.value}"`);
  if (values.explain) loader.explain();
  return [resolve(file.value), ...args.slice(end + 1)];
}

let program: string[] | undefined;
try {
  program = readArguments(process.argv.slice(2));
} catch (error) {
  loader.refuse(`${(error as Error).message}\n\n${USAGE}`);
}
if (program) {
  process.argv.splice(1, Number.POSITIVE_INFINITY, ...program);
  // So that `child_process.fork` can run what this process can.
  process.execArgv.push('--import', new URL('./register.js', import.meta.url).href);
  await import(pathToFileURL(program[0]).href);
}
