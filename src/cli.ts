#!/usr/bin/env node
// The `heddle` command.
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { runMain } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { isFile } from './loader/manifests.ts';
import { formatOf } from './loader/selection.ts';

const USAGE = `Usage: heddle run [--threads N] [--explain] [--trace FILE] [--observe] FILE [ARGUMENTS]
       heddle build [--threads N] [FOLDERS AND FILES]

  run           run a program
  build         compile a project into the cache, so that it starts without compiling (default: this folder)

  --threads N   how many threads may work (default: the CPUs that this process may use)
  --explain     at exit, say for each go() whether its tasks ran in parallel, and if not, why
  --trace FILE  write what the scheduler does to a JSON file, which ui.perfetto.dev opens
  --observe     serve a live web page of the program, on loopback; --observe-port N also chooses its port
  --help, --version`;

const OPTIONS = {
  threads: { type: 'string' },
  explain: { type: 'boolean' },
  trace: { type: 'string' },
  observe: { type: 'boolean' },
  'observe-port': { type: 'string' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
} as const;

interface Command {
  name: 'run' | 'build';
  /** For `run`, the file and its arguments. */
  operands: string[];
  threads?: string;
  explain?: boolean;
  trace?: string;
  observe?: boolean;
  'observe-port'?: string;
}

/** Returns nothing if all is done. */
function readArguments(args: string[]): Command | undefined {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const unknown = tokens.find((token) => token.kind === 'option' && !Object.hasOwn(OPTIONS, token.name));
  const [command, file] = tokens.filter((token) => token.kind === 'positional');
  const end = (command?.value === 'build' ? undefined : file?.index) ?? args.length;
  if (unknown?.kind === 'option' && unknown.index < end) throw new Error(`Unknown option ${unknown.rawName}`);
  const { values, positionals } = parseArgs({ args: args.slice(0, end), options: OPTIONS, allowPositionals: true });
  if (values.help) return void console.log(USAGE);
  if (values.version)
    return void console.log(JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8')).version);
  if (command?.value === 'build') return { ...values, name: 'build', operands: positionals.slice(1) };
  if (command?.value !== 'run') throw new Error(command ? `Unknown command "${command.value}"` : 'Name a command');
  return { ...values, name: 'run', operands: args.slice(end) };
}

// The runtime is imported late: the hooks must know the script, and they start first.
const refuse = async (message: string): Promise<never> => (await import('./loader/start.ts')).refuse(message);

async function run({ operands: [file, ...args], threads, explain, trace, ...flags }: Command): Promise<void> {
  if (flags['observe-port'] !== undefined) process.env.HEDDLE_OBSERVE_PORT = flags['observe-port'];
  if (flags.observe) process.env.HEDDLE_OBSERVE_PORT ||= '0';
  process.argv.splice(1, Number.POSITIVE_INFINITY, resolve(file ?? ''), ...args);
  if (trace !== undefined) delete process.env.HEDDLE_TRACE;
  const { loader } = await import('./register.ts');
  if (threads !== undefined) loader.setThreads(threads, '--threads');
  if (file === undefined) loader.refuse(`Name the file to run\n\n${USAGE}`);
  if (!isFile(file)) loader.refuse(`There is no file "${file}"`);
  if (explain) loader.explain();
  if (trace !== undefined) loader.trace(trace);
  // So that `child_process.fork` can run what this process can.
  process.execArgv.push('--import', new URL('./register.js', import.meta.url).href);
  // Only so is it `require.main`, and its ticks run before its promises.
  if (formatOf(realpathSync(process.argv[1])) === 'commonjs') process.nextTick(runMain);
  else await import(pathToFileURL(process.argv[1]).href);
}

async function build({ operands, threads }: Command): Promise<void> {
  for (const path of operands) if (!existsSync(path)) await refuse(`There is no file or folder "${path}"`);
  const loader = await import('./loader/start.ts');
  loader.readThreads();
  if (threads !== undefined) loader.setThreads(threads, '--threads');
  const { buildCache } = await import('./loader/build.ts');
  process.exitCode = await buildCache(operands.length > 0 ? operands : ['.'], loader.processorCount());
}

let command: Command | undefined;
try {
  command = readArguments(process.argv.slice(2));
} catch (error) {
  await refuse(`${(error as Error).message}\n\n${USAGE}`);
}
if (command) await { run, build }[command.name](command);
