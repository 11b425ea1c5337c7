// The pieces from which the runtime builds its own resumable functions, which the compiler does not see.

import { Frame, NativeCode, SUSPEND, save, saveAgain } from '../code/frames.ts';
import { callTwin } from '../code/stamp.ts';
import { awaitValue } from './await.ts';
import { state } from './state.ts';
import { Failure, type Task } from './task.ts';

/** The runtime cannot know how deep the stack is where it calls the user's code, so it assumes a tenth is left. */
const AWAITED_AND_DEEP = 180_001;

/** Calls the user's function as `await body(…)` would. */
export function awaitCall(body: unknown, args: unknown[] = [], self?: unknown): unknown {
  const result = callTwin(body, self, AWAITED_AND_DEEP, args);
  return result === SUSPEND ? result : awaitValue(result);
}

const WAITING = 1;
const CONTINUED = 2;

function rethrowOr(input: unknown, throws: boolean): unknown {
  if (throws) throw input;
  return input;
}

/** Makes a function that takes the result of a wait, and runs `next` once that wait is over. */
export function defineSequel<A, B>(
  next: (a: A, b: B, result: unknown) => unknown,
): (result: unknown, a: A, b: B) => unknown {
  const code = new NativeCode((frame, input, throws) => {
    if (throws || frame.pc === CONTINUED) return rethrowOr(input, throws);
    const result = next(frame.a as A, frame.b as B, input);
    return result === SUSPEND ? saveAgain(frame, CONTINUED) : result;
  });
  return (result, a, b) => (result === SUSPEND ? save(code, WAITING, a, b) : next(a, b, result));
}

/** The subject of a clean-up that knows on which thread its task is. */
export interface Hold {
  holder: number;
}

/** The stack goes to another thread, and what it holds with it. */
export function passHolds(top: Frame | null, from: number, to: number): void {
  for (let frame = top; frame !== null; frame = frame.parent) {
    const hold = frame.code instanceof NativeCode && frame.code.abandon ? (frame.a as Partial<Hold>) : undefined;
    if (hold?.holder === from) hold.holder = to;
  }
}

type Body = (argument: unknown) => unknown;
type Abandon<A> = (subject: A, notHeld: Set<unknown>) => void;

/** A clean-up that is on the native stack, where V8's termination would leave no trace of it. */
interface Unsaved {
  task: Task | null;
  abandon: Abandon<never>;
  subject: unknown;
  outer: Unsaved | null;
}
/** Its `outer` is the innermost. */
const unsaved: Pick<Unsaved, 'outer'> = { outer: null };

export const hasUnsavedCleanUps = (): boolean => unsaved.outer !== null;

/** For a task that is being reaped. It has any only if its code was terminated. */
export function abandonUnsaved(task: Task, notHeld: Set<unknown>): void {
  for (let inner = unsaved, entry = inner.outer; entry !== null; entry = inner.outer) {
    if (entry.task !== task) inner = entry;
    else {
      inner.outer = entry.outer;
      entry.abandon(entry.subject as never, notHeld);
    }
  }
}

/**
 * Makes a function that runs `body`, and `cleanUp` when that has ended, as `try`/`finally` would. The clean-up may wait.
 * With `awaits`, a promise that the body gives after waiting is awaited first. `abandon` runs if the task is killed.
 */
export function defineCleanUp<A>(
  cleanUp: (subject: A, failure: Failure | undefined) => unknown,
  awaits: boolean,
  abandon?: Abandon<A>,
): (subject: A, body: Body, argument?: unknown) => unknown {
  type Save = (pc: number, subject: A, outcome?: unknown, threw?: boolean) => unknown;
  function attempt(subject: A, body: Body, argument: unknown, saveAt: Save): unknown {
    let outcome: unknown;
    let threw = false;
    const isUnsaved = abandon !== undefined && saveAt === saveNew;
    if (isUnsaved) unsaved.outer = { task: state.current, abandon, subject, outer: unsaved.outer };
    try {
      outcome = body(argument);
    } catch (error) {
      outcome = error;
      threw = true;
    }
    try {
      if (outcome === SUSPEND) return saveAt(WAITING, subject);
      return cleanUp(subject, threw ? new Failure(outcome) : undefined) === SUSPEND
        ? saveAt(CONTINUED, subject, outcome, threw)
        : rethrowOr(outcome, threw);
    } finally {
      // Not before: a termination that was ordered in the body's last instructions lands as the clean-up is entered.
      if (isUnsaved) unsaved.outer = (unsaved.outer as Unsaved).outer;
    }
  }
  const code = new NativeCode(
    (frame, input, throws) => {
      if (frame.pc === CONTINUED) return throws ? rethrowOr(input, true) : rethrowOr(frame.b, frame.c as boolean);
      const resumed = (): unknown => (awaits && !throws ? awaitValue(input) : rethrowOr(input, throws));
      return attempt(frame.a as A, resumed, undefined, (...saved) => saveAgain(frame, ...saved));
    },
    abandon && ((frame, notHeld) => abandon(frame.a as A, notHeld)),
  );
  const saveNew: Save = (...saved) => save(code, ...saved);
  return (subject, body, argument) => attempt(subject, body, argument, saveNew);
}

const CALL = new NativeCode((frame, input, throws) => {
  if (throws || frame.pc === CONTINUED) return rethrowOr(input, throws);
  const result = callTwin(frame.a, undefined, 1, [frame.b]);
  return result === SUSPEND ? saveAgain(frame, CONTINUED) : result;
});

/** Gives a new fiber a stack that begins by calling `body`. */
export function callFirst(fiber: Task, body: unknown, argument: unknown): void {
  fiber.frame = new Frame(CALL, WAITING, null, body, argument, undefined);
  fiber.depth = 1;
}
