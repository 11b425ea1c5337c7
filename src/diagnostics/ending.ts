// The end of the program: errors that nobody handled, and deadlocks. Rules 10 and 11 of the contract.
import { inspect } from 'node:util';
import { modules } from '../code/module.ts';
import { consume, packMessage } from '../heap/pack.ts';
import { wait } from '../platform/atomics.ts';
import { now, setImmediate } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { unobservedErrors } from '../scheduler/outcome.ts';
import { callersOfParked } from '../scheduler/stack.ts';
import { FIBER, OUTSIDE, RIVAL, type Task } from '../scheduler/task.ts';
import { WaitQueue } from '../scheduler/wait-queue.ts';
import { defineMessage, readLetters } from '../threads/inbox.ts';
import { bootingCount, inboxOf, threadCount } from '../threads/table.ts';
import { describeCaller, describePlace } from './places.ts';

const DEADLOCK_EXIT_CODE = 2;
/** A worker is idle by now, so only a broken one takes this long. */
const REPLY_TIMEOUT_MS = 2000;

interface Findings {
  errors: string[];
  /** Each distinct description of a parked task, with how many it fits. */
  tasks: Map<string, number>;
}

const describeError = (error: unknown): string =>
  error instanceof Error ? inspect(error) : `Uncaught ${inspect(error)}`;

function describeTask(task: Task): string {
  const { code, extras, flags } = task;
  const name = extras?.name === undefined ? '' : ` ${JSON.stringify(extras.name)}`;
  const who = flags & OUTSIDE ? 'the main program' : flags & FIBER ? 'an async call' : `task${name}`;
  const stack = callersOfParked(task).map(describeCaller).join('');
  const origin = code && !stack ? `\n    started at ${describePlace(code.module.url, code.info.at)}` : '';
  return `${who} waits for ${task.wait?.reason}${stack}${origin}`;
}

function findingsOfThisThread(withTasks: boolean): Findings {
  const tasks = new Map<string, number>();
  for (const text of withTasks ? WaitQueue.parkedTasks().map(describeTask) : [])
    tasks.set(text, (tasks.get(text) ?? 0) + 1);
  return { errors: unobservedErrors().map(describeError), tasks };
}

const replies: Findings[] = [];
const reply = defineMessage((findings) => replies.push(consume(findings) as Findings));
const ask = defineMessage((withTasks) => reply(0, packMessage(findingsOfThisThread(withTasks === 1), 'report')));

/** Blocks, because the event loop has ended. A worker that is still starting has run nothing. */
function findingsOfAllThreads(withTasks: boolean): Findings[] {
  for (let thread = 1; thread < threadCount(); thread++) ask(thread, withTasks ? 1 : 0);
  for (
    const end = now() + REPLY_TIMEOUT_MS;
    replies.length < threadCount() - 1 - bootingCount() && now() < end;
    readLetters()
  ) {
    wait(inboxOf(0), 0, 0.2);
  }
  return [findingsOfThisThread(withTasks), ...replies];
}

/** A module's top level may wait on any promise. Without one, any wait that no race has abandoned is the program's. */
function isDeadlocked(): boolean {
  const outside = WaitQueue.parkedTasks().filter(({ flags }) => flags & OUTSIDE);
  if (outside.length === 0) return false;
  const awaiting = modules.filter(({ isForeign, info }) => !isForeign && info.awaitsAtTopLevel);
  return awaiting.length > 0
    ? awaiting.some(({ finished }) => !finished)
    : outside.some(({ flags }) => (flags & RIVAL) === 0);
}

function reportAtNaturalEnd(): void {
  const isStuck = isDeadlocked();
  const findings = findingsOfAllThreads(isStuck);
  const errors = findings.flatMap(({ errors }) => errors);
  for (const error of errors) writeWhole(2, `heddle: a task failed, and nothing awaited it\n${error}\n`);
  if (errors.length > 0) process.exitCode = 1;
  // The failure is then the likely cause of the wait.
  if (!isStuck || errors.length > 0) return;
  const tasks = new Map<string, number>();
  for (const [text, count] of findings.flatMap((each) => [...each.tasks]))
    tasks.set(text, (tasks.get(text) ?? 0) + count);
  const lines = Array.from(tasks, ([text, count]) => `\n${count > 1 ? `${count} × ` : ''}${text}\n`);
  writeWhole(2, `heddle: deadlock: the program is waiting, and no task can run\n${lines.join('')}`);
  process.exitCode = DEADLOCK_EXIT_CODE;
}

export function watchEnding(): void {
  let isDrained = false;
  process.on('beforeExit', () => {
    isDrained = true;
    // This runs only if another listener gives the loop more to do.
    setImmediate(() => {
      isDrained = false;
    }).unref();
  });
  process.on('exit', () => {
    if (isDrained) reportAtNaturalEnd();
  });
  // Node would quote the compiled line.
  process.on('uncaughtExceptionMonitor', (error) => {
    if (process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback()) return;
    isDrained = false;
    writeWhole(2, `${describeError(error)}\n`);
    process.exit(1);
  });
}
