// What SIGINT and SIGTERM do when the program has no handler of its own. Every thread takes each step before the next.
import { constants } from 'node:os';
import { inspect } from 'node:util';
import { Cancelled, Exited } from '../errors.ts';
import { pause, setTimeout } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { THREAD } from '../platform/settings.ts';
import { followHandlers } from '../platform/signals.ts';
import { cancelTask } from '../scheduler/cancel.ts';
import { allTasks } from '../scheduler/census.ts';
import { longHoldListeners } from '../scheduler/processor.ts';
import { AWAY, DONE, RETURNED, type Task } from '../scheduler/task.ts';
import { defineMessage } from '../threads/inbox.ts';
import { presentThreads } from '../threads/table.ts';
import { forEachProcess } from './census.ts';
import { mainPid } from './main-process.ts';
import { disposals } from './per-thread.ts';
import type { Pid } from './pid.ts';
import type { Process } from './process.ts';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
type ExitSignal = (typeof SIGNALS)[number];
const POLL_MS = 2;

/** Without the main program, and those that have been killed. */
function processesHere(): Process[] {
  const processes: Process[] = [];
  forEachProcess((process) => process.body && process.pid.process && processes.push(process));
  return processes;
}

async function until(isDone: () => boolean): Promise<void> {
  while (!isDone()) await pause(POLL_MS);
}

/** The body of a spawned process has no handle, and so is never DONE. */
const hasGone = ({ flags, context }: Task): boolean =>
  (flags & (DONE | AWAY)) !== 0 || ((flags & RETURNED) !== 0 && (context?.process as Pid | undefined)?.isDead === true);

/** Tasks that were on their way to this thread, or that clean-up starts, are found by the next look. */
async function cancelAll(isMeant: (task: Task) => boolean): Promise<void> {
  const cancelled = new Set<Task>();
  for (let looks = 0; looks < 2; looks++) {
    for (const task of allTasks().filter(isMeant)) {
      cancelled.add(task);
      cancelTask(task, 'shutdown');
    }
    await until(() => [...cancelled].every(hasGone));
    await pause(POLL_MS);
  }
}

/** A supervisor traps exits, and hears from its links. The topmost ones were spawned by the main program. */
async function stopSupervisors(): Promise<void> {
  const tops = processesHere().filter(({ pid, ties }) => pid.origin === 0 && ties.trapExits && ties.links?.size);
  for (const { pid } of tops) pid.signal('exit', mainPid(), 0, 'shutdown');
  await until(() => tops.every(({ pid }) => pid.isDead));
}

async function dispose(): Promise<void> {
  for (const disposal of disposals.splice(0).reverse()) await Promise.resolve().then(disposal).catch(report);
}

/** Each with the milliseconds after which the next begins regardless. */
const STEPS: [run: () => Promise<void>, limit: number][] = [
  [() => cancelAll((task) => !task.context?.process), 5000],
  [stopSupervisors, 20_000],
  [() => cancelAll(() => true), 5000],
  [dispose, 5000],
];

/** By thread: the steps that it has begun, and finished. */
const begun: number[] = [];
const finished: number[] = [];
const beginStep = defineMessage((thread, step) => {
  begun[thread] = step + 1;
});
const finishStep = defineMessage((thread, step) => {
  finished[thread] = Math.max(finished[thread] ?? 0, step + 1);
});
const takeStep = defineMessage((step) => {
  beginStep(0, THREAD, step);
  void STEPS[step][0]().then(() => finishStep(0, THREAD, step));
});

function report(error: unknown): void {
  if (!(error instanceof Cancelled || error instanceof Exited)) writeWhole(2, `${inspect(error)}\n`);
}

/** Set by the listeners. Requests go first, because they may need everything else. */
export const shutdownHooks = { finishRequests: (): Promise<unknown> => Promise.resolve() };

let isShuttingDown = false;

async function shutDown(signal: ExitSignal): Promise<void> {
  const code = 128 + constants.signals[signal];
  if (isShuttingDown) process.exit(code);
  isShuttingDown = true;
  // The top level may be awaiting what is now cancelled.
  process.on('uncaughtException', report);
  await shutdownHooks.finishRequests();
  for (const [step, [, limit]] of STEPS.entries()) {
    const threads = presentThreads();
    // One that has not answered in a whole step is stuck in code that is not compiled.
    const awaited = threads.filter((thread) => step === 0 || begun[thread] === step);
    for (const thread of threads) takeStep(thread, step);
    await Promise.race([until(() => awaited.every((thread) => finished[thread] > step)), pause(limit)]);
  }
  process.exit(code);
}

/** A handler runs only when the event loop turns. While that is held up, the signal must keep its default effect. */
const STUCK_MS = 200;
let isStuck = false;

function adjustHandlers(): void {
  for (const signal of SIGNALS) {
    const listeners = process.listeners(signal);
    const isWanted = !isStuck && listeners.every((listener) => listener === shutDown);
    if (isWanted && listeners.length === 0) process.on(signal, shutDown as NodeJS.SignalsListener);
    else if (!isWanted && listeners.includes(shutDown as NodeJS.SignalsListener)) process.off(signal, shutDown);
  }
}

/** Call it once the program has a task or a process. */
export function handleSignals(): void {
  if (THREAD !== 0) return;
  followHandlers(SIGNALS, adjustHandlers);
  longHoldListeners.push((_task, ms) => {
    if (isStuck || ms < STUCK_MS) return;
    isStuck = true;
    adjustHandlers();
    setTimeout(() => {
      isStuck = false;
      adjustHandlers();
    }).unref();
  });
}
