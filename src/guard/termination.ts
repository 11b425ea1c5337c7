// Ends stuck code, and lets the thread go on.
//
// V8's termination unwinds the whole stack, which Node does not survive, unless it meets an inspector's `evaluate`. So the
// scheduler is entered through one on the thread's own session. That costs 10 µs, and no `finally` runs on the way out.
import { AsyncResource, executionAsyncId } from 'node:async_hooks';
import type { Session } from 'node:inspector';
import { unwinding } from '../code/frames.ts';
import { compareAndSwap, load, notify, store } from '../platform/atomics.ts';
import { mayUseInspector } from '../platform/permissions.ts';
import { THREAD } from '../platform/settings.ts';
import { lockGate } from '../platform/word-lock.ts';
import { openQueues } from '../scheduler/run-queues.ts';
import { state } from '../scheduler/state.ts';
import { KILLED, type Task } from '../scheduler/task.ts';
import { ANSWER_TERMINATE, answerOf, MONITOR, MONITOR_AWAKE, MONITOR_CALLED } from '../threads/layout.ts';

const KEY = 'heddle.enter';
const ENTER = { expression: `globalThis[Symbol.for('${KEY}')]()` };

const entry = { run: undefined as (() => void) | undefined, failure: undefined as { error: unknown } | undefined };
let session: Session | null | undefined;
let isInside = false;

/** While this is set the thread is in the runtime's code, and yet may be interrupted and terminated. */
export const blocking = { isWaiting: false };

/** Null where Node denies it. */
export function ownSession(): Session | null {
  if (session !== undefined) return session;
  session = mayUseInspector() ? new (process.getBuiltinModule('node:inspector').Session)() : null;
  session?.connect();
  return session;
}

function enter(): void {
  isInside = true;
  try {
    entry.run?.();
  } catch (error) {
    entry.failure = { error };
  }
  // The termination comes at V8's next check, which must not be past this point.
  while (lockGate.isClosed);
  isInside = false;
}

if (THREAD !== 0) Object.defineProperty(globalThis, Symbol.for(KEY), { value: enter });

export const canTerminate = (): boolean => isInside;

/** Returns false if the code was terminated. */
export function runTerminably(run: () => void): boolean {
  if (isInside || ownSession() === null) {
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
  if (!isInside) return true;
  isInside = lockGate.isClosed = blocking.isWaiting = false;
  if (executionAsyncId() !== asyncId) resetAsyncStack();
  abandonRunningTasks();
  return false;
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

/** The running task, and those below it on the native stack: an async call runs there until its first await. */
export function runningTasks(): Task[] {
  const tasks: Task[] = [];
  for (let task = state.current; task !== null; task = task.extras?.below ?? null) tasks.push(task);
  return tasks;
}

function abandonRunningTasks(): void {
  const tasks = runningTasks();
  state.current = unwinding.frames = null;
  state.mustYield = false;
  for (const task of tasks) {
    task.flags |= KILLED;
    task.wait = task.more.below = null;
    openQueues(task).woken.push(task);
  }
}

/** The last act of an interrupt. The termination takes effect as the stuck code goes on. */
export function orderTermination(): void {
  lockGate.isClosed = true;
  store(answerOf(THREAD), ANSWER_TERMINATE);
  if (compareAndSwap(MONITOR, MONITOR_AWAKE, MONITOR_CALLED)) notify(MONITOR);
  // To wait would disturb the stuck code's own `Atomics.wait`.
  while (load(answerOf(THREAD)) === ANSWER_TERMINATE);
}
