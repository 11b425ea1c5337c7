import { sharedBytesInUse } from '../platform/allocator.ts';
import { CRASHES, countedBy, STALLS } from '../platform/counts.ts';
import { processorCount } from '../platform/cpus.ts';
import { THREAD } from '../platform/settings.ts';
import { busyTimeOf, runnableOn } from '../threads/gauges.ts';
import { COUNTERS, presentThreads, threadCount, total } from '../threads/table.ts';
import { PRIORITIES, type Priority } from './fair-group.ts';
import { addHistograms, type Histogram, readLatency } from './latency.ts';

export interface Stats {
  processors: number;
  /** The main thread, and the workers that there are now. */
  threads: number;
  /** Those alive now. The main program is a process. */
  tasks: number;
  processes: number;
  /** The tasks that could run, or were running, when each thread last looked. */
  runnable: number;
  /** The shared memory in use, by messages, tables, binaries and handles. */
  sharedBytes: number;
  /** These count up. */
  steals: number;
  migrations: number;
  preemptions: number;
  handoffs: number;
  crashes: number;
  stalls: number;
  /** Milliseconds in which threads have run tasks. */
  busyTime: number;
  /** How long tasks have been runnable before they ran. */
  latency: Histogram;
  latencyByPriority: Record<Priority, Histogram>;
}

function sumOverThreads(read: (thread: number) => number): number {
  let sum = 0;
  for (let thread = 0; thread < threadCount(); thread++) sum += read(thread);
  return sum;
}

export function stats(): Stats {
  const latencies = PRIORITIES.map((_name, priority) => readLatency(priority));
  const [max, high, normal, low] = latencies;
  return {
    processors: processorCount(),
    threads: presentThreads().length,
    tasks: total(COUNTERS.tasks),
    processes: 1 + total(COUNTERS.processes),
    runnable: sumOverThreads(runnableOn),
    sharedBytes: sharedBytesInUse(threadCount()),
    steals: total(COUNTERS.steals),
    migrations: total(COUNTERS.migrations),
    preemptions: total(COUNTERS.preemptions),
    handoffs: total(COUNTERS.handoffs),
    crashes: sumOverThreads((thread) => countedBy(thread, CRASHES)),
    stalls: sumOverThreads((thread) => countedBy(thread, STALLS)),
    busyTime: sumOverThreads(busyTimeOf),
    latency: latencies.reduce(addHistograms),
    latencyByPriority: { max, high, normal, low },
  };
}

/** The thread that runs the caller now. The main thread is 0. */
export const currentThread = (): number => THREAD;
