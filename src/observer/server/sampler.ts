// Samples the threads from what they show in shared memory, so it needs no answer from any.
import { now } from '../../platform/clock.ts';
import { words } from '../../platform/region.ts';
import { activityOf } from '../../platform/system-threads.ts';
import { readGauges, type ThreadGauges } from '../../threads/gauges.ts';
import { beatOf, systemIdOf } from '../../threads/layout.ts';
import { RATES, type Sample, type ThreadSample } from '../views.ts';

/** `cpuTime` is the operating system's figure, which has the event loop's callbacks too. */
type Reading = ThreadGauges & { beat: number; systemId: number; cpuTime: number };

const STUCK_LOAD = 0.9;

function read(gauges: ThreadGauges): Reading {
  const systemId = words[systemIdOf(gauges.thread)];
  const cpuTime = (gauges.isPresent && activityOf(systemId)?.cpuTime) || 0;
  return { ...gauges, beat: words[beatOf(gauges.thread)], systemId, cpuTime };
}

function threadSample(reading: Reading, before: Reading | undefined, elapsed: number): ThreadSample {
  const share = (ms: number): number => Math.round(1000 * Math.max(0, Math.min(ms / elapsed, 1))) / 1000;
  const { thread, role, runnable, busyTime, cpuTime, systemId, beat } = reading;
  const taskLoad = share(busyTime - (before?.busyTime ?? 0));
  const load = Math.max(taskLoad, share(cpuTime - (before?.systemId === systemId ? before.cpuTime : 0)));
  return { thread, role, load, taskLoad, queue: runnable, isStuck: taskLoad > STUCK_LOAD && beat === before?.beat };
}

const total = (readings: Reading[], counter: keyof Reading['counters']): number =>
  readings.reduce((sum, { counters }) => sum + counters[counter], 0);

export class Sampler {
  #time = now();
  #readings = readGauges().map(read);

  /** Of the time since the last. */
  sample(): Sample {
    const [time, readings, before] = [now(), readGauges().map(read), this.#readings];
    const elapsed = time - this.#time;
    [this.#time, this.#readings] = [time, readings];
    const rates = RATES.map((name) => [name, (1000 * (total(readings, name) - total(before, name))) / elapsed]);
    return {
      time: performance.timeOrigin + time,
      threads: readings.flatMap((each) => (each.isPresent ? threadSample(each, before[each.thread], elapsed) : [])),
      tasks: total(readings, 'tasks'),
      processes: 1 + total(readings, 'processes'),
      rates: Object.fromEntries(rates),
    };
  }
}
