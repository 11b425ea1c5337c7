// Follows the calls of the modules' top levels from file to file. What those set up, a worker lacks.
import type { SetUp } from '../abi/image.ts';
import { type Code, compiledCodeOf } from '../code/code.ts';
import { type Module, modules } from '../code/module.ts';
import { dataAt, readSlot } from './statics.ts';

function calleesOf(module: Module, { calls = [] }: SetUp): Code[] {
  return calls.flatMap(([slot, ...path]) => {
    const callee = path.reduce(dataAt, readSlot(module, module.info.slots[slot]));
    const code = typeof callee === 'function' ? compiledCodeOf(callee) : undefined;
    return code === undefined || code.module.isForeign ? [] : code;
  });
}

export function isCalledAtTopLevel(code: Code): boolean {
  const called = new Set(modules.flatMap((module) => (module.isForeign ? [] : calleesOf(module, module.info))));
  for (const caller of called) for (const callee of calleesOf(caller.module, caller.info)) called.add(callee);
  return called.has(code);
}
