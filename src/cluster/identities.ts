// The names of modules, classes, modules' values and the like, which give each one identity on every node. What has a
// name is kept for as long as the program runs, as modules are. A pid's name is its id and its host.
import { objectOf, retain } from '../heap/records.ts';
import type { Identities, Imported } from '../nodes/cargo.ts';
import { Pid } from '../process/pid.ts';
import { fingerprintsIn } from './classes.ts';
import { directory } from './directory.ts';

const byName = new Map<string, Imported>();
const names = new Map<number, string>();

function learn(name: string, made: Imported): void {
  if (made.kind !== 'code') retain(made.address);
  byName.set(name, made);
  names.set(made.address, name);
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
  learn,
};
