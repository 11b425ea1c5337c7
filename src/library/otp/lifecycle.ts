// How servers, supervisors and pools start and stop. The process that starts one is its *parent*.
import { Cancelled, Down, Exit, Exited, type ExitReason, go, type Pid, Question, type Self, yieldNow } from 'heddle';

export const STOP = 'heddle/otp: stop';
const START = 'heddle/otp: start';

/** Tells this task's own cancellation, which any wait throws again, from a Cancelled that it has only caught. */
export const throwIfCancelled = (): Promise<void> => yieldNow();

/** It begins only when the parent has asked, so that it can answer with its error. Nothing, if it has not started. */
export async function startedBy<T>(
  me: Self<unknown>,
  parent: Pid,
  start: () => T,
): Promise<{ value: Awaited<T> } | undefined> {
  // A parent that dies now has had no chance to link, and nobody else has the handle.
  const monitor = me.monitor(parent);
  const guard = go(async () => {
    await me.receive({ match: (mail) => mail instanceof Down && mail.monitor === monitor });
    exitWith(me, 'shutdown');
  });
  try {
    const starter = await me.receive({
      match: (mail) => mail instanceof Exit || (mail instanceof Question && mail.message === START),
    });
    if (!(starter instanceof Question)) return undefined;
    try {
      const value = await start();
      starter.reply();
      return { value };
    } catch (error) {
      await throwIfCancelled();
      starter.reject(error);
      return undefined;
    }
  } finally {
    guard.cancel();
    monitor.cancel();
    // While it shares the heap, a method that spins could not be interrupted.
    await Promise.allSettled([guard]);
  }
}

/** Waits for a process that began with `startedBy`. If that fails, or the wait is cancelled, the process has ended. */
export async function awaitStart(pid: Pid<unknown>): Promise<void> {
  let hasStarted = false;
  try {
    await pid.ask(START);
    hasStarted = true;
  } catch (error) {
    if (error instanceof Cancelled) pid.exit('shutdown');
    throw error;
  } finally {
    if (!hasStarted) await ended(pid);
  }
}

/** Why the process ended, once it has. */
export async function ended(pid: Pid): Promise<ExitReason> {
  try {
    await pid.join();
    return 'normal';
  } catch (error) {
    await throwIfCancelled();
    return error instanceof Exited ? error.reason : error instanceof Error ? error : new Error(String(error));
  }
}

/** Asks the process to stop, and waits until it has ended. */
export async function stop(pid: Pid): Promise<void> {
  try {
    await pid.ask(STOP);
  } catch (error) {
    // It answers by ending.
    if (!(error instanceof Exited)) throw error;
  }
}

/** For a process that traps exits. As in Erlang, it follows a linked parent whatever the reason, and no other link. */
export const mustEndFor = ({ from, reason, linked }: Exit, parent: Pid): boolean =>
  linked ? from === parent : reason !== 'normal';

/** Makes this the process's exit reason. The caller then returns. */
export function exitWith(me: Self<unknown>, reason: ExitReason): void {
  me.trapExits = false;
  me.pid.exit(reason);
}

/** The handle of a process that stops children of its own, each within a limit, and so needs none itself. */
export class Overseer {
  readonly pid: Pid;

  /** @internal */
  constructor(pid: Pid) {
    this.pid = pid;
  }

  /** Returns once it and all its children have ended. */
  stop(): Promise<void> {
    return stop(this.pid);
  }
}
