// What a thread does when it has no task to run: it steals, spins for a moment, and then parks on its event loop.
import { waitAsync } from '../platform/atomics.ts';
import { clearTimeout, nextTick, now, setInterval, setTimeout } from '../platform/clock.ts';
import { reals } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { hasLetters, inboxHooks } from '../threads/inbox.ts';
import { isAnyWaiting, processQueue } from '../threads/lanes.ts';
import { deadlineOf, PARKED, stateOf } from '../threads/layout.ts';
import * as roles from '../threads/roles.ts';
import { findParcels, hasParcels } from '../threads/stealing.ts';
import * as table from '../threads/table.ts';
import { hasProcessesToTake, seeToProcesses, takeProcesses } from './intake.ts';
import { openParcels } from './migration.ts';
import { pollEvents, wakeScheduler } from './processor.ts';
import { runnableCount } from './run-queues.ts';
import { state } from './state.ts';
import { nextDeadline } from './timers.ts';

/** In milliseconds: a little longer than a period, after which a busy thread will have offered what it can. */
const SPIN = 0.07;
/** Node's longest timeout. */
export const MAX_DELAY = 2 ** 31 - 1;

/** Time enough for a worker that has just answered to come back for more. */
const BRIEFLY = 0.01;

const MAX_SKIPS = 64;
const backoff = { skips: 0, skipped: 0 };

let isParked = false;
let isListening = false;
let alarm: { timer: NodeJS.Timeout; deadline: number } | undefined;
/** A pending `waitAsync` does not keep a thread alive. This does, while it is referenced. */
let keepAlive: NodeJS.Timeout | undefined;

const setHungry = (hungry: boolean): void => roles.countIn(roles.HUNGRY, THREAD, hungry ? roles.ownRole() : 0);
const hasTasksToTake = (): boolean => roles.takes(THREAD, roles.TASKS) && hasParcels();

function stayAlive(alive: boolean): void {
  keepAlive ??= setInterval(() => {}, MAX_DELAY);
  if (alive) keepAlive.ref();
  else keepAlive.unref();
}

function look(): boolean {
  pollEvents(now());
  if (runnableCount() > 0 || table.threadCount() === 1) return runnableCount() > 0;
  if (THREAD !== 0) takeProcesses();
  if (runnableCount() === 0 && hasTasksToTake()) openParcels(findParcels());
  return runnableCount() > 0;
}

/** Returns whether there is a task to run now. */
export function findWork(): boolean {
  let found = look();
  if (!found && state.isCalledByPlainCode && table.threadCount() > 1) wakeUpSoon();
  else if (!found && table.threadCount() > 1) {
    setHungry(true);
    if (THREAD === 0 && !state.promisesDue && !processQueue.isEmpty) found = maySpin() && spin(BRIEFLY);
    if (THREAD === 0 && !found) seeToProcesses();
    if (!state.promisesDue && !found) found = spinIfItPays();
  }
  if (found) setHungry(false);
  else state.isCalledByPlainCode = false;
  return found;
}

const maySpin = (): boolean => roles.hasIdleProcessor(0) && roles.startSpinning();

/**
 * Spins fail in a row when the news comes by a socket, or from a thread that needs this core to send it. Each failure
 * doubles how many are left out.
 */
function spinIfItPays(): boolean {
  if (backoff.skipped < backoff.skips >> 1) {
    backoff.skipped++;
    return false;
  }
  if (!maySpin()) return false;
  const found = spin(SPIN);
  backoff.skips = found ? 0 : Math.min(2 * backoff.skips + 1, 2 * MAX_SKIPS);
  backoff.skipped = 0;
  return found;
}

function spin(ms: number): boolean {
  let found = false;
  for (const end = now() + ms; !found && now() < end; ) found = look();
  roles.stopSpinning();
  // Nobody has been woken for what is left, because this thread was looking.
  if (found && hasTasksToTake()) roles.wakeOneHungry(roles.TASKS);
  return found;
}

export function wakeUp(): void {
  if (state.awake === false) wakeScheduler();
}

let isWakeUpDue = false;

function wakeUpNow(): void {
  isWakeUpDue = false;
  wakeUp();
}

const resolved = Promise.resolve();
/** A tick that a microtask queues runs after all other microtasks. One that a tick queues would run before them. */
const wakeUpInATick = (): void => nextTick(wakeUpNow);

/** After the microtasks of the code outside tasks. They may bring more work, and the scheduler would spin in their way. */
export function wakeUpSoon(): void {
  if (!isWakeUpDue) resolved.then(wakeUpInATick);
  isWakeUpDue = true;
}

/** Waking a thread takes microseconds, which must not make the sender look coarse. */
const OPERATIONS_PER_LETTER = 4;

function afterPosting(): void {
  state.operations += OPERATIONS_PER_LETTER;
  wakeUp();
}

if (THREAD === 0) inboxHooks.afterPosting = afterPosting;

/** `role` is the one with which the thread last looked for work. */
export function goIdle(role: number): void {
  state.awake = false;
  const deadline = nextDeadline();
  setAlarm(deadline);
  reals[deadlineOf(THREAD)] = deadline;
  if (table.threadCount() === 1) return;
  isParked = true;
  table.park();
  // A waker may have counted it as spinning since its last beat.
  roles.stopSpinning();
  // Before the last look: if no worker is busy now, none can send anything later.
  stayAlive(THREAD === 0 && (isAnyWaiting() || table.busyWorkerCount() > 0));
  if (hasLetters() || hasTasksToTake() || hasProcessesToTake() || roles.ownRole() !== role) return wakeUp();
  if (isListening) return;
  const woken = waitAsync(stateOf(THREAD), PARKED);
  if (!woken) return wakeUp();
  isListening = true;
  woken.then(() => {
    isListening = false;
    wakeUp();
  });
}

export function leaveIdle(): void {
  if (!isParked) return;
  isParked = false;
  table.unpark();
  setHungry(false);
}

/** A worker has started. */
export function startWorking(): void {
  table.wake(THREAD);
  roles.finishBooting();
  // Not before: its greeting must not start the scheduler of a worker that is not counted as busy yet.
  inboxHooks.afterPosting = afterPosting;
  wakeUp();
}

/** A worker's event loop has drained. It must live on, though it no longer keeps the program alive. */
export function onWorkerDrained(): void {
  table.becomeQuiet();
  stayAlive(true);
}

function setAlarm(deadline: number): void {
  if (alarm?.deadline === deadline) return;
  if (alarm) clearTimeout(alarm.timer);
  alarm = undefined;
  if (deadline === Number.POSITIVE_INFINITY) return;
  const ring = (): void => {
    alarm = undefined;
    wakeUp();
  };
  alarm = { deadline, timer: setTimeout(ring, Math.min(Math.ceil(deadline - now()), MAX_DELAY)) };
}
