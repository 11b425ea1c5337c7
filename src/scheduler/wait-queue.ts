// A first-in, first-out queue of waiters: behind every channel, lock, timer and join.
//
// It starts as a linked list of plain objects. When its owner moves to shared memory it becomes a list of nodes there,
// each of which names a waiter on some thread. A *message* is then a packed value, and else the value itself.
//
// Here and in the other hottest classes members are `private`, not `#private`: that is less bytecode, so V8 inlines more.

import { type Frame, SUSPEND } from '../code/frames.ts';
import { discard, type Packed, pack, packIfRoom, unpack } from '../heap/pack.ts';
import { checkRoom, hasRoom, lackOfRoom } from '../platform/allocator.ts';
import { samplePlaces } from '../platform/random.ts';
import type { Deque } from './deque.ts';
import * as shared from './shared-waiters.ts';
import { state } from './state.ts';
import { Failure, PARKED, SHIELDED, type Task } from './task.ts';

export interface Waiter {
  next: Waiter | null;
  previous: Waiter | null;
  /** Its message while it is in a local queue, and its node while it is in a shared one. */
  value: unknown;
  readonly waitingTask: Task | undefined;
  /** Another waiter stands for the same wait. */
  readonly isExtra?: boolean;
  /** Wakes it, unless another queue has claimed it. */
  accept(value: unknown): boolean;
  /** The word through which other threads claim it, or 0 if taking it from the queue is enough. */
  sharedClaim(): number;
  wake(value: unknown): void;
}

/** What a parked task waits for. */
export interface Wait {
  /** Completes "waiting for …". */
  readonly reason: string;
  /** The tasks that it keeps from starting. */
  readonly heldBack?: Deque<Task>;
  /** The tasks, locks, processes and questions that must all end, be released or be answered first, if that is known. */
  awaits?(): object[] | undefined;
  /** The task may be in doubt: see `diagnostics/doubts.ts`. This ends that, and gives it its own wait again. */
  recall?(): void;
  /** Ends the wait early. False if the task will be woken anyway. */
  withdraw(task: Task): boolean;
  /** Runs as the task resumes, and gives its input. It may throw, or park the task again. */
  finish(task: Task, value: unknown): unknown;
  /** Does that early for a task that has been woken, so that it can move. */
  conclude?(task: Task): void;
  /** Ends the wait of a task that may be parked or woken, and gives it a frame that will wait again on any thread. */
  postpone?(task: Task): void;
  /** The task's stack, with a frame on top that waits again on another node. It changes nothing. See `repeat.ts`. */
  repeat?(task: Task): Frame | undefined;
  /** Runs instead of `finish` for a task that was woken and then killed. It gives back what the wake-up gave. */
  abandon?(task: Task): void;
}

/** A wake-up that the queue's owner must interpret. They are symbols, which no message can be mistaken for. */
export type Signal = symbol;

export interface QueueOwner {
  enter(): void;
  leave(): void;
  /** Gives the input of a task that was woken with a signal. */
  interpret(task: Task, signal: Signal): unknown;
  /** A waiter has left, which may let others go. Called between `enter` and `leave`. */
  afterWithdrawal(): void;
  /** A waiter that this queue woke with the value has been killed. */
  takeBack?(queue: WaitQueue, value: unknown): void;
  repeat?(task: Task): Frame;
  awaits?(): object[];
}

/** The owner of queues that are in shared memory. */
export interface SharedOwner extends QueueOwner {
  readonly address: number;
  queues(): WaitQueue[];
  /** The thread of a waiter that this queue woke with the message has died. The message is now the owner's. */
  reclaim(queue: WaitQueue, message: Packed): void;
}

/** Set by the diagnostics. */
export const waitHooks: { onListed?: () => void; recallAll?: () => void } = {};

export const NOBODY = Symbol('nobody');

/** Of the waiters of each queue that is about to move. */
const packedMessages = new Map<WaitQueue, Packed[]>();
const FEW_WAITERS = 1000;

/** Whether shared memory has room for a wait of the current task. Clean-up is never refused. */
export const mayWaitShared = (): boolean => hasRoom() || ((state.current as Task).flags & SHIELDED) !== 0;

export class WaitQueue implements Wait {
  readonly reason: string;
  readonly owner: QueueOwner | null;
  private head: Waiter | null = null;
  private tail: Waiter | null = null;
  private address = 0;
  private listed = false;

