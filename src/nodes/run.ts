// A *run* is small messages in a row for one process, joined into one tree: an array of them. The other node then checks,
// copies and posts them all at once, and only the receiver's thread takes them apart.
import type { Packed } from '../heap/pack.ts';
import { release } from '../heap/records.ts';
import * as tree from '../heap/tree-codec.ts';
import { allocateForGood } from '../platform/allocator.ts';
import { bytes, words } from '../platform/region.ts';
import type { Pid } from '../process/pid.ts';
import { copyWords } from './frames.ts';

const { TYPE_BITS, HEADER, ENTRY_COUNT, RECORD_COUNT, TEXT_LENGTH } = tree;
/** Of each of a run's three parts, in words. */
const CAPACITY = 2 ** 11;
/** Of a message. */
const MAX_WORDS = CAPACITY / 16;

/** Where each run is put together. It is copied out at once. */
let scratch = 0;

export class Run {
  /** Nothing, while it is empty. */
  to: Pid | null = null;
  #count = 0;
  readonly #entries = new Int32Array(CAPACITY);
  #entryCount = 0;
  readonly #text = Buffer.alloc(4 * CAPACITY);
  #textLength = 0;
  /** It holds them. */
  readonly #records: number[] = [];

  get isFull(): boolean {
    return this.#entryCount > CAPACITY - MAX_WORDS || this.#textLength > 4 * (CAPACITY - MAX_WORDS);
  }

  /**
   * Copies a small integer, or a small tree with only short, narrow strings, and takes over its records. The caller frees
   * the block. False for all else.
   */
  add(to: Pid, message: Packed): boolean {
    if (message & 1) this.#entries[this.#entryCount++] = ((message >> 1) << TYPE_BITS) | tree.INTEGER;
    else if (message === 0 || words[message] !== tree.TREE || !this.#addTree(message)) return false;
    this.to = to;
    this.#count++;
    return true;
  }

  #addTree(block: Packed): boolean {
    const records = tree.recordsOfTree(block);
    const textLength = words[block + TEXT_LENGTH];
    if (words[block + ENTRY_COUNT] > MAX_WORDS || textLength < 0 || textLength > 4 * MAX_WORDS) return false;
    const entries = this.#entries;
    let end = this.#entryCount;
    for (let at = block + HEADER; at < records; ) {
      const entry = words[at++];
      const type = entry & ((1 << TYPE_BITS) - 1);
      if (type === tree.LONG_STRING || type === tree.WIDE_STRING || type === tree.VIEW) return false;
      entries[end++] = type === tree.HANDLE ? entry + (this.#records.length << TYPE_BITS) : entry;
      if (type === tree.OBJECT || type === tree.NUMBER) entries[end++] = words[at++];
      if (type === tree.NUMBER) entries[end++] = words[at++];
    }
    this.#entryCount = end;
    const recordCount = words[block + RECORD_COUNT];
    for (let i = 0; i < recordCount; i++) this.#records.push(words[records + i]);
    const text = this.#text;
    const from = (records + recordCount) * 4;
    for (let i = 0, to = this.#textLength; i < textLength; i++) text[to + i] = bytes[from + i];
    this.#textLength += textLength;
    return true;
  }

  /** Empties it. `write` must not keep the block. A run of one is that message alone. */
  finish(write: (kind: string, to: Pid, block: Packed) => void): void {
    const { to } = this;
    if (to === null) return;
    this.to = null;
    scratch ||= allocateForGood(HEADER + 2 + 3 * CAPACITY);
    let at = scratch + HEADER;
    if (this.#count > 1) words[at++] = (this.#count << TYPE_BITS) | tree.ARRAY;
    copyWords(this.#entries, 0, this.#entryCount, words, at);
    at += this.#entryCount;
    words[scratch] = tree.TREE;
    words[scratch + ENTRY_COUNT] = at - scratch - HEADER;
    words[scratch + RECORD_COUNT] = this.#records.length;
    words[scratch + TEXT_LENGTH] = this.#textLength;
    for (const record of this.#records) words[at++] = record;
    if (this.#textLength > 0) this.#text.copy(bytes, at * 4, 0, this.#textLength);
    const kind = this.#count > 1 ? 'run' : 'message';
    this.#count = this.#entryCount = this.#textLength = 0;
    write(kind, to, scratch);
    while (this.#records.length > 0) release(this.#records.pop() as number);
  }
}
