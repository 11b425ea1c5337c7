// Gives frozen data, shareable functions and symbols one identity on all threads.
// The first time such a value is packed, it and all that it reaches that has not travelled yet become a *group*: one
// record, which each thread unpacks at most once.

import { allocateForMessage } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { attempt } from './attempts.ts';
import { flatten } from './flatten.ts';
import { FOREVER, type Group, Mark, PORTABLE, UNMARKED } from './marks.ts';
import { containerOfOne, discard, type Packed, packList, recordsHeldBy, unpackList } from './pack.ts';
import { Rebuilder } from './rebuild.ts';
import { type Container, containerOf, createRecord, defineRecordKind, emptyRecord, objectOf } from './records.ts';
import { lockStatics } from './statics.ts';

// The record holds the packed value, and the packed indices of the objects in it that are shareable themselves.
// The index of one that is only portable is inverted.
// Its first word is a container's lock.
const VALUE = 1;
const INDICES = 2;
/** For another node's group: the codes of classes, each followed by this node's class that stands for it. */
const SUBSTITUTES = 3;
/** Set if it reaches a container that is no group. Groups alone make no cycle, and their chains may be long. */
const MAY_BE_IN_CYCLE = 4;
const RECORD_WORDS = 5;

/** A group may name an older one, and that one an older still: a frozen list that grew between sends. */
const MAX_NESTING = 100;
let nesting = 0;

/** Unwinds the revivals under way, so that the group at the address can be revived first, from a short stack. */
class TooDeep {
  readonly address: number;

  constructor(address: number) {
    this.address = address;
  }
}

function revive(address: number): Group {
  if (nesting >= MAX_NESTING) throw new TooDeep(address);
  const isOutermost = nesting++ === 0;
  try {
    return isOutermost ? rebuildInStages(address) : rebuild(address);
  } finally {
    nesting--;
  }
}

/** A group that was revived on the way stays alive, because a WeakRef keeps its new target until the job ends. */
function rebuildInStages(address: number): Group {
  const first: number[] = [];
  for (;;) {
    try {
      if (first.length === 0) return rebuild(address);
      objectOf(first[first.length - 1]);
      first.pop();
    } catch (error) {
      if (!(error instanceof TooDeep)) throw error;
      first.push(error.address);
    }
  }
}

function rebuild(address: number, group: Group = { address, members: [] }): Group {
  const rebuilder = new Rebuilder(unpackList(words[address + VALUE]));
  if (words[address + SUBSTITUTES] !== 0) rebuilder.substitutes = unpackList(words[address + SUBSTITUTES]);
  rebuilder.next();
  Object.defineProperty(group, 'members', { value: rebuilder.objects });
  for (const entry of unpackList(words[address + INDICES]) as number[]) {
    const index = entry < 0 ? ~entry : entry;
    const member = rebuilder.objects[index];
    if (rebuilder.substitutes !== undefined && Mark.groupOf(member) !== undefined) continue;
    if (typeof member !== 'symbol') Mark.set(member, entry < 0 ? PORTABLE : FOREVER);
    if (typeof member === 'function') lockStatics(member);
    Mark.join(member, group, index);
  }
  return group;
}

const CONTAINER: Container = { ...containerOfOne(VALUE), isEmpty: (address) => words[address + MAY_BE_IN_CYCLE] === 0 };

const mayCloseCycle = (record: number): boolean =>
  containerOf(record) === CONTAINER ? !CONTAINER.isEmpty(record) : containerOf(record) !== undefined;

const KIND = defineRecordKind({
  revive,
  container: CONTAINER,
  destroy(address) {
    discard(words[address + VALUE]);
    discard(words[address + INDICES]);
    discard(words[address + SUBSTITUTES]);
  },
});

const isOnlyPortable = (member: object | symbol): boolean =>
  typeof member !== 'symbol' && Mark.epochOf(member) === PORTABLE;

export function groupOf(value: object | symbol): Group {
  const known = Mark.groupOf(value);
  if (known) return known;
  const list: unknown[] = [];
  const members = flatten(value, 'group', list) as (object | symbol)[];
  const indices = [...members.keys()].filter(
    (i) => typeof members[i] === 'symbol' || Mark.epochOf(members[i] as object) !== UNMARKED,
  );
  const group: Group = { address: 0, members };
  group.address = createRecord(KIND, RECORD_WORDS, group);
  // They join before they are packed: a handle among them may hold a message that names them.
  for (const index of indices) Mark.join(members[index], group, index);
  const undo = (): void => {
    for (const index of indices) Mark.join(members[index], undefined, 0);
    emptyRecord(group.address, group);
  };
  attempt({ undo }, () => {
    words[group.address + VALUE] = packList(list, allocateForMessage);
    words[group.address + MAY_BE_IN_CYCLE] = Number(
      [...recordsHeldBy(words[group.address + VALUE])].some(mayCloseCycle),
    );
    words[group.address + INDICES] = packList(indices.map((i) => (isOnlyPortable(members[i]) ? ~i : i)));
  });
  return group;
}

export type GroupParts = [value: Packed, indices: Packed];

export const partsOfGroup = (address: number): GroupParts => [words[address + VALUE], words[address + INDICES]];

/** Takes over the parts of another node's group. This thread makes the members only if it comes to need them. */
export function adoptGroup([value, indices]: GroupParts, substitutes: Packed = 0): Group {
  const group: Group = {
    address: 0,
    get members(): unknown[] {
      return rebuild(group.address, group).members;
    },
  };
  group.address = createRecord(KIND, RECORD_WORDS, group);
  words[group.address + VALUE] = value;
  words[group.address + INDICES] = indices;
  words[group.address + SUBSTITUTES] = substitutes;
  return group;
}
