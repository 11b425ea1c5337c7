// Remembers, on the object itself, that any heap may hold it. A private field costs 4 ns where a WeakMap costs 450.
import { OnObject } from '../code/stamp.ts';

/** Shareable values that went to shared memory together. Each thread has at most one copy of a group. */
export interface Group {
  address: number;
  members: unknown[];
}

/** The epoch of a value that nothing can make unshareable again. */
export const FOREVER = Number.POSITIVE_INFINITY;
/** The epoch of what only a process may hold, and of all else. */
export const PORTABLE = -1;
export const UNMARKED = -2;

export class Mark extends OnObject {
  /** With no first value V8 keeps it as a reference, and makes no box for each object's FOREVER. */
  #epoch!: number;
  #group: Group | undefined;
  #index = 0;

  /** The last sharing epoch in which the value is known to be shareable. */
  static epochOf(value: object): number {
    return #epoch in value ? value.#epoch : UNMARKED;
  }

  static set(value: object, epoch: number): void {
    (#epoch in value ? value : new Mark(value)).#epoch = epoch;
  }

  static groupOf(value: object | symbol): Group | undefined {
    const holder = typeof value === 'symbol' ? symbolMarks.get(value) : value;
    return holder && #group in holder ? holder.#group : undefined;
  }

  static indexOf(value: object | symbol): number {
    return ((typeof value === 'symbol' ? symbolMarks.get(value) : value) as Mark).#index;
  }

  static join(value: object | symbol, group: Group | undefined, index: number): void {
    if (typeof value === 'symbol') symbolMarks.set(value, new Mark({}));
    const holder = (typeof value === 'symbol' ? symbolMarks.get(value) : value) as Mark;
    holder.#group = group;
    holder.#index = index;
  }
}

const symbolMarks = new WeakMap<symbol, Mark>();
