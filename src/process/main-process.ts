// The main program is a process too. Its heap is the main thread's, and its end is the program's.
import { Exited, type ExitReason } from '../errors.ts';
import { objectOf } from '../heap/records.ts';
import { reserve, words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { currentContext } from '../scheduler/context.ts';
import { workerHooks } from '../threads/workers.ts';
import { Pid } from './pid.ts';
import { Process } from './process.ts';

/** The address of its pid's record, from before the first worker starts. */
const MAIN_PID = reserve(1);
let known: Pid | undefined;

export const newMainPid = (): Pid => new Process(new Pid(0, undefined), null).pid;

/** A simulation has a main program of its own. Returns the one that there was. */
export function swapMainPid(next: Pid): Pid {
  const old = mainPid();
  known = next;
  return old;
}

export function mainPid(): Pid {
  if (known !== undefined) return known;
  known = THREAD === 0 ? newMainPid() : (objectOf(words[MAIN_PID]) as Pid);
  return known;
}

workerHooks.beforeFirst = () => {
  words[MAIN_PID] = mainPid().toRecord();
};

export const currentPid = (): Pid => (currentContext()?.process as Pid | null | undefined) ?? mainPid();

/** An exit signal has reached the main program, which does not trap it. */
export function endMainProgram(reason: ExitReason): void {
  process.nextTick(() => {
    if (reason === 'normal') process.exit();
    throw Object.assign(new Exited(reason), {
      message: `An exit signal has ended the main program: ${typeof reason === 'string' ? reason : reason.message}`,
    });
  });
}
