// The failures that a simulation finds by itself.
import { viewTask } from '../diagnostics/tasks.ts';
import { PromiseWait } from '../scheduler/leases.ts';
import { BODY, FIBER, PARKED, type Task } from '../scheduler/task.ts';
import { type Actor, placeOf } from './actor.ts';

export type FaultCode = 'HEDDLE_DEADLOCK' | 'HEDDLE_LEFT_BEHIND' | 'HEDDLE_ENDLESS' | 'HEDDLE_REAL_IO';

/** A simulation has come to an end that no program should, or its program has reached outside it. */
export class SimulationError extends Error {
  override name = 'SimulationError';
  readonly code: FaultCode;

  constructor(code: FaultCode, message: string) {
    super(message);
    this.code = code;
  }
}

const MAX_LISTED = 20;

function list(actors: Actor[]): string {
  const lines = actors.slice(0, MAX_LISTED).map(({ name, task }) => {
    const { doing, stack } = viewTask(task as Task, (task as Task).flags & PARKED ? 'parked' : 'running');
    return `\n${name} ${doing}${stack}\n`;
  });
  return lines.join('') + (actors.length > MAX_LISTED ? `\nand ${actors.length - MAX_LISTED} more\n` : '');
}

/** Its own stack would show only the simulator. */
function found(code: FaultCode, message: string): SimulationError {
  const error = new SimulationError(code, message.trimEnd());
  return Object.assign(error, { stack: String(error) });
}

/** An idle server is of no interest. */
const ofTheUser = (living: Actor[]): Actor[] => living.filter(({ number, task }) => number === 0 || placeOf(task));

const PROMISE_HINT = '\nA promise that only the real world can settle never settles here.';
const TIMER_HINT =
  ' The run has set a real timer, through a function that was taken before the simulation, as vi.waitFor does.';

export function deadlock(living: Actor[], hasRealTimer: boolean): SimulationError {
  const awaitsPromise = living.some(({ task }) => task?.wait instanceof PromiseWait);
  const hint = awaitsPromise ? PROMISE_HINT + (hasRealTimer ? TIMER_HINT : '') : '';
  return found('HEDDLE_DEADLOCK', `Deadlock: every task is waiting\n${list(ofTheUser(living))}${hint}`);
}

export const endless = (living: Actor[], maxSteps: number): SimulationError =>
  found(
    'HEDDLE_ENDLESS',
    `The simulation has not ended within ${maxSteps} steps. If it needs more, raise maxSteps\n${list(ofTheUser(living))}`,
  );

/** A process may outlive whoever started it, and a wait may lose a race. */
export function leftBehind(living: Actor[]): SimulationError | undefined {
  const left = living.filter(({ task, pid }) => !pid && ((task as Task).flags & (FIBER | BODY)) === 0);
  if (left.length === 0) return undefined;
  const subject = left.length === 1 ? 'a task is' : `${left.length} tasks are`;
  return found('HEDDLE_LEFT_BEHIND', `The body has ended, and ${subject} left behind\n${list(left)}`);
}

export const reachedOutside = (what: string): SimulationError =>
  new SimulationError(
    'HEDDLE_REAL_IO',
    `${what} is real I/O, which a simulation cannot replay. Do it before the simulation, or give the code a fake`,
  );
