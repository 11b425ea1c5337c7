// Prepares the main thread to run compiled modules.
import '../runtime.ts';
import { isMainThread } from 'node:worker_threads';
import { watchEnding } from '../diagnostics/ending.ts';
import { startExplaining } from '../diagnostics/explain.ts';
import { patrolFromFirstWait, startPatrol } from '../diagnostics/patrol.ts';
import { followSourceMaps } from '../diagnostics/places.ts';
import { dumpOnQuit } from '../diagnostics/quit.ts';
import { mapStackTraces } from '../diagnostics/stack-traces.ts';
import { watchStalls } from '../diagnostics/stalls.ts';
import { noticeInspector, serveTools } from '../diagnostics/tools.ts';
import { loadProbe } from '../observer/link.ts';
import { blockMainOutput, writeWhole } from '../platform/output.ts';
import { parseThreads, settings } from '../platform/settings.ts';
import { deliverLastEvents } from '../process/events.ts';
import { handleSignals } from '../process/shutdown.ts';
import { spawnHooks } from '../scheduler/spawn.ts';
import { loadTracing } from './tracing.ts';

export { processorCount } from '../platform/cpus.ts';

/** Node's code for a bad argument. 2 means a deadlock. */
const BAD_ARGUMENT_EXIT_CODE = 9;

export function refuse(message: string): never {
  writeWhole(2, `heddle: ${message}\n`);
  process.exit(BAD_ARGUMENT_EXIT_CODE);
}

export function setThreads(text: string, source: string): void {
  try {
    settings.threads = parseThreads(text, source);
  } catch (error) {
    refuse((error as Error).message);
  }
}

export function explain(): void {
  if (settings.explain) return;
  settings.explain = true;
  blockMainOutput();
  startExplaining();
}

const PROCESS_ID = '%p';

export function trace(pattern: string): void {
  const path = pattern.replaceAll(PROCESS_ID, String(process.pid));
  // Other processes must not write the same file.
  if (path === pattern) delete process.env.HEDDLE_TRACE;
  else process.env.HEDDLE_TRACE = pattern;
  try {
    loadTracing().startTrace(path);
  } catch (error) {
    refuse(`Cannot write the trace to "${path}": ${(error as Error).message}`);
  }
}

export async function observe(): Promise<void> {
  if (!isMainThread) return;
  const port = process.env.HEDDLE_OBSERVE_PORT || '0';
  // A child process would find the port taken.
  delete process.env.HEDDLE_OBSERVE_PORT;
  if (!/^\d+$/.test(port) || Number(port) > 65_535)
    refuse(`--observe-port or HEDDLE_OBSERVE_PORT must be a whole number from 0 to 65535, not "${port}"`);
  const opening = await loadProbe().startObserver(Number(port));
  if ('error' in opening) refuse(`The observer cannot start: ${opening.error}`);
  writeWhole(2, `heddle: observer at ${opening.address}\n`);
}

export function readThreads(): void {
  if (process.env.HEDDLE_THREADS) setThreads(process.env.HEDDLE_THREADS, 'HEDDLE_THREADS');
}

export function startLoader(): void {
  readThreads();
  settings.loaderActive = true;
  mapStackTraces();
  serveTools();
  if (process.sourceMapsEnabled) followSourceMaps();
  watchStalls();
  watchEnding();
  patrolFromFirstWait();
  // Until its first task, a program's output and signals are as under plain Node.
  spawnHooks.onFirstUse = () => {
    spawnHooks.onFirstUse = undefined;
    blockMainOutput();
    handleSignals();
    dumpOnQuit();
    startPatrol();
    process.on('exit', deliverLastEvents);
    noticeInspector();
  };
  if (process.env.HEDDLE_EXPLAIN === '1') explain();
  if (process.env.HEDDLE_TRACE && isMainThread) trace(process.env.HEDDLE_TRACE);
}
