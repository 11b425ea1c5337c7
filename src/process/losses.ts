// A process is *lost* when the main thread announces its end for it.
//
// Its ties are in a heap that nobody can read. So every thread is told, and looks through the ties of its own processes,
// as an Erlang node does when another goes down. Each tie is heard of once, because hearing of it removes it.
import { consume, discard, pack } from '../heap/pack.ts';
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
  for (const thread of presentThreads()) tellOfLosses(thread, pack([...lost]));
}

const tellOfLosses = defineMessage((packed) => {
  const pids = consume(packed) as Pid[];
  const lost = new Set(pids);
  for (const pid of pids) {
    // One that lives here after all finds that it is dead.
    pid.reach();
    endMembers(pid, KILL);
  }
  killVisitorsOf(lost);
  adoptOrphans();
  refuseQuestionsTo(lost);
  if (lost.size > 0) for (const pid of residentPids()) pid.reach()?.noticeLosses();
}, discard);
