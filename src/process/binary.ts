// BEAM's binaries: the bytes are in a record of shared memory, which each slice that has travelled holds too.
import { inspect } from 'node:util';
import { Handle } from '../heap/handle.ts';
import { MAX_MESSAGE_BYTES } from '../heap/pack.ts';
import { createRecord, defineRecordKind, objectOf, release, retain } from '../heap/records.ts';
import { allocateForMessage, free } from '../platform/allocator.ts';
import { setImmediate } from '../platform/clock.ts';
import { bytes, words } from '../platform/region.ts';
import { collectIfGrown } from '../threads/collection.ts';

/** Up to this length a binary has bytes of its own, so that a small slice does not keep a large whole alive. */
const SMALL = 64;

/**
 * Shared memory comes back only between turns of the event loop. Past this much in one turn, new binaries stay in V8's
 * care until they leave the thread, so a loop that makes and drops them cannot run out.
 */
const SHARED_PER_TURN = 2 ** 25;
let sharedThisTurn = 0;

function mayShareNow(length: number): boolean {
  if (length <= SMALL || sharedThisTurn >= SHARED_PER_TURN) return false;
  if (sharedThisTurn === 0) setImmediate(endTurn);
  sharedThisTurn += length;
  return true;
}

function endTurn(): void {
  sharedThisTurn = 0;
  // Outside tasks no processor would look.
  collectIfGrown();
}

// A record. A slice's names its whole, and a whole's owns the block.
const WHOLE = 0;
const START = 1;
const LENGTH = 2;

/** Immutable bytes. Above 64 bytes, sending or slicing copies nothing. A handle. */
export class Binary extends Handle {
  #view: Buffer;
  /** It keeps the bytes alive. No view ever leaves this class, so none outlives them. */
  readonly #whole: Binary | undefined;
  readonly #offset: number;
  #address = 0;

  private constructor(view: Buffer, whole: Binary | undefined, offset: number) {
    super();
    this.#view = view;
    this.#whole = whole;
    this.#offset = offset;
  }

  /** Copies the bytes, or encodes the text as UTF-8. */
  static from(source: Uint8Array | string): Binary {
    if (typeof source !== 'string' && !(source instanceof Uint8Array)) {
      throw new TypeError(`A Binary is made from a Uint8Array or a string, not ${inspect(source, { depth: 0 })}`);
    }
    const length = Buffer.byteLength(source);
    if (length > MAX_MESSAGE_BYTES) throw new RangeError(`A Binary may have ${MAX_MESSAGE_BYTES} bytes, not ${length}`);
    const isShared = mayShareNow(length);
    const binary = new Binary(isShared ? blockOf(length) : Buffer.alloc(length), undefined, 0);
    if (typeof source === 'string') binary.#view.write(source);
    else binary.#view.set(source);
    if (isShared) binary.toRecord();
    return binary;
  }

  get length(): number {
    return this.#view.length;
  }

  at(index: number): number | undefined {
    return this.#view.at(index);
  }

  slice(start?: number, end?: number): Binary {
    const view = this.#view.subarray(start, end);
    if (view.length <= SMALL) return Binary.from(view);
    return new Binary(view, this.#whole ?? this, this.#offset + view.byteOffset - this.#view.byteOffset);
  }

  /** A copy. */
  toBytes(): Uint8Array {
    return new Uint8Array(this.#view);
  }

  /** Decodes it as UTF-8. */
  override toString(): string {
    return this.#view.toString();
  }

  /** @internal */
  toRecord(): number {
    if (this.#address !== 0) return this.#address;
    const whole = this.#whole;
    if (whole) {
      whole.toRecord();
      this.#view = whole.#view.subarray(this.#offset, this.#offset + this.length);
    } else if (this.#view.buffer !== bytes.buffer) {
      const block = blockOf(this.length);
      block.set(this.#view);
      this.#view = block;
    }
    this.#address = createRecord(Binary.#KIND, 3, this);
    words[this.#address + WHOLE] = whole ? retain(whole.#address) : 0;
    words[this.#address + START] = this.#view.byteOffset;
    words[this.#address + LENGTH] = this.length;
    return this.#address;
  }

  /** @internal */
  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `Binary(${this.length})`;
  }

  static readonly #KIND = defineRecordKind({
    revive(address) {
      const start = words[address + START];
      const whole = words[address + WHOLE] === 0 ? undefined : (objectOf(words[address + WHOLE]) as Binary);
      const offset = whole ? start - whole.#view.byteOffset : 0;
      const binary = new Binary(bytes.subarray(start, start + words[address + LENGTH]), whole, offset);
      binary.#address = address;
      return binary;
    },
    destroy: (address) =>
      words[address + WHOLE] === 0 ? free(words[address + START] / 4) : release(words[address + WHOLE]),
  });
}

function blockOf(length: number): Buffer {
  const start = 4 * allocateForMessage(Math.ceil(length / 4));
  return bytes.subarray(start, start + length);
}
