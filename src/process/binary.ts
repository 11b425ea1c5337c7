// BEAM's binaries: the bytes are in a record of shared memory, which each slice that has travelled holds too.
import { inspect } from 'node:util';
import { Handle } from '../heap/handle.ts';
import { MAX_MESSAGE_BYTES } from '../heap/pack.ts';
import { createRecord, defineRecordKind, objectOf, release, retain } from '../heap/records.ts';
import { allocateForMessage, free } from '../platform/allocator.ts';
import { bytes, words } from '../platform/region.ts';

/** Up to this length a binary has bytes of its own, so that a small slice does not keep a large whole alive. */
const SMALL = 64;

// A record. A slice's names its whole, and a whole's owns the block.
const WHOLE = 0;
const START = 1;
const LENGTH = 2;

/** Immutable bytes. Above 64 bytes, sending or slicing copies nothing. A handle. */
export class Binary extends Handle {
  #view: Buffer;
  readonly #whole: Binary | undefined;
  #address = 0;

  private constructor(view: Buffer, whole: Binary | undefined) {
    super();
    this.#view = view;
    this.#whole = whole;
  }

  /** Copies the bytes, or encodes the text as UTF-8. */
  static from(source: Uint8Array | string): Binary {
    if (typeof source !== 'string' && !(source instanceof Uint8Array)) {
      throw new TypeError(`A Binary is made from a Uint8Array or a string, not ${inspect(source, { depth: 0 })}`);
    }
    const length = Buffer.byteLength(source);
    if (length > MAX_MESSAGE_BYTES) throw new RangeError(`A Binary may have ${MAX_MESSAGE_BYTES} bytes, not ${length}`);
    const binary = new Binary(length > SMALL ? blockOf(length) : Buffer.alloc(length), undefined);
    if (typeof source === 'string') binary.#view.write(source);
    else binary.#view.set(source);
    if (length > SMALL) binary.toRecord();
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
    return view.length > SMALL ? new Binary(view, this.#whole ?? this) : Binary.from(view);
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
    if (this.#view.buffer !== bytes.buffer) this.#view = blockOf(this.length).fill(this.length > 0 ? this.#view : 0);
    this.#address = createRecord(Binary.#KIND, 3, this);
    words[this.#address + WHOLE] = this.#whole ? retain(this.#whole.toRecord()) : 0;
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
      const binary = new Binary(bytes.subarray(start, start + words[address + LENGTH]), whole);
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
