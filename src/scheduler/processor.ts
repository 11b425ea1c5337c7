// The scheduler loop of one thread: Go's P.
//
// Time comes in *periods* and *slices*. A period ends when the fuel does, after some 50 µs, with a look at the clock, the
// timers, the inbox and the other threads. A slice ends after a few periods, and gives the event loop its turn.
import { AsyncResource } from 'node:async_hooks';
import { FUEL } from '../abi/calls.ts';
import { Profile } from '../code/code.ts';
import { now, setImmediate } from '../platform/clock.ts';
import { words } from '../platform/region.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { answerSurveys, isAsked } from '../threads/answers.ts';
import { collectIfGrown } from '../threads/collection.ts';
import { startBusyClock, stopBusyClock } from '../threads/gauges.ts';
import { readLetters } from '../threads/inbox.ts';
import { beatOf } from '../threads/layout.ts';
import { ownRole, SERVING, stopSpinning, TASKS, takes } from '../threads/roles.ts';
import { ownRing, takeGlobal } from '../threads/stealing.ts';
import { COUNTERS, counters, wakingTime } from '../threads/table.ts';
import { yieldsAtAwait } from './await.ts';
import { follow, noteIdle, sample, shareWork } from './balance.ts';
import { interruptIfCancelled } from './cancel.ts';
import { isMidSection, returnToCaller } from './fibers.ts';
import { hold, lockOf, loopHeap, unblock } from './heaps.ts';
import { findWork, goIdle, leaveIdle } from './idle.ts';
import { seeToProcesses } from './intake.ts';
import { endWait, reap } from './kill.ts';
import { beginWait, endTimedWait, relaxSampling, TIMED } from './latency.ts';
import { moveInPlace, openParcels } from './migration.ts';
import { attendToRole, placement, placementHooks, sendToItsPlace } from './placement.ts';
import { CROWD, contenders, NORMAL, queuesOf, runnableCount, serving } from './run-queues.ts';
import { bestQueues, charge, serveBest, startCharging } from './sharing-time.ts';
import { advance } from './stack.ts';
import { limitFuel, simulation, state } from './state.ts';
import { FOLLOWING, HOLDING, IN_HEAP, KILLED, PLACED, type Task, YIELD_AT_AWAIT } from './task.ts';
import { fireTimers } from './timers.ts';
import { setWaitClock } from './wait-clock.ts';

// In milliseconds.
const PERIOD = 0.05;
const SLICE = 0.25;
const SWITCH_FUEL = FUEL.switch;
const MIN_BUDGET = 50;
const MAX_BUDGET = 100_000;
/** As in Go, so that two tasks that keep a thread busy cannot starve the shared queues. */
const SHARED_QUEUE_INTERVAL = 61;

/** A worker whose event loop has nothing of the program's gives it a turn only after this long. */
const LONG_SLICE = 5;
/** Each turn of a busy server's event loop brings a slice of new requests, which would starve those that compute. */
const SERVING_SLICE = 1;
const BEAT = beatOf(THREAD);

/** Each is told how long the event loop's heap has been held, and by whom. */
export const longHoldListeners: ((task: Task, ms: number) => void)[] = [];

export const processorHooks: {
  /** It is told how long a heap that other tasks wait for has been held. */
  onBlocking?: (task: Task, ms: number) => void;
  /** On a thread with processes: the task has ended a period that took so long. */
  afterPeriod?: (task: Task, ms: number) => void;
  /** On a worker with processes. It soon runs the scheduler, so that stuck code can be ended. */
  guard?: (run: () => void) => void;
  // These are the trace's.
  onRun?: (task: Task) => void;
  onPreempt?: () => void;
  /** No task runs from this time on. */
  onPause?: (time: number) => void;
  /** The observer's. It is told of each task that is about to run, and when no task runs any more. */
  meter?: { start(task: Task): void; stop(isIdle: boolean): void };
} = {};

/**
 * Each hears of every period's end, between two tasks. Many tasks may have run in the period, and `task` is the last: so
 * it is a sample, weighted by fuel. It may have ended. `ms` and `fuel` are the whole period's, and `time` is its end.
 */
export const periodListeners: ((task: Task, ms: number, fuel: number, time: number) => void)[] = [];

// Typed, so that storing a time allocates nothing.
const times = new Float64Array(5).fill(Number.NEGATIVE_INFINITY);
const SLICE_START = 0;
const PERIOD_START = 1;
/** The part of this period that passed before the scheduler last returned. */
const CARRIED = 2;
const HELD_SINCE = 3;
const LOOP_TURNED = 4;
times[CARRIED] = 0;

