// A module's variables, on a thread that did not run it.
import { createRequire, isBuiltin, register } from 'node:module';
import { fileURLToPath } from 'node:url';
import { types } from 'node:util';
import { IMPORT_PREFIX, IMPORT_SLOT, type SlotInfo } from '../abi/image.ts';
import type { Module, Slots } from '../code/module.ts';
import { words } from '../platform/region.ts';
import { copyKey, isolationHooks } from './isolation.ts';
import { isolationError } from './obstacle.ts';
import { unpack } from './pack.ts';
import { COPIED, PACKAGE, slotAt, slotKindAt, VALUE } from './publish.ts';

/** Each slot gets its value when first read, and becomes a constant of the prototype, unless processes have copies of it. */
export function foreignSlots(module: Module): Slots {
  const prototype = {};
  for (const [index, slot] of module.info.slots.entries()) {
    let published: { value: unknown } | undefined;
    const key = copyKey(module, index);
    const get = (): unknown => {
      const kind = words[slotKindAt(module, index)];
      const copies = kind & COPIED ? isolationHooks.currentCopies() : undefined;
      if (copies !== undefined && key in copies) return copies[key];
      published ??= { value: publishedValue(module, index, slot, kind) };
      if ((kind & COPIED) === 0) Object.defineProperty(prototype, slot.key, published);
      return published.value;
    };
    Object.defineProperty(prototype, slot.key, { get, configurable: true });
  }
  return Object.create(prototype);
}

function publishedValue(module: Module, index: number, slot: SlotInfo, kind: number): unknown {
  if (slot.key === IMPORT_SLOT)
    return (specifier: unknown, options?: ImportCallOptions) => importFor(module, specifier, options);
  if (kind & VALUE) return unpack(words[slotAt(module, index)]);
  if (kind & PACKAGE) return loadExport(unpack(words[slotAt(module, index)]) as string, slot.imported as string);
  throw isolationError(
    `\`${slot.name}\` is data of the main program, and only the process that was given a copy can read it.`,
  );
}

/** What an `import` of it would give. It cannot wait, because a closure that needs the package may be in mid-call. */
function loadExport(url: string, imported: string): unknown {
  const exports = createRequire(import.meta.url)(isBuiltin(url) ? url : fileURLToPath(url));
  if (types.isModuleNamespaceObject(exports))
    return imported === '*' ? exports : Reflect.get(exports as object, imported);
  return imported === 'default' ? exports : imported === '*' ? { ...exports, default: exports } : exports[imported];
}

let hasHooks = false;

/** Node starts another thread for the hooks, so a worker waits until it needs them. */
async function importFor(
  { url }: Module,
  specifier: unknown,
  options: ImportCallOptions | undefined,
): Promise<unknown> {
  const text = `${specifier}`;
  if (isBuiltin(text)) return import(text);
  if (!hasHooks) register('./hooks.js', import.meta.url);
  hasHooks = true;
  return import(IMPORT_PREFIX + JSON.stringify([text, url]), options);
}
