// A record is freed when each thread has collected its object for it. Those objects are small, so V8 sees no hurry.
// When shared memory in use has doubled, every thread is asked to collect.

import { runInNewContext } from 'node:vm';
import { takeGrowthNotice } from '../platform/allocator.ts';
import { setImmediate } from '../platform/clock.ts';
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

// An object that was reached through a WeakRef lives until the current job ends.
const askToCollect = defineMessage(() => setImmediate(collectGarbage));

export function collectIfGrown(): void {
  if (takeGrowthNotice()) for (const thread of presentThreads()) askToCollect(thread);
}
