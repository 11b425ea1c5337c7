// The shared-memory form of a wait queue. Every function here that takes a queue needs its owner's lock.
//
// A node belongs to the thread of its waiter, which alone frees it. Whoever takes a node from the queue either claims
// it, and then posts it back to that thread as a letter with the message inside, or drops it.
import { consume, discard, type Packed } from '../heap/pack.ts';
import { allocate, free } from '../platform/allocator.ts';
import { compareAndSwap } from '../platform/atomics.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { defineLetter, NEXT, postLetter, TYPE } from '../threads/inbox.ts';
import { Seats } from '../threads/seats.ts';
import { noteRemoteWake } from './balance.ts';
import { Deque } from './deque.ts';
import type { Waiter } from './wait-queue.ts';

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
const NODE_WORDS = 9;

const QUEUED = 0;
const DROPPED = 1;
const CLAIMED = 2;

/** This thread's waiters, by the seat that their nodes name. */
const seats = new Seats<Waiter>();

export const waitersOfThisThread = (): Waiter[] => seats.all();

export const hasWaiters = (): boolean => seats.size > 0;

export const isEmpty = (queue: number): boolean => words[queue + HEAD] === 0;
export const peek = (queue: number): Packed => words[words[queue + HEAD] + MESSAGE];

export function add(queue: number, waiter: Waiter, message: Packed, atFront: boolean): void {
  const node = allocate(NODE_WORDS);
  waiter.value = node;
  words[node + TYPE] = WAKE_UP;
  words[node + HOME] = THREAD;
  words[node + SEAT] = seats.add(waiter);
  words[node + CLAIM] = waiter.sharedClaim();
  words[node + MESSAGE] = message;
  words[node + STATUS] = QUEUED;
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
  if (words[node + STATUS] === QUEUED) link(queue, words[node + PREVIOUS], words[node + NEXT]);
  discard(words[node + MESSAGE]);
  retire(node);
  return true;
}

function retire(node: number): Waiter {
  const waiter = seats.take(words[node + SEAT]);
  free(node);
  waiter.value = undefined;
  return waiter;
}

function deliver(node: number): void {
  const waker = words[node + WAKER];
  const value = consume(words[node + MESSAGE]);
  const waiter = retire(node);
  if (waker < THREAD && waiter.waitingTask) noteRemoteWake(waiter.waitingTask, waker);
  waiter.wake(value);
}

const WAKE_UP = defineLetter(deliver);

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
    if (words[node + HOME] === THREAD) deliver(node);
    else postLetter(words[node + HOME], node);
  }
}