const period = {
  count: 0,
  switches: 0,
  /** Whose budget the fuel was last cut to. */
  limiter: new Profile(null),
  /** A timer, the event loop or another thread has woken a task that has not run yet. */
  isUrgent: false,
  isGuarded: false,
  /** A task with none of these flags needs nothing done before or after it runs. */
  care: 0,
};

/** A slice has ended while a preempted task held the event loop's heap. */
let loopIsOverdue = false;

/** The context of no request: tasks must not inherit that of whoever happened to wake the scheduler. */
const noContext = new AsyncResource('HeddleScheduler');
const resolved = Promise.resolve();

/** A microtask is the quickest way in, but only an immediate lets the event loop turn. */
export function wakeScheduler(): void {
  state.awake = true;
  resolved.then(continueSlice);
}

/** For news from a socket. Other sockets may have some in the same turn of the event loop, and share the way in. */
export function wakeAfterPoll(): void {
  if (state.awake) return;
  state.awake = true;
  setImmediate(startSlice);
}

function continueSlice(): void {
  const time = now();
  if (time - times[SLICE_START] < SLICE) noContext.runInAsyncScope(schedule, undefined, time);
  else setImmediate(startSlice);
}

function startSlice(): void {
  simulation.isSchedulerDue = false;
  if (simulation.isUnderWay) return;
  const time = now();
  times[LOOP_TURNED] = time;
  noContext.runInAsyncScope(() => {
    beginSlice(time);
    schedule(time);
  });
}

function beginSlice(time: number): void {
  times[SLICE_START] = time;
  relaxSampling(time);
  pollEvents(time);
  if (contenders.length > 1) serveBest();
  period.isUrgent = serving.queues.woken.length > 0;
  serving.queues.giveOldestATurn();
}

function scheduleGuarded(): void {
  period.isGuarded = true;
  schedule(now());
  period.isGuarded = false;
}

/** The scheduler is about to be terminated with the stuck code above it, or has been held back by a simulation. */
export function restartScheduler(): void {
  period.isGuarded = false;
  setImmediate(startSlice);
}

/** Shows the monitor that the thread is not stuck. */
function beat(): void {
  words[BEAT]++;
  stopSpinning();
  attendToRole();
  const isWatched = settings.stress || placement.isPicky || placement.isAudited || processorHooks.onRun !== undefined;
  period.care = isWatched || processorHooks.meter !== undefined ? -1 : NEEDS_CARE;
}

function schedule(startTime: number): void {
  resumePeriod(startTime);
  setWaitClock(startTime);
  state.promisesDue = false;
  leaveIdle();
  beat();
  let goingOn: Task | undefined;
  let role = ownRole();
  for (;;) {
    if (goingOn === undefined && needsGuard()) return processorHooks.guard?.(scheduleGuarded);
    const task = runTasks(goingOn ?? serving.queues.take());
    state.current = null;
    processorHooks.meter?.stop(task === undefined);
    goingOn = undefined;
    if (task === undefined) {
      charge(pausePeriod());
      if (runnableCount() === 0) noteIdle();
      beat();
      role = ownRole();
      if (!(contenders.length > 1 && serveBest()) && !findWork()) break;
      if (contenders.length > 1) serveBest();
      resumePeriod(now());
      continue;
    }
    const wasPreempted = isPreempted(task);
    const time = endPeriod(task, wasPreempted);
    const isSliceOver = time - times[SLICE_START] >= SLICE;
    const mayReturn = loopHeap.holders === 0;
    const mustReturn = mayReturn && ((isSliceOver && isLoopDue(time)) || state.promisesDue);
    const isOutranked = contenders.length > 1 && mustChangeQueues(isSliceOver, wasPreempted);
    if (wasPreempted) {
      interruptIfCancelled(task);
      if (!(isOutranked || isSliceOver || mustReturn || period.isUrgent || serving.queues.fresh.length > CROWD)) {
        goingOn = task;
        continue;
      }
      if (task.flags & IN_HEAP) task.flags |= YIELD_AT_AWAIT;
      if (task.flags & HOLDING && !isOutranked && mayFinishSection(task)) {
        goingOn = task;
        continue;
      }
      counters[COUNTERS.preemptions]++;
      processorHooks.onPreempt?.();
      beginWait(task);
      serving.queues.preempted.push(task);
    }
    if (isOutranked) serveBest();
    if (mustReturn) return yieldToEventLoop();
    if (isSliceOver && mayReturn) beginSlice(time);
    else if (isSliceOver) goOnWithoutEventLoop(task, time);
  }
  goIdle(role);
}

/** Setting so many tasks aside behind a held heap, and bringing them back, takes a small part of a period. */
const BLOCKED_PER_PERIOD = 128;