  constructor(reason: string, owner: QueueOwner | null) {
    this.reason = reason;
    this.owner = owner;
  }

  get isEmpty(): boolean {
    return this.address === 0 ? this.head === null : shared.isEmpty(this.address);
  }

  /** It is shared, and its wake-ups give something that must not be lost. */
  get isGranting(): boolean {
    return this.address !== 0 && this.owner?.takeBack !== undefined;
  }

  isAt(address: number): boolean {
    return this.address === address;
  }

  /** For a queue that is never shared. */
  first(): Waiter | null {
    return this.head;
  }

  /** The oldest waiter's value. There must be one. */
  peek(): unknown {
    return this.address === 0 ? (this.head as Waiter).value : unpack(shared.peek(this.address));
  }

  /** Parks the current task, which must then return the result. */
  park(message: unknown, atFront?: boolean): typeof SUSPEND {
    const task = state.current as Task;
    task.wait = this;
    task.flags |= PARKED;
    this.add(task, message, atFront);
    return SUSPEND;
  }

  add(waiter: Waiter, message: unknown, atFront?: boolean): void {
    waiter.value = message;
    // A shared queue is never listed.
    if (this.tail === null && this.listed === true) this.head = this.tail = waiter;
    else this.addSlowly(waiter, message, atFront === true);
  }

  private addSlowly(waiter: Waiter, message: unknown, atFront: boolean): void {
    if (this.address !== 0 && waiter === state.current && !mayWaitShared()) return this.turnAway(message as Packed);
    if (this.address !== 0) return this.addShared(waiter, message as Packed, atFront);
    const tail = this.tail;
    if (tail === null) this.head = this.tail = waiter;
    else if (atFront) {
      waiter.next = this.head;
      this.head = (this.head as Waiter).previous = waiter;
    } else {
      waiter.previous = tail;
      this.tail = tail.next = waiter;
    }
    if (this.listed === false) this.list();
  }

  private turnAway(message: Packed): void {
    const task = state.current as Task;
    discard(message);
    this.owner?.afterWithdrawal();
    task.wait = briefWait(this.reason);
    task.wake(new Failure(lackOfRoom()));
  }

  private addShared(waiter: Waiter, message: Packed, atFront: boolean): void {
    shared.add((this.owner as SharedOwner).address, this.address, waiter, message, atFront);
  }

  /** Wakes the oldest waiter with the message (`undefined` is one in both forms), and returns its own. With no waiter, returns NOBODY. */
  exchange(message: unknown): unknown {
    for (let waiter = this.head; waiter !== null; waiter = this.head) {
      if (waiter.next === null) this.head = this.tail = null;
      else this.unlink(waiter);
      const theirs = waiter.value;
      if (waiter.accept(message)) return theirs;
    }
    return this.address === 0 ? NOBODY : this.exchangeShared(message);
  }

  private exchangeShared(message: unknown): unknown {
    return shared.exchange(this.address, message as Packed) ?? NOBODY;
  }

  /** Wakes the oldest waiter with a value that needs no copy. */
  wakeOne(value?: unknown): boolean {
    if (this.isEmpty) return false;
    if (this.address === 0) return this.exchange(value) !== NOBODY;
    const message = pack(value);
    const theirs = shared.exchange(this.address, message);
    discard(theirs ?? message);
    return theirs !== undefined;
  }

  wakeAll(value?: unknown): void {
    while (this.wakeOne(value));
  }

  /** False if the waiter has been woken, though word of that may still be on its way. */
  remove(waiter: Waiter): boolean {
    if (this.address !== 0) return shared.remove(this.address, waiter);
    if (waiter.previous === null && this.head !== waiter) return false;
    this.unlink(waiter);
    return true;
  }

  withdraw(waiter: Waiter): boolean {
    const { owner } = this;
    owner?.enter();
    const removed = this.remove(waiter);
    if (removed) owner?.afterWithdrawal();
    owner?.leave();
    return removed;
  }

  finish(task: Task, value: unknown): unknown {
    if (this.address !== 0) shared.useGrant(task);
    return typeof value === 'symbol' && this.owner !== null ? this.owner.interpret(task, value) : value;
  }

  repeat(task: Task): Frame | undefined {
    return this.owner?.repeat?.(task);
  }

