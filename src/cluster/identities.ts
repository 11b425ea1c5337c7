// The names of modules, classes, modules' values and the like, which give each one identity on every node. What has a
// name is kept for as long as the program runs, as modules are. A pid's name is its id and its host.
import { partsOfGroup } from '../heap/groups.ts';
import { type Packed, referencesOf } from '../heap/pack.ts';
import { objectOf, retain } from '../heap/records.ts';
import type { Identities, Imported } from '../nodes/cargo.ts';
import { Pid } from '../process/pid.ts';
import { fingerprintsIn } from './classes.ts';
import { directory } from './directory.ts';

const byName = new Map<string, Imported>();
const names = new Map<number, string>();
/** Those of other nodes' modules and groups. */
const learnt = new Set<string>();

function learn(name: string, made: Imported): void {
  if (made.kind !== 'code') retain(made.address);
  byName.set(name, made);
  names.set(made.address, name);
}

/** The records of the pids that other nodes' modules hold, in their variables. */
const heldByModules = new Set<number>();

export function noteVariable(value: Packed): void {
  const references = referencesOf(value);
  const seen = new Set<number>();
  for (const { kind, address } of references) {
    if (kind === 'record') heldByModules.add(address);
    else if (kind === 'group' && seen.size < seen.add(address).size)
      for (const inner of referencesOf(partsOfGroup(address)[0])) references.push(inner);
  }
}

/** A pid that is lost stays dead. Code that comes by a later connection must get the module anew, with a living one. */
export function forgetNamesThatHold({ address }: Pid): void {
  if (!heldByModules.has(address)) return;
  heldByModules.clear();
  for (const name of learnt) byName.delete(name);
  learnt.clear();
}

export const identities: Identities = {
  nameOf({ kind, address }) {
    const pid = kind === 'record' ? objectOf(address) : undefined;
    if (pid instanceof Pid) {
      const { id, host = directory.giver } = directory.entryOf(pid);
      return `${id} ${host}`;
    }
    if (!names.has(address)) learn(`${directory.giver}:${address}`, { kind, address });
    return names.get(address) as string;
  },
  fingerprintsIn,
  hasName: (address) => names.has(address),
  find: (name) => byName.get(name),
  learn(name, made) {
    learn(name, made);
    if (made.kind !== 'record') learnt.add(name);
  },
};
