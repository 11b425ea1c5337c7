// Brings a stuck thread's work out to other threads. It runs on that thread, on top of the stuck code.
//
// The thread's timers and letters are seen to as usual. Each task that they wake then leaves, if it can. So a parked task
// leaves only when it has something to do, and a million of them cost nothing.
import { now } from '../platform/clock.ts';
import { reals } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { allTasks } from '../scheduler/census.ts';
import type { Deque } from '../scheduler/deque.ts';
import { leaveIdle, wakeUp } from '../scheduler/idle.ts';
import { mayMove } from '../scheduler/migration.ts';
import { sendAway, staysWithTenant } from '../scheduler/placement.ts';
import { pollEvents, runNow } from '../scheduler/processor.ts';
import { contenders } from '../scheduler/run-queues.ts';
import { state } from '../scheduler/state.ts';
import { BODY, KILLED, type Task } from '../scheduler/task.ts';
import { nextDeadline } from '../scheduler/timers.ts';
import { offerTo, staffLanes } from '../threads/lanes.ts';
import { deadlineOf } from '../threads/layout.ts';
import { handOff, TASKS } from '../threads/roles.ts';
import { ownRing } from '../threads/stealing.ts';
import { reportHandOff } from '../threads/watch.ts';

/** In milliseconds. The stuck code may be about to end, and must not wait long for a rescue that it does not need. */
const TURN = 2;
/** More parked processes than this are left to leave as they wake. */
const MAX_ROUSED = 1000;

/** Gives this worker's processor to another thread. It takes it back at its next beat. */
export function giveUpProcessor(): void {
  if (handOff(THREAD)) announceVacancy();
}

export function announceVacancy(): void {
  staffLanes();
  reportHandOff(0);
}

/** Returns whether there is more to do. */
export function rescue(): boolean {
  const { current, mustYield } = state;
  state.current = null;
  leaveIdle();
  // The thread now counts as running, so nobody else would wake it.
  wakeUp();
  const end = now() + TURN;
  pollEvents(now());
  // Only an idle thread would steal them.
  if (!ownRing.isEmpty) offerTo(TASKS, ownRing.takeHalf());
  let isDone = ownRing.isEmpty;
  for (const queues of [...contenders]) {
    queues.demoteNext();
    for (const queue of [queues.woken, queues.arrived, queues.fresh, queues.preempted])
      isDone = sift(queue, end) && isDone;
  }
  reals[deadlineOf(THREAD)] = nextDeadline();
  Object.assign(state, { current, mustYield });
  return !isDone;
}

/** Those that stay keep their order. False if the time ran out while tasks were leaving. */
function sift(queue: Deque<Task>, end: number): boolean {
  const staying: Task[] = [];
  let hasProgressed = false;
  while (queue.length > 0 && (now() < end || (!hasProgressed && staying.length < MAX_ROUSED))) {
    const task = queue.shift() as Task;
    if (task.flags & KILLED) runNow(task);
    else if (staysWithTenant(task) || !sendAway(task)) {
      staying.push(task);
      continue;
    }
    hasProgressed = true;
  }
  const isDone = queue.length === 0 || !hasProgressed;
  while (staying.length > 0) queue.unshift(staying.pop() as Task);
  return isDone;
}

/** For a thread that may not be able to see their messages come: wakes the processes that wait for one, to leave. */
export function rouseReceivers(): void {
  const tasks = allTasks();
  if (tasks.length > MAX_ROUSED) return;
  for (const task of tasks)
    if (task.flags & BODY && mayMove(task) && !staysWithTenant(task)) task.wait?.postpone?.(task);
}
