// Stops the processes that have names in the cluster when this node's lease ends, after which others may take the names.
// Each thread watches its own, by a timer, which the scheduler fires before it runs a task. The main thread may be stuck.
import { now } from '../platform/clock.ts';
import { reals } from '../platform/region.ts';
import type { Pid } from '../process/pid.ts';
import { fenceHooks } from '../process/process.ts';
import { Alarm } from '../scheduler/timers.ts';
import { LEASE_END, leaseTerm } from './lease.ts';

/** In milliseconds. */
const LONGEST_WAIT = 500;

const watched = new Set<Pid>();
let alarm: Alarm | undefined;

function look(): void {
  // First: a lease that is renewed meanwhile only brings the next look early.
  const end = reals[LEASE_END >> 1];
  alarm?.cancel();
  for (const pid of watched) if (pid.process?.ties.term === undefined || pid.process.isFenced()) watched.delete(pid);
  // It keeps the program alive, which must not be for long once the node has left.
  alarm = watched.size === 0 ? undefined : new Alarm(Math.min(end, now() + LONGEST_WAIT), look);
}

fenceHooks.isOver = (term) => leaseTerm() !== term;
fenceHooks.watch = (pid) => {
  watched.add(pid);
  // Not from here: the process may be in the middle of arriving.
  if (alarm === undefined || fenceHooks.isOver(pid.process?.ties.term as number)) {
    alarm?.cancel();
    alarm = new Alarm(0, look);
  }
};
