// The entry point of each simulated processor. The first plays the main thread.
import './machine.ts';
import '../../../src/runtime.ts';
import assert from 'node:assert/strict';
import { parentPort } from 'node:worker_threads';
import * as api from '../../../src/api.ts';
import { list } from '../../../src/heap/builtins.ts';
import { reseed } from '../../../src/platform/random.ts';
import { onWorkerDrained, startWorking } from '../../../src/scheduler/idle.ts';
import { appoint, TASKS } from '../../../src/threads/roles.ts';
import { addWorker } from '../../../src/threads/table.ts';
import { runEventLoop, setTimeout } from './clock.ts';
import { ACCESSES, awaitTurn, CONTENDED, counts, ME, rouse, SHARED_WRITES, spend, start, versions } from './machine.ts';
import type { Figures } from './simulate.ts';

const tick = (): number => spend(0.002);
// esbuild makes a namespace of getters, which the runtime's own listing passes over.
list('heddle', { ...api, tick });
reseed(Math.imul(ME + 1, 0x9e3779b1));

const pause = () => new Promise<void>((resolve) => setTimeout(resolve, 1));

async function measure(name: string): Promise<Figures> {
  const { run } = await import('./workloads.js');
  const { count, processors } = start;
  // Once before, so that each processor has loaded the code, and knows how long it runs.
  await run(name, 128 * Math.ceil(count / 512), tick);
  await pause();
  const [began, countsBefore, versionsBefore] = [spend(0), counts.slice(), versions.slice()];
  assert.equal(await run(name, count, tick), count);
  const each = (kind: number) => (counts[kind] - countsBefore[kind]) / count;
  const hottest = versions.reduce((most, version, line) => Math.max(most, version - versionsBefore[line]), 0);
  return {
    name,
    processors,
    accesses: each(ACCESSES),
    sharedWrites: each(SHARED_WRITES),
    contended: each(CONTENDED),
    hottestLine: hottest / count,
    speedUp: (count * 0.02) / (spend(0) - began),
  };
}

async function runMainThread(): Promise<void> {
  for (let worker = 1; worker < start.processors; worker++) {
    appoint(worker, TASKS);
    addWorker(worker);
    rouse(worker);
  }
  await pause();
  const figures = [];
  for (const name of start.workloads) figures.push(await measure(name));
  parentPort?.postMessage(figures);
}

parentPort?.postMessage(undefined);
awaitTurn();
if (ME === 0) void runMainThread();
else startWorking();
void runEventLoop(ME === 0 ? undefined : onWorkerDrained);
