// The blocks of `packList` on the wire.
import { nativeCodes } from '../code/frames.ts';
import * as list from '../heap/pack.ts';
import { moduleAt, verdictOf } from '../heap/publish.ts';
import { retain } from '../heap/records.ts';
import { Tag } from '../heap/shapes.ts';
import { allocateForMessage, free } from '../platform/allocator.ts';
import { bytes, reals, words } from '../platform/region.ts';
import { bytesOf, expect } from './frames.ts';
import type { Translator } from './trees.ts';

const { HEADER, TYPE_BITS } = list;
const BAD = 'a value that cannot be read';

/** Checks that reading the block stays inside it, and names each of its records once. */
function checkList(block: number, length: number): void {
  const counts = words.subarray(block, block + HEADER);
  expect(
    counts.every((count) => count >= 0) && counts[list.ENTRY_COUNT] < length && list.lengthOf(block) === length,
    BAD,
  );
  const firstNumber = list.numbersOf(block) >> 1;
  let number = firstNumber;
  let records = 0;
  let rawBytes = 0;
  for (let at = block + HEADER, end = at + counts[list.ENTRY_COUNT]; at < end; at++) {
    const type = words[at] & ((1 << TYPE_BITS) - 1);
    let operand = words[at] >> TYPE_BITS;
    if (type === list.INTEGER || type === list.FORM) continue;
    if (type >= list.STRING && type <= list.RAW && operand === list.LONG) operand = reals[number++];
    expect(type < list.FORM && Number.isInteger(operand) && operand >= 0, BAD);
    if (type === list.TAG) expect(operand < Tag.all.length, BAD);
    else if (type === list.NATIVE_CODE) expect(operand < nativeCodes.length, BAD);
    else if (type === list.RAW) rawBytes += operand;
    else if (type === list.RECORD) expect(operand === records++, BAD);
    else if (type === list.MEMBER) expect(reals[number] === records++ && Number.isInteger(reals[number + 1]), BAD);
    number += type === list.NUMBER ? 1 : type === list.CODE || type === list.MEMBER ? 2 : 0;
  }
  expect(number - firstNumber === counts[list.NUMBER_COUNT] && records === counts[list.RECORD_COUNT], BAD);
  expect(rawBytes === counts[list.RAW_BYTES], BAD);
}

export function attachList(detached: list.Detached, translator: Translator): list.Packed {
  if (typeof detached === 'number') {
    expect(detached === (detached | 0) && (detached === 0 || (detached & 1) === 1), BAD);
    return detached;
  }
  const length = detached.byteLength / 4;
  expect(Number.isInteger(length) && length >= HEADER, BAD);
  const block = allocateForMessage(length);
  bytes.set(bytesOf(detached), block * 4);
  try {
    checkList(block, length);
    list.visitReferences(block, ({ kind, address, index }) => {
      const ours = translator.translate(address, kind);
      const code = kind === 'code' ? moduleAt(ours).codes[index] : null;
      expect(code === null || (code !== undefined && verdictOf(code) !== 0), 'a function that it has not defined');
      return ours;
    });
  } catch (error) {
    free(block);
    throw error;
  }
  for (let i = 0; i < words[block + list.RECORD_COUNT]; i++) retain(words[list.recordsOf(block) + i]);
  return block;
}