/** A holder that steps aside would make all its heap's tasks queue again, so it first gets time in proportion to that. */
function mayFinishSection(task: Task): boolean {
  const lock = lockOf(task.heap as NonNullable<Task['heap']>);
  return BLOCKED_PER_PERIOD * ++lock.overtime < Math.min(lock.lastBlocked, runnableCount());
}

const needsGuard = (): boolean =>
  state.hasProcesses &&
  !period.isGuarded &&
  processorHooks.guard !== undefined &&
  loopHeap.holders === 0 &&
  runnableCount() > 0;

function isLoopDue(time: number): boolean {
  const patience = takes(THREAD, SERVING) ? SERVING_SLICE : THREAD === 0 || state.usesEventLoop ? 0 : LONG_SLICE;
  return time - times[LOOP_TURNED] >= patience;
}

/** Groups take turns by the slice, or when a task has just woken. A higher priority does not wait for that. */
function mustChangeQueues(isSliceOver: boolean, isRunning: boolean): boolean {
  const { queues } = serving;
  const best = bestQueues(isRunning ? queues : undefined) ?? queues;
  return best !== queues && (isSliceOver || period.isUrgent || best.priority < Math.min(queues.priority, NORMAL));
}

function yieldToEventLoop(): void {
  pausePeriod();
  if (now() - times[SLICE_START] < SLICE) resolved.then(continueSlice);
  else setImmediate(startSlice);
}

function resumePeriod(time: number): void {
  times[PERIOD_START] = time;
  startCharging(time);
  startBusyClock(THREAD, time);
}

/** Returns the time. */
function pausePeriod(): number {
  const time = now();
  times[CARRIED] += time - times[PERIOD_START];
  stopBusyClock(THREAD, time);
  processorHooks.onPause?.(time);
  return time;
}

const NEEDS_CARE = IN_HEAP | YIELD_AT_AWAIT | FOLLOWING | KILLED | PLACED | TIMED;

/** It has run out of fuel or of native stack, and so is in no queue. */
export const isPreempted = (task: Task): boolean => task.wait === null && task.frame !== null;

/** The hot loop. Returns the task that ended the period, or nothing if the queues are empty. */
function runTasks(first: Task | undefined): Task | undefined {
  const { care } = period;
  for (let task = first; task !== undefined; task = serving.queues.take()) {
    period.switches++;
    const { profile } = task;
    if (state.fuel > profile.budget) {
      limitFuel(profile.budget);
      period.limiter = profile;
    }
    if ((task.flags & care) === 0) {
      state.current = task;
      advance(task);
    } else if (!runWithCare(task)) continue;
    if ((task.flags & care) !== 0) tidyAfter(task);
    state.fuel = (state.fuel - SWITCH_FUEL) | 0;
    if (state.fuel < 0 || isPreempted(task)) return task;
  }
  return undefined;
}

/** False if the task has not run: it has gone to another thread, or must wait for its heap. */
function runWithCare(task: Task): boolean {
  state.current = null;
  if (task.flags & KILLED) {
    // It runs no code, so it need not wait for its heap.
    if (task.flags & HOLDING) enterHeap(task);
    reap(task);
    return true;
  }
  if ((placement.isPicky || task.flags & PLACED) && sendToItsPlace(task)) return false;
  if ((task.flags & FOLLOWING && follow(task)) || (task.flags & IN_HEAP && !enterHeap(task))) return false;
  if (task.flags & TIMED) endTimedWait(task, queuesOf(task).priority);
  processorHooks.onRun?.(task);
  state.current = task;
  state.mustYield = yieldsAtAwait(task);
  processorHooks.meter?.start(task);
  if (placement.isAudited) placementHooks.audit(task, advanceInScope.bind(undefined, task));
  else advanceInScope(task);
  state.mustYield = false;
  return true;
}

function advanceInScope(task: Task): void {
  const resource = task.extras?.resource;
  if (resource === undefined) advance(task);
  else resource.runInAsyncScope(IS_CONTEXT_FIXED ? advanceAndKeepContext : advance, undefined, task);
}

/** Later versions may keep AsyncLocalStorage in V8. A resource then has the context of its making, whatever `enterWith` does. */
const IS_CONTEXT_FIXED = Number.parseInt(process.versions.node, 10) >= 22;

function advanceAndKeepContext(task: Task): void {
  advance(task);
  if (task.frame !== null) task.more.resource = new AsyncResource('HeddleTask');
}

/** Gives a task that is in no queue one turn, which reaps it if it has been killed. Returns whether it has run. */
export function runNow(task: Task): boolean {
  const hasRun = runWithCare(task);
  if (hasRun) tidyAfter(task);
  return hasRun;
}

