// Reads the cargoes of a node that has other files than this one, and may be faulty.
//
// Each definition's value is rebuilt here once, so that it cannot fail on a worker. One that names code which this node
// lacks is remembered as *lacking*, and only the operations that need it fail.
import type { Module } from '../code/module.ts';
import { adoptGroup } from '../heap/groups.ts';
import {
  type Detached,
  discard,
  holdsTag,
  isBlock,
  type Packed,
  pack,
  packList,
  type Reference,
  unpack,
  unpackList,
} from '../heap/pack.ts';
import { announcePackage } from '../heap/packages.ts';
import { LACKING, PACKAGE, slotAt, slotKindAt } from '../heap/publish.ts';
import { PACKAGE_FUNCTION, RUNTIME_TAGS } from '../heap/shapes.ts';
import type { Definition, Imported } from '../nodes/cargo.ts';
import { expect } from '../nodes/frames.ts';
import { Importer, KINDS } from '../nodes/importer.ts';
import { packForNode } from '../nodes/sealed.ts';
import { words } from '../platform/region.ts';
import type { Pid } from '../process/pid.ts';
import { type Application, CodeMismatch } from './application.ts';
import { substitutesIn } from './classes.ts';
import { identities, noteVariable } from './identities.ts';
import { expectData, lacking } from './vetting.ts';

/** Their copies would name things of this node's by number. */
const BOUND_TAGS = [...RUNTIME_TAGS.values()].filter(({ shape }) => shape.isBoundToNode);

/** Takes the packed value, and gives it back unless `check` throws. */
export function checked(packed: Packed, check: (packed: Packed) => void): Packed {
  try {
    check(packed);
    return packed;
  } catch (error) {
    discard(packed);
    throw error;
  }
}

export class ClusterImporter extends Importer {
  readonly #application: Application;

  constructor(application: Application, pidNamed: (name: string) => Pid) {
    super(application, pidNamed, identities);
    this.#application = application;
  }

  protected override find(theirs: number, kind: Reference['kind']): Imported {
    const found = super.find(theirs, kind);
    if (found.holder instanceof CodeMismatch) throw found.holder;
    return found;
  }

  protected override attach(value: Detached): Packed {
    const packed = super.attach(value);
    if (!isBlock(packed)) return packed;
    checked(packed, () => expect(!BOUND_TAGS.some((tag) => holdsTag(packed, tag)), 'what cannot leave a node'));
    if (!holdsTag(packed, PACKAGE_FUNCTION)) return packed;
    try {
      // The tag is followed by the length of its seed, which starts with a URL.
      const translate = (entry: unknown, at: number, list: unknown[]): unknown =>
        list[at - 2] === PACKAGE_FUNCTION ? this.#application.packageAt(entry) : entry;
      return packList(unpackList(packed).map(translate));
    } finally {
      discard(packed);
    }
  }

  protected override attachData(value: Detached): Packed {
    return checked(this.attach(value), expectData);
  }

  protected override apply(definition: Definition, name: string): Imported | undefined {
    expect(definition[0] !== 'returned', 'a definition of an unknown kind');
    try {
      if (definition[0] === 'awaiting') return void announcePackage(this.#application.packageAt(definition[2]));
      return super.apply(definition, name);
    } catch (error) {
      if (!(error instanceof CodeMismatch)) throw error;
      const kind = KINDS[definition[0]];
      return kind && { kind, address: 0, holder: error };
    }
  }

  protected override make(definition: Definition): Imported {
    if (definition[0] !== 'group') return super.make(definition);
    const parts: Packed[] = [];
    try {
      for (const part of [definition[2], definition[3]]) parts.push(this.attachData(part));
      expect(parts.every(isBlock), 'a group with nothing in it');
      const substitutes = substitutesIn(parts[0], definition[4] ?? []);
      if (substitutes.length > 0) parts.push(packList(substitutes));
    } catch (error) {
      parts.forEach(discard);
      throw error;
    }
    const group = adoptGroup([parts[0], parts[1]], parts[2]);
    expect(group.members.length > 0, 'a group with nothing in it');
    return { kind: 'group', address: group.address, holder: group };
  }

  protected override fillSlot(module: Module, slot: number, kind: number, value: Detached): void {
    try {
      super.fillSlot(module, slot, kind, value);
    } catch (error) {
      if (!(error instanceof CodeMismatch)) throw error;
      lacking.isAnySlot = true;
      words[slotAt(module, slot)] = packForNode(error, 'report this error');
      words[slotKindAt(module, slot)] |= LACKING;
    }
  }

  protected override attachSlot(kind: number, value: Detached): Packed {
    const packed = checked(this.attachData(value), unpack);
    noteVariable(packed);
    if ((kind & PACKAGE) === 0) return packed;
    try {
      const [url, ...path] = unpack(packed) as string[];
      return pack([this.#application.packageAt(url), ...path.map(String)]);
    } finally {
      discard(packed);
    }
  }
}
