// Starts worker threads, when there is work for them, and sees to those that end. Only the main thread does, so that
// all are its children.

import { totalmem } from 'node:os';
import { SHARE_ENV, Worker, type WorkerOptions } from 'node:worker_threads';
import { listenForBuffers, liveBuffers, PROGRAM } from '../heap/shared-buffers.ts';
import { wait } from '../platform/atomics.ts';
import { setImmediate, setTimeout } from '../platform/clock.ts';
import { processorCount } from '../platform/cpus.ts';
import { hasEnded, incarnationOf, SELF, threadOf } from '../platform/incarnation.ts';
import { interrupt, outsideInterrupt } from '../platform/interrupt.ts';
import { isMainOutputFlushed, shareMainOutput } from '../platform/output.ts';
import { permissionFlags } from '../platform/permissions.ts';
import { region, reserve } from '../platform/region.ts';
import { MAX_THREADS, settings, THREAD, type WorkerStart } from '../platform/settings.ts';
import { lockHooks } from '../platform/word-lock.ts';
import { defineMessage } from './inbox.ts';
import { workerName } from './layout.ts';
import {
  appoint,
  appointSpare,
  changeRole,
  type Lane,
  type Post,
  PRIVATE,
  SERVING,
  SPARE,
  TASKS,
  vacancyIn,
} from './roles.ts';
import { addWorker, isBooting, isPresent, presentThreads, removeWorker, threadCount } from './table.ts';

/** Allocating code runs up to four times faster than with V8's 48 MB. The pages are committed only when used. */
const YOUNG_GENERATION_MB = 96;
/** Beyond twice the processors: room for the `dirty-io` pool, and for threads that are stuck or host a process. */
const EXTRA_THREADS = 64;
// In milliseconds: how long a worker that is to be terminated gets to leave at a clean point.
const LEAVING_TIME = 50;
/** For one that is not known to be stuck. It may only lack a core, in the middle of the runtime's code. */
const PATIENT_LEAVING_TIME = 1000;

const workers: (Worker | undefined)[] = [];
const online = new WeakSet<Worker>();

/** Set by the layers above. They run on the main thread. */
export const workerHooks = {
  beforeFirst(): void {},
  onStarted(_thread: number): void {},
  /** The worker has ended, and its number is given to another only after this. With no `cause`, it has retired. */
  settleEstate(_thread: number, _cause: Error | undefined): void {},
  afterExit(): void {},
};

/** With room left for `others`. */
export function hasRoomForThread(others = 0): boolean {
  const most = Math.min(2 * processorCount() + EXTRA_THREADS, MAX_THREADS) - others;
  return threadCount() < most || presentThreads().length < most;
}

export const canAddThread = (lane: Post): boolean => vacancyIn(lane) !== 0;

/** Fills a vacancy of the lane. With no lane, starts a spare. */
export function addThread(lane?: Lane): void {
  if (lane !== undefined && appointSpare(lane)) return;
  if (THREAD !== 0) askForThread(0, lane);
  else outsideInterrupt(() => startThread(lane));
}

export function startThread(lane: Post | undefined): void {
  if ((lane !== undefined && !canAddThread(lane)) || !hasRoomForThread()) return;
  if (threadCount() === 1) {
    if (!isMainOutputFlushed()) return void (lane !== TASKS && setTimeout(startThread, 1, lane));
    workerHooks.beforeFirst();
    shareMainOutput();
    listenForBuffers();
  }
  let thread = 1;
  while (workers[thread] !== undefined) thread++;
  if (thread >= MAX_THREADS || (lane !== undefined && !appoint(thread, lane))) return;
  addWorker(thread);
  // Heddle stops a process long before V8 would, which may take all of Node with it.
  const oldGeneration = lane === PRIVATE ? { maxOldGenerationSizeMb: totalmem() / 2 ** 20 } : {};
  const resourceLimits = lane === SERVING ? {} : { maxYoungGenerationSizeMb: YOUNG_GENERATION_MB, ...oldGeneration };
  watchWorker(thread, startWorker('./worker.js', thread, { name: workerName(PROGRAM, thread), resourceLimits }));
}

