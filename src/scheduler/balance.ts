// Decides which tasks leave this thread, and when.
//
// A trip costs some hundred nanoseconds, and so does every later operation on a channel that spans two threads. So only
// *coarse* tasks go: those whose code has been seen to run long between such operations.

import type { Profile } from '../code/code.ts';
import { isLackOfRoom } from '../platform/allocator.ts';
import { now } from '../platform/clock.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { offerTo, processQueue } from '../threads/lanes.ts';
import { loadOf } from '../threads/layout.ts';
import { BOOTING, HUNGRY, type Lane, PROCESSES, TASKS, takes, tally } from '../threads/roles.ts';
import { offerParcels, ownRing, withdrawOffer } from '../threads/stealing.ts';
import { someThreads, threadCount } from '../threads/table.ts';
import { addThread, canAddThread } from '../threads/workers.ts';
import type { Deque } from './deque.ts';
import { isLoose, Parcel, sendParcel } from './migration.ts';
import { laneOf, staysWithTenant } from './placement.ts';
import { contenders, NORMAL, type RunQueues, runnableCount, serving, usual } from './run-queues.ts';
import { state } from './state.ts';
import { FOLLOWING, STARTED, type Task, YIELD_AT_AWAIT } from './task.ts';
import { countOperations, pullOf } from './traffic.ts';

// Times are in microseconds.
/** A coarse task runs at least this long for each switch or `go`, and three times as long for each operation. */
const GRAIN = 0.8;
const OPERATION_WEIGHT = 3;
/** For a thread's first milliseconds of work V8 interprets everything, the scheduler too. */
const WARM_UP = 15_000;
const COLD_GRAIN = 30;
/**
 * Until V8 has optimised them, sends and switches are several times slower. So for this long a smaller grain counts only
 * if the code has spent fuel to match, which is the same however it is compiled.
 */
const YOUTH = 400_000;
const YOUNG_GRAIN = 8;
const FUEL_GRAIN = 100;
/** Between this and the grain, a period only makes earlier long ones count for less. */
const DOUBTFUL_GRAIN = 3;
const DOUBT = 10;
/** Code that has not ended one of this many periods takes too little of the time to be worth moving. */
const RECENT_PERIODS = 200;
const PERIOD_MASK = 2 ** 30 - 1;
/** One long period may be a garbage collection, so it takes several to count as coarse. */
const LONGEST_SAMPLE = 100;
const COARSE = 300;
/** Code that V8 has just deoptimised is slow for a while, which must not outweigh a long record. */
const MAX_EVIDENCE = 3000;
/** Code whose tasks have come here to be near their partners stays for this long, however cold it is. */
const FOLLOWER_EVIDENCE = 50_000;
/** How long tasks must have been waiting before any is offered, and before the root of a fine-grained tree is. */
const BACKLOG = 100;
const TREE_BACKLOG = 2000;
const BALANCE_INTERVAL = 10_000;
/** A heap may have this many values, and one more for each two microseconds that its task has run. */
const SMALL_HEAP = 1000;
/** A move that fails is not tried again for this many times as long as it took. */
const RETRY_FACTOR = 30;

const MAX_TASKS_AT_ONCE = 1024;
const TASKS_PER_PARCEL = 128;
/** However many threads there are: each parcel has a cost of its own, and its taker shares it further. */
const PARCELS_AT_ONCE = 32;
const MAX_SKIPPED = 8;
const WAKES_BEFORE_FOLLOWING = 64;
/** A task that has run for longer than this is worth its thread, whatever its code's last periods were like. */
const WORK_FOR_EACH_WAKE = 20;

const clock = { periods: 0, busyTime: 0 };

