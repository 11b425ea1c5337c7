// Keeps a process's memory from sinking the others.
//
// V8 keeps no account for each process. So the growth of the thread's old generation is put down to the process that is
// running when it is seen, and what a collection frees is taken off every account. A process whose account is large
// becomes the thread's *tenant*: the others leave, after which the account is exact.

import { resourceLimits } from 'node:worker_threads';
import { setImmediate } from '../platform/clock.ts';
import { THREAD } from '../platform/settings.ts';
import { forEachProcess } from '../process/census.ts';
import type { Pid } from '../process/pid.ts';
import { wakeUp } from '../scheduler/idle.ts';
import { placement } from '../scheduler/placement.ts';
import { limitFuel } from '../scheduler/state.ts';
import type { Task } from '../scheduler/task.ts';
import { collectGarbage } from '../threads/collection.ts';
import { changeRole, countHandOff, HOSTING, ownRole, PRIVATE, PROCESSES, SPARE, STALLED } from '../threads/roles.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { hasRoomForThread, terminateThread } from '../threads/workers.ts';
import { announceVacancy, rouseReceivers } from './rescue.ts';
import { retireSoon } from './retirement.ts';

const MiB = 2 ** 20;
/** An array of numbers can grow to 900 MB. At its next step V8 aborts all of Node. */
const DEFAULT_LIMIT = 768 * MiB;
/** The part of V8's limit that a thread may fill. */
const FULL = 0.8;
/** To copy or to mark this much is a pause of several milliseconds. */
const LARGE = 16 * MiB;
/** A thread that has had this much gives it back when its tenant ends. */
const BLOATED = 64 * MiB;
/** What a task or a process costs is not its spawner's. It is promoted later, so the allowance is saved up. */
const TASK_BYTES = 1024;
const MAX_ALLOWANCE = 256 * MiB;
/** What a small message takes in a mailbox, twice over, so that a growing queue is seldom counted. */
const MESSAGE_BYTES = 256;
/** With more accounts than this, the small ones are closed. */
const MAX_ACCOUNTS = 64;
const SMALL_ACCOUNT = MiB / 4;
/** In milliseconds of running. */
const CHECK_INTERVAL = 0.75;

/** An idle thread never closes one, so it must not keep its process's result alive. */
const accounts = new Map<WeakRef<Pid>, number>();
const keys = new WeakMap<Pid, WeakRef<Pid>>();
const books = { used: Number.NaN, tasks: 0, allowance: 0, unchecked: 0, collectAt: 0, peak: 0, heap: 0, fullAt: 0 };
/** How much of each large account may be messages that wait in its neighbours' mailboxes. */
const sentBytes = new WeakMap<Pid, number>();
let isPrivate = false;

const v8 = (): typeof import('node:v8') => process.getBuiltinModule('node:v8');

/** What has survived the young generation or is too large for it, and the bytes of buffers. */
function usedBytes(): number {
  let used = 0;
  for (const space of v8().getHeapSpaceStatistics())
    if (space.space_name !== 'new_space') used += space.space_used_size;
  books.heap = used;
  return used + v8().getHeapStatistics().external_memory;
}

let knownHeapLimit = 0;

/** Of the old generation. A flag may have made the young one smaller than Heddle asked for. */
function heapLimit(): number {
  if (knownHeapLimit !== 0) return knownHeapLimit;
  const whole = v8().getHeapStatistics().heap_size_limit;
  knownHeapLimit = Math.max(whole - (resourceLimits.maxYoungGenerationSizeMb ?? 0) * MiB, whole / 4);
  return knownHeapLimit;
}

/** No one process is to blame. At V8's own limit all of Node may abort, so the thread ends before that. */
function leaveIfFull(): void {
  collectGarbage();
  usedBytes();
  books.fullAt = books.heap + heapLimit() / 16;
  if (books.heap > FULL * heapLimit()) terminateThread(0, THREAD);
}

/** A process has run for so many milliseconds. */
export function noteRunning(process: Pid | null, ms: number): void {
  books.unchecked += ms;
  if (books.unchecked >= CHECK_INTERVAL) checkMemory(process);
}

/** What runs seldom ends no period, and would otherwise have its growth put down to a busy neighbour. */
export function audited(process: Pid | null, run: () => void): void {
  if (!placement.isAudited || (process !== null && process === placement.tenant)) return run();
  post(placement.tenant as Pid | null);
  run();
  checkMemory(process);
}

