// Writes cargoes for one other node, and remembers what that node has been told. The values have been vetted.
import type { Code } from '../code/code.ts';
import type { Module, PackageExport } from '../code/module.ts';
import { IsolationError } from '../errors.ts';
import { formAt } from '../heap/form-table.ts';
import { partsOfGroup } from '../heap/groups.ts';
import {
  detach,
  discard,
  holdsTag,
  isBlock,
  lengthOf,
  type Packed,
  type Reference,
  referencesOf,
  unpack,
} from '../heap/pack.ts';
import { loadExport } from '../heap/packages.ts';
import { PACKAGE, slotAt, slotKindAt, VALUE, verdictOf } from '../heap/publish.ts';
import { objectOf, release, retain } from '../heap/records.ts';
import { CLASS, SYMBOL } from '../heap/shapes.ts';
import { TREE } from '../heap/tree-codec.ts';
import { words } from '../platform/region.ts';
import type { Binary } from '../process/binary.ts';
import type { Pid } from '../process/pid.ts';
import type { Definition, Identities, Preamble } from './cargo.ts';
import type { CodeSource } from './code-source.ts';
import { codeFor, kindOfHandle, nestedIn, packRecipe, slotsOf } from './reach.ts';
import { measureTree, type TreeVisitor } from './trees.ts';

/** A reference to define, or what is to be done once those above it on the stack are. */
type Step = Reference | (() => void);

export class Exporter implements TreeVisitor {
  readonly #identities: Identities | undefined;
  readonly #source: CodeSource;
  /** By this node's address, the other's for what came from there. */
  readonly #origins: ReadonlyMap<number, number>;
  readonly #onPid: (pid: Pid) => void;
  /** By each address with a lasting definition, the serial number of the last cargo that named it. */
  readonly #known = new Map<number, number>();
  /** The records among those. They are held, so that no address is used again. */
  readonly #held = new Set<number>();
  readonly #codes = new Set<Code>();
  /** By the address of each slot that has been sent, its kind then. */
  readonly #slotKinds = new Map<number, number>();
  // For the cargo that is being written.
  #serial = 0;
  #definitions: Definition[] = [];
  #lasting: Preamble['lasting'] = [];
  readonly #steps: Step[] = [];
  readonly #passing = new Set<number>();
  readonly #dueSlots: [Module, number][] = [];

  constructor(
    source: CodeSource,
    origins: ReadonlyMap<number, number>,
    onPid: (pid: Pid) => void,
    identities?: Identities,
  ) {
    this.#identities = identities;
    this.#source = source;
    this.#origins = origins;
    this.#onPid = onPid;
  }

  /** Begins a cargo, which also defines the pid that it is about. Returns the length of the value's block. */
  begin(packed: Packed, about: Pid, serial: number): number {
    this.#serial = serial;
    this.note('record', about.toRecord());
    if (!isBlock(packed)) return 0;
    if (words[packed] === TREE) return measureTree(packed, this);
    for (const reference of referencesOf(packed)) this.#steps.push(reference);
    return lengthOf(packed);
  }

