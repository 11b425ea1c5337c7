// Writes a flattened value to shared memory, and reads it on any thread.
//
// A *packed* value is one word: an odd number for a small integer, the address of a block, or else a token's number.
// `tree-codec.ts` writes most blocks. One that is written here holds its header, one word for each entry, then doubles, records, raw bytes and all its text as one string.

import { types } from 'node:util';
import { Code } from '../code/code.ts';
import { NativeCode, nativeCodes } from '../code/frames.ts';
import { allocate, allocateForMessage, checkRoom, free, isLackOfRoom } from '../platform/allocator.ts';
import { mayBeWide } from '../platform/interrupt.ts';
import { bytes, RESERVED_END, reals, words } from '../platform/region.ts';
import { builtinAt, builtinOf } from './builtins.ts';
import { flattenMessage, isPlainPrimitive } from './copy.ts';
import { flatten } from './flatten.ts';
import { addressOfForm, formAt } from './form-table.ts';
import { Form } from './forms.ts';
import { groupOf } from './groups.ts';
import { Handle } from './handle.ts';
import { type Group, Mark } from './marks.ts';
import { codeAt, publish } from './publish.ts';
import { Rebuilder } from './rebuild.ts';
import type { Container } from './records.ts';
import { objectOf, release, retain } from './records.ts';
import { Bytes, Tag } from './shapes.ts';
import { recordOfBuffer } from './shared-buffers.ts';
import { packTree, RUN, recordsOfTree, TREE, TreeReader } from './tree-codec.ts';

export type Packed = number;

/** The most bytes and characters that one message may hold. */
export const MAX_MESSAGE_BYTES = 2 ** 28;

export const ENTRY_COUNT = 0;
export const NUMBER_COUNT = 1;
export const RECORD_COUNT = 2;
export const RAW_BYTES = 3;
const TEXT_LENGTH = 4;
const TEXT_IS_WIDE = 5;
export const HEADER = 6;

// An entry's low bits are its type, and the rest its operand.
export const TYPE_BITS = 4;
export const INTEGER = 0;
export const NUMBER = 1;
const CONSTANT = 2;
export const TAG = 3;
export const NATIVE_CODE = 4;
/** The operand of these is a length, of the text or of the raw bytes. */
export const STRING = 5;
const BIGINT = 6;
const REGISTERED_SYMBOL = 7;
const BUILTIN = 8;
export const RAW = 9;
/** The operand of these is an index, into the records or into the references that came before. */
export const RECORD = 10;
const SEEN = 11;
/** These take their two operands from the doubles. */
export const CODE = 12;
export const MEMBER = 13;
/** Its operand, without sign, is half the address of its keys. */
export const FORM = 14;
/** The length did not fit, and is among the doubles. */
export const LONG = 2 ** 26;

const CONSTANTS = [undefined, null, false, true];
/** Below this, a loop beats a call into Node. */
const SHORT_TEXT = 24;
const FEW_RECORDS = 16;

const isSmall = (value: unknown): value is number =>
  typeof value === 'number' && Object.is((value << TYPE_BITS) >> TYPE_BITS, value);

/** Values that are packed with no block, by twice their index. */
const tokens: (symbol | undefined)[] = [undefined];
/** Call it while the runtime loads. */
export const defineToken = (token: symbol): void => void tokens.push(token);

/** Packs a copy under rule 5. Throws an IsolationError, or a RangeError if there is no room. */
export function packMessage(value: unknown, action: string): Packed {
  if (value === undefined || isSmall(value)) return packIfRoom(value);
  return packTree(value) || packList(flattenMessage(value, action), allocateForMessage);
}

/** The same, for what somebody is waiting for. Unless it is large, it may use the spare pages. */
export function packAwaited(value: unknown, action: string): Packed {
  if (value === undefined || isSmall(value)) return pack(value);
  try {
    return packMessage(value, action);
  } catch (error) {
    if (!isLackOfRoom(error)) throw error;
    return packList(flattenMessage(value, action));
  }
}

/** For what must arrive. If there is no room, `excuse` makes a small value to go instead, from the error. */
export function packOrExcuse(
  value: unknown,
  action: string,
  excuse = (error: RangeError): unknown => error,
  packValue = packAwaited,
): Packed {
  try {
    return packValue(value, action);
  } catch (error) {
    if (!isLackOfRoom(error)) throw error;
    error.stack = String(error);
    return packValue(excuse(error), action);
  }
}

