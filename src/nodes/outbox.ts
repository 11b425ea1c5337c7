// Lets a thread's small messages for other nodes share one letter to the main thread, a *sheet*, while that is behind.
//
// The sheet is posted with its first message. Its writer adds to it only while it is the last letter in the inbox, so the
// order of all senders is as if each message had a letter of its own. The main thread may close it at any time.
import { isBlock, isList, type Packed } from '../heap/pack.ts';
import { release, retain } from '../heap/records.ts';
import { allocate, bytesOfBlock, free } from '../platform/allocator.ts';
import { HEADER as BLOCK_HEADER } from '../platform/arenas.ts';
import { add, compareAndSwap, exchange, load } from '../platform/atomics.ts';
import { words } from '../platform/region.ts';
import { defineLetter, postLetter, TYPE } from '../threads/inbox.ts';
import { inboxOf } from '../threads/layout.ts';
import { LETTER_BYTES } from './backlog.ts';
import { addErrand } from './errands.ts';

/** The writer and the main thread. The last frees it. */
const HOLDERS = 2;
/** Where its messages end, or CLOSED. The writer's swap pairs with the main thread's exchange. */
const END = 3;
const CLOSED = 0;
const FIRST = 4;
/** No more than `allocate` never refuses. */
const SHEET_WORDS = 250;
const MAX_MESSAGE_WORDS = 48;

// Each message: its pid's record, which the sheet holds once, and then a small integer, or twice the length of its tree.
const RECORD = 0;
const VALUE = 1;
const TREE_AT = 2;

const MAIN_INBOX = inboxOf(0);
const resolved = Promise.resolve();

/** This thread's last sheet, until its next microtask. */
let sheet = 0;
let end = 0;
let records: number[] = [];
/** Nothing but messages has been sent since the last. */
let isStreak = false;

export const outboxHooks = { read(_first: number, _end: number): void {} };

export const recordAt = (at: number): number => words[at + RECORD];
const lengthAt = (at: number): number => (words[at + VALUE] & 1 ? 0 : words[at + VALUE] >> 1);
export const nextAfter = (at: number): number => at + TREE_AT + lengthAt(at);
/** As `weightOf` gave. */
export const weightAt = (at: number): number => LETTER_BYTES + (lengthAt(at) && 4 * (lengthAt(at) + BLOCK_HEADER));
/** A tree is no block, and goes with the sheet. */
export const messageAt = (at: number): Packed => (words[at + VALUE] & 1 ? words[at + VALUE] : at + TREE_AT);

export function copyOut(at: number): Packed {
  if (lengthAt(at) === 0) return messageAt(at);
  const block = allocate(lengthAt(at));
  words.copyWithin(block, messageAt(at), nextAfter(at));
  return block;
}

function letGo(held: number): void {
  if (held !== 0 && add(held + HOLDERS, -1) === 1) free(held);
}

function read(posted: number): void {
  outboxHooks.read(posted + FIRST, exchange(posted + END, CLOSED));
  letGo(posted);
}

const SHEET = defineLetter((posted) => addErrand(read, posted), letGo);

export function endStreak(): void {
  isStreak = false;
}

function dropSheet(): void {
  letGo(sheet);
  sheet = 0;
}

function write(at: number, record: number, message: Packed, length: number): void {
  words[at + RECORD] = record;
  words[at + VALUE] = length === 0 ? message : 2 * length;
  for (let i = 0; i < length; i++) words[at + TREE_AT + i] = words[message + i];
}

function append(record: number, message: Packed, length: number): boolean {
  const next = end + TREE_AT + length;
  if (sheet === 0 || next > sheet + SHEET_WORDS || load(MAIN_INBOX) !== sheet) return false;
  write(end, record, message, length);
  const isNew = !records.includes(record);
  // Before the main thread can release it. The caller's hold outlasts this call.
  if (isNew) retain(record);
  if (!compareAndSwap(sheet + END, end, next)) {
    if (isNew) release(record);
    return false;
  }
  if (isNew) records.push(record);
  end = next;
  return true;
}

function open(record: number, message: Packed, length: number): void {
  if (sheet === 0) resolved.then(dropSheet);
  letGo(sheet);
  sheet = allocate(SHEET_WORDS);
  end = sheet + FIRST + TREE_AT + length;
  records = [retain(record)];
  words[sheet + TYPE] = SHEET;
  words[sheet + HOLDERS] = 2;
  words[sheet + END] = end;
  write(sheet + FIRST, record, message, length);
  postLetter(0, sheet);
}

/** Takes the message, unless it needs a letter of its own. */
export function postOnSheet(record: number, message: Packed): boolean {
  const wasStreak = isStreak;
  isStreak = true;
  // Even, so that the next tree's address is. Some of it may be unused.
  const length = isBlock(message) ? bytesOfBlock(message) / 4 - BLOCK_HEADER : 0;
  if (!wasStreak || message === 0 || length > MAX_MESSAGE_WORDS || isList(message)) return false;
  if (!append(record, message, length)) {
    if (load(MAIN_INBOX) === 0) return false;
    open(record, message, length);
  }
  if (length > 0) free(message);
  return true;
}
