// The shared-memory form of a wait queue. Every function here that takes a queue needs its owner's lock.
//
// A node belongs to the thread of its waiter, which alone frees it. Whoever takes a node from the queue either claims
// it, and then posts it back to that thread as a letter with the message inside, or drops it. If that thread
// dies, the main thread takes its nodes out, and what a wake-up gave them goes back to the queue's owner.

import { discard, type Packed, unpack } from '../heap/pack.ts';
import { objectOf, release, retain } from '../heap/records.ts';
import { allocate, free } from '../platform/allocator.ts';
import { compareAndSwap } from '../platform/atomics.ts';
import { SELF, threadOf } from '../platform/incarnation.ts';
import { Ledger } from '../platform/ledger.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { defineLetter, NEXT, postLetter, TYPE } from '../threads/inbox.ts';
import { Seats } from '../threads/seats.ts';
import { noteRemoteWake } from './balance.ts';
import { Deque } from './deque.ts';
import { PARKED, type Task } from './task.ts';
import type { SharedOwner, Waiter, WaitQueue } from './wait-queue.ts';

const HEAD = 0;
const TAIL = 1;
export const QUEUE_WORDS = 2;

// A node, after a letter's two words.
const PREVIOUS = 2;
const HOME = 3;
const SEAT = 4;
const CLAIM = 5;
const MESSAGE = 6;
const STATUS = 7;
const WAKER = 8;
const QUEUE = 9;
/** The record that the queue is part of. */
const OWNER = 10;
const ROW = 11;
const NODE_WORDS = 12;
/** With the block's header, and its row. */
export const WORDS_PER_WAITER = 17;

const QUEUED = 0;
const DROPPED = 1;
const CLAIMED = 2;
/** Its task has been woken with a lock or permits, and has not run yet. */
const GRANTED = 3;

/** This thread's waiters, by the seat that their nodes name. */
const seats = new Seats<Waiter>();
const nodes = new Ledger();

export const forEachWaiter = (visit: (waiter: Waiter) => void): void => seats.forEach(visit);

export const isQueued = ({ waitingTask, value }: Waiter): boolean =>
  waitingTask !== undefined && (waitingTask.flags & PARKED) !== 0 && words[(value as number) + STATUS] === QUEUED;

export const sampleWaiters = (count: number): Waiter[] => seats.sample(count).filter(isQueued);

export const recordAwaitedBy = ({ value }: Waiter): number => words[(value as number) + OWNER];

/** Returns its node. Nothing may wake or remove the waiter until it has its seat again. */
export function unseat({ value }: Waiter): number {
  seats.put(words[(value as number) + SEAT], undefined);
  return value as number;
}

export const reseat = (waiter: Waiter): void => seats.put(words[(waiter.value as number) + SEAT], waiter);

/** For the nodes of one wait, in queues that no thread can reach any more. */
export function freeNodes(unreachable: number[]): void {
  const claim = unreachable.length > 0 ? words[unreachable[0] + CLAIM] : 0;
  for (const node of unreachable) {
    takeOut(words[node + QUEUE], node);
    retire(node);
  }
  if (claim !== 0) free(claim);
}

export const hasWaiters = (): boolean => seats.size > 0;

export const isEmpty = (queue: number): boolean => words[queue + HEAD] === 0;
export const peek = (queue: number): Packed => words[words[queue + HEAD] + MESSAGE];

export function add(owner: number, queue: number, waiter: Waiter, message: Packed, atFront: boolean): void {
  const node = allocate(NODE_WORDS);
  waiter.value = node;
  words[node + TYPE] = WAKE_UP;
  words[node + HOME] = SELF;
  words[node + SEAT] = seats.add(waiter);
  words[node + CLAIM] = waiter.sharedClaim();
  words[node + MESSAGE] = message;
  words[node + STATUS] = QUEUED;
  words[node + QUEUE] = queue;
  words[node + OWNER] = owner;
  words[node + ROW] = nodes.add(node);
  const previous = atFront ? 0 : words[queue + TAIL];
  const next = atFront ? words[queue + HEAD] : 0;
  link(queue, previous, node);
  link(queue, node, next);
}

