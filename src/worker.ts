// The entry point of a worker thread.
import { getEnvironmentData, parentPort } from 'node:worker_threads';
import './runtime.ts';
import { startExplaining } from './diagnostics/explain.ts';
import { startPatrol } from './diagnostics/patrol.ts';
import { mapStackTraces } from './diagnostics/stack-traces.ts';
import { watchStalls } from './diagnostics/stalls.ts';
import { serveTools } from './diagnostics/tools.ts';
import { considerRetiring } from './guard/retirement.ts';
import { learnBuffers, listenForBuffers } from './heap/shared-buffers.ts';
import { intrinsics } from './link/intrinsics.ts';
import { loadTracing } from './loader/tracing.ts';
import { loadProbe } from './observer/link.ts';
import { redirectWorkerConsole } from './platform/output.ts';
import { words } from './platform/region.ts';
import { settings, THREAD } from './platform/settings.ts';
import { ownSystemId } from './platform/system-threads.ts';
import { processBehindCallback, touchOnWorker } from './process/first-touch.ts';
import { onWorkerDrained, startWorking } from './scheduler/idle.ts';
import { reportFailure } from './scheduler/outcome.ts';
import { culpritOf } from './scheduler/rejections.ts';
import { listenForSurveys } from './threads/answers.ts';
import { systemIdOf } from './threads/layout.ts';
import { exitProgram, greetMainThread } from './threads/workers.ts';

redirectWorkerConsole();
mapStackTraces();
serveTools();
if (settings.explain) startExplaining();
if (settings.trace !== 0) loadTracing().startRecording();
if (settings.observer) loadProbe().startProbe();
for (const event of ['unhandledRejection', 'uncaughtException'])
  process.on(event, (error) => reportFailure(error, culpritOf(error) ?? processBehindCallback() ?? null));
process.exit = exitProgram;
process.argv[1] = getEnvironmentData('heddle:script') as string;
intrinsics.touch = touchOnWorker;
process.on('beforeExit', () => {
  onWorkerDrained();
  considerRetiring();
});
watchStalls();
startPatrol();

words[systemIdOf(THREAD)] = ownSystemId();
listenForBuffers();
greetMainThread(0, THREAD);
parentPort?.once('message', (buffers) => {
  learnBuffers(buffers);
  startWorking();
  listenForSurveys();
});
