// One process of this thread, with its tasks' stacks.
import { describeGroup, noteOn } from '../../diagnostics/page.ts';
import { viewPlainCode, viewTask } from '../../diagnostics/tasks.ts';
import { now } from '../../platform/clock.ts';
import type { Process } from '../../process/process.ts';
import { forEachTask } from '../../scheduler/census.ts';
import { state } from '../../scheduler/state.ts';
import { AWAY, BODY, DONE, RETURNED, type Task } from '../../scheduler/task.ts';
import { setWaitClock } from '../../scheduler/wait-clock.ts';
import type { ProcessDetail } from '../views.ts';
import { type Account, accountOf } from './accounts.ts';
import { isRunning, rowOf, shortened } from './rows.ts';
import { interrupted, type Walk, walkAccounts } from './walks.ts';

const MOST_TASKS = 20;
const LONGEST_DESCRIPTION = 10_000;
const ENOUGH = Symbol('enough');

/** One more than can be shown, if it has so many. The running one is among them. */
function firstTasksOf(process: Process): Task[] {
  const { body, pid } = process;
  const tasks = new Set<Task>();
  const take = (task: Task): void => {
    if (tasks.add(task).size > MOST_TASKS) throw ENOUGH;
  };
  if (body !== null) take(body);
  if (state.current !== null && isRunning(process)) take(state.current);
  try {
    // The main program keeps no list of its tasks.
    if (body === null) forEachTask((task) => task.context?.process || take(task));
    else pid.members?.forEach(take);
  } catch (error) {
    if (error !== ENOUGH) throw error;
  }
  return [...tasks];
}

function detailOf(account: Account): ProcessDetail {
  const { process } = account;
  const { sites } = interrupted;
  const ties = process.tiesIfAny;
  const found = firstTasksOf(process);
  // Another body among its members is a process that it has isolated.
  const own = found.slice(0, MOST_TASKS).filter((task) => task === process.body || (task.flags & BODY) === 0);
  const here = own.filter(({ flags }) => (flags & (AWAY | DONE | RETURNED)) === 0);
  setWaitClock(now());
  const views = here.map((task) => viewTask(task, undefined, sites));
  if (sites && state.current === null && isRunning(process)) views.unshift(viewPlainCode(sites));
  return {
    ...rowOf(account),
    age: now() - account.startedAt,
    registeredNames: ties?.names?.slice(0, MOST_TASKS).map(shortened) ?? [],
    links: ties?.links?.size ?? 0,
    monitors: ties?.monitors?.size ?? 0,
    trapsExits: ties?.trapExits ?? false,
    tasks: views.map((view) => describeGroup(view, noteOn(view)).slice(0, LONGEST_DESCRIPTION)),
    hasMoreTasks: found.length > MOST_TASKS || own.some(({ flags }) => flags & AWAY) || !!ties?.threads?.length,
  };
}

export function* walkToProcess(id: number): Walk<ProcessDetail | undefined> {
  let found: Account | undefined;
  yield* walkAccounts((account) => {
    if (account.id === id) found = account;
  });
  return found && accountOf(found.process) === found ? detailOf(found) : undefined;
}
