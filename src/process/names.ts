// Registered names. They are in shared memory, so a name holds on every thread once `register` returns.

import { inspect } from 'node:util';
import { pack } from '../heap/pack.ts';
import { reserve } from '../platform/region.ts';
import type { Pid as Holder } from './pid.ts';
import { ABSENT, type Key, MAP_WORDS, SharedMap } from './shared-map.ts';
import type { Tied } from './ties.ts';
import type { Pid } from './types.ts';

const names = new SharedMap(reserve(MAP_WORDS));

export function checkName(name: string): string {
  if (typeof name !== 'string') throw new TypeError(`A process's name must be a string, not ${inspect(name)}`);
  return name;
}

export function register({ pid, ties }: Tied, name: string): void {
  deleteIf(checkName(name), ({ isLost }) => isLost);
  if (!names.set(name, pack(pid), ABSENT)) throw new Error(`The name ${JSON.stringify(name)} is already registered`);
  ties.names ??= [];
  ties.names.push(name);
  ties.label ??= name;
}

function deleteIf(name: Key, isMeant: (holder: Holder) => boolean): void {
  const holder = names.get(name) as Holder | undefined;
  if (holder !== undefined && isMeant(holder)) names.delete(name, names.seenVersion);
}

/** If the process was lost, its name may be another's by now. */
export const unregister = (name: string, pid: Holder): void => deleteIf(name, (holder) => holder === pid);

export function unregisterAll(lost: Set<Holder>): void {
  for (const [name, holder] of names.entries()) if (lost.has(holder as Holder)) deleteIf(name, (now) => now === holder);
}

/** The living process of this machine that has the name. */
export function registered<M>(name: string): Pid<M> | undefined {
  const holder = names.get(checkName(name)) as Holder | undefined;
  // A lost process may run on for a moment, and take a name.
  return holder?.isLost ? undefined : (holder as Pid<M> | undefined);
}