export function sample(profile: Profile, elapsed: number, fuel: number, switches: number, operations: number): void {
  const steps = switches + OPERATION_WEIGHT * operations;
  const isYoung = clock.busyTime < YOUTH;
  const grain = clock.busyTime < WARM_UP ? COLD_GRAIN : isYoung && fuel < FUEL_GRAIN * steps ? YOUNG_GRAIN : GRAIN;
  if (isYoung) clock.busyTime += Math.min(elapsed, 2 * LONGEST_SAMPLE) | 0;
  const isLong = elapsed > grain * steps;
  countOperations(operations);
  if (!isLong && elapsed > DOUBTFUL_GRAIN * steps) {
    if (profile.coarseTime > 0) profile.coarseTime = Math.max(profile.coarseTime - DOUBT, 0);
    return;
  }
  clock.periods = (clock.periods + 1) & PERIOD_MASK;
  if (isLong) profile.ranLongAt = clock.periods;
  const evidence = Math.min(elapsed, LONGEST_SAMPLE) * (isLong ? 1 : -1);
  const least = Math.min(profile.coarseTime, -MAX_EVIDENCE);
  profile.coarseTime = Math.max(least, Math.min(profile.coarseTime + evidence, MAX_EVIDENCE)) | 0;
}

const isCoarse = ({ profile }: Task): boolean =>
  profile.coarseTime >= COARSE && ((clock.periods - profile.ranLongAt) & PERIOD_MASK) < RECENT_PERIODS;

let backlogSince = Number.POSITIVE_INFINITY;
/** After so many periods in which nothing could go, it looks only once in so many. */
const EAGER_OFFERS = 32;
const RARE_OFFERS = 8;
const offers = { vain: 0, skipped: 0 };
let balancedAt = 0;
let backlogAtLastOffer = 0;

export function noteIdle(): void {
  withdrawOffer();
  backlogSince = Number.POSITIVE_INFINITY;
  backlogAtLastOffer = words[loadOf(THREAD)] = words[usual.group.loadOf(THREAD, NORMAL)] = 0;
}

/** Called once a period. `running` is 1 if a task is running, beside those in the queues. */
export function shareWork(time: number, running: number): void {
  const load = runnableCount() + running;
  words[loadOf(THREAD)] = load;
  if (load < 2) backlogSince = Number.POSITIVE_INFINITY;
  else backlogSince = Math.min(backlogSince, time);
  const isDue = time - balancedAt > BALANCE_INTERVAL;
  if (isDue) balancedAt = time;
  withdrawOffer();
  const mayOffer = offers.vain < EAGER_OFFERS || offers.skipped === RARE_OFFERS;
  offers.skipped = mayOffer ? 0 : offers.skipped + 1;
  for (const queues of contenders) {
    const ownLoad = queues.size + (queues === serving.queues ? running : 0);
    words[queues.group.loadOf(THREAD, queues.priority)] = ownLoad;
    if (time - backlogSince < BACKLOG || queues.size === 0) continue;
    if (mayOffer && ownRing.isEmpty) offer(queues, TASKS, time, Math.max(ownLoad, 2));
    if (mayOffer && state.hasProcesses && THREAD !== 0 && processQueue.isEmpty)
      offer(queues, PROCESSES, time, Math.max(ownLoad, 2));
    if (isDue) evenOut(queues, time, ownLoad);
  }
  if (runnableCount() + running < load || load < 2) offers.vain = 0;
  else if (offers.vain < EAGER_OFFERS) offers.vain++;
  if (isDue && contenders.length > 2) spreadOut(time);
}

