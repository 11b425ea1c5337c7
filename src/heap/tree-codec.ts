// Packs the commonest messages in one pass: trees of ordinary objects, arrays, maps, sets, typed arrays and handles.
// At anything else, an alias included, it gives up, and `flatten` takes over. It runs no code of the user's.
//
// A block holds its header, its entries, its records, the short strings as one text, and then the long parts.
import { allocateForMessage, checkRoom, free } from '../platform/allocator.ts';
import { mayBeWide } from '../platform/interrupt.ts';
import { bytes, region, words } from '../platform/region.ts';
import { addressOfForm, formAt } from './form-table.ts';
import { formOf } from './forms.ts';
import { Handle } from './handle.ts';
import { Meetings } from './meetings.ts';
import { type Collection, isOrdinaryArray, isOrdinaryCollection, isOrdinaryObject, isVouchedFor } from './ordinary.ts';
import { objectOf, retain } from './records.ts';

/** The first word of a block of this kind. In the other kind it is a count. */
export const TREE = -1;
/** The same, for an array of messages that another node sent in a row. */
export const RUN = -2;
export const ENTRY_COUNT = 1;
export const RECORD_COUNT = 2;
/** In bytes, and negative if each character takes two. */
export const TEXT_LENGTH = 3;
export const HEADER = 4;

// An entry's low bits are its type, and the rest its operand.
export const TYPE_BITS = 4;
export const INTEGER = 0;
/** Followed by the two words of a double. */
export const NUMBER = 1;
export const CONSTANT = 2;
export const SHORT_STRING = 3;
export const LONG_STRING = 4;
export const WIDE_STRING = 5;
export const ARRAY = 6;
/** Followed by the address of its form. */
export const OBJECT = 7;
export const HANDLE = 8;
/** Followed by its length in bytes. */
export const VIEW = 9;
/** Followed by its fields. */
const ENVELOPE = 10;
export const MAP = 11;
export const SET = 12;

/** One class of the runtime's may wrap a message. Set by the processes. */
export const envelope = {
  type: class {} as abstract new (...fields: never[]) => object,
  write(_envelope: never, _writer: { value(field: unknown): void }): void {},
  read: (_reader: { value(): unknown }): unknown => undefined,
};

const CONSTANTS = [undefined, null, false, true];
export const VIEWS = [
  Uint8Array,
  Int32Array,
  Float64Array,
  Float32Array,
  Uint32Array,
  Uint16Array,
  Int16Array,
  Int8Array,
];
const VIEW_PROTOTYPES: object[] = VIEWS.map(({ prototype }) => prototype);

/** Its index in VIEWS, if it shows the whole of an ordinary buffer that is not empty. Else -1. */
export function wholeViewType(view: ArrayBufferView): number {
  const { buffer, byteLength } = view;
  const isWhole =
    buffer.constructor === ArrayBuffer && buffer.byteLength === byteLength && !(buffer as ArrayBuffer).resizable;
  return isWhole && byteLength > 0 ? VIEW_PROTOTYPES.indexOf(Object.getPrototypeOf(view)) : -1;
}

export const MAX_DEPTH = 64;
const MAX_LENGTH = 2 ** 24;
/** Strings up to this length are joined, and cost one call into Node. */
export const MAX_SHORT = 200;
const FEW_CHARACTERS = 12;
/** A string keeps alive the text that it was cut from, so that is read in pieces. */
const TEXT_PIECE = 2048;
const KEPT_DRAFT = 2 ** 14;

const double = new Float64Array(1);
const halves = new Int32Array(double.buffer);
export const aligned = (byteCount: number): number => (byteCount + 7) & ~7;

class TreeWriter {
  entries = new Int32Array(KEPT_DRAFT);
  text = '';
  entryCount = 0;
  longBytes = 0;
  depth = 0;
  isVouched = false;
  hasFailed = false;
  /** Strings, each after its encoding, and views. */
  readonly longParts: (string | Uint8Array)[] = [];
  readonly handles: Handle[] = [];
  readonly met = new Meetings();

  put(word: number): void {
    if (this.entryCount === this.entries.length) this.grow();
    this.entries[this.entryCount++] = word;
  }

  grow(): void {
    const { entries } = this;
    this.entries = new Int32Array(2 * entries.length);
    this.entries.set(entries);
  }

  value(value: unknown): void {
    if (typeof value === 'number') this.number(value);
    else if (typeof value === 'string') this.string(value);
    else if (value === undefined || value === null || typeof value === 'boolean')
      this.put((CONSTANTS.indexOf(value) << TYPE_BITS) | CONSTANT);
    else if (typeof value !== 'object' || this.hasFailed === true || ++this.depth > MAX_DEPTH) this.hasFailed = true;
    else {
      this.object(value);
      this.depth--;
    }
  }

