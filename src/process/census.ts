// Finds the processes that live on this thread, through their tasks.
import { THREAD } from '../platform/settings.ts';
import { forEachTask, type TaskState } from '../scheduler/census.ts';
import { BODY, RETURNED } from '../scheduler/task.ts';
import { mainPid } from './main-process.ts';
import { type Pid, residentPids } from './pid.ts';
import type { Process } from './process.ts';

/** Visits each once, with the state of its body. The main program has none, nor has a process whose body has returned. */
export function forEachProcess(visit: (process: Process, state: TaskState | undefined) => void): void {
  const bodiless = new Set<Process>(THREAD === 0 ? [mainPid().resident as Process] : []);
  const noteIfBodiless = (process: Process | null | undefined): void => {
    if (process?.body && process.body.flags & RETURNED) bodiless.add(process);
  };
  forEachTask(({ flags, context }, state) => {
    const process = (context?.process as Pid | null | undefined)?.resident;
    if (process && flags & BODY) visit(process, state);
    else noteIfBodiless(process);
  });
  // All their tasks may be on other threads.
  for (const { resident } of residentPids()) noteIfBodiless(resident);
  for (const process of bodiless) visit(process, undefined);
}
