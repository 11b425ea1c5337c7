// Go's channel. A *message* is a value in the form that the channel holds: a copy, or once it has inflated, a packed one.
//
// Receivers wait only while the buffer is empty, and senders only while it is full.
import { DONE } from '../code/frames.ts';
import { ChannelClosed } from '../errors.ts';
import { copy } from '../heap/copy.ts';
import { consume, discard, type Packed, packIfRoom, packMessage, unpack } from '../heap/pack.ts';
import { throwIfCancelled } from '../scheduler/cancel.ts';
import { Deque } from '../scheduler/deque.ts';
import { defineWaiting } from '../scheduler/fibers.ts';
import { state } from '../scheduler/state.ts';
import { ITERATING, type Task } from '../scheduler/task.ts';
import { NOBODY, type Signal, type Wait, WaitQueue } from '../scheduler/wait-queue.ts';
import { listPush, listShift, listUnshift } from '../threads/shared-list.ts';
import { MAX_COUNT, refuse } from './arguments.ts';
import { definePrimitive, defineSignal, Primitive, VALUE_LIST, VALUES } from './primitive.ts';
import { type Choice, iterate, Offer, RECEIVES } from './select.ts';
import { STEP } from './step.ts';
import type * as api from './types.ts';

/** What wakes a receiver, and a sender, when the channel closes. */
export const CLOSED = defineSignal('closed');
export const REFUSED = defineSignal('refused');
const SEND = 'send this value';

const OPEN = 0;
const SHUT = 1;

export const closedToSender = (): Error => new ChannelClosed('Cannot send on a closed channel');
export const closedToReceiver = (): Error => new ChannelClosed('The channel is closed, and has no more values');

/** The receiving half, which timers share. `count` is the length of the buffer, and `mode` says whether it is closed. */
export abstract class Source extends Primitive implements Choice {
  readonly receivers = new WaitQueue('a value from a channel', this);
  /** For `select.ts`. */
  loneCase: (Wait & { name: string }) | undefined = undefined;
  declare recv: () => Promise<never>;

  abstract isReady(): boolean;
  /** Takes a message. */
  abstract commit(): unknown;

  get role(): typeof RECEIVES {
    return RECEIVES;
  }

  get source(): Source {
    return this;
  }

  get queue(): WaitQueue {
    return this.receivers;
  }

  /** A task of this thread has begun, or ceased, to wait in a `select`. */
  countWaiter(_change: 1 | -1): void {}

  open(message: unknown): unknown {
    return this.address === 0 ? message : consume(message as Packed);
  }

  tryRecv(): { value: unknown } | undefined {
    this.enter();
    const message = this.commit();
    this.leave();
    return message === NOBODY || message === CLOSED ? undefined : { value: this.open(message) };
  }

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return iterate(this);
  }
}

export class Channel extends Source {
  readonly senders = new WaitQueue('room in a channel', this);
  private readonly bound: number;
  private buffer: Deque<unknown> | undefined = undefined;
  declare send: (value: unknown) => Promise<never>;

  constructor(capacity: number) {
    super();
    const isValid =
      capacity === Number.POSITIVE_INFINITY || (Number.isInteger(capacity) && capacity >= 0 && capacity <= MAX_COUNT);
    if (!isValid) refuse("A channel's capacity", `a whole number from 0 to ${MAX_COUNT}, or Infinity`, capacity);
    this.bound = capacity;
  }

  get capacity(): number {
    return this.bound;
  }

  get length(): number {
    this.enter();
    this.leave();
    return this.count;
  }

  get closed(): boolean {
    this.enter();
    this.leave();
    return this.mode === SHUT;
  }

  trySend(value: unknown): boolean {
    const message = this.wrap(value);
    this.enter();
    const isSent = this.put(message) === undefined;
    this.leave();
    if (!isSent) this.drop(message);
    return isSent;
  }

  offer(value: unknown): Offer {
    return new Offer(this, value);
  }

  close(): void {
    this.enter();
    const wasOpen = this.mode === OPEN;
    this.mode = SHUT;
    this.receivers.wakeAll(CLOSED);
    this.senders.wakeAll(REFUSED);
    this.leave();
    if (!wasOpen) throw new ChannelClosed('The channel is already closed');
  }

  [STEP](): unknown {
    return receive(this, ITERATING);
  }

  wrap(value: unknown): unknown {
    return this.address === 0 ? this.isolate(value) : packMessage(value, SEND);
  }

  isolate(value: unknown): unknown {
    return copy(value, SEND);
  }

  drop(message: unknown): void {
    if (this.address !== 0) discard(message as Packed);
  }

  canPut(): boolean {
    return this.count < this.bound || !this.receivers.isEmpty || this.mode === SHUT;
  }

