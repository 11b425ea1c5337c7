// Publishes crashes and stalls on `node:diagnostics_channel`, on the main thread, whichever thread they come from.

import { consume, discard, type Packed, pack } from '../heap/pack.ts';
import { hasRoom } from '../platform/allocator.ts';
import { add, load } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { CRASHES, countOne, STALLS } from '../platform/counts.ts';
import { reserve } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { packOutcome } from '../scheduler/outcome.ts';
import { simulation } from '../scheduler/state.ts';
import { Failure } from '../scheduler/task.ts';
import { defineMessage, readLetters } from '../threads/inbox.ts';

/** The message of `heddle:crash`. */
export interface CrashEvent {
  /** The process's name, or a request's method and path. */
  name: string | undefined;
  /** A copy of what was thrown. */
  error: unknown;
  thread: number;
  /** As `performance.now()` gives it. */
  time: number;
}

/** The message of `heddle:stall`. */
export interface StallEvent {
  kind: 'event-loop' | 'shared-data' | 'stuck' | 'native';
  name: string | undefined;
  /** Lines as in a stack trace, or none. */
  stack: string;
  thread: number;
  time: number;
}

/** The events that have not been delivered. While the main thread is stuck, they must not fill shared memory. */
const WAITING = reserve(1);
const MAX_WAITING = 10_000;

const arrived: [fields: Packed, isCrash: number, error: Packed][] = [];

const send = defineMessage((...event) => {
  // A subscriber must not run in the middle of the scheduler, or of a task that holds the main program's data.
  if (arrived.push(event) === 1) queueMicrotask(deliver);
});

function deliver(): void {
  for (const [fields, isCrash, error] of arrived.splice(0)) {
    add(WAITING, -1);
    const channel = process
      .getBuiltinModule('node:diagnostics_channel')
      .channel(isCrash ? 'heddle:crash' : 'heddle:stall');
    const message = consume(fields) as object;
    if (channel.hasSubscribers) channel.publish(isCrash ? { ...message, error: consume(error) } : message);
    else discard(error);
  }
}

/** The crash that ends the program is the one that a subscriber most needs. */
export function deliverLastEvents(): void {
  if (load(WAITING) === 0) return;
  readLetters();
  deliver();
}

function post(fields: object, failure?: Failure): void {
  if (simulation.current !== null) return;
  countOne(failure ? CRASHES : STALLS);
  if (load(WAITING) >= MAX_WAITING || !hasRoom()) return;
  add(WAITING, 1);
  send(0, pack({ ...fields, time: now() }), failure ? 1 : 0, failure ? packOutcome(failure)[1] : 0);
}

export const publishCrash = (name: string | undefined, error: unknown, thread = THREAD): void =>
  post({ name, thread }, new Failure(error));

/** It may be called in an interrupt. Each line of `stack` comes after a line break. */
export const publishStall = (
  kind: StallEvent['kind'],
  name: string | undefined,
  stack: string,
  thread = THREAD,
): void => post({ kind, name, stack: stack.slice(1), thread });
