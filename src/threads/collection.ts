// A record is freed when each thread has collected its object for it. Those objects are small, so V8 sees no hurry.
// When shared memory in use has doubled, or is full, every thread is asked to collect.

import { runInNewContext } from 'node:vm';
import { allocatorHooks, emptyCache } from '../platform/allocator.ts';
import { setImmediate, setTimeout } from '../platform/clock.ts';
import { outsideInterrupt } from '../platform/interrupt.ts';
import { takeGrowthNotice } from '../platform/pages.ts';
import { defineMessage } from './inbox.ts';
import { presentThreads } from './table.ts';

let collect: (() => void) | undefined;

export function collectGarbage(): void {
  if (collect === undefined) {
    // The flag is put back, because V8 refuses its code cache to a thread that starts with other flags.
    const { setFlagsFromString } = process.getBuiltinModule('node:v8');
    const wasExposed = typeof globalThis.gc === 'function';
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('globalThis.gc') as (() => void) | undefined;
    if (!wasExposed) setFlagsFromString('--no-expose-gc');
  }
  collect?.();
}

let isCollectionDue = false;

function collectNow(): void {
  isCollectionDue = false;
  emptyCache();
  collectGarbage();
}

// An object that was reached through a WeakRef lives until the current job ends.
const askToCollect = defineMessage(() => {
  if (!isCollectionDue) setImmediate(collectNow);
  isCollectionDue = true;
});

function collectEverywhere(): void {
  for (const thread of presentThreads()) askToCollect(thread);
}

export function collectIfGrown(): void {
  if (takeGrowthNotice()) collectEverywhere();
}

/** In milliseconds: a program that keeps being refused brings about one collection in this time. */
const PAUSE = 250;
let wasRefused = false;

function collectAfterRefusal(): void {
  wasRefused = false;
  collectEverywhere();
}

// Not at once: the caller may hold a lock, and has yet to let go of anything.
allocatorHooks.onRefusal = () => {
  if (!wasRefused) outsideInterrupt(() => setTimeout(collectAfterRefusal, PAUSE).unref());
  wasRefused = true;
};
