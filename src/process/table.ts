import { inspect } from 'node:util';
import { NativeCode, SUSPEND, save, saveAgain } from '../code/frames.ts';
import { callTwin, stamp, type Twin } from '../code/stamp.ts';
import { Handle } from '../heap/handle.ts';
import { packMessage } from '../heap/pack.ts';
import { createRecord, defineRecordKind } from '../heap/records.ts';
import { allocateForMessage } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { currentContext } from '../scheduler/context.ts';
import { checkFunction } from '../sync/arguments.ts';
import type { Pid } from './pid.ts';
import { ABSENT, ANY_VERSION, type Key, MAP_WORDS, SharedMap } from './shared-map.ts';

/** After the map: the record of its process. The table does not hold that, and is closed by the time that it is freed. */
const OWNER = MAP_WORDS;

const STORE = 'store this value';
/** For the one call that makes a thread's object for a table that exists. */
let reviving = 0;

/** Erlang's ETS: a map of copies that every thread reads and writes. A handle; it lives as long as the process that made it. */
export class Table<K extends string | number, V> extends Handle {
  readonly #map: SharedMap;

  constructor() {
    super();
    this.#map = new SharedMap(reviving || createRecord(KIND, OWNER + 1, this, allocateForMessage));
    const owner = reviving === 0 ? (currentContext()?.process as Pid | undefined) : undefined;
    if (!owner || !this.share()) return;
    words[this.#map.address + OWNER] = owner.toRecord();
    if (!owner.signal('own', THREAD, 0, this)) this.#map.close();
  }

  get size(): number {
    return this.#open().size;
  }

  get(key: K): V | undefined {
    return this.#open(key).get(key) as V | undefined;
  }

  has(key: K): boolean {
    return this.#open(key).has(key);
  }

  set(key: K, value: V): void {
    this.#store(key, value, ANY_VERSION);
  }

  setIfAbsent(key: K, value: V): boolean {
    return this.#store(key, value, ABSENT);
  }

  delete(key: K): boolean {
    return this.#open(key).delete(key);
  }

  /** As they were at one moment, in the order in which the keys were added. */
  entries(): IterableIterator<[K, V]> {
    return (this.#open().entries() as [K, V][]).values();
  }

  [Symbol.iterator](): IterableIterator<[K, V]> {
    return this.entries();
  }

  /** Atomic. It holds no lock: if another writer gets in between, `change` runs again on the new value. */
  update(key: K, change: (value: V | undefined) => V): V {
    return this.#update(key, change, (value) => change(value)) as V;
  }

  /** Empties the table for good. The end of the process that made it does the same. */
  [Symbol.dispose](): void {
    this.#map.close();
  }

  /** @internal */
  override share(): boolean {
    return this.constructor === Table;
  }

  /** @internal */
  toRecord(): number {
    return this.#map.address;
  }

  #open(...keys: unknown[]): SharedMap {
    if (keys.length > 0 && typeof keys[0] !== 'string' && typeof keys[0] !== 'number') {
      throw new TypeError(`A table's key must be a string or a number, not ${inspect(keys[0], { depth: 0 })}`);
    }
    if (this.#map.isClosed)
      throw new Error('The table is gone: the process that made it has ended, or it was disposed of');
    return this.#map;
  }

  #store(key: Key, value: unknown, version: number): boolean {
    const isStored = this.#open(key).set(key, packMessage(value, STORE), version);
    if (!isStored) this.#open();
    return isStored;
  }

  /** `call` runs `change`. If it gives SUSPEND, so does this, and `seenVersion` says what was read. */
  #update(key: K, change: unknown, call: (value: V | undefined) => unknown): unknown {
    checkFunction("update's change", change);
    for (;;) {
      const old = this.get(key);
      const version = this.#map.seenVersion;
      const value = call(old);
      this.#map.seenVersion = version;
      if (value === SUSPEND || this.#store(key, value, version)) return value;
    }
  }

  // In a task `change` can be preempted, and its process killed.
  static {
    type Update = [table: Table<Key, unknown>, key: Key, change: unknown];
    const attempt = ([table, key, change]: Update, depth: number): unknown =>
      table.#update(key, change, (value) => callTwin(change, undefined, depth & ~1, [value]));
    const code = new NativeCode((frame, input, throws) => {
      if (throws) throw input;
      const update = frame.a as Update;
      const [table, key] = update;
      const value = table.#store(key, input, frame.b as number) ? input : attempt(update, 0);
      return value === SUSPEND ? saveAgain(frame, 1, update, table.#map.seenVersion) : value;
    });
    const twin: Twin = (_env, table: Update[0], depth, key, change) => {
      const update: Update = [table, key, change];
      const value = attempt(update, depth);
      return value === SUSPEND ? save(code, 1, update, table.#map.seenVersion) : value;
    };
    stamp(Table.prototype.update, { twin }, undefined);
  }
}

const KIND = defineRecordKind({
  revive(address) {
    reviving = address;
    const table = new Table();
    reviving = 0;
    return table;
  },
  destroy: (address) => new SharedMap(address).close(),
  container: {
    isEmpty: (address) => new SharedMap(address).size === 0,
    contents: (address, most) => new SharedMap(address).someValues(most),
    clear: (address) => new SharedMap(address).close(),
  },
  inherit(address, { processes }) {
    if (processes.has(words[address + OWNER])) new SharedMap(address).close();
  },
});