/** The program's `--import` and NODE_OPTIONS preloads belong to the main thread: nothing runs twice. */
export function startWorker(file: string, thread: number, options: WorkerOptions): Worker {
  const heddle: WorkerStart = { thread, memory: region, settings, program: PROGRAM };
  const { NODE_OPTIONS } = process.env;
  // Node reads it in the constructor. A copy of the environment without it would miss later changes.
  const preloads = /(^|\s)"?(-r|--require|--import|--(experimental[-_])?loader)\b/.test(NODE_OPTIONS ?? '');
  if (preloads) delete process.env.NODE_OPTIONS;
  try {
    const common = { workerData: { heddle }, argv: process.argv.slice(2), execArgv: permissionFlags() };
    const worker = new Worker(new URL(file, import.meta.url), { ...common, env: SHARE_ENV, ...options });
    worker.unref();
    return worker;
  } finally {
    if (preloads) process.env.NODE_OPTIONS = NODE_OPTIONS;
  }
}

function watchWorker(thread: number, worker: Worker): void {
  workers[thread] = worker;
  let failure: Error | undefined;
  worker.once('online', () => online.add(worker));
  worker.on('error', (error) => {
    // Its replacement would fail in the same way.
    if (isBooting(thread)) throw error;
    failure = error;
  });
  worker.on('exit', (code) => {
    const hasRetired = !isPresent(thread);
    removeWorker(thread);
    changeRole(thread, SPARE);
    workerHooks.settleEstate(thread, hasRetired ? undefined : (failure ?? new Error(`It exited with code ${code}`)));
    workers[thread] = undefined;
    workerHooks.afterExit();
  });
  worker.terminate = () => (workers[thread] === worker ? dismiss(thread, PATIENT_LEAVING_TIME) : stopAtOnce(worker));
}

/** Node stops a worker at any instruction, perhaps in the middle of a change to shared memory. */
const stopAtOnce = (worker: Worker): Promise<number> => Worker.prototype.terminate.call(worker);

/** For each worker that has been asked to leave, its exit code. */
const exits = new WeakMap<Worker, Promise<number>>();

function dismiss(thread: number, ms: number): Promise<number> {
  const worker = workers[thread] as Worker;
  const exit = exits.get(worker) ?? new Promise<number>((resolve) => worker.once('exit', resolve));
  exits.set(worker, exit);
  askToLeave(thread);
  const timer = setTimeout(stopAtOnce, ms, worker);
  return exit.finally(() => timer.close());
}

// Undocumented: Node has no figures for the event loop of a worker that has stopped.
lockHooks.hasStopped = (thread) => {
  const worker = workers[thread];
  if (worker === undefined || !online.has(worker) || isBooting(thread)) return false;
  const { idle, active } = worker.performance.eventLoopUtilization();
  return idle < 0 || (idle === 0 && active === 0);
};

const askForThread = defineMessage((lane) => addThread((lane || undefined) as Lane | undefined));

/** Ends this worker. */
export const exitThread: (code: number) => never = process.exit.bind(process);
let isLeaving = false;
const askToLeave = defineMessage(() => {
  if (isLeaving) return;
  isLeaving = true;
  setImmediate(exitThread, 1);
  if (interrupt.isActive) askToTerminate(0, SELF);
});
const askToTerminate = defineMessage((worker) => {
  if (!hasEnded(worker) && workers[threadOf(worker)]) void dismiss(threadOf(worker), LEAVING_TIME);
});
/** For a worker that is stuck or full. It is posted to `main`, which is 0. */
export const terminateThread = (main: number, thread: number): void => askToTerminate(main, incarnationOf(thread));

const askToExit = defineMessage((hasCode, code) => process.exit(hasCode ? code : undefined));
const NEVER_CHANGED = reserve(1);

/** Stands in for a worker's `process.exit`, which would end only the worker. */
export function exitProgram(code?: number | string | null): never {
  askToExit(0, code === undefined || code === null ? 0 : 1, Number(code));
  for (;;) wait(NEVER_CHANGED, 0);
}

/** A new worker sends this once it hears broadcasts. The reply tells it what was broadcast before. */
export const greetMainThread = defineMessage((thread) => {
  workers[thread]?.postMessage(liveBuffers());
  outsideInterrupt(() => workerHooks.onStarted(thread));
});
