// A first-in, first-out list of words in shared memory. Its user holds a lock around each call.
import { allocate, free } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';

const FIRST = 0;
const LAST = 1;
const LENGTH = 2;
export const LIST_WORDS = 3;
const NEXT = 0;
const VALUE = 1;

export const listLength = (list: number): number => words[list + LENGTH];

export function listPush(list: number, value: number): void {
  const node = allocate(2);
  words[node + VALUE] = value;
  if (words[list + LENGTH]++ === 0) words[list + FIRST] = node;
  else words[words[list + LAST] + NEXT] = node;
  words[list + LAST] = node;
}

export function listUnshift(list: number, value: number): void {
  const node = allocate(2);
  words[node + VALUE] = value;
  words[node + NEXT] = words[list + FIRST];
  if (words[list + LENGTH]++ === 0) words[list + LAST] = node;
  words[list + FIRST] = node;
}

/** The list must not be empty. */
export function listShift(list: number): number {
  const node = words[list + FIRST];
  const value = words[node + VALUE];
  words[list + FIRST] = words[node + NEXT];
  words[list + LENGTH]--;
  free(node);
  return value;
}

/** Its oldest values, which stay. */
export function listFront(list: number, most: number): number[] {
  const values: number[] = [];
  const count = Math.min(words[list + LENGTH], most);
  for (let node = words[list + FIRST]; values.length < count; node = words[node + NEXT])
    values.push(words[node + VALUE]);
  return values;
}

/** Empties the list at once. `drainChain` reads what it held, and needs no lock. */
export function listDetach(list: number): number {
  if (words[list + LENGTH] === 0) return 0;
  words[list + LENGTH] = words[words[list + LAST] + NEXT] = 0;
  return words[list + FIRST];
}

export function drainChain(first: number): number[] {
  const values: number[] = [];
  for (let node = first; node !== 0; ) {
    const next = words[node + NEXT];
    values.push(words[node + VALUE]);
    free(node);
    node = next;
  }
  return values;
}