  awaits(): object[] | undefined {
    return this.owner?.awaits?.();
  }

  abandon(task: Task): void {
    shared.useGrant(task);
    this.owner?.takeBack?.(this, task.value);
  }

  /** The first half of a move, which `dropPacked` undoes. */
  packMessages(): void {
    if (this.head === null) return;
    const messages: Packed[] = [];
    packedMessages.set(this, messages);
    for (let waiter: Waiter | null = this.head; waiter !== null; waiter = waiter.next) {
      const { value } = waiter;
      messages.push(value === undefined || typeof value === 'number' ? pack(value) : packIfRoom(value));
      if (messages.length > FEW_WAITERS) checkRoom(messages.length * shared.WORDS_PER_WAITER);
    }
  }

  dropPacked(): void {
    packedMessages.get(this)?.forEach(discard);
    packedMessages.delete(this);
  }

  /** Moves the queue, and its waiters, to `shared.QUEUE_WORDS` zeroed words. */
  moveTo(address: number): void {
    this.address = address;
    this.listed = false;
    if (this.head === null) return;
    for (const message of packedMessages.get(this) as Packed[]) {
      const waiter = this.head as Waiter;
      this.unlink(waiter);
      this.addShared(waiter, message, false);
    }
    packedMessages.delete(this);
  }

  private unlink(waiter: Waiter): void {
    const { next, previous } = waiter;
    if (previous === null) this.head = next;
    else {
      previous.next = next;
      waiter.previous = null;
    }
    if (next === null) this.tail = previous;
    else {
      next.previous = previous;
      waiter.next = null;
    }
  }

  // Parked tasks are found through their queues, so that parking needs no list of tasks.
  private static inUse: WaitQueue[] = [];
  private static sweepAt = 64;

  private list(): void {
    this.listed = true;
    waitHooks.onListed?.();
    if (WaitQueue.inUse.push(this) < WaitQueue.sweepAt) return;
    WaitQueue.inUse = WaitQueue.inUse.filter((queue) => {
      queue.listed = queue.head !== null;
      return queue.listed;
    });
    WaitQueue.sweepAt = 64 + 2 * WaitQueue.inUse.length;
  }

  /** Some places in the list: the newest, and as many others. They are good until a queue is next listed. */
  static sample(count: number): number[] {
    return samplePlaces(WaitQueue.inUse.length, count);
  }

  static at(place: number): WaitQueue {
    return WaitQueue.inUse[place];
  }

  /** The queue then lives only through its owner, until it gets a new waiter or is listed again. */
  static letGo(place: number): void {
    WaitQueue.inUse[place].listed = false;
    WaitQueue.inUse[place] = new WaitQueue('nothing', null);
  }

  listAgain(): void {
    if (this.listed === false && this.head !== null) this.list();
  }

  /** Nothing, if it has more. For a queue that is not shared. */
  waiters(most: number): Waiter[] | undefined {
    const waiters: Waiter[] = [];
    for (let waiter = this.head; waiter !== null; waiter = waiter.next)
      if (waiters.push(waiter) > most) return undefined;
    return waiters;
  }

  static hasWaiters(): boolean {
    waitHooks.recallAll?.();
    return shared.hasWaiters() || WaitQueue.inUse.some(({ head }) => head !== null);
  }

  static forEachWaiter(visit: (waiter: Waiter) => void): void {
    waitHooks.recallAll?.();
    shared.forEachWaiter(visit);
    for (const queue of WaitQueue.inUse)
      for (let waiter = queue.head; waiter !== null; waiter = waiter.next) visit(waiter);
  }
}

/** A waiter that is a callback of the runtime's. */
export class Listener implements Waiter {
  next: Waiter | null = null;
  previous: Waiter | null = null;
  value: unknown = undefined;
  readonly wake: (value: unknown) => void;

  constructor(wake: (value: unknown) => void) {
    this.wake = wake;
  }

  get waitingTask(): undefined {
    return undefined;
  }

  accept(value: unknown): boolean {
    this.value = undefined;
    this.wake(value);
    return true;
  }

  sharedClaim(): number {
    return 0;
  }
}

/** For a wait that is in no queue, and ends by itself. */
export function briefWait(reason: string): Wait {
  return { reason, withdraw: () => false, finish: (_task, value) => value };
}
