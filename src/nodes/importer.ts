// Reads one other node's cargoes into this node's shared memory.
import type { Module } from '../code/module.ts';
import { addressOfKeys } from '../heap/form-table.ts';
import { MAX_KEYS } from '../heap/forms.ts';
import { adoptGroup } from '../heap/groups.ts';
import type { Handle } from '../heap/handle.ts';
import { consume, type Detached, type Packed, type Reference } from '../heap/pack.ts';
import { announcePackage } from '../heap/packages.ts';
import { COPIED, moduleAt, PACKAGE, setVerdict, slotAt, slotKindAt, VALUE } from '../heap/publish.ts';
import { objectOf } from '../heap/records.ts';
import { TREE } from '../heap/tree-codec.ts';
import { allocateForMessage } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { Binary } from '../process/binary.ts';
import { perThread } from '../process/per-thread.ts';
import { Pid } from '../process/pid.ts';
import { taskLocal } from '../sync/task-local.ts';
import type { Definition, Identities, Imported, Preamble } from './cargo.ts';
import type { CodeSource } from './code-source.ts';
import { expect } from './frames.ts';
import { attachList } from './lists.ts';
import { attachTree, type Translator } from './trees.ts';

const imported = (handle: object): Imported => ({
  kind: 'record',
  address: (handle as Handle).toRecord(),
  holder: handle,
});

/** A form's block is never freed, so all connections share them. */
const formsByKeys = new Map<string, number>();
/** For each connection: the most characters of keys that are new to this node. A node has few forms, so that is a fault. */
const MAX_NEW_KEYS = 2 ** 26;

export const KINDS: Record<string, Reference['kind']> = {
  module: 'code',
  group: 'group',
  taskLocal: 'record',
  binary: 'record',
  perThread: 'record',
};

export class Importer implements Translator {
  /** By this node's address, the other's for what has come from there to last. Empty where things have names. */
  readonly origins = new Map<number, number>();
  readonly #source: CodeSource;
  readonly #pidNamed: (name: string) => Pid;
  readonly #identities: Identities | undefined;
  /** By the other node's addresses. */
  readonly #lasting = new Map<number, Imported>();
  readonly #passing = new Map<number, Imported>();
  #newKeys = 0;

  constructor(source: CodeSource, pidNamed: (name: string) => Pid, identities?: Identities) {
    this.#source = source;
    this.#pidNamed = pidNamed;
    this.#identities = identities;
  }

  /** The caller owns the packed value. */
  read(value: Detached, preamble: Preamble | undefined): Packed {
    if (preamble === undefined) return this.#attachValue(value);
    try {
      this.#define(preamble);
      return this.#attachValue(value);
    } finally {
      this.#passing.clear();
    }
  }

  #formFor(keys: string[]): number {
    const name = JSON.stringify(keys);
    if (!formsByKeys.has(name)) {
      const isForm = keys.length <= MAX_KEYS && keys.every((key) => typeof key === 'string' && key !== '__proto__');
      this.#newKeys += name.length;
      expect(isForm && this.#newKeys <= MAX_NEW_KEYS, 'keys of which no form can be made');
      formsByKeys.set(name, addressOfKeys(keys, allocateForMessage));
    }
    return formsByKeys.get(name) as number;
  }