/** Packs a value that is known to be copyable. */
export function pack(value: unknown, allocateBlock = allocate): Packed {
  if (value === undefined) return 0;
  if (isSmall(value)) return (value << 1) | 1;
  if (typeof value === 'symbol' && tokens.includes(value)) return 2 * tokens.indexOf(value);
  if (isPlainPrimitive(value)) return packList([value], allocateBlock);
  const list: unknown[] = [];
  flatten(value, 'heap', list);
  return packList(list, allocateBlock);
}

/** The same, for a value of the program's. */
export function packIfRoom(value: unknown): Packed {
  const packed = pack(value, allocateForMessage);
  // Holding it will take a small block, under a lock. If there is no room, this is the place to say so.
  if (!isBlock(packed)) free(allocateForMessage(2));
  return packed;
}

/** A new copy. The packed value stays. */
export function unpack(packed: Packed): unknown {
  if (packed & 1) return packed >> 1;
  if (packed < RESERVED_END) return tokens[packed >> 1];
  return words[packed] <= TREE ? new TreeReader(packed).value() : new Rebuilder(unpackList(packed)).next();
}

export const isBlock = (packed: Packed): boolean => packed >= RESERVED_END && (packed & 1) === 0;

export const isList = (packed: Packed): boolean => isBlock(packed) && words[packed] > TREE;

export function discard(packed: Packed): void {
  if (!isBlock(packed)) return;
  const records = firstRecordOf(packed);
  for (let i = 0; i < words[packed + RECORD_COUNT]; i++) release(words[records + i]);
  free(packed);
}

export const holdsRecords = (packed: Packed): boolean => isBlock(packed) && words[packed + RECORD_COUNT] > 0;

/** For a record that has one packed value, in the word at this offset. */
export function containerOfOne(offset: number): Container {
  return {
    isEmpty: (address) => !holdsRecords(words[address + offset]),
    contents: (address) => [words[address + offset]],
    clear(address) {
      const packed = words[address + offset];
      words[address + offset] = 0;
      discard(packed);
    },
  };
}

/** The records that it holds, once for each hold. */
export function recordsHeldBy(packed: Packed): Iterable<number> {
  if (!holdsRecords(packed)) return [];
  const records = firstRecordOf(packed);
  return words.subarray(records, records + words[packed + RECORD_COUNT]);
}

/** Both kinds of block count their records in the same word. */
const firstRecordOf = (block: number): number => (words[block] <= TREE ? recordsOfTree(block) : recordsOf(block));

export function consume(packed: Packed): unknown {
  const value = unpack(packed);
  discard(packed);
  return value;
}

/** The values, with each run's messages in its place. */
export function consumeAll(list: Packed[]): unknown[] {
  const values: unknown[] = [];
  for (const packed of list) {
    if (isBlock(packed) && words[packed] === RUN) for (const value of consume(packed) as unknown[]) values.push(value);
    else values.push(consume(packed));
  }
  return values;
}

export const numbersOf = (block: number): number => (block + HEADER + words[block + ENTRY_COUNT] + 1) & ~1;
export const recordsOf = (block: number): number => numbersOf(block) + 2 * words[block + NUMBER_COUNT];

class Writer {
  readonly entries: number[] = [];
  readonly numbers: number[] = [];
  readonly records: number[] = [];
  readonly raw: Uint8Array[] = [];
  text = '';
  /** The first reference, and the others by their indices. */
  #first: unknown;
  #seen: Map<unknown, number> | undefined;

  add(entry: unknown): void {
    if (isSmall(entry)) this.#put(INTEGER, entry);
    else if (typeof entry === 'string') this.#putText(STRING, entry);
    else if (typeof entry === 'number') this.#put(NUMBER, this.numbers.push(entry));
    else if (typeof entry === 'bigint') this.#putText(BIGINT, String(entry));
    else if (isPlainPrimitive(entry)) this.#put(CONSTANT, CONSTANTS.indexOf(entry as null));
    else if (entry instanceof Form) this.#put(FORM, addressOfForm(entry) >> 1);
    else if (entry instanceof Tag) this.#put(TAG, entry.index);
    else if (entry instanceof Bytes) {
      this.raw.push(entry.view);
      this.#putLength(RAW, entry.view.length);
    } else {
      const index = entry === this.#first ? 0 : this.#seen?.get(entry);
      if (index !== undefined) return this.#put(SEEN, index);
      if (this.#first === undefined) this.#first = entry;
      else {
        this.#seen ??= new Map();
        this.#seen.set(entry, this.#seen.size + 1);
      }
      this.#addReference(entry as object | symbol);
    }
  }

  #addReference(value: object | symbol): void {
    if (value instanceof Handle) return this.#put(RECORD, this.records.push(value.toRecord()) - 1);
    if (value instanceof NativeCode) return this.#put(NATIVE_CODE, value.index);
    if (value instanceof Code) return this.#put(CODE, this.numbers.push(publish(value), value.index));
    const builtin = builtinOf(value);
    if (builtin) return this.#putText(BUILTIN, builtin.path);
    const key = typeof value === 'symbol' ? Symbol.keyFor(value) : undefined;
    if (key !== undefined) return this.#putText(REGISTERED_SYMBOL, key);
    if (types.isSharedArrayBuffer(value)) return this.#put(RECORD, this.records.push(recordOfBuffer(value)) - 1);
    const { address } = groupOf(value);
    this.#put(MEMBER, this.numbers.push(this.records.push(address) - 1, Mark.indexOf(value)));
  }

