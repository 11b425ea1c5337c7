// The exports of CommonJS modules. They are an ordinary object, which any code could change. But code that names one
// member, as in `lib.parse(text)`, reaches only that: it counts as a variable, as an ES module's export does.
import { types } from 'node:util';
import type { SlotInfo, UseInfo } from '../abi/image.ts';
import { type Code, compiledCodeOf } from '../code/code.ts';
import { type Module, modules } from '../code/module.ts';
import { builtinOf } from './builtins.ts';
import { packageUrlOf } from './packages.ts';
import { watch } from './patches.ts';
import { variableObstacle } from './sharing.ts';
import { readSlot } from './statics.ts';

/** What an import is bound to. The slot is -1 if that is no variable. */
export interface Source {
  module: Module;
  slot: number;
  isAssigned?: boolean;
}

/** It runs no getter and no trap. */
const ownProperty = (holder: unknown, key: string): PropertyDescriptor | undefined =>
  Object(holder) === holder && !types.isProxy(holder) ? Object.getOwnPropertyDescriptor(holder, key) : undefined;

export const exportsOf = ({ commonJs }: Module): unknown => ownProperty(commonJs?.module, 'exports')?.value;

/** What the code reaches through its module. */
export function usesOf({ module, info }: Code): UseInfo[] {
  const { uses } = module.info;
  return info.uses.map((index) => {
    const { narrow } = uses[index];
    return uses[narrow !== undefined && reachesOnlyMember(module, uses[narrow]) ? narrow : index];
  });
}

function reachesOnlyMember(module: Module, use: UseInfo): boolean {
  const slot = module.info.slots[use.slot] as Required<SlotInfo>;
  const whole = module.info.slots[slot.member.holder];
  const holder = readSlot(module, whole);
  const property = typeof holder === 'object' ? ownProperty(holder, slot.member.name) : undefined;
  if (!property || variableObstacle(module, slot.member.holder)) return false;
  const isNamespace =
    whole.required === 'interop' ||
    (whole.imported === '*' && types.isModuleNamespaceObject(holder) && !packageUrlOf(module, whole.from));
  if (!isNamespace) {
    if (!modules.some((other) => exportsOf(other) === holder && !other.info.commonJs?.borrowsExports)) return false;
    if (![Object.prototype, null].includes(Object.getPrototypeOf(holder))) return false;
    // Only a translated ES module's getters are known to stand for variables.
    if (property.get && !ownProperty(holder, '__esModule')?.value) return false;
  }
  const callee = use.passesThis ? readSlot(module, slot) : undefined;
  if (typeof callee !== 'function') return true;
  const code = compiledCodeOf(callee);
  return code ? !code.info.usesThis : isNamespace || builtinOf(callee) !== undefined;
}

/** The members that have been seen to change. */
const changed = new WeakMap<object, Set<string>>();

/** The ways in which a module exports the value under one of the names. */
export function commonJsExportersOf(module: Module, names: Set<string>, value: unknown): Source[] {
  if (!module.commonJs) return [];
  const exports = exportsOf(module) as object;
  return [...names].flatMap((name): Source[] => {
    if (name === 'default' && Object.is(exports, value)) return [{ module, slot: -1 }];
    const property = ownProperty(exports, name);
    if (!property || !('value' in property) || !Object.is(property.value, value)) return [];
    // tsc begins a file with `exports.name = void 0`.
    if (value === undefined && !module.finished) return [{ module, slot: -1, isAssigned: true }];
    watch(exports, name, () => changed.set(exports, (changed.get(exports) ?? new Set<string>()).add(name)));
    const isAssigned =
      changed.get(exports)?.has(name) ||
      isAssignedInFunction(exports, name) ||
      // A function that is exported so, as by a UMD wrapper, is taken to be set once.
      (typeof value !== 'function' && module.info.commonJs?.assignedIndirectly.includes(name));
    return [{ module, slot: -1, isAssigned }];
  });
}

const isAssignedInFunction = (exports: object, name: string): boolean =>
  modules.some(
    (module) =>
      !module.isForeign &&
      module.info.assignedMembers.some(
        ([slot, assigned = name]) => assigned === name && readSlot(module, module.info.slots[slot]) === exports,
      ),
  );