  number(value: number): void {
    if (Object.is((value << TYPE_BITS) >> TYPE_BITS, value)) return this.put((value << TYPE_BITS) | INTEGER);
    double[0] = value;
    this.put(NUMBER);
    this.put(halves[0]);
    this.put(halves[1]);
  }

  string(value: string): void {
    const { length } = value;
    if (length <= MAX_SHORT) {
      if (this.text.length > 4 * MAX_LENGTH) this.hasFailed = true;
      else this.text += value;
      return this.put((length << TYPE_BITS) | SHORT_STRING);
    }
    const isWide = mayBeWide(value);
    this.longParts.push(isWide ? 'utf16le' : 'latin1', value);
    this.addLong(isWide ? 2 * length : length);
    this.put((length << TYPE_BITS) | (isWide ? WIDE_STRING : LONG_STRING));
  }

  addLong(byteCount: number): void {
    if (byteCount > MAX_LENGTH || this.longBytes > 4 * MAX_LENGTH) this.hasFailed = true;
    else this.longBytes += aligned(byteCount);
  }

  object(value: object): void {
    if (isOrdinaryObject(value, this.isVouched)) {
      const form = formOf(value);
      if (form === undefined || !this.met.isFirst(value)) this.hasFailed = true;
      else {
        this.put(OBJECT);
        this.put(addressOfForm(form));
        form.write(value, this);
      }
    } else if (isOrdinaryArray(value, this.isVouched)) {
      if (this.entryCount + value.length > MAX_LENGTH || !this.met.isFirst(value)) this.hasFailed = true;
      this.put((value.length << TYPE_BITS) | ARRAY);
      for (let i = 0; i < value.length && this.hasFailed === false; i++) this.value(value[i]);
    } else if (ArrayBuffer.isView(value)) this.view(value);
    else if (isOrdinaryCollection(value)) this.collection(value);
    else if (value instanceof Handle && value.share()) this.put(((this.handles.push(value) - 1) << TYPE_BITS) | HANDLE);
    else this.hasFailed = true;
  }

  collection(collection: Collection): void {
    const isMap = collection instanceof Map;
    if (this.entryCount + 2 * collection.size > MAX_LENGTH || !this.met.isFirst(collection)) this.hasFailed = true;
    if (this.hasFailed === true) return;
    this.put((collection.size << TYPE_BITS) | (isMap ? MAP : SET));
    collection.forEach((value, key) => {
      if (isMap) this.value(key);
      this.value(value);
    });
  }

  /** Only a view of the whole of a buffer that nothing else in the message names. */
  view(view: ArrayBufferView): void {
    const { buffer, byteLength } = view;
    const type = wholeViewType(view);
    if (type < 0 || !this.met.isFirst(buffer)) this.hasFailed = true;
    else {
      this.longParts.push(new Uint8Array(buffer));
      this.addLong(byteLength);
      this.put((type << TYPE_BITS) | VIEW);
      this.put(byteLength);
    }
  }

  /** Fills all but the records. */
  toBlock(): number {
    const { entries, entryCount, text, longParts } = this;
    const isWide = text !== '' && mayBeWide(text);
    const textLength = isWide ? 2 * text.length : text.length;
    const head = (HEADER + entryCount + this.handles.length) * 4;
    const block = allocateForMessage((aligned(head + textLength) + this.longBytes) / 4);
    words[block] = TREE;
    words[block + ENTRY_COUNT] = entryCount;
    words[block + RECORD_COUNT] = this.handles.length;
    words[block + TEXT_LENGTH] = isWide ? -textLength : textLength;
    for (let i = 0; i < entryCount; i++) words[block + HEADER + i] = entries[i];
    let offset = block * 4 + head;
    if (isWide || textLength > FEW_CHARACTERS) bytes.write(text, offset, textLength, isWide ? 'utf16le' : 'latin1');
    else for (let i = 0; i < textLength; i++) bytes[offset + i] = text.charCodeAt(i);
    offset = aligned(offset + textLength);
    for (let i = 0; i < longParts.length; i++) {
      const part = longParts[i];
      if (typeof part !== 'string') bytes.set(part, offset);
      offset += aligned(
        typeof part === 'string' ? bytes.write(longParts[++i] as string, offset, part as BufferEncoding) : part.length,
      );
    }
    return block;
  }

