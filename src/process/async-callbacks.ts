// An async function that a process's callback calls runs in its plain form, so no scheduler stands between it and its
// next step. Each of its awaits therefore looks whether the process still lives. Rule 10.
import { stamping } from '../code/code.ts';
import { now } from '../platform/clock.ts';
import { cancellation } from '../scheduler/cancel.ts';
import { dropResult } from '../scheduler/leases.ts';
import { KILL } from './members.ts';
import type { Pid } from './pid.ts';

/** In milliseconds: how long clean-up may go on after its process. */
const GRACE = 1000;

/** The process whose callback is on the native stack. A guest's go on after its end, so it is never one. */
export const calledBack = { pid: null as Pid | null };

export function asCallbackOf<R>(pid: Pid, run: () => R): R {
  const outer = calledBack.pid;
  calledBack.pid = pid.guest === null ? pid : null;
  try {
    return run();
  } finally {
    calledBack.pid = outer;
  }
}

/** An async function asks as it begins. What a `perThread` makes is the thread's. */
export const callbackOwner = (): Pid | null => (stamping.isPaused ? null : calledBack.pid);

const graceEnds = new WeakMap<Pid, number>();

function mayCleanUp(dead: Pid): boolean {
  if (!graceEnds.has(dead)) graceEnds.set(dead, now() + GRACE);
  return dead.fate !== KILL && now() < (graceEnds.get(dead) as number);
}

const changeSoon = (pid: Pid | null): void =>
  queueMicrotask(() => {
    calledBack.pid = pid;
  });

/** The one reaction that `settle` queues is the function's next step, which runs between these two. */
function resume(pid: Pid, settle: () => void): void {
  changeSoon(pid);
  settle();
  changeSoon(null);
}

/** What to await in place of the value. `isCleanUp` says that the await is in a `finally` block. */
export function whileAlive(owner: Pid | null, isCleanUp: boolean, value: unknown): unknown {
  if (owner === null) return value;
  return new Promise((resolve, reject) => {
    const goOnBy = (settle: (outcome: unknown) => void) => (outcome: unknown) => {
      if (owner.process !== null || (isCleanUp && mayCleanUp(owner))) return resume(owner, () => settle(outcome));
      dropResult(outcome);
      if (mayCleanUp(owner)) resume(owner, () => reject(cancellation(undefined)));
    };
    Promise.resolve(value).then(goOnBy(resolve), goOnBy(reject));
  });
}

/** The same, for the source of a `for await`. */
export function eachWhileAlive(owner: Pid | null, isCleanUp: boolean, source: AsyncIterable<unknown>): unknown {
  if (owner === null) return source;
  const items = (async function* () {
    yield* source;
  })();
  // A loop does not close an iterator that has thrown.
  const closeIfCancelled = (): unknown => owner.process === null && !isCleanUp && mayCleanUp(owner) && items.return();
  const next = (): unknown => {
    const step = items.next();
    step.then(closeIfCancelled).catch(() => {});
    return whileAlive(owner, isCleanUp, step);
  };
  return { [Symbol.asyncIterator]: () => ({ next, return: () => whileAlive(owner, true, items.return()) }) };
}
