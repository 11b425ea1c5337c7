// Keeps track of a process's tasks, so that its end reaches them all.
//
// Each thread lists the tasks that began on it. One that has moved is reached through its handle, which stays.
// A thread other than the process's own tells it when its list fills and when it empties.
import { objectOf, release, retain } from '../heap/records.ts';
import { THREAD } from '../platform/settings.ts';
import { cancelForAnyReason } from '../scheduler/cancel.ts';
import { killTask } from '../scheduler/kill.ts';
import { BODY, FIBER, MEMBER, type Task } from '../scheduler/task.ts';
import { defineMessage } from '../threads/inbox.ts';
import type { Pid } from './pid.ts';

export function adoptMember(pid: Pid, task: Task): void {
  // The handle of a process that it has isolated has that one's context.
  if ((task.flags & BODY) === 0) task.flags |= MEMBER;
  pid.members ??= new Set();
  pid.members.add(task);
  if (pid.process !== null) {
    // An async call belongs to its caller, and is cancelled only with that one.
    const ending = task.flags & FIBER && task.extras?.owner ? null : pid.process.ending;
    if (ending !== null) cancelForAnyReason(task, ending.reason);
  } else if (pid.members.size === 1 ? !pid.signal('attach', THREAD, THREAD) : pid.isDead) end(task, true, undefined);
}

export function releaseMember(pid: Pid, task: Task): void {
  if (!pid.members?.delete(task) || pid.members.size > 0) return;
  if (pid.process !== null) pid.process.endIfEmpty();
  else pid.signal('detach', THREAD, THREAD);
}

function end(task: Task, kills: boolean, reason: unknown): void {
  if (kills && (task.flags & BODY) === 0) killTask(task);
  else cancelForAnyReason(task, reason);
}

export function endMembers(pid: Pid, kills: boolean, reason: unknown): void {
  if (pid.members !== null) for (const task of [...pid.members]) end(task, kills, reason);
}

export function endMembersOn(thread: number, pid: Pid, kills: boolean): void {
  askToEndMembers(thread, retain(pid.toRecord()), kills ? 1 : 0);
}

const askToEndMembers = defineMessage((address, kills) => {
  endMembers(objectOf(address) as Pid, kills === 1, undefined);
  release(address);
});
