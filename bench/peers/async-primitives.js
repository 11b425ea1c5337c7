// Go's primitives on plain promises, written for speed so that the comparison is fair.

// Starts a task. Deferred by a microtask: calling an async function directly
// would run it inline, which is a function call and not a spawn.
const resolved = Promise.resolve();
export const go = (task) => resolved.then(task);

export class WaitGroup {
  constructor(count) {
    this.count = count;
    this.finished = new Promise((resolve) => {
      this.resolve = resolve;
    });
  }
  done() {
    if (--this.count === 0) this.resolve();
  }
}

class Waiter {
  constructor(resolve, value, group) {
    this.resolve = resolve;
    this.value = value;
    this.group = group; // for a select: its waiters on all channels
    this.queue = this.prev = this.next = null;
  }
}

// FIFO of waiters with O(1) removal from the middle.
class WaitQueue {
  head = null;
  tail = null;
  push(waiter) {
    waiter.queue = this;
    waiter.prev = this.tail;
    if (this.tail === null) this.head = waiter;
    else this.tail.next = waiter;
    this.tail = waiter;
  }
  remove(waiter) {
    if (waiter.prev === null) this.head = waiter.next;
    else waiter.prev.next = waiter.next;
    if (waiter.next === null) this.tail = waiter.prev;
    else waiter.next.prev = waiter.prev;
    waiter.prev = waiter.next = null;
  }
  shift() {
    const waiter = this.head;
    if (waiter.group === null) this.remove(waiter);
    else for (const sibling of waiter.group) sibling.queue.remove(sibling);
    return waiter;
  }
}

// A Go-style channel. send and recv allocate a promise only if they must wait;
// await the result either way. recv gives undefined once closed and drained.
export class Channel {
  constructor(capacity = 0) {
    this.capacity = capacity;
    this.buffer = capacity > 0 ? new Array(capacity) : null;
    this.first = 0;
    this.length = 0;
    this.closed = false;
    this.senders = new WaitQueue();
    this.receivers = new WaitQueue();
  }
  get readable() {
    return this.length > 0 || this.senders.head !== null || this.closed;
  }
  send(value) {
    if (this.closed) throw new Error('send on closed channel');
    if (this.receivers.head !== null) this.receivers.shift().resolve(value);
    else if (this.length < this.capacity) this.#append(value);
    else return new Promise((resolve) => this.senders.push(new Waiter(resolve, value, null)));
  }
  recv() {
    if (!this.readable) return new Promise((resolve) => this.receivers.push(new Waiter(resolve, undefined, null)));
    const sender = this.senders.head === null ? null : this.senders.shift();
    sender?.resolve();
    if (this.length === 0) return sender?.value;
    const value = this.buffer[this.first];
    this.buffer[this.first] = undefined;
    if (++this.first === this.capacity) this.first = 0;
    this.length--;
    if (sender !== null) this.#append(sender.value);
    return value;
  }
  close() {
    this.closed = true;
    while (this.receivers.head !== null) this.receivers.shift().resolve(undefined);
  }
  #append(value) {
    const at = this.first + this.length++;
    this.buffer[at < this.capacity ? at : at - this.capacity] = value;
  }
}

// Receives from exactly one channel. The scan's start rotates, so none starves.
let turn = 0;
export function select(channels) {
  turn = (turn + 1) & 0xffff;
  for (let i = 0; i < channels.length; i++) {
    const channel = channels[(turn + i) % channels.length];
    if (channel.readable) return channel.recv();
  }
  return new Promise((resolve) => {
    const group = [];
    for (const channel of channels) {
      const waiter = new Waiter(resolve, undefined, group);
      group.push(waiter);
      channel.receivers.push(waiter);
    }
  });
}

export class Mutex {
  locked = false;
  waiters = new WaitQueue();
  lock() {
    if (this.locked) return new Promise((resolve) => this.waiters.push(new Waiter(resolve, undefined, null)));
    this.locked = true;
  }
  unlock() {
    if (this.waiters.head === null) this.locked = false;
    else this.waiters.shift().resolve();
  }
}

// An actor's queue: it has no bound and one reader, and copies nothing.
export class Mailbox {
  messages = [];
  first = 0;
  resolve = null;
  send(message) {
    const { resolve } = this;
    if (resolve === null) return void this.messages.push(message);
    this.resolve = null;
    resolve(message);
  }
  receive() {
    if (this.first === this.messages.length) {
      return new Promise((resolve) => {
        this.resolve = resolve;
      });
    }
    const message = this.messages[this.first++];
    if (this.first >= 256 && 2 * this.first >= this.messages.length) {
      this.messages = this.messages.slice(this.first);
      this.first = 0;
    }
    return message;
  }
}
