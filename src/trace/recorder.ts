// Records what this thread's scheduler does.
import { type PerformanceEntry, PerformanceObserver } from 'node:perf_hooks';
import { add } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { reals, words } from '../platform/region.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { crashListeners } from '../process/reports.ts';
import { migrationHooks } from '../scheduler/migration.ts';
import { periodListeners, processorHooks } from '../scheduler/processor.ts';
import { simulation } from '../scheduler/state.ts';
import type { Task } from '../scheduler/task.ts';
import { roleHooks } from '../threads/roles.ts';
import { stealHooks } from '../threads/stealing.ts';
import * as layout from './layout.ts';
import { A, B, SCRATCH_TEXT, SLICE, timeOf } from './layout.ts';
import { givenNameOf, sourceOf } from './names.ts';
import { Ring } from './ring.ts';

// Tasks can switch faster than a disk could record. So after a period's first short runs, those that follow each other
// are joined into one slice, a *crowd*.
/** In milliseconds. */
const SHORT_RUN = 0.003;
const SHORT_RUNS_IN_PERIOD = 4;
/** A program may make names without end. After so many, their numbers are used again. */
const MAX_TEXTS = 4096;
const MAX_TEXT_LENGTH = 300;

/** Ends the open slice of a ring whose thread is this one, or has ended. */
export function closeSlice(ring: Ring): void {
  const start = reals[timeOf(ring.open)];
  reals[timeOf(ring.open)] = 0;
  if (start !== 0) ring.add(SLICE, start, now(), words[ring.open + A], words[ring.open + B], 1);
}

class Recorder {
  readonly ring = new Ring(THREAD);
  readonly #open = this.ring.open;
  readonly #texts = new Map<string, number>();
  readonly #crowd = { runs: 0, name: 0, place: 0, start: 0.5, end: 0.5 };
  #running: Task | null = null;
  #shortRuns = 0;

  begin(task: Task): void {
    // A simulation's times are not real.
    if (task === this.#running || simulation.current !== null) return;
    const time = now();
    this.#endRun(time);
    if (this.#texts.size >= MAX_TEXTS) {
      this.#endCrowd();
      this.#texts.clear();
    }
    const { name, place } = sourceOf(task);
    words[this.#open + A] = this.#numberOf(givenNameOf(task) || name);
    words[this.#open + B] = this.#numberOf(place);
    reals[timeOf(this.#open)] = time;
    this.#running = task;
  }

  /** No task runs from this time on. */
  pause(time: number): void {
    this.#endRun(time);
    this.#endCrowd();
  }

  endPeriod(task: Task, time: number): void {
    this.#shortRuns = 0;
    if (task.wait !== null || task.frame === null) this.#endRun(time);
    this.#endCrowd();
  }

  mark(kind: number, a = 0, b = 0): void {
    const time = now();
    this.ring.add(kind, time, time, a, b);
  }

  markWithText(kind: number, text: string): void {
    if (simulation.current !== null) return;
    this.ring.addText(SCRATCH_TEXT, text.slice(0, MAX_TEXT_LENGTH));
    this.mark(kind, SCRATCH_TEXT);
  }

  #numberOf(text: string): number {
    if (text === '') return 0;
    const kept = text.length > MAX_TEXT_LENGTH ? text.slice(0, MAX_TEXT_LENGTH) : text;
    let id = this.#texts.get(kept);
    if (id === undefined) {
      id = SCRATCH_TEXT + 1 + this.#texts.size;
      this.#texts.set(kept, id);
      this.ring.addText(id, kept);
    }
    return id;
  }

  #endRun(time: number): void {
    if (this.#running === null) return;
    this.#running = null;
    const start = reals[timeOf(this.#open)];
    const name = words[this.#open + A];
    const place = words[this.#open + B];
    reals[timeOf(this.#open)] = 0;
    if (time - start >= SHORT_RUN || ++this.#shortRuns <= SHORT_RUNS_IN_PERIOD) {
      this.#endCrowd();
      return this.ring.add(SLICE, start, time, name, place, 1);
    }
    const crowd = this.#crowd;
    if (crowd.runs++ === 0) Object.assign(crowd, { name, place, start });
    else if (crowd.name !== name || crowd.place !== place) crowd.name = crowd.place = 0;
    crowd.end = time;
  }

  #endCrowd(): void {
    const { runs, name, place, start, end } = this.#crowd;
    if (runs === 0) return;
    this.#crowd.runs = 0;
    this.ring.add(SLICE, start, end, name, place, runs);
  }
}

type Collection = PerformanceEntry & { detail: { kind: number } };

/** Returns the function that ends the slice which is open. */
export function startRecording(): () => void {
  const recorder = new Recorder();
  processorHooks.onRun = (task) => recorder.begin(task);
  processorHooks.onPause = (time) => recorder.pause(time);
  processorHooks.onPreempt = () => {
    recorder.mark(layout.PREEMPTION);
    recorder.pause(now());
  };
  periodListeners.push((task, _ms, _fuel, time) => recorder.endPeriod(task, time));
  stealHooks.onSteal = (victim) => recorder.mark(layout.STEAL, victim);
  roleHooks.onHandOff = (thread) => recorder.mark(layout.HAND_OFF, thread);
  migrationHooks.onMigration = (task) =>
    recorder.markWithText(layout.MIGRATION, givenNameOf(task) || sourceOf(task).name);
  migrationHooks.onSend = (tasks) => {
    const serial = add(settings.trace + layout.PARCELS, 1);
    recorder.mark(layout.SEND, serial, tasks);
    return serial;
  };
  migrationHooks.onReceive = (serial, tasks) => recorder.mark(layout.RECEIVE, serial, tasks);
  crashListeners.push((label) => recorder.markWithText(layout.CRASH, label ?? ''));
  new PerformanceObserver((list) => {
    for (const { startTime, duration, detail } of list.getEntries() as Collection[])
      recorder.ring.add(layout.COLLECTION, startTime, startTime + duration, detail.kind);
  }).observe({ type: 'gc' });
  return () => recorder.pause(now());
}
