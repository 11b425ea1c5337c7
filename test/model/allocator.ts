// Wraps the real allocator, to catch a block that is freed twice, used after it is freed, or never freed.
import * as real from '../../src/platform/allocator.ts';
import { words } from '../../src/platform/region.ts';
import { start } from './lockstep.ts';

export * from '../../src/platform/allocator.ts';

/** The size of the block at each address. Address 0 counts the blocks. */
const sizes = new Int32Array(start.sizes);
/** As an address it is outside the region, and as a number it is nothing that a scenario sends. */
const POISON = 0x7ead_bee0;

const tracked = (allocate: (count: number) => number) => (count: number) => {
  const address = allocate(count);
  if (sizes[address] !== 0) throw new Error(`Block ${address} was given out twice`);
  sizes[address] = count;
  sizes[0]++;
  return address;
};

export const allocate = tracked(real.allocate);
export const allocateZeroed = (count: number, allocateBlock = allocate) => real.allocateZeroed(count, allocateBlock);
export const allocateForMessage = tracked(real.allocateForMessage);

export function free(address: number): void {
  if (!(sizes[address] > 0)) throw new Error(`Block ${address} was freed while not in use`);
  words.fill(POISON, address, address + sizes[address]);
  sizes[address] = 0;
  sizes[0]--;
  real.free(address);
}

export const blocksInUse = (): number => sizes[0];
