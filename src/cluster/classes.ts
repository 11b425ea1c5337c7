// Lets `instanceof` work between nodes that have each run a module. A class that arrives is replaced by this node's own,
// if nobody could tell the two apart: it is declared at the top level, and all that its code reads is the same.
import { hash } from 'node:crypto';
import { Code, compiledCodeOf, kitOf } from '../code/code.ts';
import { modules } from '../code/module.ts';
import { builtinOf } from '../heap/builtins.ts';
import { extrasOf } from '../heap/class-parts.ts';
import { isPlainPrimitive } from '../heap/copy.ts';
import { groupOf, partsOfGroup } from '../heap/groups.ts';
import type { Group } from '../heap/marks.ts';
import { holdsTag, type Packed, unpack, unpackList } from '../heap/pack.ts';
import { obstacleToPorting } from '../heap/porting.ts';
import { PACKAGE, slotAt, slotKindAt } from '../heap/publish.ts';
import { objectOf } from '../heap/records.ts';
import { CLASS } from '../heap/shapes.ts';
import { publishedUsesOf } from '../nodes/reach.ts';
import { words } from '../platform/region.ts';
import { digestOf } from './application.ts';

const isTopLevel = ({ module, index, info }: Code): boolean =>
  info.captures.every(({ key }) => key === info.selfKey) &&
  !module.info.codes.some(({ nested }) => nested.includes(index));

/** It runs no getter. */
const read = (holder: unknown, key: string): unknown =>
  Object(holder) === holder && Object.hasOwn(holder as object, key)
    ? (Object.getOwnPropertyDescriptor(holder, key)?.value ?? holder)
    : holder;

/** Nothing, if the class reaches an object, whose identity might matter. The class has been packed. */
function fingerprintOf(type: object): string | undefined {
  const parts: string[] = [];
  const functions = new Set([type]);
  const describe = (value: unknown): boolean => {
    const text = isPlainPrimitive(value) ? `${typeof value} ${value}` : builtinOf(value)?.path;
    if (text === undefined && typeof value !== 'function') return false;
    parts.push(text ?? `function ${[...functions.add(value as object)].indexOf(value as object)}`);
    return true;
  };
  const describeReach = (code: Code): boolean =>
    publishedUsesOf(code).every(
      ({ slot, reads }) =>
        words[slotKindAt(code.module, slot)] & PACKAGE ||
        describe(reads.reduce(read, unpack(words[slotAt(code.module, slot)]))),
    ) && code.info.nested.every((index) => describeReach(code.module.codes[index]));
  for (const each of functions) {
    const code = compiledCodeOf(each);
    if (code === undefined || !isTopLevel(code) || code.info.layout?.staticPrivateFields.length) return undefined;
    parts.push(`${digestOf(code.module.image)} ${code.index}`);
    const held = [Object.getPrototypeOf(each), ...extrasOf(each).map(({ descriptor }) => descriptor.value)];
    if (!(held.every(describe) && describeReach(code))) return undefined;
  }
  return hash('sha256', JSON.stringify(parts), 'base64url');
}

/** For the classes of a group that is being sent. */
export function fingerprintsIn(address: number): string[] {
  if (!holdsTag(partsOfGroup(address)[0], CLASS)) return [];
  const classes = (objectOf(address) as Group).members.filter(
    (member) => typeof member === 'function' && kitOf(member)?.cls === member,
  );
  return classes.flatMap((type) => fingerprintOf(type as object) ?? []);
}

function ownClassFor({ module, index }: Code): object | undefined {
  const isCounterpart = ({ isForeign, url, image }: typeof module): boolean =>
    !isForeign && url === module.url && digestOf(image) === digestOf(module.image);
  const type = modules.find(isCounterpart)?.codes[index].firstClass?.deref();
  if (type === undefined || obstacleToPorting(type)) return undefined;
  groupOf(type);
  return type;
}

/** For a group that has arrived: each class's code, and then the class of this node's that is to take its place. */
export function substitutesIn(value: Packed, fingerprints: string[]): unknown[] {
  if (fingerprints.length === 0) return [];
  return unpackList(value).flatMap((entry, at, list) => {
    const own = list[at - 2] === CLASS && entry instanceof Code && isTopLevel(entry) ? ownClassFor(entry) : undefined;
    return own && fingerprints.includes(fingerprintOf(own) as string) ? [entry, own] : [];
  });
}
