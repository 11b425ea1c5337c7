// A *cargo* is the wire form of a value: its packed block as it is, with *definitions* of what it names by address.
//
// All addresses on the wire are the sender's, and the receiver keeps its own for each. A *lasting* definition holds
// until the connection ends (but see `forgetting.ts`), which gives pids, classes and modules' values one identity on
// both sides. Any other holds for its cargo alone, so frozen data and binaries are copied, and then freed.
import type { Detached, Reference } from '../heap/pack.ts';

export type Definition =
  /** It came from the receiver, who has it at `origin`. */
  | [kind: 'returned', address: number, origin: number, of: Reference['kind']]
  | [kind: 'form', address: number, keys: string[]]
  | [kind: 'module', address: number, offer: unknown]
  | [kind: 'group', address: number, value: Detached, indices: Detached, fingerprints?: string[]]
  | [kind: 'pid' | 'taskLocal', address: number]
  | [kind: 'binary', address: number, bytes: Uint8Array]
  | [kind: 'perThread', address: number, recipe: Detached]
  // These fill in the module at the address.
  | [kind: 'verdict', address: number, code: number, verdict: number]
  | [kind: 'slot', address: number, slot: number, slotKind: number, value: Detached]
  | [kind: 'awaiting', address: number, packageUrl: string];

export interface Preamble {
  /** Each names only earlier ones. */
  definitions: Definition[];
  /** A name is given where nodes have `Identities`. */
  lasting: [address: number, name: string][];
}

/** This node's own for what another has defined. A record lives as long as its holder does. */
export interface Imported {
  kind: Reference['kind'];
  address: number;
  holder?: object;
}

/** Where nodes form no tree, a thing may come by many ways. So each lasting one has a name that all nodes share. */
export interface Identities {
  nameOf(reference: Reference): string;
  /** Of a group's classes: see `cluster/classes.ts`. */
  fingerprintsIn(group: number): string[];
  hasName(address: number): boolean;
  find(name: string): Imported | undefined;
  learn(name: string, made: Imported): void;
}
