// A lock in one shared word, for sections of a few dozen instructions that run no user code.
// It spins briefly and then sleeps, because with more threads than cores its holder may not be running.
import { compareAndSwap, exchange, load, notify, wait } from './atomics.ts';

const FREE = 0;
const HELD = 1;
const CONTENDED = 2;
const SPINS = 200;

/** Closed while the running code is about to be terminated, which must not happen under a lock. */
export const lockGate = { isClosed: false };

export function lock(address: number): void {
  while (lockGate.isClosed === true);
  if (compareAndSwap(address, FREE, HELD)) return;
  for (let spin = 0; spin < SPINS; spin++) if (load(address) === FREE && compareAndSwap(address, FREE, HELD)) return;
  while (exchange(address, CONTENDED) !== FREE) wait(address, CONTENDED);
}

export function unlock(address: number): void {
  if (exchange(address, FREE) === CONTENDED) notify(address);
}
