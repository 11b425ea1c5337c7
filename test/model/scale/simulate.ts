// Runs the real runtime on the simulated machine of `machine.ts`, and counts what each unit of work costs in shared memory.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Plugin } from 'esbuild';
import { compile } from '../../../dist/compiler.js';
import { bundle, type Edit, SOURCE, standIns } from '../bundle.ts';

const HERE = import.meta.dirname;
const REGION_BYTES = 2 ** 26;

export interface Run {
  processors: number;
  workloads: string[];
  /** The units of work in each: tasks, leaves or messages. A multiple of 128. */
  count: number;
}

type Block = 'due' | 'turns' | 'waits' | 'counts' | 'versions' | 'holders';
export type MachineStart = Run & Record<Block, SharedArrayBuffer>;

/** All but the last are for each unit of work. The bytes of strings and binaries are not counted. */
export interface Figures {
  name: string;
  processors: number;
  /** Reads and writes of shared memory, atomic or not. */
  accesses: number;
  sharedWrites: number;
  contended: number;
  /** The shared writes to the cache line that has the most. */
  hottestLine: number;
  speedUp: number;
}

const EDITS: Edit[] = [
  // Simulated code is as fast from the start as it will ever be.
  ['scheduler/balance.ts', /WARM_UP = [\d_]+/, 'WARM_UP = 0'],
  ['scheduler/balance.ts', /YOUTH = [\d_]+/, 'YOUTH = 0'],
];

/** Plain reads and writes count too. A Proxy would see them as well, at ten times the cost. */
function observed(script: string): string {
  assert.match(script, /\bwords = new Int32Array\(region\)/);
  const insertions: [at: number, text: string][] = [];
  for (const { 0: opening, 1: prefix, 2: view, index } of script.matchAll(/(\+\+|--)?\b(words|reals)\[/g)) {
    let end = index + opening.length;
    for (let depth = 1; depth > 0; end++) depth += script[end] === '[' ? 1 : script[end] === ']' ? -1 : 0;
    const isWrite = prefix !== undefined || /^(\+\+|--| [-+|&]{0,2}= )/.test(script.slice(end, end + 5));
    insertions.push([index + opening.length, 'observeIndex('], [end - 1, `, ${view === 'words' ? 4 : 8}, ${isWrite})`]);
  }
  insertions.sort(([a], [b]) => a - b).push([script.length, '']);
  return insertions.map(([at, text], i) => script.slice(insertions[i - 1]?.[0] ?? 0, at) + text).join('');
}

const compiledWorkloads: Plugin = {
  name: 'workloads',
  setup(bundler) {
    bundler.onResolve({ filter: /^heddle$/ }, () => ({ path: join(SOURCE, 'api.ts') }));
    bundler.onLoad({ filter: /workloads\.js$/ }, ({ path }) => ({
      contents: compile(readFileSync(path, 'utf8'), path).text,
    }));
  },
};

/** V8 must not decide when a record is freed. */
const NO_COLLECTION =
  'globalThis.FinalizationRegistry = class { register() {} }; globalThis.WeakRef = class { constructor(target) { this.deref = () => target; } };';

export async function simulate(run: Run): Promise<Figures[]> {
  const { processors } = run;
  const plugins = [standIns(HERE, ['atomics', 'clock']), compiledWorkloads];
  const script = observed(await bundle(join(HERE, 'thread.ts'), plugins, EDITS));
  const lines = REGION_BYTES / 64;
  const sizes = {
    due: 8 * processors,
    turns: 4 * processors,
    waits: 4 * processors,
    counts: 24,
    versions: 4 * lines,
    holders: 4 * lines,
  };
  const blocks = Object.entries(sizes).map(([name, bytes]) => [name, new SharedArrayBuffer(bytes)]);
  const machine: MachineStart = { ...run, ...Object.fromEntries(blocks) };
  new Float64Array(machine.due).fill(Number.POSITIVE_INFINITY, 1);
  const heddle = { memory: new SharedArrayBuffer(REGION_BYTES), settings: { threads: processors, loaderActive: true } };
  const workers = Array.from({ length: processors }, (_, thread) => {
    const workerData = { machine, heddle: { ...heddle, thread } };
    return new Worker(`'use strict'; ${NO_COLLECTION} ${script}`, { eval: true, execArgv: [], workerData });
  });
  try {
    return await new Promise((resolve, reject) => {
      // The first turn is given once all have loaded, because loading touches shared memory.
      let loading = processors;
      const onMessage = (figures?: Figures[]) => {
        if (figures) return resolve(figures);
        if (--loading > 0) return;
        Atomics.store(new Int32Array(machine.turns), 0, 1);
        Atomics.notify(new Int32Array(machine.turns), 0);
      };
      for (const worker of workers) worker.on('message', onMessage).on('error', reject);
    });
  } finally {
    await Promise.all(workers.map((worker) => worker.terminate()));
  }
}
