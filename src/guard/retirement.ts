// Ends a worker that has been idle for a while, unless it has one of the ordinary processors.
import { clearTimeout, setTimeout } from '../platform/clock.ts';
import { THREAD } from '../platform/settings.ts';
import { perThreadValues } from '../process/per-thread.ts';
import { hasTasks } from '../scheduler/census.ts';
import { hasProcessesToTake } from '../scheduler/intake.ts';
import { placement } from '../scheduler/placement.ts';
import { hasLetters } from '../threads/inbox.ts';
import { ownRole, PROCESSES, resign, SPARE, spareThreads, TASKS, takerCount, takes } from '../threads/roles.ts';
import { becomeAbsent } from '../threads/table.ts';
import { exitThread } from '../threads/workers.ts';

/** In milliseconds. */
const IDLE_TIME = 2000;

let timer: NodeJS.Timeout | undefined;
let isBloated = false;

/** The thread has had a large heap, of which V8 would keep a good part. */
export function retireSoon(): void {
  isBloated = true;
}

/** Called each time that the worker has become quiet. */
export function considerRetiring(): void {
  clearTimeout(timer);
  timer = takes(THREAD, TASKS | PROCESSES) ? undefined : setTimeout(retire, isBloated ? 0 : IDLE_TIME).unref();
}

/** What its `perThread` values have counted or cached would be lost with it. */
const isEmpty = (): boolean => placement.tenant === null && perThreadValues.count === 0 && !hasTasks();
const isStandby = (): boolean => ownRole() === SPARE && takerCount(PROCESSES) + spareThreads().length <= 2;

function retire(): void {
  if (!isEmpty() || (isStandby() && !isBloated)) return;
  const mayLeave = (): boolean => !takes(THREAD, TASKS | PROCESSES) && !hasLetters() && !hasProcessesToTake();
  if (resign(() => mayLeave() && becomeAbsent())) exitThread(0);
}