function tidyAfter(task: Task): void {
  if (task.flags & KILLED) endWait(task);
  if (task.flags & IN_HEAP) leaveHeap(task);
  if (settings.stress && task.frame !== null && (task.wait === null || queuesOf(task).woken.peek() === task))
    moveInPlace(task);
}

function enterHeap(task: Task): boolean {
  const lock = lockOf(task.heap as NonNullable<Task['heap']>);
  if (task.flags & HOLDING) {
    task.flags &= ~HOLDING;
    lock.holders--;
  } else if (lock.holders > 0) {
    if (lock.blocked.length === 0) lock.blockedSince = now();
    lock.blocked.push(task);
    return false;
  }
  return true;
}

function leaveHeap(task: Task): void {
  if (isMidSection(task)) return hold(task);
  if (task.extras?.caller) return returnToCaller(task);
  const lock = lockOf(task.heap as NonNullable<Task['heap']>);
  if (lock.holders > 0) return;
  unblock(lock);
  // The event loop has been kept waiting. It goes before the next task that could hold it again.
  if (lock.overtime > 0 || (lock === loopHeap && loopIsOverdue)) limitFuel(-1);
  lock.overtime = 0;
  if (lock === loopHeap) loopIsOverdue = false;
}

/** The slice is over, but a preempted task holds the heap that callbacks would see. Other heaps take their turns. */
function goOnWithoutEventLoop(task: Task, time: number): void {
  if (!loopIsOverdue) times[HELD_SINCE] = time;
  loopIsOverdue = true;
  if (task.flags & HOLDING) for (const tell of longHoldListeners) tell(task, time - times[HELD_SINCE]);
  // The slice stays over, so the scheduler returns as soon as it may.
  if (period.count % 4 !== 0) return;
  // The holder may be of a priority that would otherwise never run.
  if (period.count % 32 === 0) serving.queues = contenders[(period.count >> 5) % contenders.length];
  serving.queues.giveOldestATurn();
}

/** Returns the time. */
function endPeriod(task: Task, isRunning: boolean): number {
  const time = now();
  const elapsed = time - times[PERIOD_START] + times[CARRIED];
  const { profile } = task;
  const spent = state.granted - state.fuel;
  // A period that was cut short says little about how long fuel lasts, unless it was long even so.
  if (spent > period.limiter.budget >> 1 || elapsed > PERIOD) {
    const lasting = (spent * PERIOD) / elapsed;
    adjustBudget(profile, lasting);
    if (period.limiter !== profile) adjustBudget(period.limiter, lasting);
    sample(
      profile,
      Math.max(elapsed - wakingTime[0], 0) * 1000,
      spent,
      period.switches + state.spawns,
      state.operations,
    );
  }
  charge(time);
  if (isRunning) task.more.runTime += elapsed * 1000;
  if (task.flags & HOLDING) noteHold(task, time);
  if (state.hasProcesses) processorHooks.afterPeriod?.(task, elapsed);
  for (let i = 0; i < periodListeners.length; i++) periodListeners[i](task, elapsed, spent, time);
  beat();
  period.limiter = profile;
  state.fuel = state.granted = settings.stress ? 0 : profile.budget;
  state.operations = state.spawns = period.switches = times[CARRIED] = 0;

  setWaitClock(time);
  if (isAsked()) answerBeside(isRunning ? task : null);
  const waiting = runnableCount();
  pollEvents(time);
  seeToProcesses();
  period.count = (period.count + 1) & (2 ** 30 - 1);
  if (period.count % SHARED_QUEUE_INTERVAL === 0 && takes(THREAD, TASKS))
    openParcels([...takeGlobal(), ...ownRing.takeHalf()]);
  period.isUrgent = runnableCount() > waiting || (period.isUrgent && serving.queues.woken.length > 0);
  if (period.isUrgent) serving.queues.demoteNext();
  shareWork(time * 1000, isRunning ? 1 : 0);
  wakingTime[0] = 0;
  times[PERIOD_START] = now();
  return time;
}

/** A task that has been preempted is in no queue yet. */
function answerBeside(running: Task | null): void {
  state.current = running;
  answerSurveys();
  state.current = null;
}

function noteHold(task: Task, time: number): void {
  const { visible, blocked, blockedSince } = task.heap as NonNullable<Task['heap']>;
  if (!visible && blocked.length > 0) processorHooks.onBlocking?.(task, time - blockedSince);
}

function adjustBudget(profile: Profile, lasting: number): void {
  profile.budget = Math.max(MIN_BUDGET, Math.min(lasting, 2 * profile.budget, MAX_BUDGET)) | 0;
}

export function pollEvents(time: number): void {
  fireTimers(time);
  collectIfGrown();
  readLetters();
}
