// Stands in for src/platform/atomics.ts. Only one processor runs at a time, so plain operations will do.
import { region } from '../../../src/platform/region.ts';
import { access, ME, rouse, spend, start } from './machine.ts';

const memory = new Int32Array(region);
/** For each processor, the address of its `waitAsync`, or 0. */
const waits = new Int32Array(start.waits);

export function load(address: number): number {
  access(4 * address, false);
  return memory[address];
}

export function exchange(address: number, value: number): number {
  const old = memory[address];
  access(4 * address, true);
  memory[address] = value;
  return old;
}

export const store = (address: number, value: number): void => void exchange(address, value);
export const add = (address: number, amount: number): number => exchange(address, memory[address] + amount);
/** One that fails takes the line all the same. */
export const compareAndSwap = (address: number, expected: number, value: number): boolean =>
  exchange(address, memory[address] === expected ? value : memory[address]) === expected;

export function wait(address: number, value: number): void {
  while (memory[address] === value) spend(0.001);
}

let resolveWait: (() => void) | undefined;

export function waitAsync(address: number, value: number): Promise<void> | undefined {
  if (load(address) !== value) return undefined;
  waits[ME] = address;
  return new Promise((resolve) => {
    resolveWait = resolve;
  });
}

export function notify(address: number): void {
  const processor = waits.indexOf(address);
  if (processor < 0) return;
  waits[processor] = 0;
  rouse(processor);
  // The system call.
  spend(0.002);
}

export function takeNotification(): (() => void) | undefined {
  const resolve = waits[ME] === 0 ? resolveWait : undefined;
  if (resolve) resolveWait = undefined;
  return resolve;
}