  #put(type: number, operand: number): void {
    this.entries.push((operand << TYPE_BITS) | type);
  }

  #putLength(type: number, length: number): void {
    if (length >= LONG) this.numbers.push(length);
    this.#put(type, Math.min(length, LONG));
  }

  #putText(type: number, text: string): void {
    this.text += text;
    this.#putLength(type, text.length);
  }
}

export function packList(list: unknown[], allocateBlock = allocate): Packed {
  const writer = new Writer();
  const unchecked = allocateBlock === allocate ? FEW_RECORDS : 0;
  for (const entry of list) {
    // A record that is made on the way is never refused.
    if (writer.records.length >= unchecked && typeof entry === 'object') checkRoom();
    writer.add(entry);
  }
  const { entries, numbers, records, raw, text } = writer;
  const isWide = text.length <= SHORT_TEXT || mayBeWide(text);
  const rawBytes = raw.reduce((sum, { length }) => sum + length, 0);
  const byteCount = rawBytes + text.length * (isWide ? 2 : 1);
  const block = allocateBlock(
    HEADER + entries.length + 1 + 2 * numbers.length + records.length + Math.ceil(byteCount / 4),
  );
  words[block + ENTRY_COUNT] = entries.length;
  words[block + NUMBER_COUNT] = numbers.length;
  words[block + RECORD_COUNT] = records.length;
  words[block + RAW_BYTES] = rawBytes;
  words[block + TEXT_LENGTH] = text.length;
  words[block + TEXT_IS_WIDE] = isWide ? 1 : 0;
  for (let i = 0; i < entries.length; i++) words[block + HEADER + i] = entries[i];
  for (let i = 0, at = numbersOf(block) >> 1; i < numbers.length; i++) reals[at + i] = numbers[i];
  const recordsAt = recordsOf(block);
  for (let i = 0; i < records.length; i++) words[recordsAt + i] = retain(records[i]);
  let offset = (recordsAt + records.length) * 4;
  for (const view of raw) {
    bytes.set(view, offset);
    offset += view.length;
  }
  if (text.length > SHORT_TEXT) bytes.write(text, offset, isWide ? 'utf16le' : 'latin1');
  else for (let i = 0; i < text.length; i++) bytes.writeUInt16LE(text.charCodeAt(i), offset + 2 * i);
  return block;
}

function readText(block: number, offset: number): string {
  const length = words[block + TEXT_LENGTH];
  if (length > SHORT_TEXT) {
    return words[block + TEXT_IS_WIDE]
      ? bytes.toString('utf16le', offset, offset + 2 * length)
      : bytes.toString('latin1', offset, offset + length);
  }
  let text = '';
  for (let i = 0; i < length; i++) text += String.fromCharCode(bytes.readUInt16LE(offset + 2 * i));
  return text;
}

