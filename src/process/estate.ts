// Settles what a worker has left behind. It runs on the main thread, before the worker's number is given to another.

import { Exited } from '../errors.ts';
import { closeRecords, type Estate, inheritRecord, objectOf, release } from '../heap/records.ts';
import { endIncarnation, incarnationOf } from '../platform/incarnation.ts';
import { writeWhole } from '../platform/output.ts';
import { writeOffCounts } from '../scheduler/headcount.ts';
import { failVisitorsOf, rerouteParcelsOf } from '../scheduler/migration.ts';
import { evictWaitersOf } from '../scheduler/shared-waiters.ts';
import { sweepInbox } from '../threads/inbox.ts';
import { workerHooks } from '../threads/workers.ts';
import { announceLosses } from './losses.ts';
import type { Pid } from './pid.ts';
import { endingFor } from './process.ts';
import { noteCrash } from './reports.ts';
import { closeRoster } from './roster.ts';

const counted = (count: number, one: string, many: string): string => `${count} ${count === 1 ? one : many}`;

function settleDeath(thread: number, incarnation: number, records: number[], cause: Error): void {
  const error = Object.assign(new Error(`Its thread has died: ${cause.message}`, { cause }), {
    code: 'HEDDLE_THREAD_DIED',
  });
  const estate: Estate = { thread, incarnation, error, processes: new Set(closeRoster(thread)) };
  const { tasks, processes } = writeOffCounts(thread);
  const toll = `${counted(processes, 'process', 'processes')} and ${counted(tasks - processes, 'task', 'tasks')}`;
  writeWhole(2, `heddle: a worker thread has died, with ${toll}: ${cause.message}\n`);
  noteCrash(undefined, error, thread);
  // Whoever hears of a process's end finds its locks free and its tables gone.
  evictWaitersOf(thread);
  for (const record of records) inheritRecord(record, estate);
  const pids = [...estate.processes].map((record) => objectOf(record) as Pid).filter((pid) => !pid.isDead);
  announceLosses(new Map(pids.map((pid) => [pid, endingFor(error)])));
  // After that, so that the tasks of a lost process count as killed, not as failed.
  failVisitorsOf(thread, error, new Exited(error));
  rerouteParcelsOf(thread);
}

workerHooks.settleEstate = (thread, cause) => {
  const incarnation = incarnationOf(thread);
  endIncarnation(thread);
  const records = closeRecords(thread);
  if (cause !== undefined) settleDeath(thread, incarnation, records, cause);
  sweepInbox(thread);
  records.forEach(release);
};
