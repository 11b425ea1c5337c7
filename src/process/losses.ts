// A process is *lost* when the main thread announces its end for it.
//
// Its ties are in a heap that nobody can read. So every thread is told, and looks through the ties of its own processes,
// as an Erlang node does when another goes down. Each tie is heard of once, because hearing of it removes it.

import { consume, pack } from '../heap/pack.ts';
import { existingObjectOf, release, retain } from '../heap/records.ts';
import { adoptOrphans, killVisitorsOf } from '../scheduler/migration.ts';
import { defineMessage } from '../threads/inbox.ts';
import { presentThreads } from '../threads/table.ts';
import { endMembers, KILL } from './members.ts';
import { unregisterAll } from './names.ts';
import { type Pid, residentPids } from './pid.ts';
import { type Ending, refuse } from './process.ts';
import { refuseQuestionsTo } from './questions.ts';

export function announceLosses(endings: Map<Pid, Ending>): void {
  const lost = new Set(endings.keys());
  if (lost.size > 0) unregisterAll(lost);
  for (const [pid, ending] of endings) {
    for (const value of pid.bury(ending, true)) refuse(pid, ending.reason, undefined, value);
    pid.openRoom();
  }
  for (const thread of presentThreads()) tellOfLosses(thread, pack([...lost].map(({ address }) => retain(address))));
}

/** The letter holds the records. A thread that made objects for them would keep them until its next full collection. */
const tellOfLosses = defineMessage(
  (packed) => hearOfLosses(consume(packed) as number[]),
  (packed) => (consume(packed) as number[]).forEach(release),
);

function hearOfLosses(records: number[]): void {
  const lost = new Set(records.flatMap((record) => (existingObjectOf(record) as Pid | undefined) ?? []));
  for (const pid of lost) {
    // One that lives here after all finds that it is dead.
    pid.reach();
    endMembers(pid, KILL);
  }
  killVisitorsOf(lost);
  adoptOrphans();
  refuseQuestionsTo(lost);
  if (records.length > 0) for (const pid of residentPids()) pid.reach()?.noticeLosses();
  records.forEach(release);
}
