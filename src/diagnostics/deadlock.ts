// Decides whether a program that has run out of work is stuck, and describes who waits: rule 11 of the contract.
import { existsSync, realpathSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { modules } from '../code/module.ts';
import { forEachTask, tasksThatAre } from '../scheduler/census.ts';
import { state } from '../scheduler/state.ts';
import { OUTSIDE, RIVAL, type Task } from '../scheduler/task.ts';
import { type Group, mergeGroups } from './page.ts';
import { callSites, describeCompiledSites } from './stack-traces.ts';
import { Grouping, viewTask } from './tasks.ts';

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

/** Without the waits of code outside every task. */
export function groupParkedTasks(): Group[] {
  const grouping = new Grouping();
  forEachTask((task, state) => state === 'parked' && (task.flags & OUTSIDE) === 0 && grouping.add(task, state));
  return grouping.groups();
}

/** Nothing records where plain code waits. V8 can tell afterwards, at the price of using up the waits' promises. */
export function describeMainWaits(report: (waits: Group[]) => void): void {
  const waits: Group[] = [];
  // A task may await one of these promises too. This keeps the scheduler from being called to run it.
  state.awake = true;
  for (const fiber of mainWaits()) {
    const view = viewTask(fiber);
    // V8's async stack trace follows the running callback's promise to those that are resolved with it, and so on to
    // each function that awaits them. Its own promise never settles, so none of them goes on.
    const probe = Promise.resolve()
      .then()
      .then(() => {
        waits.push({ ...view, kind: 'main', stack: view.stack + describeCompiledSites(callSites()) });
        return new Promise(() => {});
      });
    fiber.joiners?.wakeAll(probe);
  }
  Promise.resolve()
    .then()
    .then(() => report(mergeGroups(waits)));
}
