// The model checker. It bundles the real runtime with stand-ins for atomics and the clock, and runs a scenario on three
// worker threads in lockstep, under many seeded schedules. It samples sequentially consistent interleavings.
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { bundle, type Edit, standIns } from './bundle.ts';

const MODEL = import.meta.dirname;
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

export type { Edit };

const ALWAYS: Edit[] = [
  ['threads/stealing.ts', /RING_SLOTS = \d+/, 'RING_SLOTS = 4'],
  // A form's block is never freed, and would count as a leak.
  ['heap/forms.ts', /MAX_FORMS = \d+/, 'MAX_FORMS = 0'],
];

/** Throws the first violation, with the seed that replays it. */
export async function check(run: Run, edits: Edit[] = []): Promise<Figures> {
  const script = await bundle(
    join(MODEL, 'thread.ts'),
    [standIns(MODEL, ['atomics', 'clock', 'allocator'])],
    [...ALWAYS, ...edits],
  );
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
