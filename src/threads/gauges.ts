// Reads what each thread shows of itself. It needs none of the runtime, and no answer from the thread, which may be stuck.
import { load } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { reals, words } from '../platform/region.ts';
import { ABSENT, busyClockOf, COUNTERS, countersOf, HIGHEST_WORKER, loadOf, roleOf, stateOf } from './layout.ts';
import { DIRTY_CPU, DIRTY_IO, HOSTING, PRIVATE, PROCESSES, SERVING, SPARE, STALLED, TASKS } from './role-bits.ts';

// A busy clock is one number, so that it is read whole: the busy time so far, less the time of its start while it runs.
// So it is negative just while it runs.
export function startBusyClock(thread: number, time: number): void {
  if (reals[busyClockOf(thread)] >= 0) reals[busyClockOf(thread)] -= time;
}

export function stopBusyClock(thread: number, time: number): void {
  if (reals[busyClockOf(thread)] < 0) reals[busyClockOf(thread)] += time;
}

/** Milliseconds in which the thread has run tasks, up to this instant. Callbacks of its event loop are not counted. */
export function busyTimeOf(thread: number): number {
  const clock = reals[busyClockOf(thread)];
  return clock < 0 ? clock + now() : clock;
}

export const runnableOn = (thread: number): number => Math.max(words[loadOf(thread)], 0);

const ROLE_NAMES: Record<number, string> = {
  [SPARE]: 'spare',
  [TASKS]: 'tasks',
  [PROCESSES]: 'processes',
  [TASKS | PROCESSES]: 'tasks and processes',
  [DIRTY_CPU]: 'dirty-cpu',
  [DIRTY_IO]: 'dirty-io',
  [PRIVATE]: 'private',
  [STALLED]: 'stalled',
  [HOSTING]: 'hosting',
  [SERVING]: 'serving',
};

export const roleNameOf = (thread: number): string => ROLE_NAMES[words[roleOf(thread)]];

export interface ThreadGauges {
  thread: number;
  /** False for a number whose worker has ended. The next one with the number goes on from its time and counters. */
  isPresent: boolean;
  role: string;
  busyTime: number;
  /** The tasks that could run at the end of its last period, with the one that was running. */
  runnable: number;
  /** A task is counted where it starts and counted off where it ends, so `tasks` and `processes` mean only their sums. */
  counters: Record<keyof typeof COUNTERS, number>;
}

function gaugesOf(thread: number): ThreadGauges {
  const counters = Object.entries(COUNTERS).map(([name, index]) => [name, reals[countersOf(thread) + index]]);
  return {
    thread,
    isPresent: load(stateOf(thread)) !== ABSENT,
    role: roleNameOf(thread),
    busyTime: busyTimeOf(thread),
    runnable: runnableOn(thread),
    counters: Object.fromEntries(counters),
  };
}

/** By thread. */
export const readGauges = (): ThreadGauges[] =>
  Array.from({ length: load(HIGHEST_WORKER) + 1 }, (_, thread) => gaugesOf(thread));
