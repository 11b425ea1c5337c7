// What channels and locks have in common: a little state and up to two wait queues.
//
// A primitive starts as a plain object, with no atomics. When its handle first leaves the thread it *inflates* into a
// record. `enter` then takes the record's lock and loads the fields, and `leave` stores them, so each operation is
// written once for both forms. Nothing between the two may throw, or run code of the user's.
import { attempt } from '../heap/attempts.ts';
import { list } from '../heap/builtins.ts';
import { HANDLE_CLASS, Handle } from '../heap/handle.ts';
import { consume, defineToken, discard, type Packed, pack, unpack } from '../heap/pack.ts';
import { type Container, createRecord, defineRecordKind, emptyRecord, type RecordKind } from '../heap/records.ts';
import { words } from '../platform/region.ts';
import { lockOwner, QUEUE_WORDS, unlockOwner } from '../scheduler/shared-waiters.ts';
import type { Task } from '../scheduler/task.ts';
import type { QueueOwner, Signal, WaitQueue } from '../scheduler/wait-queue.ts';
import { LIST_WORDS, listFront, listLength, listShift } from '../threads/shared-list.ts';

const LOCK = 0;
export const COUNT = 1;
export const MODE = 2;
/** The packed arguments of the constructor. */
const SEED = 3;
const QUEUES = 4;
/** A list of packed values. */
export const VALUES = QUEUES + 2 * QUEUE_WORDS;
/** See `holdable.ts`. */
export const HOLDER = VALUES + LIST_WORDS;
const RECORD_WORDS = HOLDER + 1;

/** What a primitive holds may inflate others. They wait here, so that a long chain needs no deep stack. */
const inflating: Primitive[] = [];
const kinds = new Map<unknown, number>();

/** By record, what must be done before this thread uses it or lets another: see `diagnostics/doubts.ts`. */
export const doubtedRecords = new Map<number, (primitive: Primitive) => void>();

export abstract class Primitive extends Handle {
  /**
   * Its record, or 0.
   * @internal
   */
  address = 0;
  /**
   * Two 32-bit words of state, whose meaning is the subclass's.
   * @internal
   */
  count = 0;
  /** @internal */
  mode = 0;

  /** @internal */
  abstract queues(): WaitQueue[];

  /**
   * The arguments that make its like on another thread.
   * @internal
   */
  seed(): unknown[] {
    return [];
  }

  /** @internal */
  enter(): void {
    if (this.address !== 0) load(this);
  }

  /** @internal */
  leave(): void {
    if (this.address !== 0) store(this);
  }

  /** @internal */
  interpret(_task: Task, signal: Signal): unknown {
    return signal;
  }

  /** @internal */
  afterWithdrawal(): void {}

  /** @internal */
  reclaim(queue: WaitQueue, message: Packed): void {
    const value = consume(message);
    (this as QueueOwner).takeBack?.(queue, value);
  }

  /**
   * A number as a message for its queues.
   * @internal
   */
  note(value: number): number {
    return this.address === 0 ? value : pack(value);
  }

  /**
   * A subclass of the user's may have state that no record holds.
   * @internal
   */
  override share(): boolean {
    return this[HANDLE_CLASS] === this.constructor;
  }

  /** @internal */
  toRecord(): number {
    if (doubtedRecords.size !== 0) doubtedRecords.get(this.address)?.(this);
    if (this.address !== 0) return this.address;
    let type = this.constructor;
    while (!kinds.has(type)) type = Object.getPrototypeOf(type);
    const address = createRecord(kinds.get(type) as number, RECORD_WORDS, this);
    this.address = address;
    words[address + COUNT] = this.count;
    words[address + MODE] = this.mode;
    const undo = (): void => {
      if (inflating.at(-1) === this) inflating.pop();
      for (const queue of this.queues()) queue.dropPacked();
      emptyRecord(address, this);
      this.address = 0;
    };
    attempt({ undo, finish: () => this.moveTo(address) }, () => inflating.push(this) === 1 && packInflating());
    return address;
  }

  /**
   * Puts a copy of what it holds in its new record. That may be undone, so it changes nothing else.
   * @internal
   */
  packContents(): void {
    words[this.address + SEED] = pack(this.seed());
    for (const queue of this.queues()) queue.packMessages();
  }

  /**
   * No other thread can know the record yet, or else this object is new and holds nothing.
   * @internal
   */
  moveTo(address: number): void {
    this.address = address;
    for (const [index, queue] of this.queues().entries()) queue.moveTo(address + QUEUES + index * QUEUE_WORDS);
  }
}

function packInflating(): void {
  try {
    for (const primitive of inflating) primitive.packContents();
  } finally {
    inflating.length = 0;
  }
}

function load(primitive: Primitive): void {
  const { address } = primitive;
  if (doubtedRecords.size !== 0) doubtedRecords.get(address)?.(primitive);
  lockOwner(address + LOCK);
  primitive.count = words[address + COUNT];
  primitive.mode = words[address + MODE];
}

function store({ address, count, mode }: Primitive): void {
  words[address + COUNT] = count;
  words[address + MODE] = mode;
  unlockOwner(address + LOCK);
}

export const VALUE_LIST: Container = {
  isEmpty: (address) => listLength(address + VALUES) === 0,
  contents: (address, most) => listFront(address + VALUES, most),
  clear(address) {
    while (listLength(address + VALUES) > 0) discard(listShift(address + VALUES));
  },
};

/** Makes the class's instances handles. */
export function definePrimitive(
  type: new (...seed: never[]) => Primitive,
  inherit?: RecordKind['inherit'],
  container?: Container,
): void {
  const kind = defineRecordKind({
    inherit,
    container,
    revive(address) {
      const primitive = new type(...(unpack(words[address + SEED]) as never[]));
      primitive.moveTo(address);
      return primitive;
    },
    destroy(address) {
      discard(words[address + SEED]);
      VALUE_LIST.clear(address);
    },
  });
  kinds.set(type, kind);
  Object.defineProperty(type.prototype, HANDLE_CLASS, { value: type });
}

/** A signal that can cross threads. */
export function defineSignal(name: string): Signal {
  const signal = Symbol(name);
  list(`heddle:${name}`, signal);
  // To wake any number of waiters must take no room.
  defineToken(signal);
  return signal;
}
