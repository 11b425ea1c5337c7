// Notices when the program replaces a built-in. Workers would not have the replacement.
import { builtinOf, prototypes } from './builtins.ts';

/** What was found shareable in one epoch must be looked at again in the next. */
export const sharing = { epoch: 0 };

/** The members that a verdict has relied on, with the value that it saw. */
const watched: { holder: Record<string, unknown>; key: string; seen: unknown }[] = [];
let patchedMethods: string[] = [];

export function watch(holder: object, key: string): unknown {
  const entry = { holder: holder as Record<string, unknown>, key, seen: Reflect.get(holder, key) };
  if (!watched.some((other) => other.holder === holder && other.key === key)) watched.push(entry);
  return entry.seen;
}

export function checkWatched(): void {
  for (const entry of watched) {
    const value = entry.holder[entry.key];
    if (Object.is(value, entry.seen)) continue;
    entry.seen = value;
    sharing.epoch++;
  }
}

/** The names of the methods that have been added to a built-in prototype, or replaced there. */
export function findPatchedMethods(): string[] {
  const found = prototypes.flatMap((prototype) => {
    const members = builtinOf(prototype)?.members;
    return Object.getOwnPropertyNames(prototype).filter((key) => {
      const value = Object.getOwnPropertyDescriptor(prototype, key)?.value;
      return typeof value === 'function' && value !== members?.get(key);
    });
  });
  if (found.join() !== patchedMethods.join()) sharing.epoch++;
  patchedMethods = found;
  return found;
}