  /** Between `enter` and `leave`. Gives `undefined` if the message is sent, and else REFUSED or NOBODY. */
  put(message: unknown): Signal | undefined {
    if (this.mode === SHUT) return REFUSED;
    if (this.count === 0 && this.receivers.exchange(message) !== NOBODY) return undefined;
    if (this.count >= this.bound) return NOBODY;
    this.push(message);
    return undefined;
  }

  isReady(): boolean {
    return this.count > 0 || !this.senders.isEmpty || this.mode === SHUT;
  }

  commit(): unknown {
    const waiting = this.senders.exchange(undefined);
    if (this.count !== 0) return this.shift(waiting);
    return waiting === NOBODY && this.mode === SHUT ? CLOSED : waiting;
  }

  /** The oldest waiting sender's message, if there is one, takes the room. */
  private shift(waiting: unknown): unknown {
    this.count--;
    const message = this.address === 0 ? (this.buffer as Deque<unknown>).shift() : listShift(this.address + VALUES);
    if (waiting !== NOBODY) this.push(waiting);
    return message;
  }

  private push(message: unknown): void {
    this.count++;
    if (this.address !== 0) return listPush(this.address + VALUES, message as Packed);
    this.buffer ??= new Deque();
    this.buffer.push(message);
  }

  /** A message that its receiver never got is the next to be taken, even if the channel is full or closed by now. */
  override reclaim(queue: WaitQueue, message: Packed): void {
    if (queue !== this.receivers || unpack(message) === CLOSED) return discard(message);
    this.enter();
    if (this.receivers.exchange(message) === NOBODY) {
      this.count++;
      listUnshift(this.address + VALUES, message);
    }
    this.leave();
  }

  override interpret(task: Task, signal: Signal): unknown {
    if (signal !== CLOSED && signal !== REFUSED) return signal;
    // A cancellation that came from another thread before the close must win, as it does on one.
    throwIfCancelled();
    if (signal === REFUSED) throw closedToSender();
    if (task.flags & ITERATING) return DONE;
    throw closedToReceiver();
  }

  queues(): WaitQueue[] {
    return [this.receivers, this.senders];
  }

  /** One with the same values, and no waiters. A shared one has none, unless it is empty. */
  double(): Channel | undefined {
    if (this.address !== 0 && this.length > 0) return undefined;
    const double = new (this.constructor as typeof Channel)(this.bound);
    for (let index = 0; index < this.count; index++) double.push(this.buffer?.at(index));
    return double;
  }

  override seed(): unknown[] {
    return [this.bound];
  }

  override packContents(): void {
    super.packContents();
    for (let i = 0; i < this.count; i++) listPush(this.address + VALUES, packIfRoom(this.buffer?.at(i)));
  }

  override moveTo(address: number): void {
    super.moveTo(address);
    this.buffer = undefined;
  }
}

/** No handle, so the tasks that reach it share a heap, and it never inflates. */
class LocalChannel extends Channel {
  override isolate(value: unknown): unknown {
    return value;
  }
}

/** With `isUnshared`, nobody else can reach what is mutable in the value. */
export function send(channel: Channel, value: unknown, isUnshared: boolean): unknown {
  throwIfCancelled();
  const message = isUnshared === true && channel.address === 0 ? value : channel.wrap(value);
  state.operations++;
  channel.enter();
  let result = channel.put(message);
  if (result === NOBODY) result = channel.senders.park(message);
  channel.leave();
  return result === REFUSED ? giveUp(channel, message) : result;
}

function giveUp(channel: Channel, message: unknown): never {
  channel.drop(message);
  throw closedToSender();
}

/** `iterating` is ITERATING or 0. With the first, the end of the channel gives DONE. */
function receive(channel: Channel, iterating: number): unknown {
  throwIfCancelled();
  state.operations++;
  channel.enter();
  const message = channel.commit();
  if (message === NOBODY) {
    const task = state.current as Task;
    task.flags = (task.flags & ~ITERATING) | iterating;
    const suspend = channel.receivers.park(undefined);
    channel.leave();
    return suspend;
  }
  channel.leave();
  if (message !== CLOSED) return channel.open(message);
  if (iterating !== 0) return DONE;
  throw closedToReceiver();
}

definePrimitive(Channel, undefined, VALUE_LIST);
defineWaiting(Channel, 'send', (channel, value) => send(channel, value, false));
defineWaiting(Channel, 'recv', (channel) => receive(channel, 0));

/** What crosses it is a copy. `Infinity` makes it unbounded. */
export const chan = <T>(capacity = 0): api.Channel<T> => new Channel(capacity) as unknown as api.Channel<T>;

/** Passes values by reference, sockets included. Tasks that use it share one heap. */
export const localChan = <T>(capacity = 0): api.Channel<T> => new LocalChannel(capacity) as unknown as api.Channel<T>;
