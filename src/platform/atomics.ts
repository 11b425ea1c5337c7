// Every atomic operation of the runtime. The model checker swaps this module to choose the interleaving.
import { now } from './clock.ts';
import { interrupt } from './interrupt.ts';
import { words } from './region.ts';

export const load = (address: number): number => Atomics.load(words, address);
export const store = (address: number, value: number): void => void Atomics.store(words, address, value);
/** Returns the old value, as `exchange` does. */
export const add = (address: number, amount: number): number => Atomics.add(words, address, amount);
export const exchange = (address: number, value: number): number => Atomics.exchange(words, address, value);
export const compareAndSwap = (address: number, expected: number, value: number): boolean =>
  Atomics.compareExchange(words, address, expected, value) === expected;

/** Blocks the thread while the word holds the value. */
export function wait(address: number, value: number, ms = Number.POSITIVE_INFINITY): void {
  // V8 has one wait for each thread, which the interrupted code may be using.
  if (interrupt.isActive) for (const end = now() + ms; load(address) === value && now() < end; );
  else Atomics.wait(words, address, value, ms);
}

/** Like `wait`, on the event loop. Returns nothing if the word has already changed. */
export function waitAsync(address: number, value: number, ms?: number): Promise<unknown> | undefined {
  const result = Atomics.waitAsync(words, address, value, ms);
  return result.async ? result.value : undefined;
}
export const notify = (address: number): void => void Atomics.notify(words, address, 1);
