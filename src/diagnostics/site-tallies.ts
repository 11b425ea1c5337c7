// The counts of each `go` site's tasks. A thread counts in *tallies* of its own, in shared memory, where any can read them.
import { reals } from '../platform/region.ts';

// A tally is the index in `reals` of these two numbers.
export const TASKS = 0;
export const MOVES = 1;

/** `reason` says what kept the tasks from running in parallel, and is empty if they were free. */
export type Announcement = [site: string, reason: string, thread: number, tally: number];

export interface Verdict {
  site: string;
  reason: string;
  tasks: number;
  moves: number;
}

const plus = (verdict: Verdict, tally: number): Verdict => ({
  ...verdict,
  tasks: verdict.tasks + reals[tally + TASKS],
  moves: verdict.moves + reals[tally + MOVES],
});

/** Those of all threads. */
export class SiteTallies {
  /** By site and reason: what the workers that have ended counted, and each thread's tally. */
  readonly #entries = new Map<string, { past: Verdict; tallies: Map<number, number> }>();

  add([site, reason, thread, tally]: Announcement): void {
    const key = `${site}\n${reason}`;
    const entry = this.#entries.get(key) ?? { past: { site, reason, tasks: 0, moves: 0 }, tallies: new Map() };
    const former = entry.tallies.get(thread);
    if (former !== undefined) entry.past = plus(entry.past, former);
    entry.tallies.set(thread, tally);
    this.#entries.set(key, entry);
  }

  verdicts(): Verdict[] {
    return Array.from(this.#entries.values(), ({ past, tallies }) => [...tallies.values()].reduce(plus, past));
  }
}
