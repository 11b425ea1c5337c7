// What the activities have in common.
import { Cancelled, Exited, TimedOut } from 'heddle';

/** Seeded numbers. It is an ordinary object, so it moves with its task. */
export class Dice {
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1);
  }

  below(bound: number): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) | 0;
    return Math.floor(((this.#state >>> 0) / 2 ** 32) * bound);
  }

  oneOf<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }

  seed(): number {
    return this.below(2 ** 30);
  }
}

/** Takes time, so that its task is worth moving. It gives `turns` times `turns - 1`, halved. */
export function work(turns: number): number {
  let sum = 0;
  for (let i = 0; i < turns; i++) sum += i;
  return sum;
}

export const counters = (count: number) => new Int32Array(new SharedArrayBuffer(4 * count));
export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** The message of every error that is thrown on purpose. */
export const PLANNED = 'planned';

/** Gives `undefined` for a wait that was cut short, and throws any other error. */
export function interrupted(error: unknown): undefined {
  if (!(error instanceof Cancelled || error instanceof TimedOut || error instanceof Exited)) throw error;
  if (error instanceof Exited && error.reason instanceof Error && error.reason.message !== PLANNED) throw error;
}

export async function unlessInterrupted<T>(wait: () => T): Promise<Awaited<T> | undefined> {
  try {
    return await wait();
  } catch (error) {
    return interrupted(error);
  }
}