  note(kind: 'form' | 'record', address: number): void {
    if (!this.#known.has(address)) this.#steps.push({ kind, address, index: 0 });
    // Only the forgetting of a tree of nodes asks.
    else if (kind === 'record' && this.#identities === undefined) this.#known.set(address, this.#serial);
  }

  /** Nothing, if the other node knows all that the cargo names. */
  finish(): Preamble | undefined {
    if (this.#steps.length === 0) return undefined;
    this.#defineAll(this.#steps);
    // Last, because a slot's value may name a code that names the slot.
    for (const [module, slot] of this.#dueSlots) this.#defineSlot(module, slot);
    this.#dueSlots.length = 0;
    if (this.#passing.size > 0) this.#passing.clear();
    if (this.#definitions.length === 0) return undefined;
    const preamble = { definitions: this.#definitions, lasting: this.#lasting };
    this.#definitions = [];
    this.#lasting = [];
    return preamble;
  }

  /** The other node has learnt of the record in another way. */
  assumeKnown(address: number): void {
    this.#known.set(address, this.#serial);
    this.#held.add(retain(address));
  }

  knows(address: number): boolean {
    return this.#known.has(address);
  }

  lastUseOf(address: number): number {
    return this.#known.get(address) as number;
  }

  forget(record: number): void {
    this.#known.delete(record);
    if (this.#held.delete(record)) release(record);
  }

  close(): void {
    for (const address of this.#held) this.forget(address);
  }

  #makeLasting(reference: Reference): void {
    const { kind, address } = reference;
    if (this.#known.has(address)) return;
    if (kind === 'group' || kind === 'record') this.assumeKnown(address);
    else this.#known.set(address, this.#serial);
    this.#lasting.push([address, (kind !== 'form' && this.#identities?.nameOf(reference)) || '']);
  }

  /** With a stack of its own: a frozen list that grew between sends is a long chain of groups. */
  #defineAll(steps: Step[]): void {
    for (let step = steps.pop(); step !== undefined; step = steps.pop()) {
      if (typeof step === 'function') step();
      else for (const next of this.#define(step)) steps.push(next);
    }
  }

  /** Returns the steps that remain, last first. */
  #define(reference: Reference): Step[] {
    const { kind, address } = reference;
    const origin = this.#origins.get(address);
    if (kind === 'code' && origin === undefined) return this.#defineCode(reference);
    if (this.#known.has(address)) this.#known.set(address, this.#serial);
    if (this.#known.has(address) || this.#passing.has(address)) return [];
    this.#passing.add(address);
    if (origin !== undefined) this.#defineForGood(reference, ['returned', address, origin, kind]);
    else if (kind === 'form') this.#defineForGood(reference, ['form', address, formAt(address).keys]);
    else return kind === 'group' ? this.#defineGroup(reference) : this.#defineHandle(reference);
    return [];
  }

  #defineForGood(reference: Reference, definition: Definition): void {
    this.#definitions.push(definition);
    this.#makeLasting(reference);
  }

  #defineGroup(reference: Reference): Step[] {
    const [value, indices] = partsOfGroup(reference.address);
    if (holdsTag(value, CLASS) || holdsTag(value, SYMBOL) || this.#identities?.hasName(reference.address))
      this.#makeLasting(reference);
    const define = (): void =>
      void this.#definitions.push([
        'group',
        reference.address,
        detach(value),
        detach(indices),
        this.#identities?.fingerprintsIn(reference.address),
      ]);
    return [define, ...referencesOf(value)];
  }

  #defineHandle(reference: Reference): Step[] {
    const { address } = reference;
    const handle = objectOf(address);
    const kind = kindOfHandle(handle) as NonNullable<ReturnType<typeof kindOfHandle>>;
    if (kind === 'perThread') {
      const recipe = packRecipe(handle);
      const define = (): void => {
        this.#defineForGood(reference, [kind, address, detach(recipe)]);
        discard(recipe);
      };
      return [define, ...referencesOf(recipe)];
    }
    if (kind === 'binary') this.#definitions.push([kind, address, (handle as Binary).toBytes()]);
    else this.#defineForGood(reference, [kind, address]);
    if (kind === 'pid') this.#onPid(handle as Pid);
    return [];
  }

  #defineCode(reference: Reference): Step[] {
    const code = codeFor(reference);
    const { module } = code;
    if (this.#codes.has(code)) return [];
    this.#codes.add(code);
    if (!this.#known.has(module.address))
      this.#defineForGood(reference, ['module', module.address, this.#source.offer(module)]);
    this.#definitions.push(['verdict', module.address, code.index, verdictOf(code)]);
    for (const slot of slotsOf(code)) this.#dueSlots.push([module, slot]);
    return nestedIn(code);
  }

  #defineSlot(module: Module, slot: number): void {
    const kind = words[slotKindAt(module, slot)];
    const sentKind = this.#slotKinds.get(slotAt(module, slot)) ?? 0;
    if (kind === sentKind) return;
    this.#slotKinds.set(slotAt(module, slot), kind);
    const value = kind & ~sentKind & (VALUE | PACKAGE) ? words[slotAt(module, slot)] : 0;
    const references = referencesOf(value);
    this.#defineAll([...references]);
    for (const reference of references) this.#makeLasting(reference);
    this.#definitions.push(['slot', module.address, slot, kind, detach(value)]);
    const [url] = value !== 0 && kind & PACKAGE ? (unpack(value) as PackageExport) : [];
    if (url !== undefined && awaitsAtTopLevel(url)) this.#definitions.push(['awaiting', module.address, url]);
  }
}

function awaitsAtTopLevel(packageUrl: string): boolean {
  try {
    loadExport([packageUrl]);
    return false;
  } catch (error) {
    return error instanceof IsolationError;
  }
}
