// The end of the program: errors that nobody handled, and deadlocks. Rules 10 and 11 of the contract.
import { inspect } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import { consume, packOrExcuse } from '../heap/pack.ts';
import { wait } from '../platform/atomics.ts';
import { now, setImmediate } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { THREAD } from '../platform/settings.ts';
import { packOutcome, unobservedErrors } from '../scheduler/outcome.ts';
import { simulation } from '../scheduler/state.ts';
import { Failure } from '../scheduler/task.ts';
import { defineMessage, readLetters } from '../threads/inbox.ts';
import { inboxOf } from '../threads/layout.ts';
import { isBooting, isPresent, presentThreads } from '../threads/table.ts';
import { describeMainWaits, groupParkedTasks, isDeadlocked } from './deadlock.ts';
import { restoreQuotedLine } from './messages.ts';
import { type Group, listGroups, mergeGroups } from './page.ts';
import { withoutOwnFrames } from './stack-traces.ts';
import { coverage } from './tools.ts';

const DEADLOCK_EXIT_CODE = 2;
/** At a natural end every worker is idle, so only a broken one takes this long. */
const IDLE_REPLY_MS = 10_000;
/** At `process.exit` one may be stuck in code that is not compiled. */
const BUSY_REPLY_MS = 100;

function describeError(error: unknown): string {
  if (!(error instanceof Error)) return `Uncaught ${inspect(error)}`;
  // The compiler's errors have a code frame and no stack, and `inspect` would put them in brackets.
  if (error instanceof SyntaxError && error.stack === `SyntaxError: ${error.message}`) return error.stack.trimEnd();
  return withoutOwnFrames(restoreQuotedLine(inspect(error)));
}

/** V8 has refused a module. Only Node's own report says where. */
const isRefusedModule = (error: unknown): boolean =>
  error instanceof SyntaxError && String(error.stack).includes('at compileSourceTextModule (node:');

/** What the threads have found. */
const errors: unknown[] = [];
const tasks: Group[] = [];
const replied = new Set<number>();

const sendError = defineMessage((error) => errors.push(consume(error)));
const reply = defineMessage((groups, thread) => {
  tasks.push(...(consume(groups) as Group[]));
  replied.add(thread);
});
const ask = defineMessage((withTasks) => {
  coverage.write?.();
  for (const error of unobservedErrors()) sendError(0, packOutcome(new Failure(error))[1]);
  reply(
    0,
    packOrExcuse(withTasks ? groupParkedTasks() : [], 'report', () => []),
    THREAD,
  );
});

/** Blocks, because the event loop has ended. A worker that is still starting has run nothing. */
function askAllThreads(withTasks: boolean, timeout: number): void {
  const workers = presentThreads().filter((thread) => thread !== 0 && !isBooting(thread));
  for (const thread of workers) ask(thread, withTasks ? 1 : 0);
  const isAwaited = (thread: number): boolean => !replied.has(thread) && isPresent(thread);
  for (const end = now() + timeout; workers.some(isAwaited) && now() < end; readLetters()) wait(inboxOf(0), 0, 0.2);
  for (const error of unobservedErrors()) errors.push(error);
  if (withTasks) tasks.push(...groupParkedTasks());
}

/** The program's own handlers hear of it, as they do of a failure that is found while it runs. */
function isHandled(error: unknown): boolean {
  const emit = process.emit.bind(process) as (...args: unknown[]) => boolean;
  const promise = Promise.reject(error);
  promise.catch(() => {});
  return emit('unhandledRejection', error, promise) || emit('uncaughtException', error, 'unhandledRejection');
}

function reportAtEnd(isNatural: boolean): void {
  const isStuck = isNatural && isDeadlocked();
  askAllThreads(isStuck, isNatural || coverage.write ? IDLE_REPLY_MS : BUSY_REPLY_MS);
  const unhandled = errors.filter((error) => !isHandled(error));
  for (const error of unhandled)
    writeWhole(2, `heddle: a task failed, and nothing awaited it\n${describeError(error)}\n`);
  if (unhandled.length > 0) {
    // The failure is the likely cause of any wait. A failing code that the program chose stays.
    if (isNatural || !Number(process.exitCode)) process.exitCode = 1;
  } else if (isStuck) {
    process.exitCode = DEADLOCK_EXIT_CODE;
    writeWhole(2, `heddle: deadlock: the program is waiting, and no task can run\n${listGroups(mergeGroups(tasks))}`);
    describeMainWaits((waits) => writeWhole(2, listGroups(waits)));
  }
}

export function watchEnding(): void {
  let state: 'running' | 'drained' | 'reported' = 'running';
  process.on('beforeExit', () => {
    state = 'drained';
    // Node would first warn of the top-level await. With no other listener, nothing can give the loop more to do.
    if (process.listenerCount('beforeExit') === 1 && isDeadlocked()) {
      state = 'reported';
      reportAtEnd(true);
      return void setImmediate(() => process.exit());
    }
    // This runs only if another listener gives the loop more to do.
    setImmediate(() => {
      state = 'running';
    }).unref();
  });
  process.on('exit', () => {
    if (state !== 'reported') reportAtEnd(state === 'drained');
  });
  // A worker of the program's own hands its error to its parent.
  if (!isMainThread) return;
  // Node would quote the compiled line. The handler is added last of all, so that the program's monitors run first.
  process.on('uncaughtExceptionMonitor', (error) => {
    if (simulation.current !== null) return;
    if (process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback()) return;
    state = 'reported';
    if (isRefusedModule(error)) return;
    process.once('uncaughtException', () => {
      writeWhole(2, `${describeError(error)}\n`);
      process.exit(1);
    });
  });
}
