// The blocks of `heap/tree-codec.ts` on the wire. They cross as they are, but for the addresses in them.
import { formAt } from '../heap/form-table.ts';
import { isBlock, type Packed, type Reference } from '../heap/pack.ts';
import { retain } from '../heap/records.ts';
import * as tree from '../heap/tree-codec.ts';
import { allocateForMessage } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { copyWords, expect } from './frames.ts';

const { TYPE_BITS, HEADER, ENTRY_COUNT, RECORD_COUNT, TEXT_LENGTH, aligned } = tree;
const TYPE_MASK = (1 << TYPE_BITS) - 1;

export interface TreeVisitor {
  note(kind: 'form' | 'record', address: number): void;
}

/** Tells the visitor what the block names. Returns the block's length. */
export function measureTree(block: Packed, visitor: TreeVisitor): number {
  const records = tree.recordsOfTree(block);
  let longBytes = 0;
  for (let at = block + HEADER; at < records; at++) {
    const type = words[at] & TYPE_MASK;
    if (type === tree.NUMBER) at += 2;
    else if (type === tree.OBJECT) visitor.note('form', words[++at]);
    else if (type === tree.LONG_STRING) longBytes += aligned(words[at] >> TYPE_BITS);
    else if (type === tree.WIDE_STRING) longBytes += aligned(2 * (words[at] >> TYPE_BITS));
    else if (type === tree.VIEW) longBytes += aligned(words[++at]);
  }
  const count = words[block + RECORD_COUNT];
  for (let i = 0; i < count; i++) visitor.note('record', words[records + i]);
  return (aligned((records - block + count) * 4 + Math.abs(words[block + TEXT_LENGTH])) + longBytes) / 4;
}

export interface Translator {
  /** This node's address for one of the other's. Throws unless it stands for a thing of that kind. */
  translate(theirs: number, kind: Reference['kind']): number;
}

/** A run adds a level. */
const MAX_DEPTH = tree.MAX_DEPTH + 1;
/** For each depth, how many values are still to come. */
const remaining = new Int32Array(MAX_DEPTH + 2);
const BAD = 'a value that cannot be read';

/** Checks all that a reader relies on, and translates the forms in place. Returns the length that the block must have. */
function checkTree(block: Int32Array, translator: Translator): number {
  const records = HEADER + block[ENTRY_COUNT];
  const recordCount = block[RECORD_COUNT];
  expect(records > HEADER && recordCount >= 0 && records + recordCount <= block.length, BAD);
  let characters = 0;
  let longBytes = 0;
  let at = HEADER;
  remaining[0] = 1;
  for (let depth = 0; depth >= 0; ) {
    if (remaining[depth]-- === 0) {
      depth--;
      continue;
    }
    const type = block[at] & TYPE_MASK;
    const operand = block[at++] >> TYPE_BITS;
    expect(at <= records && depth <= MAX_DEPTH && (operand >= 0 || type === tree.INTEGER), BAD);
    if (type === tree.INTEGER || type === tree.CONSTANT) continue;
    if (type === tree.SHORT_STRING && operand <= tree.MAX_SHORT) characters += operand;
    else if (type === tree.OBJECT) {
      block[at] = translator.translate(block[at], 'form');
      remaining[++depth] = formAt(block[at++]).keys.length;
    } else if (type === tree.NUMBER) at += 2;
    else if (type === tree.ARRAY || type === tree.SET) remaining[++depth] = operand;
    else if (type === tree.MAP) remaining[++depth] = 2 * operand;
    else if (type === tree.LONG_STRING) longBytes += aligned(operand);
    else if (type === tree.WIDE_STRING) longBytes += aligned(2 * operand);
    else if (type === tree.HANDLE) expect(operand < recordCount, BAD);
    else {
      const length = block[at++];
      const isView = type === tree.VIEW && length % tree.VIEWS[operand]?.BYTES_PER_ELEMENT === 0;
      expect(isView && length >= 0 && length <= 4 * block.length, BAD);
      longBytes += aligned(length);
    }
  }
  const textBytes = block[TEXT_LENGTH];
  expect(at === records && (textBytes === characters || textBytes === -2 * characters), BAD);
  return (aligned((records + recordCount) * 4 + Math.abs(textBytes)) + longBytes) / 4;
}

/** Marks a tree that has been attached as a run. */
export function markRun(packed: Packed): void {
  expect(isBlock(packed) && words[packed] === tree.TREE && (words[packed + HEADER] & TYPE_MASK) === tree.ARRAY, BAD);
  words[packed] = tree.RUN;
}

/** Changes the detached block. */
export function attachTree(detached: Int32Array, translator: Translator): Packed {
  expect(checkTree(detached, translator) === detached.length, BAD);
  const records = HEADER + detached[ENTRY_COUNT];
  const end = records + detached[RECORD_COUNT];
  for (let at = records; at < end; at++) detached[at] = translator.translate(detached[at], 'record');
  const block = allocateForMessage(detached.length);
  copyWords(detached, 0, detached.length, words, block);
  for (let at = records; at < end; at++) retain(detached[at]);
  return block;
}
