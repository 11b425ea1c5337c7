// The entry point of each of the model's threads. Thread 0 plays the main thread, and runs one schedule after another.
import './collector.ts';
import '../../src/runtime.ts';
import assert from 'node:assert/strict';
import { parentPort } from 'node:worker_threads';
import * as api from '../../src/api.ts';
import { list } from '../../src/heap/builtins.ts';
import { consume, packMessage } from '../../src/heap/pack.ts';
import { onWorkerDrained, startWorking } from '../../src/scheduler/idle.ts';
import { defineMessage } from '../../src/threads/inbox.ts';
import { appoint, BOOTING, TASKS, tally } from '../../src/threads/roles.ts';
import { addWorker } from '../../src/threads/table.ts';
import { blocksInUse } from './allocator.ts';
import type { Figures } from './check.ts';
import { runEventLoop } from './clock.ts';
import { collectEverything } from './collector.ts';
import { awaitTurn, beginSchedule, ME, progress, start, THREADS, unblock } from './lockstep.ts';
import * as processScenarios from './process-scenarios.ts';
import * as queueScenarios from './queue-scenarios.ts';
import { ascending, forgetNotes, note, noted, type Scenario } from './scenario.ts';
import * as syncScenarios from './sync-scenarios.ts';

// esbuild makes a namespace of getters, which the runtime's own listing passes over.
list('heddle', { ...api });

const SCHEDULES_PER_COLLECTION = 10;
const scenarios: Record<string, Scenario> = { ...queueScenarios, ...syncScenarios, ...processScenarios };
const scenario = scenarios[start.scenario];

const play = defineMessage(async (shared) => {
  await scenario.play(consume(shared), ME);
  note('played', ME);
});
const collect = defineMessage(collectEverything);

async function runSchedule(): Promise<void> {
  forgetNotes();
  const shared = scenario.prepare();
  for (const thread of THREADS) play(thread, packMessage(shared, 'share this'));
  await runEventLoop();
  const played = ascending(noted('played'));
  assert.deepEqual(played, THREADS, `Missed wake-up or early exit: only threads [${played}] have finished`);
  scenario.check(shared);
}

async function checkForLeaks(): Promise<void> {
  for (const thread of THREADS) collect(thread);
  await runEventLoop();
  assert.equal(blocksInUse(), 0, `${blocksInUse()} blocks of shared memory have leaked`);
}

async function runMainThread(): Promise<void> {
  beginSchedule();
  const workers = THREADS.slice(1);
  for (const worker of workers) {
    appoint(worker, TASKS);
    addWorker(worker);
  }
  workers.forEach(unblock);
  // A real worker gets no letter before it has started, so neither do these.
  while (tally(BOOTING, TASKS) > 0);
  const traces = new Set<number>();
  for (let count = 1; count <= start.schedules; count++) {
    new Int32Array(start.current)[0] = count;
    beginSchedule();
    await runSchedule();
    traces.add(progress().trace);
    if (count % SCHEDULES_PER_COLLECTION === 0) await checkForLeaks();
  }
  parentPort?.postMessage({ ...progress(), distinct: traces.size } satisfies Figures);
}

async function runWorker(): Promise<void> {
  awaitTurn();
  startWorking();
  for (;;) {
    await runEventLoop();
    onWorkerDrained();
  }
}

void (ME === 0 ? runMainThread() : runWorker());
