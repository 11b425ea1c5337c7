// The model checker. It bundles the real runtime with stand-ins for atomics and the clock, and runs a scenario on three
// worker threads in lockstep, under many seeded schedules. It samples sequentially consistent interleavings.
import { readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { Worker } from 'node:worker_threads';
import { build, type Plugin } from 'esbuild';

const MODEL = import.meta.dirname;
const SOURCE = join(MODEL, '../../src');
const REGION_BYTES = 2 ** 23;

/** The blocks of memory that the model's own modules share, and their sizes. */
const MEMORY = { control: 128, waits: 24, time: 8, notes: 2 ** 14, sizes: REGION_BYTES, current: 4 };

export interface Run {
  scenario: string;
  seed: number;
  schedules: number;
}

export type ThreadStart = Run & Record<keyof typeof MEMORY, SharedArrayBuffer>;

export interface Figures {
  steps: number;
  switches: number;
  /** How many of the schedules differed. */
  distinct: number;
  /** A hash of the last one. */
  trace: number;
}

/** A change to the text of a file under src/. */
export type Edit = [file: string, from: string | RegExp, to: string];

const ALWAYS: Edit[] = [
  ['threads/stealing.ts', /RING_SLOTS = \d+/, 'RING_SLOTS = 4'],
  // The model has three threads, and no more for processes.
  ['threads/roles.ts', 'if (role === PROCESSES) return 1', 'if (role === PROCESSES) return 0'],
  // It has no monitor either, and no heap to measure.
  ['runtime.ts', "import './guard/index.ts';", ''],
  ['process/spawn.ts', 'if (THREAD === 0) watchProcesses();', ''],
  // A form's block is never freed, and would count as a leak.
  ['heap/forms.ts', /MAX_FORMS = \d+/, 'MAX_FORMS = 0'],
];

const standIns: Plugin = {
  name: 'stand-ins',
  setup(bundler) {
    bundler.onResolve({ filter: /\/(atomics|clock|allocator)\.ts$/ }, ({ path, importer }) =>
      dirname(importer) === MODEL ? undefined : { path: join(MODEL, path.slice(path.lastIndexOf('/'))) },
    );
  },
};

function edited(edits: Edit[]): Plugin {
  const texts = new Map<string, string>();
  for (const [file, from, to] of edits) {
    const text = texts.get(file) ?? readFileSync(join(SOURCE, file), 'utf8');
    if (text.replace(from, to) === text) throw new SyntaxError(`src/${file} no longer contains ${from}`);
    texts.set(file, text.replace(from, to));
  }
  return {
    name: 'edits',
    setup(bundler) {
      bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
        const contents = texts.get(relative(SOURCE, path));
        return contents === undefined ? undefined : { contents, loader: 'ts' };
      });
    },
  };
}

async function bundle(edits: Edit[]): Promise<string> {
  const { outputFiles } = await build({
    format: 'iife',
    entryPoints: [join(MODEL, 'thread.ts')],
    bundle: true,
    write: false,
    platform: 'node',
    target: 'node20',
    logLevel: 'error',
    define: { 'import.meta.url': '"file:///selection.ts"' },
    banner: { js: '"use strict";' },
    plugins: [standIns, edited([...ALWAYS, ...edits])],
  });
  return outputFiles[0].text;
}

/** Throws the first violation, with the seed that replays it. */
export async function check(run: Run, edits: Edit[] = []): Promise<Figures> {
  const script = await bundle(edits);
  const blocks = Object.entries(MEMORY).map(([name, bytes]) => [name, new SharedArrayBuffer(bytes)]);
  const model: ThreadStart = { ...run, ...Object.fromEntries(blocks) };
  const memory = new SharedArrayBuffer(REGION_BYTES);
  const settings = { threads: 3, loaderActive: true };
  const workers = [0, 1, 2].map(
    (thread) =>
      new Worker(script, { eval: true, execArgv: [], workerData: { model, heddle: { thread, memory, settings } } }),
  );
  try {
    return await new Promise((resolve, reject) => {
      for (const worker of workers) worker.on('message', resolve).on('error', reject);
    });
  } catch (cause) {
    const [schedule] = new Int32Array(model.current);
    throw new Error(`${run.scenario}, seed ${run.seed}, schedule ${schedule}: ${(cause as Error).message}`, { cause });
  } finally {
    await Promise.all(workers.map((worker) => worker.terminate()));
  }
}
