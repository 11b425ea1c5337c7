// Starts worker threads, when there is work for them. Only the main thread does, so that all are its children.
import { SHARE_ENV, Worker } from 'node:worker_threads';
import { listenForBuffers, liveBuffers, PROGRAM } from '../heap/shared-buffers.ts';
import { processorCount } from '../platform/cpus.ts';
import { isMainOutputFlushed, shareMainOutput } from '../platform/output.ts';
import { region } from '../platform/region.ts';
import { settings, THREAD, type WorkerStart } from '../platform/settings.ts';
import { defineMessage } from './inbox.ts';
import { addWorker, threadCount } from './table.ts';

/** Allocating code runs up to four times faster than with V8's 48 MB. The pages are committed only when used. */
const YOUNG_GENERATION_MB = 96;

const workers: Worker[] = [];

export const canAddThread = (): boolean => threadCount() < processorCount();

export function addThread(): void {
  if (THREAD !== 0) return askForThread(0);
  if (!canAddThread()) return;
  if (threadCount() === 1) {
    if (!isMainOutputFlushed()) return;
    shareMainOutput();
    listenForBuffers();
  }
  const heddle: WorkerStart = {
    thread: addWorker(),
    memory: region,
    settings,
    program: PROGRAM,
  };
  // The program's `--import` and NODE_OPTIONS preloads belong to the main thread: nothing runs twice.
  const { NODE_OPTIONS, ...env } = process.env;
  const worker = new Worker(new URL('./worker.js', import.meta.url), {
    workerData: { heddle },
    execArgv: [],
    env: NODE_OPTIONS ? env : SHARE_ENV,
    resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB },
  });
  worker.on('error', (error) => {
    throw error;
  });
  worker.unref();
  workers[heddle.thread] = worker;
}

const askForThread = defineMessage(addThread);

/** A new worker sends this once it hears broadcasts. The reply tells it what was broadcast before. */
export const greetMainThread = defineMessage((thread) => workers[thread].postMessage(liveBuffers()));
