// Where parcels wait for any thread of their lane. The main thread, which runs no processes, must not find one in a ring.
import { reserve } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { GlobalQueue } from './global-queue.ts';
import {
  BOOTING,
  HUNGRY,
  hasIdleProcessor,
  LANES,
  type Lane,
  PROCESSES,
  TASKS,
  tally,
  wakeOneHungry,
  workingCount,
} from './roles.ts';
import { addThread, canAddThread } from './workers.ts';

const queues: GlobalQueue[] = [];
for (const lane of LANES) queues[lane] = new GlobalQueue(reserve(GlobalQueue.WORDS));

export const queueOf = (lane: Lane): GlobalQueue => queues[lane];
export const processQueue = queueOf(PROCESSES);

/** What has been rescued goes first: each process that has yet to start may be the next to get stuck. */
export function offerTo(lane: Lane, parcels: number[], isRescued = false): void {
  const length = queues[lane].push(parcels, isRescued);
  // The main thread wakes one when it has no more to do.
  const mayWait = THREAD === 0 && lane === PROCESSES && workingCount() > 0 && !hasIdleProcessor(1);
  if (!mayWait) wakeOneHungry(lane);
  if (tally(HUNGRY, lane) + tally(BOOTING, lane) < length && canAddThread(lane)) addThread(lane);
}

/** A thread has ended or given up its role, perhaps the one that was counted on for what waits. */
export function staffLanes(): void {
  for (const lane of LANES) if (!queues[lane].isEmpty) offerTo(lane, []);
  wakeOneHungry(TASKS);
}

/** Whether a parcel waits for a worker, which may not have started yet. */
export const isAnyWaiting = (): boolean => LANES.some((lane) => !queues[lane].isEmpty);