function link(queue: number, previous: number, next: number): void {
  words[previous === 0 ? queue + HEAD : previous + NEXT] = next;
  words[next === 0 ? queue + TAIL : next + PREVIOUS] = previous;
}

/** Nodes that have been claimed. They are delivered once no lock is held: waking a waiter may take others. */
const claimed = new Deque<number>();
let locksHeld = 0;

export function exchange(queue: number, message: Packed): Packed | undefined {
  for (let node = words[queue + HEAD]; node !== 0; node = words[queue + HEAD]) {
    link(queue, 0, words[node + NEXT]);
    const claim = words[node + CLAIM];
    const isClaimed = claim === 0 || compareAndSwap(claim, 0, 1);
    words[node + STATUS] = isClaimed ? CLAIMED : DROPPED;
    if (!isClaimed) continue;
    const theirs = words[node + MESSAGE];
    words[node + MESSAGE] = message;
    words[node + WAKER] = THREAD;
    claimed.push(node);
    return theirs;
  }
  return undefined;
}

export function remove(queue: number, waiter: Waiter): boolean {
  const node = waiter.value as number | undefined;
  if (node === undefined || words[node + STATUS] === CLAIMED) return false;
  takeOut(queue, node);
  retire(node);
  waiter.value = undefined;
  return true;
}

function takeOut(queue: number, node: number): void {
  if (words[node + STATUS] === QUEUED) link(queue, words[node + PREVIOUS], words[node + NEXT]);
  discard(words[node + MESSAGE]);
}

function retire(node: number): void {
  seats.take(words[node + SEAT]);
  nodes.remove(words[node + ROW]);
  free(node);
}

function deliver(node: number): void {
  if (words[node + HOME] !== SELF) return giveBack(node);
  const waker = words[node + WAKER];
  const value = unpack(words[node + MESSAGE]);
  const waiter = seats.at(words[node + SEAT]);
  const task = waiter.waitingTask;
  if (task === waiter && (task.wait as WaitQueue | null)?.isGranting === true) {
    words[node + STATUS] = GRANTED;
    task.more.grant = node;
  } else useUp(node);
  waiter.value = undefined;
  if (waker < THREAD && task) noteRemoteWake(task, waker);
  waiter.wake(value);
}

function useUp(node: number): void {
  discard(words[node + MESSAGE]);
  retire(node);
}

/** The task runs, or is reaped. What its wake-up gave it is now its own affair. */
export function useGrant({ extras }: Task): void {
  if (extras === null || extras.grant === 0) return;
  useUp(extras.grant);
  extras.grant = 0;
}

const WAKE_UP = defineLetter(deliver, giveBack);

const ownerOf = (node: number): SharedOwner => objectOf(words[node + OWNER]) as SharedOwner;

/** For the node of a dead waiter that was woken. It holds its owner's record. */
function giveBack(node: number): void {
  const owner = ownerOf(node);
  const queue = owner.queues().find((each) => each.isAt(words[node + QUEUE])) as WaitQueue;
  owner.reclaim(queue, words[node + MESSAGE]);
  release(words[node + OWNER]);
  free(node);
}

/** For a worker that has died. Its claimed nodes are in its inbox, or on their way there. */
export function evictWaitersOf(thread: number): void {
  const claims = new Set<number>();
  const granted: number[] = [];
  for (const node of nodes.close(thread)) {
    const owner = ownerOf(node);
    claims.add(words[node + CLAIM]);
    owner.enter();
    const status = words[node + STATUS];
    if (status === GRANTED) granted.push(node);
    if (status === GRANTED || status === CLAIMED) retain(words[node + OWNER]);
    else {
      takeOut(words[node + QUEUE], node);
      free(node);
      owner.afterWithdrawal();
    }
    owner.leave();
  }
  for (const claim of claims) if (claim !== 0) free(claim);
  granted.forEach(giveBack);
}

export function lockOwner(address: number): void {
  lock(address);
  locksHeld++;
}

export function unlockOwner(address: number): void {
  unlock(address);
  if (--locksHeld === 0 && claimed.length > 0) deliverClaimed();
}

function deliverClaimed(): void {
  while (claimed.length > 0) {
    const node = claimed.shift() as number;
    if (words[node + HOME] === SELF) deliver(node);
    else postLetter(threadOf(words[node + HOME]), node);
  }
}
