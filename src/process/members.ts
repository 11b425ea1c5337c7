// Keeps track of a process's tasks, so that its end reaches them all.
//
// Each thread lists the tasks that began on it. One that has moved is reached through its handle, which stays.
// A thread other than the process's own tells it when its list fills and when it empties.
import type { ExitReason } from '../errors.ts';
import { consume, discard, pack, packOrExcuse } from '../heap/pack.ts';
import { THREAD } from '../platform/settings.ts';
import { cancelForAnyReason } from '../scheduler/cancel.ts';
import { killTask } from '../scheduler/kill.ts';
import { state } from '../scheduler/state.ts';
import { BODY, CANCELLED, FIBER, MEMBER, SHIELDED, SPARED, type Task } from '../scheduler/task.ts';
import { defineMessage } from '../threads/inbox.ts';
import type { Pid } from './pid.ts';

/** What becomes of a process's tasks: they are cancelled for the reason, or killed. */
export type Fate = ExitReason | typeof KILL;
export const KILL = 'kill';

/** Clean-up runs to its end, and so must the tasks and scopes that it waits for. */
function isCleaningUp(): boolean {
  const flags = state.current?.flags ?? 0;
  return (flags & (flags & CANCELLED ? SHIELDED : SPARED)) !== 0;
}

/** The processes whose clean-up has started tasks on this thread. */
const sparing = new WeakSet<Pid>();
/** The handles of the processes that clean-up has isolated. SPARED on one of those would be that process's own. */
const sparedHandles = new WeakSet<Task>();

const isSpared = (task: Task): boolean => (task.flags & BODY ? sparedHandles.has(task) : (task.flags & SPARED) !== 0);

export function adoptMember(pid: Pid, task: Task): void {
  // The handle of a process that it has isolated has that one's context.
  if ((task.flags & BODY) === 0) task.flags |= isCleaningUp() ? MEMBER | SPARED : MEMBER;
  else if (isCleaningUp() || (state.current?.flags ?? 0) & SHIELDED) sparedHandles.add(task);
  if (isSpared(task)) sparing.add(pid);
  pid.members ??= new Set();
  pid.members.add(task);
  if (pid.resident === null && pid.members.size === 1 && !pid.signal('attach', THREAD, THREAD)) pid.fate = KILL;
  // An async call belongs to its caller, and is cancelled only with that one.
  const isExempt = isSpared(task) || (task.flags & FIBER && task.extras?.owner);
  if (pid.fate === KILL || (pid.fate !== null && !isExempt)) end(pid, task);
}

/** For whoever will do more than count them. */
export function membersOf({ members }: Pid): Task[] {
  if (members === null) return [];
  for (const task of [...members]) task.wait?.recall?.();
  return [...members];
}

export function releaseMember(pid: Pid, task: Task): void {
  if (!pid.members?.delete(task)) return;
  if (pid.resident !== null) pid.resident.endIfEmpty();
  else if (pid.members.size === 0) pid.signal('detach', THREAD, THREAD);
}

function end(pid: Pid, task: Task): void {
  if (pid.fate !== KILL) return cancelForAnyReason(task, pid.fate);
  if ((task.flags & BODY) === 0) return killTask(task);
  // That is another process, which has a grace of its own.
  cancelForAnyReason(task, 'killed');
  releaseMember(pid, task);
}

/** It holds for those that begin on this thread later, too. */
export function endMembers(pid: Pid, fate: Fate): void {
  if (pid.fate === KILL) return;
  pid.fate = fate;
  for (const task of membersOf(pid)) if (fate === KILL || !isSpared(task)) end(pid, task);
}

/** Once the clean-up that started them is over. */
export function endSparedMembers(pid: Pid): void {
  if (!sparing.has(pid)) return;
  for (const task of pid.members ?? []) if (!isSpared(task) || task.flags & CANCELLED) return;
  for (const task of membersOf(pid)) end(pid, task);
}

export function endMembersOn(thread: number, pid: Pid, fate: Fate): void {
  askToEndMembers(
    thread,
    packOrExcuse(
      [pid, fate],
      'end a task',
      (error) => [pid, error],
      (value) => pack(value),
    ),
  );
}

const askToEndMembers = defineMessage((packed) => endMembers(...(consume(packed) as [Pid, Fate])), discard);
