// Starts worker threads, when there is work for them. Only the main thread does, so that all are its children.
import { SHARE_ENV, Worker } from 'node:worker_threads';
import { listenForBuffers, liveBuffers, PROGRAM } from '../heap/shared-buffers.ts';
import { wait } from '../platform/atomics.ts';
import { setTimeout } from '../platform/clock.ts';
import { processorCount } from '../platform/cpus.ts';
import { isMainOutputFlushed, shareMainOutput } from '../platform/output.ts';
import { region, reserve } from '../platform/region.ts';
import { settings, THREAD, type WorkerStart } from '../platform/settings.ts';
import { defineMessage } from './inbox.ts';
import { addWorker, type Lane, PROCESSES, threadCount } from './table.ts';

/** Allocating code runs up to four times faster than with V8's 48 MB. The pages are committed only when used. */
const YOUNG_GENERATION_MB = 96;

const workers: Worker[] = [];

/** Set by the layers above. */
export const workerHooks = { beforeFirst(): void {} };

export const canAddThread = (lane: Lane): boolean => threadCount() < processorCount() + (lane === PROCESSES ? 1 : 0);

export function addThread(lane: Lane): void {
  if (THREAD !== 0) return askForThread(0, lane);
  if (!canAddThread(lane)) return;
  if (threadCount() === 1) {
    if (!isMainOutputFlushed()) return void (lane === PROCESSES && setTimeout(addThread, 1, lane));
    workerHooks.beforeFirst();
    shareMainOutput();
    listenForBuffers();
  }
  const heddle: WorkerStart = {
    thread: addWorker(),
    memory: region,
    settings,
    program: PROGRAM,
  };
  const worker = startWorker(heddle);
  worker.on('error', (error) => {
    throw error;
  });
  worker.unref();
  workers[heddle.thread] = worker;
}

/** The program's `--import` and NODE_OPTIONS preloads belong to the main thread: nothing runs twice. */
function startWorker(heddle: WorkerStart): Worker {
  const { NODE_OPTIONS } = process.env;
  // Node reads it in the constructor. A copy of the environment without it would miss later changes.
  const preloads = /(^|\s)"?(-r|--require|--import|--(experimental[-_])?loader)\b/.test(NODE_OPTIONS ?? '');
  if (preloads) delete process.env.NODE_OPTIONS;
  try {
    return new Worker(new URL('./worker.js', import.meta.url), {
      workerData: { heddle },
      argv: process.argv.slice(2),
      execArgv: [],
      env: SHARE_ENV,
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
    });
  } finally {
    if (preloads) process.env.NODE_OPTIONS = NODE_OPTIONS;
  }
}

const askForThread = defineMessage((lane) => addThread(lane as Lane));

const askToExit = defineMessage((hasCode, code) => process.exit(hasCode ? code : undefined));
const NEVER_CHANGED = reserve(1);

/** Stands in for a worker's `process.exit`, which would end only the worker. */
export function exitProgram(code?: number | string | null): never {
  askToExit(0, code === undefined || code === null ? 0 : 1, Number(code));
  for (;;) wait(NEVER_CHANGED, 0);
}

/** A new worker sends this once it hears broadcasts. The reply tells it what was broadcast before. */
export const greetMainThread = defineMessage((thread) => workers[thread].postMessage(liveBuffers()));
