// A lock in one shared word, for sections of a few dozen instructions that run no user code.
// It spins briefly and then sleeps, because with more threads than cores its holder may not be running.
// The word names the holder, so that a lock can be taken from a thread that has died.
import { compareAndSwap, exchange, load, notify, wait } from './atomics.ts';
import { now } from './clock.ts';
import { hasEnded, SELF, threadOf } from './incarnation.ts';

const FREE = 0;
const HELD = SELF << 1;
const CONTENDED = 1;
const SPINS = 200;
/** In milliseconds: how often a sleeper looks whether the holder lives. */
const PATIENCE = 50;

/** Closed when the running code is about to be terminated, which must not happen under a lock. */
export const lockGate = { isClosed: false };
const GATE_TURNS = 1000;

/** The termination comes at one of V8's next checks. Code that gets through the loop is running after it. */
export function passGate(): void {
  for (let turn = 0; turn < GATE_TURNS; turn++) now();
  lockGate.isClosed = false;
}

/** Set on the main thread, which cannot hear of a worker's end while it sleeps here. */
export const lockHooks = { hasStopped: (_thread: number): boolean => false };

export function lock(address: number): void {
  if (lockGate.isClosed === true) passGate();
  if (!compareAndSwap(address, FREE, HELD)) contend(address);
}

export const tryLock = (address: number): boolean => compareAndSwap(address, FREE, HELD);

function contend(address: number): void {
  for (let spin = 0; spin < SPINS; spin++) if (load(address) === FREE && compareAndSwap(address, FREE, HELD)) return;
  for (let sleptOn = FREE; ; ) {
    const word = load(address);
    if (word === FREE || (word === sleptOn && isDead(word >> 1))) {
      if (compareAndSwap(address, word, HELD | CONTENDED)) return;
    } else if (compareAndSwap(address, word, word | CONTENDED)) {
      sleptOn = word | CONTENDED;
      wait(address, sleptOn, PATIENCE);
    }
  }
}

const isDead = (holder: number): boolean => hasEnded(holder) || lockHooks.hasStopped(threadOf(holder));

export function unlock(address: number): void {
  if (exchange(address, FREE) & CONTENDED) notify(address);
}
