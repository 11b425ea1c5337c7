// The counts of each `go` site's tasks. A thread counts in *tallies* of its own, in shared memory, where any can read them.
import { reals } from '../platform/region.ts';

// A tally is the index in `reals` of these two numbers.
export const TASKS = 0;
export const MOVES = 1;

/** `reason` says what kept the tasks from running in parallel, and is empty if they were free. */
export type Announcement = [site: string, reason: string, tally: number];

export interface Verdict {
  site: string;
  reason: string;
  tasks: number;
  moves: number;
}

/** Those of all threads. */
export class SiteTallies {
  readonly #bySite = new Map<string, Map<string, number[]>>();

  add([site, reason, tally]: Announcement): void {
    const byReason = this.#bySite.get(site) ?? new Map<string, number[]>();
    this.#bySite.set(site, byReason.set(reason, [...(byReason.get(reason) ?? []), tally]));
  }

  verdicts(): Verdict[] {
    const sum = (tallies: number[], field: number): number =>
      tallies.reduce((count, tally) => count + reals[tally + field], 0);
    return [...this.#bySite].flatMap(([site, byReason]) =>
      [...byReason].map(([reason, all]) => ({ site, reason, tasks: sum(all, TASKS), moves: sum(all, MOVES) })),
    );
  }
}
