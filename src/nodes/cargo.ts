// The wire form of a value: its packed block as it is, after *definitions* of what the block names by address.
//
// All addresses on the wire are the sender's, and the receiver keeps its own for each. A *lasting* definition holds
// until the connection ends (but see `forgetting.ts`), which gives pids, classes and modules' values one identity on
// both sides. Any other holds for its cargo alone, so frozen data and binaries are copied, and then freed.
import type { Detached } from '../heap/pack.ts';

export type Definition =
  /** It came from the receiver, who has it at `origin`. */
  | [kind: 'returned', address: number, origin: number]
  | [kind: 'form', address: number, keys: string[]]
  | [kind: 'module', address: number, offer: unknown]
  | [kind: 'group', address: number, value: Detached, indices: Detached]
  | [kind: 'pid' | 'taskLocal', address: number]
  | [kind: 'binary', address: number, bytes: Uint8Array]
  | [kind: 'perThread', address: number, recipe: Detached]
  // These fill in the module at the address.
  | [kind: 'verdict', address: number, code: number, verdict: number]
  | [kind: 'slot', address: number, slot: number, slotKind: number, value: Detached]
  | [kind: 'awaiting', address: number, packageUrl: string];

/** Each definition names only earlier ones. */
export type Cargo = [value: Detached, definitions: Definition[], lasting: number[]];
