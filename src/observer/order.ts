// The order of the table, in which each thread picks its first rows and the server merges them.
import type { Query } from './views.ts';

export interface Ranked {
  value: number | string;
  id: number;
}

/** Equals go by id, so that rows do not swap places between two looks. */
export const comparing =
  ({ isDescending }: Pick<Query, 'isDescending'>) =>
  (a: Ranked, b: Ranked): number =>
    a.value === b.value ? a.id - b.id : a.value < b.value === isDescending ? 1 : -1;