export function checkMemory(process: Pid | null): void {
  books.unchecked = 0;
  const size = post(process);
  if (books.heap > Math.max(FULL * heapLimit(), books.fullAt)) leaveIfFull();
  if (process === null || size === 0) return;
  if (isLarge(process, size) && placement.tenant === null && ownRole() & (PROCESSES | STALLED) && hasRoomForThread())
    host(process, false);
  const limit = limitOf(process);
  if (size <= Math.max(limit, books.collectAt)) return;
  collectGarbage();
  const live = post(process);
  // A process that stays just below its limit must not spend its life in collections.
  books.collectAt = live > limit ? 0 : live + limit / 8;
  if (live > limit) process.signal('kill', THREAD, 0, 'heap_limit');
}

/** Brings the accounts up to date. Returns the process's. */
function post(process: Pid | null): number {
  const used = usedBytes();
  const change = used - books.used || 0;
  const born = counters[COUNTERS.tasks] - books.tasks;
  books.used = used;
  books.peak = Math.max(books.peak, used);
  books.tasks += born;
  books.allowance = Math.max(0, Math.min(books.allowance + born * TASK_BYTES, MAX_ALLOWANCE));
  if (change < 0) for (const [key, size] of accounts) setAccount(key, isHere(key.deref()) ? size + change : 0);
  else {
    const allowed = process === placement.tenant && placement.isSealed ? 0 : Math.min(change, books.allowance);
    books.allowance -= allowed;
    if (process !== null) setAccount(keyOf(process), accountOf(process) + change - allowed);
  }
  const size = process === null ? 0 : accountOf(process);
  if (process !== null && isLarge(process, size)) placement.isAudited = true;
  else if (accounts.size === 0) placement.isAudited = false;
  return size;
}

/** To part a sender from the receivers of its queue would only move that, and make each later message cross threads. */
function isLarge(process: Pid, size: number): boolean {
  if (size <= LARGE) sentBytes.delete(process);
  if (size <= LARGE + (sentBytes.get(process) ?? 0)) return false;
  if (placement.isAudited) return true;
  let waiting = 0;
  forEachProcess(({ pid, mailbox }) => {
    if (pid !== process) waiting += mailbox.length;
  });
  const isSent = size <= LARGE + (waiting * MESSAGE_BYTES) / 2;
  sentBytes.set(process, isSent ? waiting * MESSAGE_BYTES : 0);
  return !isSent;
}

const isHere = (process: Pid | undefined): boolean => Boolean(process?.resident || process?.members?.size);

function keyOf(process: Pid): WeakRef<Pid> {
  if (!keys.has(process)) keys.set(process, new WeakRef(process));
  return keys.get(process) as WeakRef<Pid>;
}

const accountOf = (process: Pid): number => accounts.get(keyOf(process)) ?? 0;

function setAccount(key: WeakRef<Pid>, size: number): void {
  if (size > 0) accounts.set(key, size);
  else accounts.delete(key);
  if (accounts.size <= MAX_ACCOUNTS) return;
  for (const [each, held] of accounts)
    if (held < SMALL_ACCOUNT && each.deref() !== placement.tenant) accounts.delete(each);
}

const limitOf = (process: Pid): number => process.resident?.ties.maxHeap ?? Math.min(DEFAULT_LIMIT, heapLimit() / 2);

/** For the first task of a process with a `maxHeap`. */
export function hostPrivately(task: Task): void {
  isPrivate = true;
  post(null);
  host(task.context?.process as Pid, true);
}

function host(process: Pid, isSealed: boolean): void {
  Object.assign(placement, { tenant: process, isSealed, isPicky: true });
  changeRole(THREAD, HOSTING);
  if (!isSealed) countHandOff(THREAD);
  announceVacancy();
  rouseReceivers();
  limitFuel(-1);
  process.whenEnded(() => void (placement.tenant === process && endTenancy()));
}

export function endTenancy(): void {
  accounts.delete(keys.get(placement.tenant as Pid) as WeakRef<Pid>);
  placement.tenant = null;
  placement.isAudited = false;
  books.collectAt = 0;
  const isBloated = books.peak > BLOATED;
  books.peak = 0;
  // Its heap's objects may be on the stack still.
  setImmediate(() => {
    if (isBloated) collectGarbage();
    changeRole(THREAD, isPrivate ? PRIVATE : SPARE);
    if (isBloated) retireSoon();
    announceVacancy();
    wakeUp();
  });
}
