// Checks the numbers that users pass, and names the one at fault.
import { inspect } from 'node:util';

/** A count must fit a word of shared memory. */
export const MAX_COUNT = 2 ** 31 - 1;

export function refuse(what: string, expected: string, value: unknown): never {
  throw new (typeof value === 'number' ? RangeError : TypeError)(`${what} must be ${expected}, not ${inspect(value)}`);
}

export function checkCount(what: string, value: number, least = 0): void {
  if (!Number.isInteger(value) || value < least || value > MAX_COUNT)
    refuse(what, `a whole number from ${least} to ${MAX_COUNT}`, value);
}

const isDelay = (value: unknown): boolean => typeof value === 'number' && !Number.isNaN(value);

/** A negative delay is a deadline that has passed. */
export function checkDelay(what: string, ms: number): void {
  if (!isDelay(ms)) refuse(what, 'a number of milliseconds', ms);
}

export function checkFunction(what: string, value: unknown): void {
  if (typeof value !== 'function') throw new TypeError(`${what} must be a function, not ${inspect(value)}`);
}
