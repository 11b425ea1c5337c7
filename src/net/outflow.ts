// The writes to a socket, one at a time and in the order of their calls.
// Node has only the oldest, so the others cost no memory but their callers', and one that is cancelled sends nothing.
import type { Socket } from 'node:net';
import { wakeAfterPoll } from '../scheduler/processor.ts';
import { Failure } from '../scheduler/task.ts';
import { type Waiter, WaitQueue } from '../scheduler/wait-queue.ts';

/** Stands for the data of the waiter whose write Node has. It is sent whole, even if that one is cancelled. */
const SENDING = Symbol('sending');
const NOTHING = new Uint8Array(0);

type Data = Uint8Array | string;

export class Outflow extends WaitQueue {
  readonly #socket: Socket;
  /** How many callbacks Node owes. */
  #awaited = 0;
  /** What to do when the writes have gone. From then on there are no more. */
  #last: (() => void) | undefined;

  constructor(socket: Socket) {
    super('a peer to read', null);
    this.#socket = socket;
  }

  get isEnded(): boolean {
    return this.#last !== undefined;
  }

  get #isBusy(): boolean {
    return this.#awaited > 0;
  }

  /** A write is still going out, and its caller has been cancelled. */
  get isForsaken(): boolean {
    return this.#isBusy && this.isEmpty;
  }

  /** Nothing, or SUSPEND. */
  write(data: Data): unknown {
    if (this.#isBusy) return this.park(data);
    return this.#send(data) ? undefined : this.park(SENDING);
  }

  /** Waits for the writes that came before. */
  flush(): unknown {
    return this.#isBusy ? this.park(NOTHING) : undefined;
  }

  /** The writes that wait all begin, because their callers may be about to end with their process. */
  endWith(last: () => void): void {
    this.#last = last;
    for (let waiter = this.first(); waiter !== null; waiter = waiter.next) this.#begin(waiter);
    if (!this.#isBusy) last();
  }

  fail(error: Error): void {
    if (this.isEmpty) return;
    wakeAfterPoll();
    this.wakeAll(new Failure(error));
  }

  /** Returns whether the system has taken it all. A callback would cost each write a tick, so only the others get one. */
  #send(data: Data): boolean {
    const socket = this.#socket;
    socket.write(data);
    if (socket.writableLength === 0 && socket.writable) return true;
    this.#awaited++;
    socket.write(NOTHING, (error) => error || socket.destroyed || --this.#awaited > 0 || this.#goOn());
    return false;
  }

  /** Returns false if that leaves the system with more to take. */
  #begin(waiter: Waiter): boolean {
    const data = waiter.value as Data | typeof SENDING;
    waiter.value = SENDING;
    return data === SENDING || this.#send(data);
  }

  #goOn(): void {
    wakeAfterPoll();
    for (let first = this.first(); first !== null; first = this.first()) {
      if (!this.#begin(first)) return;
      this.wakeOne();
    }
    this.#last?.();
  }
}
