// Ends stuck code, and lets the thread go on.
//
// V8's termination unwinds the whole stack, and runs no `finally` on the way. Node survives that from a tick, as it does an
// uncaught error, so the scheduler runs in one. From a timer or a promise it would lose its other timers or promises. So a
// callback is entered through `evaluate` on the thread's own inspector session, which stops the unwinding, and costs 10 µs.

import { AsyncResource, executionAsyncId } from 'node:async_hooks';
import type { Session } from 'node:inspector';
import { unwinding } from '../code/frames.ts';
import { compareAndSwap, load, notify, store } from '../platform/atomics.ts';
import { nextTick } from '../platform/clock.ts';
import { mayUseInspector } from '../platform/permissions.ts';
import { THREAD } from '../platform/settings.ts';
import { lockGate, passGate } from '../platform/word-lock.ts';
import { calledBack } from '../process/async-callbacks.ts';
import { runningTasks } from '../scheduler/census.ts';
import { loopHeap, outside } from '../scheduler/heaps.ts';
import { restartScheduler } from '../scheduler/processor.ts';
import { openQueues } from '../scheduler/run-queues.ts';
import { state } from '../scheduler/state.ts';
import { KILLED } from '../scheduler/task.ts';
import { ANSWER_TERMINATE, answerOf, MONITOR, MONITOR_AWAKE, MONITOR_CALLED } from '../threads/layout.ts';

const KEY = 'heddle.enter';
const ENTER = { expression: `globalThis[Symbol.for('${KEY}')]()` };

const entry = { run: undefined as (() => void) | undefined, failure: undefined as { error: unknown } | undefined };
let session: Session | null | undefined;
/** What would stop a termination now. */
let boundary: 'tick' | 'evaluate' | undefined;

/** While this is set the thread is in the runtime's code, and yet may be interrupted and terminated. */
export const blocking = { isWaiting: false };

/** Null where Node denies it. */
export function ownSession(): Session | null {
  if (session !== undefined) return session;
  session = mayUseInspector() ? new (process.getBuiltinModule('node:inspector').Session)() : null;
  session?.connect();
  return session;
}

function runWithin(kind: typeof boundary, run: () => void): void {
  boundary = kind;
  try {
    run();
  } finally {
    // A termination that has been ordered must not come past this point.
    if (lockGate.isClosed) passGate();
    boundary = undefined;
  }
}

/** Runs the scheduler, soon. */
export const runInTick = (run: () => void): void => nextTick(runWithin, 'tick', run);

function enter(): void {
  try {
    runWithin('evaluate', entry.run as () => void);
  } catch (error) {
    entry.failure = { error };
  }
}

if (THREAD !== 0) Object.defineProperty(globalThis, Symbol.for(KEY), { value: enter });

export const canTerminate = (): boolean => boundary !== undefined;

/** Returns false if the code was terminated. */
export function runTerminably(run: () => void): boolean {
  if (boundary !== undefined || ownSession() === null) {
    run();
    return true;
  }
  entry.run = run;
  // Leaving this scope restores the caller's AsyncLocalStorage.
  const hasReturned = new AsyncResource('HeddleGuard').runInAsyncScope(evaluate);
  const { failure } = entry;
  entry.run = entry.failure = undefined;
  if (failure) throw failure.error;
  return hasReturned;
}

function evaluate(): boolean {
  const asyncId = executionAsyncId();
  session?.post('Runtime.evaluate', ENTER);
  if (boundary === undefined) return true;
  lockGate.isClosed = false;
  if (executionAsyncId() !== asyncId) resetAsyncStack();
  abandonRunningTasks();
  return false;
}

/** No code runs between the unwinding of a tick and Node's next callback, so all is put in order beforehand. */
function abandonTick(): void {
  const { prototype } = AsyncResource;
  const { runInAsyncScope } = prototype;
  resetAsyncStack();
  // The stuck code has a few instructions left, in which it must enter no scope. This also undoes V8's inlining.
  prototype.runInAsyncScope = function (...args) {
    if (lockGate.isClosed) passGate();
    prototype.runInAsyncScope = runInAsyncScope;
    return Reflect.apply(runInAsyncScope, this, args);
  };
  abandonRunningTasks();
  restartScheduler();
}

/** Undocumented: Node aborts on a scope that was never left, unless its path for uncaught errors has cleared them all. */
function resetAsyncStack(): void {
  const monitors = process.rawListeners('uncaughtExceptionMonitor') as NodeJS.UncaughtExceptionListener[];
  const wasCaptured = process.hasUncaughtExceptionCaptureCallback();
  process.removeAllListeners('uncaughtExceptionMonitor');
  if (!wasCaptured) process.setUncaughtExceptionCaptureCallback(() => {});
  Reflect.get(process, '_fatalException')(new Error('Heddle has ended stuck code'));
  if (!wasCaptured) process.setUncaughtExceptionCaptureCallback(null);
  for (const monitor of monitors) process.on('uncaughtExceptionMonitor', monitor);
}

function abandonRunningTasks(): void {
  const tasks = runningTasks();
  boundary = undefined;
  state.current = unwinding.frames = calledBack.pid = null;
  state.mustYield = blocking.isWaiting = false;
  outside.heap = loopHeap;
  for (const task of tasks) {
    task.flags |= KILLED;
    task.wait = task.more.below = null;
    openQueues(task).woken.push(task);
  }
}

/** The last act of an interrupt. The termination takes effect as the stuck code goes on. */
export function orderTermination(): void {
  if (boundary === 'tick') abandonTick();
  lockGate.isClosed = true;
  store(answerOf(THREAD), ANSWER_TERMINATE);
  if (compareAndSwap(MONITOR, MONITOR_AWAKE, MONITOR_CALLED)) notify(MONITOR);
  // To wait would disturb the stuck code's own `Atomics.wait`.
  while (load(answerOf(THREAD)) === ANSWER_TERMINATE);
}
