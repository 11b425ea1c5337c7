// A lock in one shared word, for sections of a few dozen instructions that run no user code.
// It spins briefly and then sleeps, because with more threads than cores its holder may not be running.
import { compareAndSwap, exchange, load, notify, wait } from './atomics.ts';

const FREE = 0;
const HELD = 1;
const CONTENDED = 2;
const SPINS = 200;

export function lock(address: number): void {
  if (compareAndSwap(address, FREE, HELD)) return;
  for (let spin = 0; spin < SPINS; spin++) if (load(address) === FREE && compareAndSwap(address, FREE, HELD)) return;
  while (exchange(address, CONTENDED) !== FREE) wait(address, CONTENDED);
}

export function unlock(address: number): void {
  if (exchange(address, FREE) === CONTENDED) notify(address);
}
