// Warms a spare thread up. A cold one takes as long over its first process as a rescue may take in all.
import { modules } from '../code/module.ts';
import { builtinOf } from '../heap/builtins.ts';
import { consume, discard, pack } from '../heap/pack.ts';
import { codeAt } from '../heap/publish.ts';
import { defineMessage } from '../threads/inbox.ts';
import { checkMemory } from './memory.ts';

/** On the main thread. The spare evaluates the twins of the modules that have travelled, which runs none of their code. */
export function warmUp(spare: number): void {
  const addresses = modules
    .filter(({ address, codes }) => address !== 0 && codes.length > 0)
    .map(({ address }) => address);
  askToWarmUp(spare, pack(addresses));
}

const askToWarmUp = defineMessage((packed) => {
  for (const address of consume(packed) as number[]) codeAt(address, 0);
  checkMemory(null);
  builtinOf(undefined);
}, discard);
