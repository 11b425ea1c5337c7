// Groups share the processors as under Linux's CFS: the one with the least *virtual runtime* goes next, and running
// adds to it in inverse proportion to the group's weight. All threads use one account, so shares hold across them.

import { inspect } from 'node:util';
import { Handle } from '../heap/handle.ts';
import { createRecord, defineRecordKind } from '../heap/records.ts';
import { allocateForMessage } from '../platform/allocator.ts';
import { CACHE_LINE, reals, reserve, words } from '../platform/region.ts';
import { MAX_THREADS } from '../platform/settings.ts';
import { lock, unlock } from '../platform/word-lock.ts';
import { checkOptions, type OptionRules, STRING_RULE } from './options.ts';
import type { RunQueues } from './run-queues.ts';

export const PRIORITIES = ['max', 'high', 'normal', 'low'] as const;
export type Priority = (typeof PRIORITIES)[number];

const LOCK = 0;
const NICE = 1;
// Doubles, in milliseconds. They are written under LOCK, and read without it as advice.
const VIRTUAL_TIME = 2;
const CPU_TIME = 4;
/** For each thread and priority, how many of the group's tasks can run. */
const LOADS = 6;
const GROUP_WORDS = LOADS + MAX_THREADS * PRIORITIES.length;

/** Each step of `nice` is worth a quarter more time, which gives Linux's table of weights. */
const COSTS = Array.from({ length: 40 }, (_, index) => 1.25 ** (index - 20));

export interface FairGroup {
  /** The milliseconds for which its tasks have run, on all threads. */
  readonly cpuTime: number;
}

export class Group extends Handle implements FairGroup {
  address: number;
  name: string | undefined = undefined;
  /** This thread's queues for it, by priority. */
  readonly queues: RunQueues[] = [];

  /** The words from one thread's loads to the next's. */
  private readonly stride: number;

  constructor(address: number, stride: number = PRIORITIES.length) {
    super();
    this.address = address;
    this.stride = stride;
  }

  get cpuTime(): number {
    return reals[(this.address + CPU_TIME) >> 1];
  }

  get virtualTime(): number {
    return reals[(this.address + VIRTUAL_TIME) >> 1];
  }

  /** The virtual runtime that a millisecond adds. */
  get cost(): number {
    return COSTS[words[this.address + NICE] + 20];
  }

  /** Adds running time, and brings the virtual runtime up to at least `floor`. */
  charge(ms: number, floor: number): void {
    const { address } = this;
    lock(address + LOCK);
    reals[(address + CPU_TIME) >> 1] += ms;
    reals[(address + VIRTUAL_TIME) >> 1] = Math.max(this.virtualTime, floor) + ms * this.cost;
    unlock(address + LOCK);
  }

  loadOf(thread: number, priority: number): number {
    return this.address + LOADS + thread * this.stride + priority;
  }

  toRecord(): number {
    return this.address;
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return `FairGroup ${inspect({ name: this.name, cpuTime: this.cpuTime })}`;
  }
}

const KIND = defineRecordKind({ revive: (address) => new Group(address), destroy() {} });

/** For the tasks that were given no group. It has no record, and never travels. All threads write it, each its own line. */
export const defaultGroup = new Group(reserve(MAX_THREADS * CACHE_LINE), CACHE_LINE);

const GROUP_OPTIONS: OptionRules = {
  name: STRING_RULE,
  nice: [
    'a whole number from -20 to 19',
    (value) => Number.isInteger(value) && (value as number) >= -20 && (value as number) <= 19,
  ],
};

/** A handle. Groups share the processors by weight, however many tasks each has. */
export function fairGroup(options: { name?: string; nice?: number } = {}): FairGroup {
  checkOptions(options, GROUP_OPTIONS);
  const group = new Group(0);
  group.address = createRecord(KIND, GROUP_WORDS, group, allocateForMessage);
  group.name = options.name;
  words[group.address + NICE] = options.nice ?? 0;
  return group;
}
