// What a packed value reaches through its references, and which of those things another node can be given.
import { Code } from '../code/code.ts';
import { partsOfGroup } from '../heap/groups.ts';
import { Handle } from '../heap/handle.ts';
import { type Obstacle, obstacles } from '../heap/obstacle.ts';
import { discard, type Packed, pack, packList, type Reference, referencesOf } from '../heap/pack.ts';
import { moduleAt, slotAt, slotKindAt } from '../heap/publish.ts';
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

/** The indices of the published slots that the code names. */
export const slotsOf = ({ module, info }: Code): number[] =>
  info.uses
    .flatMap((use) => [use, module.info.uses[use].narrow ?? []].flat())
    .map((use) => module.info.uses[use].slot)
    .filter((slot) => words[slotKindAt(module, slot)] !== 0);

/** What a published code reaches never changes. */
const clearedCodes = new WeakSet<Code>();

/** What keeps a shareable value, or a code, on this node. */
export function obstacleToLeaving(value: unknown): Obstacle | undefined {
  if (value instanceof Pid || value instanceof Binary || (value instanceof Code && clearedCodes.has(value)))
    return undefined;
  if (value instanceof Handle && kindOfHandle(value) === undefined) return obstacles.boundToProgram(value);
  const search = new Search();
  try {
    return search.from(value);
  } finally {
    search.temporaries.forEach(discard);
  }
}

/** The names of the variables that lead to a reference, innermost first. */
type Trail = { name: string; outer: Trail } | undefined;

class Search {
  readonly temporaries: Packed[] = [];
  readonly #pending: [Reference, Trail][] = [];
  readonly #codes = new Set<Code>();
  readonly #records = new Set<number>();

  from(value: unknown): Obstacle | undefined {
    this.#addTemporary(packList([value]), undefined);
    for (const [reference, trail] of this.#pending) {
      let obstacle = this.#visit(reference, trail);
      if (obstacle === undefined) continue;
      for (let step = trail; step !== undefined; step = step.outer) obstacle = obstacle.via(step.name);
      return obstacle;
    }
    for (const code of this.#codes) clearedCodes.add(code);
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
    for (const slot of slotsOf(code))
      this.#add(referencesOf(words[slotAt(module, slot)]), { name: module.info.slots[slot].name, outer: trail });
    this.#add(nestedIn(code), trail);
  }
}
