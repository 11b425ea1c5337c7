// Lets other threads run a module's code without running the module.
// The thread that loaded it publishes its twin script, and the value of each variable that the travelling code reaches.
// These blocks are never freed, as modules are never unloaded.
import type { ModuleImage } from '../abi/image.ts';
import type { Code } from '../code/code.ts';
import { Module, type Slots } from '../code/module.ts';
import { allocateZeroed } from '../platform/allocator.ts';
import { words } from '../platform/region.ts';
import { pack, unpack } from './pack.ts';
import { sharing } from './patches.ts';

// A module's block holds its packed description, then the packed value of each slot.
const DESCRIPTION = 0;
const SLOTS = 1;

const modulesByAddress = new Map<number, Module>();
const published = new WeakSet<Code>();
const publishedSlots = new Set<number>();
/** Publishing a variable may reach more code. It waits here, so that a long chain of calls needs no deep stack. */
const pending: Code[] = [];

/** Returns the address of the code's module. The code must have been found shareable. */
export function publish(code: Code): number {
  const { module } = code;
  if (module.isForeign || published.has(code)) return module.address;
  if (module.address === 0) {
    const address = allocateZeroed(SLOTS + module.info.slots.length);
    words[address + DESCRIPTION] = pack([module.url, module.codes.length, { ...module.image, moduleMappings: '' }]);
    module.address = address;
    modulesByAddress.set(address, module);
  }
  published.add(code);
  if (pending.push(code) > 1) return module.address;
  // A verdict of any epoch will do. The code is already on its way, and a patch made since cannot call it back.
  const { epoch } = sharing;
  sharing.epoch = 0;
  try {
    for (const next of pending) publishReach(next);
  } catch (error) {
    for (const unfinished of pending) published.delete(unfinished);
    throw error;
  } finally {
    pending.length = 0;
    sharing.epoch = epoch;
  }
  return module.address;
}

function publishReach({ module, info }: Code): void {
  for (const use of info.uses) {
    const index = module.info.uses[use].slot;
    const { global, key } = module.info.slots[index];
    const address = module.address + SLOTS + index;
    if (global || publishedSlots.has(address)) continue;
    words[address] = pack(module.slots[key]);
    publishedSlots.add(address);
  }
  for (const index of info.nested) publish(module.codes[index]);
}

export function codeAt(address: number, index: number): Code {
  let module = modulesByAddress.get(address);
  if (!module) {
    const [url, codeCount, image] = unpack(words[address + DESCRIPTION]) as [string, number, ModuleImage];
    module = new Module(url, codeCount, foreignSlots, image, true);
    module.address = address;
    modulesByAddress.set(address, module);
  }
  module.link();
  return module.codes[index];
}

/** Each slot unpacks its value when first read, and becomes a constant of the prototype. */
function foreignSlots(module: Module): Slots {
  const prototype = {};
  for (const [index, { key }] of module.info.slots.entries()) {
    const get = (): unknown => {
      const value = unpack(words[module.address + SLOTS + index]);
      Object.defineProperty(prototype, key, { value });
      return value;
    };
    Object.defineProperty(prototype, key, { get, configurable: true });
  }
  return Object.create(prototype);
}
