// A task's handle on other threads. Its record holds the outcome, and the set of threads that wait for it.
// On each of those a stand-in task settles when the outcome comes.

import { attempt } from '../heap/attempts.ts';
import { containerOfOne, discard, packOrExcuse, unpack } from '../heap/pack.ts';
import { createRecord, defineRecordKind, emptyRecord, objectOf, release, retain } from '../heap/records.ts';
import { load, store } from '../platform/atomics.ts';
import { SELF, threadOf } from '../platform/incarnation.ts';
import { words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { defineMessage } from '../threads/inbox.ts';
import { threadCount } from '../threads/table.ts';
import { cancelTask } from './cancel.ts';
import { forgetUnobserved, keepIfUnobserved, packOutcome, settle } from './outcome.ts';
import { AWAY, DONE, Failure, FREE, OBSERVED, SHARED, STARTED, Task } from './task.ts';

const LOCK = 0;
const HOME = 1;
const IS_OBSERVED = 2;
/** Until it is set, one heap holds the handle, and has only moved. It is set before a second gets it. */
const IS_SHARED = 3;
// Guarded by LOCK.
const IS_SETTLED = 4;
const FAILED = 5;
const OUTCOME = 6;
/** A bit for each thread. */
const WAITING = 7;
const FUTURE_WORDS = WAITING + MAX_THREADS / 32;

/** Stand-ins stay here until they settle: their waiters may be the only ones to hold them. */
const standIns = new Map<number, Task>();

const KIND = defineRecordKind({
  revive: () => new Task(null, undefined, STARTED | FREE | AWAY),
  fill(object, future) {
    const task = object as Task;
    task.more.future = future;
    lock(future + LOCK);
    const isSettled = words[future + IS_SETTLED] === 1;
    words[future + WAITING + (THREAD >> 5)] |= 1 << THREAD;
    unlock(future + LOCK);
    if (isSettled) settleStandIn(task);
    else standIns.set(future, task);
  },
  destroy: (future) => discard(words[future + OUTCOME]),
  container: containerOfOne(OUTCOME),
  inherit(future, { thread, incarnation, error }) {
    lock(future + LOCK);
    words[future + WAITING + (thread >> 5)] &= ~(1 << thread);
    unlock(future + LOCK);
    if (words[future + HOME] === incarnation && !words[future + IS_SETTLED]) publish(future, new Failure(error));
  },
});

function settleStandIn(task: Task): void {
  const { future } = task.more;
  const value = unpack(words[future + OUTCOME]);
  settle(task, words[future + FAILED] ? new Failure(value) : value);
  // An unawaited failure is its home's to report.
  forgetUnobserved(task);
}

export function futureOf(task: Task): number {
  const { more } = task;
  if (more.future !== 0) return more.future;
  more.future = createRecord(KIND, FUTURE_WORDS, task);
  words[more.future + HOME] = SELF;
  words[more.future + IS_OBSERVED] = task.flags & OBSERVED;
  words[more.future + IS_SHARED] = task.flags & SHARED;
  keepIfUnobserved(task);
  const undo = (): void => {
    emptyRecord(more.future, task);
    more.future = 0;
  };
  if (task.flags & DONE) attempt({ undo }, () => publishOutcome(task, true));
  return more.future;
}

export function publishOutcome({ flags, value, more: { future, snapshot } }: Task, mayRefuse = false): void {
  if (words[future + HOME] === SELF && !words[future + IS_SETTLED])
    publish(future, flags & SHARED ? snapshot : value, mayRefuse);
}

function publish(future: number, value: unknown, mayRefuse = false): void {
  const [failed, outcome] = packOutcome(value, mayRefuse);
  lock(future + LOCK);
  words[future + FAILED] = failed;
  words[future + OUTCOME] = outcome;
  words[future + IS_SETTLED] = 1;
  const waiting = words.slice(future + WAITING, future + FUTURE_WORDS);
  unlock(future + LOCK);
  for (let thread = 0; thread < threadCount(); thread++)
    if (waiting[thread >> 5] & (1 << thread)) announceOutcome(thread, future);
}

// The stand-in holds the record until this arrives. One that was meant for an earlier worker may name any address.
const announceOutcome = defineMessage((future) => {
  const standIn = standIns.get(future);
  if (standIn === undefined || !words[future + IS_SETTLED]) return;
  settleStandIn(standIn);
  standIns.delete(future);
});

export const shareFuture = ({ more }: Task): void => store(more.future + IS_SHARED, 1);
export const isSharedElsewhere = ({ more }: Task): boolean => load(more.future + IS_SHARED) !== 0;
export const observeFuture = ({ more }: Task): void => store(more.future + IS_OBSERVED, 1);
export const isObservedElsewhere = ({ more }: Task): boolean => load(more.future + IS_OBSERVED) !== 0;

export function cancelThroughFuture({ more: { future } }: Task, reason: unknown): void {
  askHomeToCancel(
    threadOf(words[future + HOME]),
    retain(future),
    packOrExcuse(reason, 'cancel a task with this reason'),
  );
}

function dropRequest(future: number, reason: number): void {
  discard(reason);
  release(future);
}

const askHomeToCancel = defineMessage((future, reason) => {
  if (words[future + HOME] === SELF) cancelTask(objectOf(future) as Task, unpack(reason));
  dropRequest(future, reason);
}, dropRequest);
