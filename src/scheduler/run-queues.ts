// This processor's private queues. It has one set for each priority and group in use, and serves one set at a time.
import { Deque } from './deque.ts';
import { defaultGroup, type Group, PRIORITIES } from './fair-group.ts';
import { beginWait, timeWait } from './latency.ts';
import { wakeScheduler } from './processor.ts';
import { limitFuel, state } from './state.ts';
import { OUTSIDE, RANKED, type Task } from './task.ts';

export const NORMAL = PRIORITIES.indexOf('normal');

/** A task that starts others waits while this many have not started, for up to `PATIENCE` slices. */
export const CROWD = 1000;
const PATIENCE = 40;

/** The queues, in the order in which they are served. */
export class RunQueues {
  /** Go's `runnext`: the task that the running one woke last. It inherits the slice. */
  next: Task | null = null;
  readonly woken = new Deque<Task>();
  /** Started by a task on this thread. Newest first, which keeps a fork-join tree small. */
  readonly fresh = new Deque<Task>();
  /** Started outside any task, or brought from another thread. */
  readonly arrived = new Deque<Task>();
  readonly preempted = new Deque<Task>();
  /** An index into PRIORITIES. */
  readonly priority: number;
  readonly group: Group;
  private turns = 0;
  private lastServed = 0;

  constructor(priority: number, group: Group) {
    this.priority = priority;
    this.group = group;
  }

  get size(): number {
    return (
      (this.next === null ? 0 : 1) + this.woken.length + this.fresh.length + this.arrived.length + this.preempted.length
    );
  }

  take(): Task | undefined {
    const task = this.next;
    if (task === null)
      return this.woken.length > 0
        ? this.woken.shift()
        : this.fresh.length > 0
          ? this.fresh.pop()
          : this.takeOfTheRest();
    this.next = null;
    return task;
  }

  private takeOfTheRest(): Task | undefined {
    return this.arrived.shift() ?? this.preempted.shift();
  }

  /** Ends the privilege of `runnext`. */
  demoteNext(): void {
    if (this.next !== null) this.woken.push(this.next);
    this.next = null;
  }

  /** Once a slice, the oldest task of one of the lower queues joins the woken ones, so that none starves. */
  giveOldestATurn(): void {
    this.demoteNext();
    this.turns = (this.turns + 1) % PATIENCE;
    const lower = [this.fresh, this.arrived, this.preempted];
    for (let i = 1; i <= lower.length; i++) {
      const index = (this.lastServed + i) % lower.length;
      const task = lower[index].peek();
      const addsToCrowd = this.fresh.length > CROWD && task?.profile.forks && lower[index] === this.preempted;
      if (!task || (addsToCrowd && this.turns !== 0)) continue;
      this.woken.push(lower[index].shift() as Task);
      this.lastServed = index;
      return;
    }
  }
}

export function queuesFor(priority: number, group: Group): RunQueues {
  group.queues[priority] ??= new RunQueues(priority, group);
  return group.queues[priority];
}

/** Those of most programs. */
export const usual = queuesFor(NORMAL, defaultGroup);
export const serving = { queues: usual };
/** The usual queues, and the others that have had a task since `sharing-time.ts` last looked. */
export const contenders: RunQueues[] = [usual];

export const queuesOf = (task: Task): RunQueues =>
  (task.flags & RANKED) === 0 ? usual : (task.context?.queues as RunQueues);

/** The queues to put a task in. The caller does that at once. */
export function openQueues(task: Task): RunQueues {
  beginWait(task);
  return reopenQueues(task);
}

/** The same, for a task that has been runnable all along. */
export function reopenQueues(task: Task): RunQueues {
  if (state.awake === false) wakeForTask();
  const queues = queuesOf(task);
  if (queues !== serving.queues) contend(queues);
  return queues;
}

function wakeForTask(): void {
  state.isCalledByPlainCode = true;
  wakeScheduler();
}

function contend(queues: RunQueues): void {
  if (queues.size === 0 && !contenders.includes(queues)) contenders.push(queues);
  if (queues.priority < serving.queues.priority && queues.priority < NORMAL) limitFuel(-1);
}

/** V8 inlines it into each channel operation only while it is small, so it counts the wait itself and makes one call. */
export function ready(task: Task): void {
  const { queues } = serving;
  if (
    --state.untilTimed >= 0 &&
    queues.next === null &&
    state.current !== null &&
    state.awake === true &&
    queuesOf(task) === queues
  )
    queues.next = task;
  else readySlowly(task);
}

function readySlowly(task: Task): void {
  if (state.untilTimed < 0) {
    timeWait(task);
    // Timing must not change the order, so the task goes the way that it would have gone.
    state.untilTimed++;
    return ready(task);
  }
  const queues = reopenQueues(task);
  if (state.current === null || state.current.flags & OUTSIDE || queues !== serving.queues)
    return queues.woken.push(task);
  queues.demoteNext();
  queues.next = task;
}

export function runnableCount(): number {
  let count = 0;
  for (let i = 0; i < contenders.length; i++) count += contenders[i].size;
  return count;
}
