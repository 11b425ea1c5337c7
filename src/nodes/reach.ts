// What a packed value reaches through its references, and which of those things another node can be given.
import type { UseInfo } from '../abi/image.ts';
import { Code } from '../code/code.ts';
import { partsOfGroup } from '../heap/groups.ts';
import { Handle } from '../heap/handle.ts';
import { type Obstacle, obstacles } from '../heap/obstacle.ts';
import { discard, type Packed, pack, packList, type Reference, referencesOf, unpack } from '../heap/pack.ts';
import { LACKING, moduleAt, slotAt, slotKindAt } from '../heap/publish.ts';
import { objectOf } from '../heap/records.ts';
import { words } from '../platform/region.ts';
import { Binary } from '../process/binary.ts';
import { Pid } from '../process/pid.ts';
import { taskLocal } from '../sync/task-local.ts';

const TaskLocalKey = taskLocal().constructor;

/** Nothing, for a record's object that is bound to this node's shared memory. */
export function kindOfHandle(handle: object): 'pid' | 'binary' | 'taskLocal' | 'perThread' | undefined {
  if (handle instanceof Pid) return 'pid';
  if (handle instanceof Binary) return 'binary';
  if (handle instanceof TaskLocalKey) return 'taskLocal';
  return typeof handle === 'function' ? 'perThread' : undefined;
}

/** The caller discards it. */
export const packRecipe = (perThread: object): Packed => pack(Reflect.get(perThread, 'recipe'));

export const codeFor = ({ address, index }: Reference): Code => moduleAt(address).codes[index];

export const nestedIn = ({ module, info }: Code): Reference[] =>
  info.nested.map((index) => ({ kind: 'code', address: module.address, index }));

export const publishedUsesOf = ({ module, info }: Code): UseInfo[] =>
  info.uses
    .flatMap((use) => [use, module.info.uses[use].narrow ?? []].flat())
    .map((use) => module.info.uses[use])
    .filter(({ slot }) => words[slotKindAt(module, slot)] !== 0);

/** The indices of the published slots that the code names. */
export const slotsOf = (code: Code): number[] => publishedUsesOf(code).map(({ slot }) => slot);

/** What a published code reaches never changes. */
const clearedCodes = new WeakSet<Code>();

/** What keeps a shareable value, or a code, on this node. */
export function obstacleToLeaving(value: unknown): Obstacle | undefined {
  if (value instanceof Pid || value instanceof Binary || (value instanceof Code && clearedCodes.has(value)))
    return undefined;
  if (value instanceof Handle && kindOfHandle(value) === undefined) return obstacles.boundToProgram(value);
  const search = new Search();
  try {
    search.temporaries.push(packList([value]));
    return search.from(search.temporaries[0]);
  } finally {
    search.temporaries.forEach(discard);
  }
}

/** Why this node cannot run all that another's value leads to. */
export function lackInReach(packed: Packed): Error | undefined {
  const search = new Search();
  search.from(packed);
  search.temporaries.forEach(discard);
  return search.lack;
}

/** The names of the variables that lead to a reference, innermost first. */
type Trail = { name: string; outer: Trail } | undefined;

class Search {
  readonly temporaries: Packed[] = [];
  lack: Error | undefined;
  readonly #pending: [Reference, Trail][] = [];
  readonly #codes = new Set<Code>();
  readonly #records = new Set<number>();

  from(packed: Packed): Obstacle | undefined {
    this.#add(referencesOf(packed), undefined);
    for (const [reference, trail] of this.#pending) {
      let obstacle = this.#visit(reference, trail);
      if (obstacle === undefined) continue;
      for (let step = trail; step !== undefined; step = step.outer) obstacle = obstacle.via(step.name);
      return obstacle;
    }
    if (this.lack === undefined) for (const code of this.#codes) clearedCodes.add(code);
    return undefined;
  }

  #add(references: Reference[], trail: Trail): void {
    for (const reference of references) this.#pending.push([reference, trail]);
  }

  #addTemporary(packed: Packed, trail: Trail): void {
    this.temporaries.push(packed);
    this.#add(referencesOf(packed), trail);
  }

  #visit(reference: Reference, trail: Trail): Obstacle | undefined {
    const { kind, address } = reference;
    if (kind === 'code') return void this.#visitCode(codeFor(reference), trail);
    if (kind === 'form' || this.#records.has(address)) return undefined;
    this.#records.add(address);
    if (kind === 'group') return void this.#add(referencesOf(partsOfGroup(address)[0]), trail);
    const handle = objectOf(address);
    if (kindOfHandle(handle) === 'perThread') this.#addTemporary(packRecipe(handle), trail);
    return kindOfHandle(handle) === undefined ? obstacles.boundToProgram(handle) : undefined;
  }

  #visitCode(code: Code, trail: Trail): void {
    if (clearedCodes.has(code) || this.#codes.has(code)) return;
    this.#codes.add(code);
    const { module } = code;
    for (const slot of slotsOf(code)) {
      const value = words[slotAt(module, slot)];
      if (words[slotKindAt(module, slot)] & LACKING) this.lack ??= unpack(value) as Error;
      else this.#add(referencesOf(value), { name: module.info.slots[slot].name, outer: trail });
    }
    this.#add(nestedIn(code), trail);
  }
}