  #attachValue(value: Detached): Packed {
    if (typeof value === 'number') return value;
    return (value as Int32Array)[0] === TREE ? attachTree(value as Int32Array, this) : this.attach(value);
  }

  #define({ definitions, lasting }: Preamble): void {
    const names = new Map(lasting);
    for (const definition of definitions) {
      const made = this.apply(definition, names.get(definition[1]) ?? '');
      if (made !== undefined) this.#passing.set(definition[1], made);
    }
    for (const theirs of names.keys()) {
      const made = this.#passing.get(theirs);
      expect(made, 'a name for nothing');
      this.#lasting.set(theirs, made);
      if (made.holder !== undefined && this.#identities === undefined) this.origins.set(made.address, theirs);
    }
  }

  /** The other node's address stands for this pid, though no cargo has said so. */
  assumeKnown(theirs: number, pid: Pid): void {
    this.#lasting.set(theirs, imported(pid));
  }

  protected find(theirs: number, kind: Reference['kind']): Imported {
    const found = this.#lasting.get(theirs) ?? this.#passing.get(theirs);
    expect(found?.kind === kind, 'the address of something that it has not defined');
    return found;
  }

  translate(theirs: number, kind: Reference['kind']): number {
    return this.find(theirs, kind).address;
  }

  pidAt(theirs: number): Pid {
    const { address, holder = objectOf(address) } = this.find(theirs, 'record');
    expect(holder instanceof Pid, 'an operation that is about no process');
    return holder;
  }

  /** What the other node has defined to last. */
  holders(): unknown[] {
    return Array.from(this.#lasting.values(), ({ holder }) => holder);
  }

  /** The caller holds the record from now on. False if it did not come in a cargo. */
  dropHolder(ours: number): boolean {
    const theirs = this.origins.get(ours);
    if (theirs !== undefined) this.#lasting.set(theirs, { kind: 'record', address: ours });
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

  /** For all but trees. */
  protected attach(value: Detached): Packed {
    return attachList(value, this);
  }

  /** For the value of a definition. */
  protected attachData(value: Detached): Packed {
    return this.attach(value);
  }

  protected attachSlot(_kind: number, value: Detached): Packed {
    return this.attachData(value);
  }

  /** Returns what the definition stands for, unless it only fills in a module. */
  protected apply(definition: Definition, name: string): Imported | undefined {
    switch (definition[0]) {
      case 'pid':
        return imported(this.#pidNamed(name));
      case 'form':
        return { kind: 'form', address: this.#formFor(definition[2]) };
      case 'verdict':
      case 'slot':
        return void this.#fillIn(moduleAt(this.translate(definition[1], 'code')), definition);
      case 'awaiting':
        return void announcePackage(definition[2]);
    }
    const known = this.#identities?.find(name);
    const made = known ?? this.make(definition);
    expect(known === undefined || known.kind === KINDS[definition[0]], 'one name for two things');
    if (known === undefined && name !== '') this.#identities?.learn(name, made);
    return made;
  }

  protected make(definition: Definition): Imported {
    switch (definition[0]) {
      case 'returned':
        return { kind: definition[3], address: definition[2] };
      case 'module': {
        const module = this.#source.obtain(definition[2]);
        return { kind: 'code', address: module.address, holder: module };
      }
      case 'group': {
        const group = adoptGroup([this.attach(definition[2]), this.attach(definition[3])]);
        return { kind: 'group', address: group.address, holder: group };
      }
      case 'taskLocal':
        return imported(taskLocal());
      case 'binary':
        return imported(Binary.from(definition[2]));
      default: {
        expect(definition[0] === 'perThread', 'a definition of an unknown kind');
        const { create, dispose } = consume(this.attachData(definition[2])) as Record<string, () => unknown>;
        return imported(perThread(create, { dispose }));
      }
    }
  }

  #fillIn(module: Module, definition: Extract<Definition, ['verdict' | 'slot', ...unknown[]]>): void {
    // It has come back to the node that ran it.
    if (!module.isForeign) return;
    expect(Number.isInteger(definition[2]), 'an index that is none');
    if (definition[0] === 'verdict') return setVerdict(module.codes[definition[2]], definition[3]);
    const [, , slot, kind, value] = definition;
    expect(slot in module.info.slots, 'a variable that its module does not have');
    words[slotKindAt(module, slot)] |= kind & COPIED;
    // Its value may have come by another way.
    if (kind & (VALUE | PACKAGE) && (words[slotKindAt(module, slot)] & ~COPIED) === 0)
      this.fillSlot(module, slot, kind & (VALUE | PACKAGE), value);
  }

  protected fillSlot(module: Module, slot: number, kind: number, value: Detached): void {
    words[slotAt(module, slot)] = this.attachSlot(kind, value);
    words[slotKindAt(module, slot)] |= kind;
  }
}
