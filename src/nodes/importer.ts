// Reads one other node's cargoes into this node's shared memory.
import { adoptGroup } from '../heap/groups.ts';
import type { Handle } from '../heap/handle.ts';
import { attach, consume, type Detached, type Packed, packList } from '../heap/pack.ts';
import { announcePackage } from '../heap/packages.ts';
import { moduleAt, setVerdict, slotAt, slotKindAt } from '../heap/publish.ts';
import { words } from '../platform/region.ts';
import { Binary } from '../process/binary.ts';
import { perThread } from '../process/per-thread.ts';
import type { Pid } from '../process/pid.ts';
import { taskLocal } from '../sync/task-local.ts';
import type { Cargo, Definition } from './cargo.ts';
import type { CodeSource } from './code-source.ts';

/** A record lives as long as its holder does. */
interface Imported {
  address: number;
  holder?: object;
}

const imported = (handle: object): Imported => ({ address: (handle as Handle).toRecord(), holder: handle });

/** A form's block is never freed, so all connections share them. */
const formsByKeys = new Map<string, number>();

function formFor(keys: string[]): number {
  const name = JSON.stringify(keys);
  if (!formsByKeys.has(name)) formsByKeys.set(name, packList(keys));
  return formsByKeys.get(name) as number;
}

export class Importer {
  /** By this node's address, the other's for what has come from there to last. */
  readonly origins = new Map<number, number>();
  readonly #source: CodeSource;
  readonly #newStandIn: () => Pid;
  /** By the other node's addresses. */
  readonly #lasting = new Map<number, Imported>();
  readonly #passing = new Map<number, Imported>();

  constructor(source: CodeSource, newStandIn: () => Pid) {
    this.#source = source;
    this.#newStandIn = newStandIn;
  }

  /** The caller owns the packed value. */
  read([value, definitions, lasting]: Cargo): Packed {
    for (const definition of definitions) {
      const made = this.#apply(definition);
      if (made !== undefined) this.#passing.set(definition[1], made);
    }
    for (const theirs of lasting) {
      const made = this.#passing.get(theirs) as Imported;
      this.#lasting.set(theirs, made);
      if (made.holder !== undefined) this.origins.set(made.address, theirs);
    }
    const packed = this.#attach(value);
    if (definitions.length > 0) this.#passing.clear();
    return packed;
  }

  /** The other node's address stands for this pid, though no cargo has said so. */
  assumeKnown(theirs: number, pid: Pid): void {
    this.#lasting.set(theirs, imported(pid));
  }

  readonly translate = (theirs: number): number => {
    const found = this.#lasting.get(theirs) ?? this.#passing.get(theirs);
    if (found === undefined) throw new RangeError('Another node has named something that it has not defined');
    return found.address;
  };

  /** The caller holds the record from now on. False if it did not come in a cargo. */
  dropHolder(ours: number): boolean {
    const theirs = this.origins.get(ours);
    if (theirs !== undefined) this.#lasting.set(theirs, { address: ours });
    return theirs !== undefined;
  }

  forget(theirs: number): void {
    const ours = this.#lasting.get(theirs)?.address ?? 0;
    if (this.origins.get(ours) === theirs) this.origins.delete(ours);
    this.#lasting.delete(theirs);
  }

  close(): void {
    this.#lasting.clear();
    this.origins.clear();
  }

  #attach(value: Detached): Packed {
    return attach(value, this.translate);
  }

  #apply(definition: Definition): Imported | undefined {
    switch (definition[0]) {
      case 'returned':
        return { address: definition[2] };
      case 'form':
        return { address: formFor(definition[2]) };
      case 'module': {
        const module = this.#source.obtain(definition[2]);
        return { address: module.address, holder: module };
      }
      case 'group': {
        const group = adoptGroup([this.#attach(definition[2]), this.#attach(definition[3])]);
        return { address: group.address, holder: group };
      }
      case 'pid':
        return imported(this.#newStandIn());
      case 'taskLocal':
        return imported(taskLocal());
      case 'binary':
        return imported(Binary.from(definition[2]));
      case 'perThread': {
        const { create, dispose } = consume(this.#attach(definition[2])) as Record<string, () => unknown>;
        return imported(perThread(create, { dispose }));
      }
      case 'verdict':
        return void setVerdict(moduleAt(this.translate(definition[1])).codes[definition[2]], definition[3]);
      case 'slot': {
        const [, theirs, slot, kind, value] = definition;
        const module = moduleAt(this.translate(theirs));
        words[slotAt(module, slot)] ||= this.#attach(value);
        words[slotKindAt(module, slot)] = kind;
        return undefined;
      }
      case 'awaiting':
        return void announcePackage(definition[2]);
    }
  }
}
