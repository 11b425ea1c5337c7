// Where parcels of processes wait for a worker. The main thread, which runs none, must not find them in a ring.
import { reserve } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { GlobalQueue } from './global-queue.ts';
import { bootingCount, hasIdleProcessor, hungryCount, PROCESSES, wakeOneHungry, workingCount } from './table.ts';
import { addThread, canAddThread } from './workers.ts';

export const processQueue = new GlobalQueue(reserve(GlobalQueue.WORDS));

export function offerProcesses(parcels: number[]): void {
  const length = processQueue.push(parcels);
  // The main thread wakes one when it has no more to do.
  if (THREAD !== 0 || workingCount() <= 0 || hasIdleProcessor(1)) wakeOneHungry(PROCESSES);
  if (canAddThread(PROCESSES) && hungryCount(PROCESSES) + bootingCount() < length) addThread(PROCESSES);
}
