// A module's variables, on a thread that did not run it.
import { createRequire, isBuiltin } from 'node:module';
import { BOUND_MEMBER, HOLDER, IMPORT_SLOT, REQUIRE_SLOT, type SlotInfo } from '../abi/image.ts';
import type { Module, PackageExport, Slots } from '../code/module.ts';
import { words } from '../platform/region.ts';
import { builtinHooks } from './builtins.ts';
import { copyKey, isolationHooks } from './isolation.ts';
import { Mark, PORTABLE } from './marks.ts';
import { isolationError } from './obstacle.ts';
import { unpack } from './pack.ts';
import { isFromPackage, loadExport } from './packages.ts';
import { COPIED, LACKING, PACKAGE, slotAt, slotKindAt, VALUE } from './publish.ts';

/**
 * Each slot gets its value when first read, and becomes a constant of the prototype. It stays a getter if processes have
 * copies of it, if it is a package's variable, or if it leads to a package that the code does not import itself.
 */
export function foreignSlots(module: Module): Slots {
  const prototype = {};
  for (const [index, slot] of module.info.slots.entries()) {
    let published: Published | undefined;
    const key = copyKey(module, index);
    const get = (): unknown => {
      const kind = words[slotKindAt(module, index)];
      const copies = kind & COPIED ? isolationHooks.currentCopies() : undefined;
      if (copies !== undefined && key in copies) return copies[key];
      published ??= publishedValue(module, index, slot, kind);
      if ('value' in published) {
        if ((kind & COPIED) === 0) fix(prototype, slot.key, published.value);
        return published.value;
      }
      isolationHooks.exposeHeap();
      return published.read();
    };
    Object.defineProperty(prototype, slot.key, { get, configurable: true });
    if (slot.member) defineHolder(prototype, module, index);
  }
  return Object.create(prototype);
}

/** Replacing a getter leaves the prototype a dictionary, from which V8 folds nothing, until a function is given it. */
function fix(prototype: Slots, key: string, value: unknown): void {
  Object.defineProperty(prototype, key, { value });
  function Heir(): void {}
  Heir.prototype = prototype;
}

/** In place of a module's exports, twins get an object with just the member that has been published. */
function defineHolder(prototype: Slots, module: Module, index: number): void {
  const { key, member } = module.info.slots[index] as Required<SlotInfo>;
  const get = (): unknown => {
    const kind = words[slotKindAt(module, index)];
    if (kind === 0) return prototype[module.info.slots[member.holder].key];
    // A package's function may use its `this`.
    const name = kind & PACKAGE ? (unpack(words[slotAt(module, index)]) as PackageExport) : undefined;
    const rest = name ? Object(loadExport(name.slice(0, Math.max(1, name.length - 1)) as PackageExport)) : null;
    const value = Object.create(rest, { [member.name]: { get: () => prototype[key] } });
    fix(prototype, key + HOLDER, value);
    return value;
  };
  Object.defineProperty(prototype, key + HOLDER, { get, configurable: true });
}

type Published = { value: unknown } | { read(): unknown };

function publishedValue(module: Module, index: number, slot: SlotInfo, kind: number): Published {
  if (slot.key === IMPORT_SLOT)
    return { value: (specifier: unknown, options?: ImportCallOptions) => importFor(module, specifier, options) };
  if (slot.key === REQUIRE_SLOT) return { value: requireFor(module) };
  if (kind & LACKING) throw unpack(words[slotAt(module, index)]);
  if ((kind & (VALUE | PACKAGE)) === 0)
    throw isolationError(
      `\`${slot.name}\` is data of the main program, and only the process that was given a copy can read it. Capture it in a const inside the process.`,
    );
  const held = unpack(words[slotAt(module, index)]);
  if (kind & VALUE) return mayLeadToPackage(held) ? { read: () => held } : { value: held };
  const name = held as PackageExport;
  const exported = loadExport(name);
  if (typeof exported !== 'function') return { read: () => loadExport(name) };
  const value = slot.key.endsWith(BOUND_MEMBER) ? exported.bind(loadExport([name[0]])) : exported;
  return module.info.packages.includes(slot.from as string) ? { value } : { read: () => value };
}

const mayLeadToPackage = (value: unknown): boolean =>
  typeof value === 'object' && value !== null ? Mark.epochOf(value) === PORTABLE : isFromPackage(value);

function requireFor({ url }: Module): NodeJS.Require {
  builtinHooks.beforeUse();
  importHooks.installHooks();
  return createRequire(url);
}

/** Set by the loader. */
export const importHooks = {} as {
  installHooks(): void;
  importFrom(url: string, specifier: string, options: ImportCallOptions | undefined): Promise<unknown>;
};

async function importFor(
  { url }: Module,
  specifier: unknown,
  options: ImportCallOptions | undefined,
): Promise<unknown> {
  const text = `${specifier}`;
  builtinHooks.beforeUse(isBuiltin(text) ? text.replace(/^node:/, '') : undefined);
  return isBuiltin(text) ? import(text) : importHooks.importFrom(url, text, options);
}
