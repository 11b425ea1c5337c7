// How this program was asked to run. The main thread decides, and each worker gets a copy.
import { workerData } from 'node:worker_threads';

export const MAX_THREADS = 256;

export interface Settings {
  /** 0 until it is first needed: the default takes some file reads. */
  threads: number;
  explain: boolean;
  /** With `--observe`, the address of the observer's block of shared memory. */
  observer: number;
  /** Suspend, serialise and resume at every point. For testing the compiler and the codec. */
  stress: boolean;
  /** Where the trace's shared memory is, or 0 if there is no trace. */
  trace: number;
  loaderActive: boolean;
  /** Processes start on the thread that spawns them, and no worker ever does: see `guard/one-thread.ts`. */
  oneThread: boolean;
}

export interface WorkerStart {
  thread: number;
  memory: SharedArrayBuffer;
  settings: Settings;
  /** Names the program's broadcast channel. */
  program: string;
}

/** Set on Heddle's own workers. */
export const workerStart: WorkerStart | undefined = workerData?.heddle;
/** The main thread is 0. */
export const THREAD: number = workerStart?.thread ?? 0;

export const settings: Settings = workerStart?.settings ?? {
  threads: 0,
  explain: false,
  observer: 0,
  stress: process.env.HEDDLE_STRESS === '1',
  trace: 0,
  loaderActive: false,
  oneThread: false,
};

export function parseThreads(text: string, source: string): number {
  const count = /^\d+$/.test(text) ? Number(text) : 0;
  if (count >= 1 && count < MAX_THREADS) return count;
  throw new RangeError(`${source} must be a whole number from 1 to ${MAX_THREADS - 1}, not "${text}"`);
}
