// How a worker takes processes from its lane's queue.
import { now } from '../platform/clock.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { offerTo, processQueue, queueOf } from '../threads/lanes.ts';
import { loadOf } from '../threads/layout.ts';
import {
  BOOTING,
  DIRTY_CPU,
  DIRTY_IO,
  HUNGRY,
  hasIdleProcessor,
  type Lane,
  ownRole,
  PRIVATE,
  PROCESSES,
  takerCount,
  takes,
  tally,
  wakeOneHungry,
} from '../threads/roles.ts';
import { someThreads } from '../threads/table.ts';
import { openParcels } from './migration.ts';

/** In milliseconds. */
const QUICK_BATCH = 0.3;
const MAX_BATCH = 64;
/** For so many periods a busy worker leaves a process to one with less to do. */
const MAX_PASSES = 4;
/** A dirty thread runs one process at a time, unless that is compiled code, and has run for this many periods. */
const MAX_DIRTY_PASSES = 2000;

/** A process may be stuck in a package for long, so a worker takes more at once only while the last ones were quick. */
const batch = { size: 1, takenAt: 0, passes: 0 };

const ownLane = (): Lane | 0 => (ownRole() & (PROCESSES | DIRTY_CPU | DIRTY_IO | PRIVATE)) as Lane | 0;

export const hasProcessesToTake = (): boolean => ownLane() !== 0 && !queueOf(ownLane() as Lane).isEmpty;

export function takeProcesses(): void {
  const lane = ownLane();
  if (lane === 0 || queueOf(lane).isEmpty) return;
  const queue = queueOf(lane);
  const time = now();
  const isQuick = lane === PROCESSES && time - batch.takenAt < QUICK_BATCH;
  batch.size = isQuick ? Math.min(2 * batch.size, MAX_BATCH) : 1;
  batch.takenAt = time;
  batch.passes = 0;
  openParcels(queue.take(Math.max(takerCount(lane), 1), batch.size));
  if (!queue.isEmpty && (batch.size === 1 || hasIdleProcessor(1))) offerTo(lane, []);
}

/** For a busy thread. It may have been the one that was woken for a process, and found other work first. */
export function seeToProcesses(): void {
  if (takes(THREAD, DIRTY_CPU | DIRTY_IO) && hasProcessesToTake() && ++batch.passes > MAX_DIRTY_PASSES) takeProcesses();
  if (processQueue.isEmpty) return;
  if (tally(HUNGRY, PROCESSES) > 0) return wakeOneHungry(PROCESSES);
  const isUpToIt = takes(THREAD, PROCESSES) && tally(BOOTING, PROCESSES) === 0;
  if (isUpToIt && (isLightest() || ++batch.passes > MAX_PASSES)) takeProcesses();
}

function isLightest(): boolean {
  const own = words[loadOf(THREAD)];
  return someThreads().every((thread) => !takes(thread, PROCESSES) || words[loadOf(thread)] >= own);
}