/** Gives up to half of the tasks to threads that have none, or starts such a thread. */
function offer(queues: RunQueues, lane: Lane, time: number, load: number): void {
  const { fresh } = queues;
  const isTreeRoot = (task: Task): boolean =>
    time - backlogSince > TREE_BACKLOG && task === fresh.peek() && task.profile.forks;
  // Thieves that took a whole batch will soon want the next, so it is packed before they ask.
  const isInDemand = lane === TASKS && backlogAtLastOffer > TASKS_PER_PARCEL && load > TASKS_PER_PARCEL;
  if (tally(HUNGRY, lane) > 0 || isInDemand) {
    const parcels = packTasks(queues, time, load >> 1, (task) => laneOf(task) === lane && isCoarse(task));
    if (lane === TASKS) backlogAtLastOffer = parcels.length > 0 ? load : 0;
    const root = fresh.peek();
    if (parcels.length === 0 && root && laneOf(root) === lane && isTreeRoot(root)) {
      parcels.push(...packTasks(queues, time, 1, (task) => task === root));
      backlogSince = time;
    }
    if (parcels.length === 0) return;
    if (lane === TASKS) offerParcels(parcels);
    else offerTo(lane, parcels);
  } else if (tally(BOOTING, lane) < load - 1 && canAddThread(lane)) {
    const isWorthAThread = (task: Task | undefined): boolean =>
      task !== undefined && laneOf(task) === lane && (isCoarse(task) || isTreeRoot(task)) && isLoose(task);
    const oldest = [fresh, queues.arrived, queues.preempted, queues.woken].map((queue) => queue.peek());
    if (oldest.some(isWorthAThread) || isWorthAThread(queues.next ?? undefined)) addThread(lane);
  }
}

/** Stealing helps only a thread with nothing to do. This helps one with less to do, of each priority and group. */
function evenOut(queues: RunQueues, time: number, load: number): void {
  const loadAt = (thread: number): number => words[queues.group.loadOf(thread, queues.priority)];
  for (const lane of [TASKS, PROCESSES] as const) {
    let lightest = THREAD;
    for (const thread of someThreads()) {
      // A whole load of 0 is a hungry thread's, and -1 one that is still starting.
      if (takes(thread, lane) && words[loadOf(thread)] > 0 && loadAt(thread) < loadAt(lightest)) lightest = thread;
    }
    const excess = (load - loadAt(lightest)) >> 1;
    const parcels =
      excess > 0 ? packTasks(queues, time, excess, (task) => laneOf(task) === lane && isCoarse(task)) : [];
    for (const parcel of parcels) sendParcel(lightest, parcel);
    if (parcels.length > 0) return;
  }
}

/** Groups of one task each look even to `evenOut`, however many crowd one thread. This moves one of them. */
function spreadOut(time: number): void {
  const waiting = contenders.filter((queues) => queues.size > 0 || queues === serving.queues);
  for (const thread of someThreads()) {
    const load = words[loadOf(thread)];
    if (thread === THREAD || load <= 0 || load + 2 > waiting.length) continue;
    for (const queues of waiting) {
      if (words[queues.group.loadOf(thread, queues.priority)] > 0) continue;
      const [parcel] = packTasks(queues, time, 1, (task) => takes(thread, laneOf(task)) && isCoarse(task));
      if (parcel !== undefined) return sendParcel(thread, parcel);
    }
  }
}

/** Takes up to `count` tasks from the queues, oldest first. */
function packTasks(queues: RunQueues, time: number, count: number, isWorthMoving: (task: Task) => boolean): number[] {
  const parcels: number[] = [];
  let wanted = Math.min(count, MAX_TASKS_AT_ONCE);
  const parcelSize = Math.min(Math.ceil(wanted / Math.min(2 * threadCount(), PARCELS_AT_ONCE)), TASKS_PER_PARCEL);
  let parcel: Parcel | undefined;
  const seal = (full: Parcel): void => {
    const sealed = tryToSeal(full);
    if (sealed !== 0) parcels.push(sealed);
    else for (const task of full.tasks) queues.arrived.push(task);
    parcel = undefined;
  };
  const takeFrom = (queue: Deque<Task>): void => {
    const skipped: Task[] = [];
    while (wanted > 0 && queue.length > 0 && skipped.length < MAX_SKIPPED) {
      const task = queue.shift() as Task;
      const isWanted = isWorthMoving(task) && !staysWithTenant(task) && isLoose(task);
      if (isWanted) parcel ??= new Parcel();
      if (!isWanted || !tryToAdd(parcel as Parcel, task, time)) skipped.push(task);
      else if (--wanted >= 0 && parcel?.size === parcelSize) seal(parcel);
    }
    while (skipped.length > 0) queue.unshift(skipped.pop() as Task);
  };
  for (const queue of [queues.arrived, queues.fresh, queues.preempted]) takeFrom(queue);
  if (wanted > 0 && queues.next !== null && isWorthMoving(queues.next)) queues.demoteNext();
  takeFrom(queues.woken);
  if (parcel?.size) seal(parcel);
  return parcels;
}

