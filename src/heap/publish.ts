// Lets other threads run a module's code without running the module.
// The thread that loaded it publishes its twin script, and the value of each variable that the travelling code reaches.
// These blocks are never freed, as modules are never unloaded.

import { isLoaderSlot, type ModuleImage } from '../abi/image.ts';
import type { Code } from '../code/code.ts';
import { Module } from '../code/module.ts';
import { allocateZeroed } from '../platform/allocator.ts';
import { add, load } from '../platform/atomics.ts';
import { words } from '../platform/region.ts';
import { attempt } from './attempts.ts';
import { usesOf } from './exports.ts';
import { foreignSlots } from './foreign-slots.ts';
import { discard, type Packed, pack, unpack } from './pack.ts';
import { announcePackage } from './packages.ts';
import { sharing } from './patches.ts';
import { obstacleToCode } from './sharing.ts';

// A module's block holds its packed description, a verdict for each code, and for each slot a kind and a packed value.
const DESCRIPTION = 0;
const VERDICT_COUNT = 1;
const VERDICTS = 2;
const verdictAt = ({ module, index }: Code): number => module.address + VERDICTS + index;
export const slotKindAt = (module: Module, index: number): number =>
  module.address + VERDICTS + module.codes.length + 2 * index;
export const slotAt = (module: Module, index: number): number => slotKindAt(module, index) + 1;

// The bits of a verdict.
const FREE = 1;
const CONFINED = 2;
const USES_THREAD = 4;
const NEEDS_COPIES = 8;
// The bits of a slot's kind. For a package, the value is the export's name.
export const VALUE = 1;
export const PACKAGE = 2;
export const COPIED = 4;
/** Another node's value names code that this one does not have. The value is the error. */
export const LACKING = 8;

/** How many of each foreign module's verdicts this thread has read. */
const verdictsLearnt = new Map<Module, number>();

const modulesByAddress = new Map<number, Module>();
const published = new WeakSet<Code>();
/** Publishing a variable may reach more code. It waits here, so that a long chain of calls needs no deep stack. */
const pending: Code[] = [];

/** All that it takes to run a module's code, but for the values of its variables. */
export type Description = [url: string, codeCount: number, image: ModuleImage];

export const describe = ({ url, codes, image }: Module): Description => [
  url,
  codes.length,
  { ...image, moduleMappings: '' },
];

const foreignModule = ([url, codeCount, image]: Description): Module =>
  new Module(url, codeCount, foreignSlots, image, true);

function allocateBlock(module: Module, description = pack(describe(module))): void {
  const address = allocateZeroed(VERDICTS + module.codes.length + 2 * module.info.slots.length);
  words[address + DESCRIPTION] = description;
  module.address = address;
  modulesByAddress.set(address, module);
}

/** For a module that another node ran. Its verdicts and slots are still to be filled in. Many may share `packed`. */
export function adoptModule(description: Description, packed?: Packed): Module {
  const module = foreignModule(description);
  allocateBlock(module, packed);
  return module;
}

export const verdictOf = (code: Code): number => words[verdictAt(code)];

export function setVerdict(code: Code, verdict: number): void {
  words[verdictAt(code)] = verdict;
  add(code.module.address + VERDICT_COUNT, 1);
}

/** Returns the address of the code's module. The code must have been found shareable. */
export function publish(code: Code): number {
  const { module } = code;
  if (module.isForeign || published.has(code)) return module.address;
  if (module.address === 0) allocateBlock(module);
  published.add(code);
  attempt({ undo: () => published.delete(code) }, () => pending.push(code) === 1 && publishPending());
  return module.address;
}

function publishPending(): void {
  // A verdict of any epoch will do. The code is already on its way, and a patch made since cannot call it back.
  const { epoch } = sharing;
  sharing.epoch = 0;
  try {
    for (const next of pending) publishReach(next);
  } finally {
    pending.length = 0;
    sharing.epoch = epoch;
  }
}

function publishSlot(module: Module, index: number, kind: number, value: unknown): void {
  const [kindAt, valueAt] = [slotKindAt(module, index), slotAt(module, index)];
  const [oldKind, oldValue] = [words[kindAt], words[valueAt]];
  const undo = (): void => {
    if (words[valueAt] !== oldValue) discard(words[valueAt]);
    words[kindAt] = oldKind;
    words[valueAt] = oldValue;
  };
  attempt({ undo }, () => {
    if (kind !== COPIED) words[valueAt] = pack(value);
    words[kindAt] |= kind;
  });
}

function publishReach(code: Code): void {
  const { module, info } = code;
  for (const { slot: index } of usesOf(code)) {
    const { global, key } = module.info.slots[index];
    const exported = module.packageSlots.get(index);
    const kind = code.copiedSlots?.has(index) ? COPIED : exported === undefined ? VALUE : PACKAGE;
    if (global || isLoaderSlot(key) || words[slotKindAt(module, index)] & kind) continue;
    if (exported) announcePackage(exported[0]);
    publishSlot(module, index, kind, kind === COPIED ? undefined : (exported ?? module.slots[key]));
  }
  const isFree = obstacleToCode(code) === undefined;
  setVerdict(
    code,
    (isFree ? FREE : CONFINED) | (code.usesThread ? USES_THREAD : 0) | (code.copiedSlots ? NEEDS_COPIES : 0),
  );
  for (const index of info.nested) publish(module.codes[index]);
}

/** More of a module may be published at any time, but all that a code reaches is published before the code travels. */
function learnVerdicts(module: Module): void {
  for (const code of module.codes) {
    const verdict = verdictOf(code);
    if (verdict === 0) continue;
    code.isConfined = (verdict & CONFINED) !== 0;
    code.usesThread = (verdict & USES_THREAD) !== 0;
    if (verdict & NEEDS_COPIES) code.copiedSlots ??= new Set();
  }
}

export function moduleAt(address: number): Module {
  let module = modulesByAddress.get(address);
  if (!module) {
    module = foreignModule(unpack(words[address + DESCRIPTION]) as Description);
    module.address = address;
    modulesByAddress.set(address, module);
  }
  return module;
}

export function codeAt(address: number, index: number): Code {
  const module = moduleAt(address);
  module.link();
  const count = load(address + VERDICT_COUNT);
  if (module.isForeign && verdictsLearnt.get(module) !== count) {
    verdictsLearnt.set(module, count);
    learnVerdicts(module);
  }
  return module.codes[index];
}
