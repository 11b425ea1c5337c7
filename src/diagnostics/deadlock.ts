// Decides whether a program that has run out of work is stuck, and describes who waits: rule 11 of the contract.
import { existsSync, realpathSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { modules } from '../code/module.ts';
import { tasksThatAre } from '../scheduler/census.ts';
import { callersOfParked } from '../scheduler/stack.ts';
import { state } from '../scheduler/state.ts';
import { FIBER, OUTSIDE, RIVAL, type Task } from '../scheduler/task.ts';
import { describeCaller, describePlace } from './places.ts';
import { callSites, describeCompiledSites } from './stack-traces.ts';

/** The waits of code outside every task. */
const mainWaits = (): Task[] => tasksThatAre('parked').filter(({ flags }) => flags & OUTSIDE);

/**
 * A top level that still waits may do so through any promise. An entry module that awaited and came to its end is the
 * whole program, whatever it left behind. In any other program, each wait that no race has abandoned counts.
 */
export function isDeadlocked(): boolean {
  const waits = mainWaits();
  if (waits.length === 0) return false;
  const awaiting = modules.filter(({ isForeign, info }) => !isForeign && info.awaitsAtTopLevel);
  if (awaiting.some(({ finished }) => !finished)) return true;
  const [, file = ''] = process.argv;
  const entry = existsSync(file) && pathToFileURL(realpathSync(file)).href;
  return !awaiting.some(({ url }) => url === entry) && waits.some(({ flags }) => (flags & RIVAL) === 0);
}

function describeTask(task: Task): string {
  const { code, extras, flags } = task;
  const name = extras?.name === undefined ? 'a task' : `task ${JSON.stringify(extras.name)}`;
  const stack = callersOfParked(task).map(describeCaller).join('');
  const origin = code && !stack ? `\n    started at ${describePlace(code.module.url, code.info.at)}` : '';
  return `${flags & FIBER ? 'an async call' : name} waits for ${task.wait?.reason}${stack}${origin}`;
}

export const describeParkedTasks = (): string[] =>
  tasksThatAre('parked')
    .filter(({ flags }) => (flags & OUTSIDE) === 0)
    .map(describeTask);

/** Nothing records where plain code waits. V8 can tell afterwards, at the price of using up the waits' promises. */
export function describeMainWaits(report: (descriptions: string[]) => void): void {
  const descriptions: string[] = [];
  // A task may await one of these promises too. This keeps the scheduler from being called to run it.
  state.awake = true;
  for (const fiber of mainWaits()) {
    const reason = fiber.wait?.reason;
    // V8's async stack trace follows the running callback's promise to those that are resolved with it, and so on to
    // each function that awaits them. Its own promise never settles, so none of them goes on.
    const probe = Promise.resolve()
      .then()
      .then(() => {
        descriptions.push(`the main program waits for ${reason}${describeCompiledSites(callSites())}`);
        return new Promise(() => {});
      });
    fiber.joiners?.wakeAll(probe);
  }
  Promise.resolve()
    .then()
    .then(() => report(descriptions));
}

/** Equal descriptions are given once, with their number. */
export function listWaits(descriptions: string[]): string {
  const counts = new Map<string, number>();
  for (const text of descriptions) counts.set(text, (counts.get(text) ?? 0) + 1);
  return Array.from(counts, ([text, count]) => `\n${count > 1 ? `${count} × ` : ''}${text}\n`).join('');
}
