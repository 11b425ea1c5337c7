// Pushes back on a task that sends to another node faster than that takes its messages.
//
// A remote pid's *backlog* is the bytes that have been sent to it, and have yet to find room in its connection. `send`
// cannot wait, so a task that finds too many is *braked* where it next stops: a frame on top of its stack waits for them.
import { Frame, NativeCode, SUSPEND } from '../code/frames.ts';
import { isBlock, type Packed } from '../heap/pack.ts';
import { bytesOfBlock } from '../platform/allocator.ts';
import { add, load } from '../platform/atomics.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import type { Pid } from '../process/pid.ts';
import { isCancelPending } from '../scheduler/cancel.ts';
import { isAlone } from '../scheduler/heaps.ts';
import { periodListeners } from '../scheduler/processor.ts';
import { limitFuel, state } from '../scheduler/state.ts';
import { AWAY, DONE, KILLED, RETURNED, type Task } from '../scheduler/task.ts';
import { sleepFor } from '../scheduler/timers.ts';
import { HOLDER } from '../sync/primitive.ts';

/** A pid has no holder, and uses that word of its record. */
const BACKLOG = HOLDER;
export const LETTER_BYTES = 32;
const BRAKING_BYTES = 2 ** 20;
/** For a sender that cannot be braked. */
const MAX_BYTES = 2 ** 28;
/** In milliseconds. */
const POLL = 1;

export const weightOf = (message: Packed): number => LETTER_BYTES + (isBlock(message) ? bytesOfBlock(message) : 0);

export function checkRoom(record: number): void {
  if (words[record + BACKLOG] >= MAX_BYTES)
    throw new RangeError(
      `Cannot send this message: ${MAX_BYTES / 2 ** 20} MiB already wait to go to the process's node`,
    );
}

export function addToBacklog(pid: Pid, weight: number): void {
  if (add(pid.address + BACKLOG, weight) >= BRAKING_BYTES && state.current !== null) brakeSoon(state.current, pid);
}

export const takeFromBacklog = (pid: Pid, weight: number): void => void add(pid.address + BACKLOG, -weight);

/** `a` is the pid, and `b` the input of the frame below. Cancellation is for that frame's next wait to throw. */
const BRAKE = new NativeCode((frame, input, throws) => {
  if (frame.pc === 0) {
    if (throws) throw input;
    frame.pc = 1;
    frame.b = input;
  }
  const task = state.current as Task;
  const pid = frame.a as Pid;
  if (load(pid.address + BACKLOG) < BRAKING_BYTES / 2 || pid.isDead || isCancelPending(task) || !mayBrake(task))
    return frame.b;
  if (isAlone(task) && task.heap?.visible !== true) return sleepFor(POLL) === SUSPEND ? SUSPEND : frame.b;
  // It may be between two awaits, and must keep the others of its heap out. So it stops as if it were preempted.
  limitFuel(-1);
  return SUSPEND;
});

/** The main thread's event loop does the sending, so no task that can hold it up may wait for that. */
const mayBrake = (task: Task): boolean => THREAD !== 0 || task.heap?.visible !== true;

let due: [Task, Pid] | undefined;

function brakeSoon(task: Task, pid: Pid): void {
  if (!mayBrake(task)) return;
  if (!periodListeners.includes(brakeIfDue)) periodListeners.push(brakeIfDue);
  due = [task, pid];
  limitFuel(-1);
}

function brakeIfDue(last: Task): void {
  const [task, pid] = due ?? [];
  due = undefined;
  if (task !== last || task.flags & (DONE | RETURNED | AWAY | KILLED) || task.frame === null) return;
  task.frame = new Frame(BRAKE, 0, task.frame, pid, undefined, undefined);
  task.depth++;
}