  reset(): void {
    if (this.entries.length > KEPT_DRAFT) this.entries = new Int32Array(KEPT_DRAFT);
    this.text = '';
    this.entryCount = this.longBytes = this.depth = 0;
    this.hasFailed = false;
    empty(this.longParts);
    this.met.clear();
    empty(this.handles);
  }
}

/** Setting the length is a call into V8. */
function empty(list: unknown[]): void {
  while (list.length > 0) list.pop();
}

let writer: TreeWriter | undefined;

/** The block, or 0 if the value is not such a tree. */
export function packTree(value: unknown): number {
  writer ??= new TreeWriter();
  let block = 0;
  let handles: Handle[] | undefined;
  try {
    writer.isVouched = typeof value === 'object' && isVouchedFor();
    if (value instanceof envelope.type) {
      writer.put(ENVELOPE);
      envelope.write(value as never, writer);
    } else writer.value(value);
    if (writer.hasFailed === true) return 0;
    block = writer.toBlock();
    if (writer.handles.length > 0) handles = writer.handles.slice();
  } finally {
    writer.reset();
  }
  // Last, because a handle that moves to shared memory packs what it holds.
  if (handles !== undefined) addRecords(block, handles);
  return block;
}

function addRecords(block: number, handles: Handle[]): void {
  const records = recordsOfTree(block);
  try {
    for (let i = 0; i < handles.length; i++) {
      checkRoom();
      words[records + i] = handles[i].toRecord();
    }
  } catch (error) {
    free(block);
    throw error;
  }
  for (let i = 0; i < handles.length; i++) retain(words[records + i]);
}

export const recordsOfTree = (block: number): number => block + HEADER + words[block + ENTRY_COUNT];

export class TreeReader {
  private readonly records: number;
  private at: number;
  /** In bytes. */
  private textAt: number;
  private readonly textEnd: number;
  private readonly width: 1 | 2;
  private longAt: number;
  private piece = '';
  private pieceAt = 0;

  constructor(block: number) {
    this.at = block + HEADER;
    this.records = recordsOfTree(block);
    this.textAt = (this.records + words[block + RECORD_COUNT]) * 4;
    this.width = words[block + TEXT_LENGTH] < 0 ? 2 : 1;
    this.textEnd = this.textAt + Math.abs(words[block + TEXT_LENGTH]);
    this.longAt = aligned(this.textEnd);
  }

  value(): unknown {
    const entry = words[this.at++];
    const operand = entry >> TYPE_BITS;
    switch (entry & ((1 << TYPE_BITS) - 1)) {
      case INTEGER:
        return operand;
      case NUMBER:
        halves[0] = words[this.at++];
        halves[1] = words[this.at++];
        return double[0];
      case CONSTANT:
        return CONSTANTS[operand];
      case SHORT_STRING:
        return this.shortString(operand);
      case LONG_STRING:
        return bytes.toString('latin1', this.longAt, this.skipLong(operand));
      case WIDE_STRING:
        return bytes.toString('utf16le', this.longAt, this.skipLong(2 * operand));
      case ARRAY: {
        const items: unknown[] = [];
        for (let i = 0; i < operand; i++) items.push(this.value());
        return items;
      }
      case OBJECT:
        return formAt(words[this.at++]).read(this);
      case MAP: {
        const map = new Map();
        for (let i = 0; i < operand; i++) map.set(this.value(), this.value());
        return map;
      }
      case SET: {
        const set = new Set();
        for (let i = 0; i < operand; i++) set.add(this.value());
        return set;
      }
      case HANDLE:
        return objectOf(words[this.records + operand]);
      case ENVELOPE:
        return envelope.read(this);
      default:
        return this.view(VIEWS[operand], words[this.at++]);
    }
  }

  private shortString(length: number): string {
    if (this.pieceAt + length > this.piece.length) {
      const end = Math.min(this.textAt + TEXT_PIECE, this.textEnd);
      this.piece = bytes.toString(this.width === 1 ? 'latin1' : 'utf16le', this.textAt, end);
      this.pieceAt = 0;
    }
    this.textAt += length * this.width;
    this.pieceAt += length;
    return this.piece.slice(this.pieceAt - length, this.pieceAt);
  }

  /** Returns where the part ends. */
  private skipLong(byteCount: number): number {
    const end = this.longAt + byteCount;
    this.longAt = aligned(end);
    return end;
  }

  private view(type: (typeof VIEWS)[number], byteLength: number): unknown {
    const shared = new (type as Int32ArrayConstructor)(region, this.longAt, byteLength / type.BYTES_PER_ELEMENT);
    this.skipLong(byteLength);
    return shared.slice();
  }
}
