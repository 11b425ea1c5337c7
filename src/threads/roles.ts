// Which thread takes which work. Work comes in *lanes*, and a thread's *role* is the set of lanes that it takes.
//
// There is a quota of each role, and holding one is having a processor. A thread that is stuck, or hosts a large process,
// gives its role up, and a *spare* or a new thread fills the vacancy when there is work for it.
import { add, exchange, load, store } from '../platform/atomics.ts';
import { processorCount } from '../platform/cpus.ts';
import { reserve, words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { formerRoleOf, loadOf, RUNNING, roleOf, stateOf, talliesOf } from './layout.ts';
import { DIRTY_CPU, DIRTY_IO, HOSTING, PRIVATE, PROCESSES, SERVING, SPARE, STALLED, TASKS } from './role-bits.ts';
import { COUNTERS, counters, isBooting, isPresent, sleepers, threadCount, wake } from './table.ts';

export { DIRTY_CPU, DIRTY_IO, HOSTING, PRIVATE, PROCESSES, SERVING, SPARE, STALLED, TASKS };
export type Lane = typeof TASKS | typeof PROCESSES | typeof DIRTY_CPU | typeof DIRTY_IO | typeof PRIVATE;
export const LANES: Lane[] = [TASKS, PROCESSES, DIRTY_CPU, DIRTY_IO, PRIVATE];
const ALL_LANES = 31;

/** What a new thread can be started for. */
export type Post = Lane | typeof SERVING;

/** Only the main thread sets it, or starts such threads. */
export const servingQuota = { count: 0 };

/** As in BEAM. */
const DIRTY_IO_THREADS = 10;

/** The main thread takes tasks. It runs no processes, so for those one more worker takes nothing else. */
function quotaOf(role: number): number {
  if (role === (TASKS | PROCESSES)) return processorCount() - 1;
  if (role === PROCESSES) return 1;
  if (role === SERVING) return servingQuota.count;
  return role === DIRTY_CPU ? processorCount() : role === DIRTY_IO ? DIRTY_IO_THREADS : MAX_THREADS;
}

const LOCK = reserve(1);
/** By role, how many threads have it. */
const HOLDERS = reserve(SERVING + 1);

if (THREAD === 0) words[roleOf(0)] = TASKS;

export const ownRole = (): number => words[roleOf(THREAD)];
export const takes = (thread: number, lane: number): boolean => (words[roleOf(thread)] & lane) !== 0;
export const takerCount = (lane: Lane): number =>
  words[HOLDERS + lane] + (lane === PROCESSES || lane === TASKS ? words[HOLDERS + (TASKS | PROCESSES)] : 0);

/** A role with the lane that lacks a thread, or 0. */
export function vacancyIn(lane: Post): number {
  const isVacant = (role: number): boolean => words[HOLDERS + role] < quotaOf(role);
  if (lane <= PROCESSES && isVacant(TASKS | PROCESSES)) return TASKS | PROCESSES;
  return lane !== TASKS && isVacant(lane) ? lane : 0;
}

function setRole(thread: number, role: number): void {
  const former = words[roleOf(thread)];
  if (former !== SPARE) words[HOLDERS + former]--;
  if (role !== SPARE) words[HOLDERS + role]++;
  store(roleOf(thread), role);
  // It counts itself again when it next looks for work.
  countIn(HUNGRY, thread, 0);
  countIn(SPINNING, thread, 0);
  countIn(BOOTING, thread, isBooting(thread) ? role : 0);
}

function locked<R>(body: () => R): R {
  lock(LOCK);
  const result = body();
  unlock(LOCK);
  return result;
}

export const changeRole = (thread: number, role: number): void => locked(() => setRole(thread, role));

/** For a thread that is about to start. False if the lane has no vacancy by now. */
export function appoint(thread: number, lane: Post): boolean {
  return locked(() => {
    const role = vacancyIn(lane);
    if (role !== 0) setRole(thread, role);
    countIn(BOOTING, thread, role);
    return role !== 0;
  });
}

/** Returns whether a spare thread has taken a vacancy. A private thread's limits are set as it starts, so none can. */
export function appointSpare(lane: Lane): boolean {
  const spare = locked(() => {
    const role = lane === PRIVATE ? 0 : vacancyIn(lane);
    const found = role === 0 ? undefined : spareThreads()[0];
    if (found !== undefined) setRole(found, role);
    return found;
  });
  if (spare !== undefined && !isBooting(spare)) wake(spare);
  return spare !== undefined;
}

export function finishBooting(): void {
  locked(() => {
    words[loadOf(THREAD)] = 0;
    countIn(BOOTING, THREAD, 0);
  });
}

export function spareThreads(): number[] {
  const spares: number[] = [];
  for (let thread = 1; thread < threadCount(); thread++)
    if (words[roleOf(thread)] === SPARE && isPresent(thread)) spares.push(thread);
  return spares;
}

export const roleHooks: { onHandOff?: (thread: number) => void } = {};

export function countHandOff(thread: number): void {
  counters[COUNTERS.handoffs]++;
  roleHooks.onHandOff?.(thread);
}

/** Marks a worker as stalled. Returns whether it had a processor. */
export function handOff(thread: number): boolean {
  const hadProcessor = locked(() => {
    const role = words[roleOf(thread)];
    if (thread === 0 || role & (STALLED | HOSTING | SERVING) || !isPresent(thread)) return false;
    words[formerRoleOf(thread)] = role;
    setRole(thread, STALLED);
    return role !== SPARE;
  });
  if (hadProcessor) countHandOff(thread);
  return hadProcessor;
}

/** For a thread that was stalled. It has the packages and the pinned heaps, so a stand-in must make way for it. */
export function takeRoleBack(): void {
  const displaced = locked(() => {
    const role = words[formerRoleOf(THREAD)];
    let lightest: number | undefined;
    const isFull = role !== SPARE && words[HOLDERS + role] >= quotaOf(role);
    for (let thread = 1; isFull && thread < threadCount(); thread++) {
      const isLighter = lightest === undefined || words[loadOf(thread)] <= words[loadOf(lightest)];
      if (words[roleOf(thread)] === role && isLighter) lightest = thread;
    }
    if (lightest !== undefined) setRole(lightest, SPARE);
    setRole(THREAD, role);
    return lightest;
  });
  if (displaced !== undefined && !isBooting(displaced)) wake(displaced);
}

/** For a quiet worker. `leave` says whether it goes, and it can be given no role meanwhile. */
export function resign(leave: () => boolean): boolean {
  return locked(() => {
    const leaves = leave();
    if (leaves) setRole(THREAD, SPARE);
    return leaves;
  });
}

// The tallies. For each lane they count the threads that would take its work, that spin for it, and that are starting.
export const HUNGRY = 0;
const SPINNING = 1;
export const BOOTING = 2;
const TALLIES = reserve(3 * (PRIVATE + 1));

export const tally = (kind: number, lane: Lane): number => load(TALLIES + kind * (PRIVATE + 1) + lane);

/** Counts the thread in just these lanes. Any thread may do so: the exchange says who must change the counts. */
export function countIn(kind: number, thread: number, role: number): void {
  const lanes = role & ALL_LANES;
  if (words[talliesOf(thread) + kind] === lanes) return;
  const before = exchange(talliesOf(thread) + kind, lanes);
  for (let lane = 1; lane <= (before ^ lanes); lane <<= 1)
    if ((before ^ lanes) & lane) add(TALLIES + kind * (PRIVATE + 1) + lane, lanes & lane ? 1 : -1);
}

/** The workers that run processes, and have something to run. */
export const workingCount = (): number => takerCount(PROCESSES) - tally(BOOTING, PROCESSES) - tally(HUNGRY, PROCESSES);

/** Whether fewer threads are at work than there are processors. The caller counts itself, or not. */
export function hasIdleProcessor(own: 0 | 1): boolean {
  const workers = workingCount() + tally(SPINNING, PROCESSES);
  const others = THREAD === 0 ? workers : workers - own + (load(stateOf(0)) === RUNNING ? 1 : 0);
  return others + own < processorCount();
}

/** Each offer of work is a cache miss for every thread that spins. */
const MAX_SPINNING = 4;

/** At most half as many threads spin as are busy, or else two, which may be waiting for each other. */
export function startSpinning(): boolean {
  const role = ownRole();
  if (!takes(THREAD, TASKS | PROCESSES)) return false;
  const spinning = tally(SPINNING, role & TASKS ? TASKS : PROCESSES);
  if (spinning >= MAX_SPINNING || 2 * spinning >= Math.max(workingCount() + 1, 4)) return false;
  countIn(SPINNING, THREAD, role);
  return true;
}

export const stopSpinning = (): void => countIn(SPINNING, THREAD, 0);

/** One after another, many threads would take too long to wake for a large offer. */
export function wakeSeveralHungry(lane: Lane): void {
  for (let enough = 1; enough <= MAX_SPINNING; enough++) wakeOneHungry(lane, enough);
}

/** It wakes none if `enough` are looking for work already. */
export function wakeOneHungry(lane: Lane, enough = 1): void {
  if (tally(SPINNING, lane) >= enough) return;
  for (let thread = sleepers.below(threadCount()); thread >= 0; thread = sleepers.below(thread)) {
    const isAsleep = thread !== THREAD && takes(thread, lane) && load(stateOf(thread)) !== RUNNING;
    if (!isAsleep || isBooting(thread)) continue;
    // As in Go, it counts as spinning until its next beat, so that no other is woken for the same work meanwhile.
    if (lane <= PROCESSES) countIn(SPINNING, thread, lane);
    if (wake(thread)) return;
    countIn(SPINNING, thread, 0);
  }
}
