// Stands in for src/platform/atomics.ts. Other threads may run before each operation, and after each that writes.
import { words } from '../../src/platform/region.ts';
import { block, ME, oneOf, start, step, THREADS, unblock } from './lockstep.ts';

/** For each thread, the address that it waits on, or 0: first for `wait`, then for `waitAsync`. */
const waits = new Int32Array(start.waits);
const ASYNC = THREADS.length;

export function load(address: number): number {
  step();
  return words[address];
}

function update(address: number, change: (old: number) => number): number {
  const old = load(address);
  words[address] = change(old);
  step();
  return old;
}

export const store = (address: number, value: number): void => void update(address, () => value);
export const add = (address: number, amount: number): number => update(address, (old) => old + amount);
export const exchange = (address: number, value: number): number => update(address, () => value);
export const compareAndSwap = (address: number, expected: number, value: number): boolean =>
  update(address, (old) => (old === (expected | 0) ? value : old)) === expected;

/** A timeout this long is for a thread that has died. None does here, so nothing may count on it. */
const LONG_WAIT = 50;

export function wait(address: number, value: number, ms?: number): void {
  if (load(address) !== value || (ms !== undefined && ms < LONG_WAIT)) return;
  waits[ME] = address;
  while (waits[ME] !== 0) block();
}

let resolveWait: (() => void) | undefined;

export function waitAsync(address: number, value: number): Promise<void> | undefined {
  if (load(address) !== value) return undefined;
  if (resolveWait) throw new Error('The model allows a thread one waitAsync at a time');
  waits[ASYNC + ME] = address;
  return new Promise((resolve) => {
    resolveWait = resolve;
  });
}

export function notify(address: number): void {
  step();
  const waiting = [...waits.keys()].filter((index) => waits[index] === address);
  if (waiting.length === 0) return;
  const woken = oneOf(waiting);
  waits[woken] = 0;
  unblock(woken % ASYNC);
}

/** For the event loop: the callback of a `waitAsync` that has been notified. */
export function takeNotification(): (() => void) | undefined {
  if (waits[ASYNC + ME] !== 0) return undefined;
  const resolve = resolveWait;
  resolveWait = undefined;
  return resolve;
}