/** Until then no task is packed, because shared memory has had no room. */
let noRoomUntil = Number.NEGATIVE_INFINITY;

/** It gives 0 if there is no room. The tasks must then run here. */
export function tryToSeal(parcel: Parcel): number {
  const start = now();
  try {
    return parcel.seal();
  } catch (error) {
    if (!isLackOfRoom(error)) throw error;
    noRoomUntil = 1000 * (now() + RETRY_FACTOR * (now() - start));
    return 0;
  }
}

export function tryToAdd(parcel: Parcel, task: Task, time: number, entries = SMALL_HEAP): boolean {
  if (time < noRoomUntil) return false;
  if ((task.flags & STARTED) === 0) return parcel.add(task, Number.POSITIVE_INFINITY);
  const { more } = task;
  // What pinned it in the middle of a loop is often gone by its next await.
  const isAtAwait = task.wait !== null;
  if (time < more.nextMoveAt && !(isAtAwait && more.wasPinnedMidway)) return false;
  const start = now();
  if (parcel.add(task, entries + more.runTime / 2)) return true;
  more.nextMoveAt = time + RETRY_FACTOR * 1000 * (now() - start);
  more.wasPinnedMidway = !isAtAwait;
  if (!isAtAwait) task.flags |= YIELD_AT_AWAIT;
  return false;
}

/** A process has had a message from the thread, or sent one there. The few go to the many, and else to the first thread. */
export function noteRemotePartner(body: Task, thread: number): void {
  const pull = pullOf(thread);
  if (pull > 0 || (pull === 0 && thread < THREAD)) noteRemoteWake(body, thread, pull > 0);
}

/** Fine-grained tasks that talk across threads are brought together. The caller sees to it that only one side moves. */
export function noteRemoteWake(task: Task, waker: number, isOutnumbered = false): void {
  const { profile } = task;
  // Two threads that only take turns gain nothing from each other.
  const takeTurns = words[loadOf(THREAD)] === 0 && words[loadOf(waker)] === 0;
  if (profile.coarseTime >= 0) return;
  if (!takes(waker, laneOf(task) === TASKS ? TASKS | PROCESSES : laneOf(task) & PROCESSES) || staysWithTenant(task))
    return;
  if (profile.remoteWakes < WAKES_BEFORE_FOLLOWING) return void profile.remoteWakes++;
  const { more } = task;
  const isWorthItsThread = more.runTime - more.runTimeBeforeWakes > WORK_FOR_EACH_WAKE * ++more.remoteWakes;
  const isDue = more.remoteWakes === WAKES_BEFORE_FOLLOWING;
  if (isDue) {
    more.remoteWakes = 0;
    more.runTimeBeforeWakes = more.runTime;
  }
  if (isWorthItsThread || !(isDue || takeTurns || isOutnumbered)) return;
  task.flags |= FOLLOWING;
  more.partnerThread = waker;
}

/** Returns whether the task has gone. */
export function follow(task: Task): boolean {
  const parcel = new Parcel();
  const goes =
    takes(task.more.partnerThread, TASKS | PROCESSES) && isLoose(task) && tryToAdd(parcel, task, now() * 1000);
  task.flags &= ~FOLLOWING;
  const sealed = goes ? tryToSeal(parcel) : 0;
  if (sealed !== 0) sendParcel(task.more.partnerThread, sealed);
  return sealed !== 0;
}

export function welcomeFollower(task: Task): void {
  task.flags &= ~FOLLOWING;
  task.profile.coarseTime = -FOLLOWER_EVIDENCE;
}
