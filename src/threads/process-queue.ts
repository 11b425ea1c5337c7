// Where parcels of processes wait for a worker. The main thread, which runs none, must not find them in a ring.
import { reserve } from '../platform/region.ts';
import { GlobalQueue } from './global-queue.ts';
import { bootingCount, hungryCount, PROCESSES, wakeOneHungry } from './table.ts';
import { addThread, canAddThread } from './workers.ts';

export const processQueue = new GlobalQueue(reserve(GlobalQueue.WORDS));

export function offerProcesses(parcels: number[]): void {
  const length = processQueue.push(parcels);
  wakeOneHungry(PROCESSES);
  if (canAddThread(PROCESSES) && hungryCount(PROCESSES) + bootingCount() < length) addThread(PROCESSES);
}
