import { processorCount } from '../platform/cpus.ts';
import { THREAD } from '../platform/settings.ts';
import { COUNTERS, presentThreads, total } from '../threads/table.ts';

export interface Stats {
  processors: number;
  /** The main thread, and the workers that there are now. */
  threads: number;
  /** Those alive now. The main program is a process. */
  tasks: number;
  processes: number;
  /** These count up. */
  steals: number;
  migrations: number;
  preemptions: number;
  handoffs: number;
}

export function stats(): Stats {
  return {
    processors: processorCount(),
    threads: presentThreads().length,
    tasks: total(COUNTERS.tasks),
    processes: 1 + total(COUNTERS.processes),
    steals: total(COUNTERS.steals),
    migrations: total(COUNTERS.migrations),
    preemptions: total(COUNTERS.preemptions),
    handoffs: total(COUNTERS.handoffs),
  };
}

/** The thread that runs the caller now. The main thread is 0. */
export const currentThread = (): number => THREAD;
