// A *frame* is a run of operations, in whole words. Each is a header, its value's block, and its preamble: JSON, and
// then the blocks and bytes that the JSON names. Most operations have no preamble.
import type { Detached, Packed } from '../heap/pack.ts';
import { words } from '../platform/region.ts';
import type { Preamble } from './cargo.ts';

/** It is about a pid, which it names by the sender's address. */
export interface Operation {
  kind: string;
  pid: number;
  id: number;
  value: Detached;
  preamble: Preamble | undefined;
}

/** Another node has sent what no node would. */
export class Malformed extends Error {
  override name = 'Malformed';
}

export function expect(isSo: unknown, what: string): asserts isSo {
  if (!isSo) throw new Malformed(`Another node has sent ${what}`);
}

const KIND = 0;
const PID = 1;
const ID_LOW = 2;
const ID_HIGH = 3;
/** A packed value that needs no block, or else twice the block's length. */
const VALUE = 4;
/** In bytes. */
const JSON_LENGTH = 5;
const HEADER = 6;

/** Any other kind is spelt out in the JSON. */
const COMMON_KINDS = ['message', 'question', 'reply', 'run', 'backlog'];
const FIRST_CAPACITY = 2 ** 10;
const KEPT_CAPACITY = 2 ** 15;
/** Below this, a loop beats a call into V8. */
const SHORT_BLOCK = 64;
const MAX_JSON_BYTES = 2 ** 25;

const wordsFor = (byteCount: number): number => Math.ceil(byteCount / 4);
export const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

export function copyWords(from: Int32Array, start: number, count: number, to: Int32Array, at: number): void {
  if (count > SHORT_BLOCK) to.set(from.subarray(start, start + count), at);
  else for (let i = 0; i < count; i++) to[at + i] = from[start + i];
}

export class FrameWriter {
  #frame = new Int32Array(FIRST_CAPACITY);
  #length = 0;

  get byteLength(): number {
    return this.#length * 4;
  }

  /** `size` is the length of the value's block, or 0 if it has none. */
  add(kind: string, pid: number, id: number, value: Packed, size: number, preamble: Preamble | undefined): void {
    const at = this.#take(HEADER + size);
    const frame = this.#frame;
    const kindIndex = COMMON_KINDS.indexOf(kind);
    frame[at + KIND] = kindIndex;
    frame[at + PID] = pid;
    frame[at + ID_LOW] = id;
    frame[at + ID_HIGH] = Math.floor(id / 2 ** 32);
    frame[at + VALUE] = size === 0 ? value : 2 * size;
    frame[at + JSON_LENGTH] = 0;
    copyWords(words, value, size, frame, at + HEADER);
    if (kindIndex < 0 || preamble !== undefined) this.#addPreamble(at, kind, preamble);
  }

  #addPreamble(operation: number, kind: string, preamble: Preamble | undefined): void {
    const parts: Uint8Array[] = [];
    const definitions = preamble?.definitions.map((definition) =>
      definition.map((field) => (ArrayBuffer.isView(field) ? { part: parts.push(bytesOf(field)) - 1 } : field)),
    );
    const lengths = parts.map(({ length }) => length);
    const json = Buffer.from(JSON.stringify([kind, lengths, definitions, preamble?.lasting]));
    this.#frame[operation + JSON_LENGTH] = json.length;
    for (const part of [json, ...parts]) {
      const at = this.#take(wordsFor(part.length));
      bytesOf(this.#frame).set(part, at * 4);
    }
  }

  #take(count: number): number {
    const at = this.#length;
    this.#length += count;
    if (this.#length > this.#frame.length) {
      const frame = this.#frame;
      this.#frame = new Int32Array(this.#length + Math.min(this.#length, 2 ** 20));
      this.#frame.set(frame.subarray(0, at));
    }
    return at;
  }

  /** The frame is good until the next operation is added. */
  finish(): Uint8Array {
    const frame = new Uint8Array(this.#frame.buffer, 0, this.byteLength);
    this.#length = 0;
    if (this.#frame.length > KEPT_CAPACITY) this.#frame = new Int32Array(FIRST_CAPACITY);
    return frame;
  }
}

/** The operations' blocks are views of the frame. Only the lengths have been checked. */
export class FrameReader {
  readonly #frame: Int32Array;
  #at = 0;

  constructor(frame: Uint8Array) {
    expect(frame.length % 4 === 0, 'a frame that is cut short');
    const { buffer, byteOffset } = frame.byteOffset % 4 === 0 ? frame : new Uint8Array(frame);
    this.#frame = new Int32Array(buffer, byteOffset, frame.length / 4);
  }

  next(): Operation | undefined {
    const frame = this.#frame;
    if (this.#at === frame.length) return undefined;
    const at = this.#take(HEADER);
    const held = frame[at + VALUE];
    const operation: Operation = {
      kind: COMMON_KINDS[frame[at + KIND]],
      pid: frame[at + PID],
      id: frame[at + ID_HIGH] * 2 ** 32 + (frame[at + ID_LOW] >>> 0),
      value: held === 0 || held & 1 ? held : frame.subarray(this.#take(held >> 1), this.#at),
      preamble: undefined,
    };
    if (frame[at + JSON_LENGTH] !== 0) this.#readPreamble(operation, frame[at + JSON_LENGTH]);
    expect(typeof operation.kind === 'string', 'an operation of no kind');
    return operation;
  }

  #readPreamble(operation: Operation, jsonLength: number): void {
    expect(jsonLength <= MAX_JSON_BYTES, 'too many definitions at once');
    const [kind, lengths, definitions, lasting] = JSON.parse(this.#takeBytes(jsonLength).toString());
    operation.kind = kind;
    if (definitions === null) return;
    const parts = (lengths as number[]).map((length) => this.#takeBytes(length));
    const restore = (field: { part?: number }): unknown => (field?.part === undefined ? field : parts[field.part]);
    operation.preamble = { definitions: definitions.map((fields: []) => fields.map(restore)), lasting };
  }

  #takeBytes(count: number): Buffer {
    expect(Number.isInteger(count) && count >= 0, 'a length that is none');
    const { buffer, byteOffset } = this.#frame;
    return Buffer.from(buffer, byteOffset + this.#take(wordsFor(count)) * 4, count);
  }

  #take(count: number): number {
    expect(count >= 0 && this.#at + count <= this.#frame.length, 'a frame that is cut short');
    this.#at += count;
    return this.#at - count;
  }
}
