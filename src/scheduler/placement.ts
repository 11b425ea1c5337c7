// Which tasks belong on this thread. One that does not is sent to its own lane when it would next run, if it can move.
import { now } from '../platform/clock.ts';
import { THREAD } from '../platform/settings.ts';
import { offerTo, queueOf } from '../threads/lanes.ts';
import {
  DIRTY_CPU,
  DIRTY_IO,
  type Lane,
  ownRole,
  PRIVATE,
  PROCESSES,
  STALLED,
  TASKS,
  takeRoleBack,
  takerCount,
  takes,
} from '../threads/roles.ts';
import { hasRoomForThread } from '../threads/workers.ts';
import { tryToAdd, tryToSeal } from './balance.ts';
import type { Owner } from './context.ts';
import { isLoose, mayMove, Parcel } from './migration.ts';
import { BODY, PLACED, STARTED, type Task } from './task.ts';

const PLACES: Lane[] = [PROCESSES, DIRTY_CPU, DIRTY_IO, PRIVATE];
const PLACE_SHIFT = 28;

export const flagsFor = (lane: Lane): number => PLACES.indexOf(lane) << PLACE_SHIFT;

/** No task of a process may hold up the main thread. */
export const laneOf = ({ flags, context }: Task): Lane =>
  flags & PLACED ? PLACES[(flags & PLACED) >> PLACE_SHIFT] : flags & BODY || context?.process ? PROCESSES : TASKS;

export const placement = {
  /** The process that has this thread to itself. */
  tenant: null as Owner | null,
  /** Its tasks stay too, because their memory counts towards its limit. */
  isSealed: false,
  /** The thread takes no ordinary work. */
  isPicky: false,
  /** Some process is large, so each other's memory is measured as it runs. */
  isAudited: false,
};

/** Set by the guards. */
export const placementHooks = {
  /** The task is the first of a process that is to have this thread. */
  onTenant(_task: Task): void {},
  /** The tenant has gone to another node. */
  onTenantGone(): void {},
  audit: (_task: Task, run: () => void): void => run(),
};

/** Other threads may have changed this one's role. */
export function attendToRole(): void {
  if (ownRole() === STALLED) takeRoleBack();
  placement.isPicky = !takes(THREAD, TASKS | PROCESSES);
}

export const staysWithTenant = ({ context, flags }: Task): boolean =>
  placement.tenant !== null && context?.process === placement.tenant && (placement.isSealed || (flags & BODY) !== 0);

/** Private threads leave room for so many others. */
const KEPT_ROOM = 16;

/** Whether the lane has a thread, or can get one. */
export function isServed(lane: Lane): boolean {
  if (lane === PRIVATE) return hasRoomForThread(KEPT_ROOM + queueOf(PRIVATE).length);
  return lane === TASKS || takerCount(lane) > 0 || hasRoomForThread();
}

/** For a task that is about to run, on a picky thread or with a place of its own. Returns whether it has gone. */
export function sendToItsPlace(task: Task): boolean {
  const lane = laneOf(task);
  if (lane === PRIVATE && takes(THREAD, PRIVATE)) placementHooks.onTenant(task);
  const belongs = takes(THREAD, lane) || (placement.tenant !== null && task.context?.process === placement.tenant);
  return !belongs && sendAway(task);
}

/** Returns whether the task, which is in no queue, has gone to another thread of its lane. */
export function sendAway(task: Task, entries = EVICTED_HEAP): boolean {
  const lane = laneOf(task);
  if (task.flags & BODY && mayMove(task)) task.wait?.postpone?.(task);
  if (!isLoose(task) || !isServed(lane)) return false;
  const parcel = new Parcel();
  const sealed = tryToAdd(parcel, task, now() * 1000, entries) ? tryToSeal(parcel) : 0;
  if (sealed !== 0) offerTo(lane, [sealed], lane === PROCESSES && (task.flags & STARTED) !== 0);
  return sealed !== 0;
}

/** A heap that must leave may have this many values. More would take longer to copy than most stalls last. */
const EVICTED_HEAP = 100_000;
