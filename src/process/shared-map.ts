// A hash table in shared memory, from strings and numbers to packed values.
//
// Its lock is never held while the user's code runs, and never across a point at which a task could be killed.
import { discard, type Packed, packIfRoom, unpack } from '../heap/pack.ts';
import { allocate, allocateForMessage, allocateZeroed, free } from '../platform/allocator.ts';
import { randomBelow } from '../platform/random.ts';
import { reals, words } from '../platform/region.ts';
import { lock, unlock } from '../platform/word-lock.ts';

export type Key = string | number;

const LOCK = 0;
const BUCKETS = 1;
const CAPACITY = 2;
const SIZE = 3;
/** Random, so that nobody can choose keys that collide. It is set once, before the first entry. */
const SEED = 4;
const IS_CLOSED = 5;
/** A double that counts the writes. */
const CLOCK = 6;
export const MAP_WORDS = 8;

// An entry.
const NEXT = 0;
const HASH = 1;
const KEY = 2;
const VALUE = 3;
/** Doubles: the clock at its first write, and at its last. */
const MADE_AT = 4;
const VERSION = 6;
const ENTRY_WORDS = 8;

/** The version of a key that has no entry. */
export const ABSENT = 0;
export const ANY_VERSION = -1;
const INITIAL_CAPACITY = 8;

function hashOf(key: Key, seed: number): number {
  let hash = seed;
  const text = typeof key === 'string' ? key : (key | 0) === key ? '' : String(key);
  if (text === '' && typeof key === 'number') hash ^= key;
  for (let i = 0; i < text.length; i++) {
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return hash ^ (hash >>> 13);
}

export class SharedMap {
  /** Of MAP_WORDS zeroed words, and even. */
  readonly address: number;
  /** The version that `get` last saw. */
  seenVersion = ABSENT;

  constructor(address: number) {
    this.address = address;
  }

  get size(): number {
    return words[this.address + SIZE];
  }

  get isClosed(): boolean {
    return words[this.address + IS_CLOSED] === 1;
  }

  has(key: Key): boolean {
    lock(this.address + LOCK);
    const found = words[this.#linkTo(key)] !== 0;
    unlock(this.address + LOCK);
    return found;
  }

  get(key: Key): unknown {
    lock(this.address + LOCK);
    try {
      const entry = words[this.#linkTo(key)];
      this.seenVersion = entry === 0 ? ABSENT : reals[(entry + VERSION) >> 1];
      return entry === 0 ? undefined : unpack(words[entry + VALUE]);
    } finally {
      unlock(this.address + LOCK);
    }
  }

  /** Stores the value if the key has that version. Either way the value is no longer the caller's. */
  set(key: Key, value: Packed, version: number): boolean {
    const { address } = this;
    let garbage = value;
    let isStored = false;
    lock(address + LOCK);
    try {
      if (this.isClosed) return false;
      if (this.size >= words[address + CAPACITY] && words[this.#linkTo(key)] === 0) this.#grow();
      const link = this.#linkTo(key);
      const current = words[link] === 0 ? ABSENT : reals[(words[link] + VERSION) >> 1];
      if (version !== ANY_VERSION && version !== current) return false;
      const time = ++reals[(address + CLOCK) >> 1];
      if (words[link] === 0) words[link] = this.#newEntry(key, time);
      garbage = words[words[link] + VALUE];
      words[words[link] + VALUE] = value;
      reals[(words[link] + VERSION) >> 1] = time;
      isStored = true;
    } finally {
      unlock(address + LOCK);
      discard(garbage);
    }
    return isStored;
  }

  /** Deletes the key if it has that version. */
  delete(key: Key, version = ANY_VERSION): boolean {
    lock(this.address + LOCK);
    const link = this.#linkTo(key);
    const isMeant = version === ANY_VERSION || version === reals[(words[link] + VERSION) >> 1];
    const entry = isMeant ? words[link] : 0;
    if (entry !== 0) {
      words[link] = words[entry + NEXT];
      words[this.address + SIZE]--;
    }
    unlock(this.address + LOCK);
    if (entry !== 0) freeEntry(entry);
    return entry !== 0;
  }

  /** At one moment, in the order in which the keys were added. */
  entries(): [Key, unknown][] {
    lock(this.address + LOCK);
    try {
      const entries = this.#all().sort((a, b) => reals[(a + MADE_AT) >> 1] - reals[(b + MADE_AT) >> 1]);
      return entries.map((entry) => [unpack(words[entry + KEY]) as Key, unpack(words[entry + VALUE])]);
    } finally {
      unlock(this.address + LOCK);
    }
  }

  /** For a caller that holds the lock. */
  someValues(most: number): Packed[] {
    return this.#all(most).map((entry) => words[entry + VALUE]);
  }

  /** Frees all that it holds. It takes nothing after. */
  close(): void {
    const { address } = this;
    lock(address + LOCK);
    const entries = this.#all();
    const buckets = words[address + BUCKETS];
    words[address + BUCKETS] = words[address + CAPACITY] = words[address + SIZE] = 0;
    words[address + IS_CLOSED] = 1;
    unlock(address + LOCK);
    entries.forEach(freeEntry);
    if (buckets !== 0) free(buckets);
  }

  /** The address of the word that points to the key's entry, or that would. With no buckets, of a word that is 0. */
  #linkTo(key: Key): number {
    const { address } = this;
    if (words[address + CAPACITY] === 0) return address + BUCKETS;
    const hash = hashOf(key, words[address + SEED]);
    let link = words[address + BUCKETS] + (hash & (words[address + CAPACITY] - 1));
    for (let entry = words[link]; entry !== 0; entry = words[link]) {
      if (words[entry + HASH] === hash && Object.is(unpack(words[entry + KEY]), key === 0 ? 0 : key)) break;
      link = entry + NEXT;
    }
    return link;
  }

  #newEntry(key: Key, time: number): number {
    const packed = packIfRoom(key === 0 ? 0 : key);
    const entry = allocate(ENTRY_WORDS);
    words[entry + NEXT] = words[entry + VALUE] = 0;
    words[entry + HASH] = hashOf(key, words[this.address + SEED]);
    words[entry + KEY] = packed;
    reals[(entry + MADE_AT) >> 1] = time;
    words[this.address + SIZE]++;
    return entry;
  }

  #all(most = Number.POSITIVE_INFINITY): number[] {
    const entries: number[] = [];
    for (let i = 0; i < words[this.address + CAPACITY] && entries.length < most; i++) {
      for (let entry = words[words[this.address + BUCKETS] + i]; entry !== 0; entry = words[entry + NEXT])
        entries.push(entry);
    }
    return entries;
  }

  #grow(): void {
    const { address } = this;
    const capacity = Math.max(2 * words[address + CAPACITY], INITIAL_CAPACITY);
    const buckets = allocateZeroed(capacity, allocateForMessage);
    for (const entry of this.#all()) {
      const link = buckets + (words[entry + HASH] & (capacity - 1));
      words[entry + NEXT] = words[link];
      words[link] = entry;
    }
    if (words[address + BUCKETS] === 0) words[address + SEED] = randomBelow(2 ** 31);
    else free(words[address + BUCKETS]);
    words[address + BUCKETS] = buckets;
    words[address + CAPACITY] = capacity;
  }
}

function freeEntry(entry: number): void {
  discard(words[entry + KEY]);
  discard(words[entry + VALUE]);
  free(entry);
}