/** The list may point into the block, so rebuild it before the block is discarded. */
export function unpackList(block: Packed): unknown[] {
  const list: unknown[] = [];
  const seen: unknown[] = [];
  const records = recordsOf(block);
  let number = numbersOf(block) >> 1;
  let raw = (records + words[block + RECORD_COUNT]) * 4;
  const text = readText(block, raw + words[block + RAW_BYTES]);
  let textAt = 0;
  for (let at = block + HEADER, end = at + words[block + ENTRY_COUNT]; at < end; at++) {
    const type = words[at] & ((1 << TYPE_BITS) - 1);
    let operand = words[at] >> TYPE_BITS;
    if (type >= STRING && type <= RAW && operand === LONG) operand = reals[number++];
    let piece = '';
    if (type >= STRING && type <= BUILTIN) {
      piece = text.slice(textAt, textAt + operand);
      textAt += operand;
    }
    let reference: unknown;
    switch (type) {
      case INTEGER:
        list.push(operand);
        continue;
      case STRING:
        list.push(piece);
        continue;
      case NUMBER:
        list.push(reals[number++]);
        continue;
      case CONSTANT:
        list.push(CONSTANTS[operand]);
        continue;
      case TAG:
        list.push(Tag.all[operand]);
        continue;
      case FORM:
        list.push(formAt((words[at] >>> TYPE_BITS) << 1));
        continue;
      case SEEN:
        list.push(seen[operand]);
        continue;
      case BIGINT:
        list.push(BigInt(piece));
        continue;
      case RAW:
        list.push(new Bytes(bytes.subarray(raw, raw + operand)));
        raw += operand;
        continue;
      case REGISTERED_SYMBOL:
        reference = Symbol.for(piece);
        break;
      case BUILTIN:
        reference = builtinAt(piece);
        break;
      case NATIVE_CODE:
        reference = nativeCodes[operand];
        break;
      case RECORD:
        reference = objectOf(words[records + operand]);
        break;
      case CODE:
        reference = codeAt(reals[number++], reals[number++]);
        break;
      default:
        reference = (objectOf(words[records + reals[number++]]) as Group).members[reals[number++]];
    }
    seen.push(reference);
    list.push(reference);
  }
  return list;
}

/** What a block of `packList`'s names by its address. A code is named by its module's address, and its index. */
export interface Reference {
  kind: 'form' | 'code' | 'group' | 'record';
  address: number;
  index: number;
}

/** Puts the address that `visit` returns in the place of each reference. */
export function visitReferences(block: number, visit: (reference: Reference) => number): void {
  const records = recordsOf(block);
  let number = numbersOf(block) >> 1;
  // A large value has few forms and many objects. Each form is visited once.
  const forms = new Map<number, number>();
  for (let at = block + HEADER, end = at + words[block + ENTRY_COUNT]; at < end; at++) {
    const type = words[at] & ((1 << TYPE_BITS) - 1);
    const operand = words[at] >> TYPE_BITS;
    if (type === FORM) {
      const address = forms.get(operand) ?? visit({ kind: 'form', address: (words[at] >>> TYPE_BITS) << 1, index: 0 });
      forms.set(operand, address);
      words[at] = ((address >> 1) << TYPE_BITS) | FORM;
    } else if (type === CODE) reals[number] = visit({ kind: 'code', address: reals[number], index: reals[number + 1] });
    else if (type === RECORD || type === MEMBER) {
      const place = records + (type === RECORD ? operand : reals[number]);
      words[place] = visit({ kind: type === RECORD ? 'record' : 'group', address: words[place], index: 0 });
    }
    if (type === CODE || type === MEMBER) number += 2;
    else if (type === NUMBER || (type >= STRING && type <= RAW && operand === LONG)) number++;
  }
}

/** This and all below are for the values of `pack` and `packList`, which are never trees. */
export function referencesOf(packed: Packed): Reference[] {
  const references: Reference[] = [];
  if (isBlock(packed)) visitReferences(packed, (reference) => references[references.push(reference) - 1].address);
  return references;
}

export function holdsTag(block: Packed, { index }: Tag): boolean {
  return words
    .subarray(block + HEADER, block + HEADER + words[block + ENTRY_COUNT])
    .includes((index << TYPE_BITS) | TAG);
}

/** A packed value outside shared memory. Its references are still addresses of the region that it came from. */
export type Detached = number | ArrayBufferView;

/** In words. */
export function lengthOf(block: Packed): number {
  const textBytes = words[block + TEXT_LENGTH] * (words[block + TEXT_IS_WIDE] ? 2 : 1);
  return recordsOf(block) - block + words[block + RECORD_COUNT] + Math.ceil((words[block + RAW_BYTES] + textBytes) / 4);
}

export function duplicate(original: Packed): Packed {
  const block = allocateForMessage(lengthOf(original));
  words.copyWithin(block, original, original + lengthOf(original));
  for (let i = 0; i < words[block + RECORD_COUNT]; i++) retain(words[recordsOf(block) + i]);
  return block;
}

export const detach = (packed: Packed): Detached =>
  isBlock(packed) ? words.slice(packed, packed + lengthOf(packed)) : packed;
