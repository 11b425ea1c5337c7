// The pieces from which the runtime builds its own resumable functions, which the compiler does not see.
import { Frame, NativeCode, SUSPEND, save, saveAgain } from '../code/frames.ts';
import { callTwin } from '../code/stamp.ts';
import { awaitValue } from './await.ts';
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

/**
 * Makes a function that runs `body`, and `cleanUp` when that has ended, as `try`/`finally` would. The clean-up may wait.
 * With `awaits`, a promise that the body gives after waiting is awaited first. `abandon` runs if the task is killed.
 */
export function defineCleanUp<A>(
  cleanUp: (subject: A, failure: Failure | undefined) => unknown,
  awaits: boolean,
  abandon?: (subject: A, notHeld: Set<unknown>) => void,
): (subject: A, body: () => unknown) => unknown {
  type Save = (pc: number, subject: A, outcome?: unknown, threw?: boolean) => unknown;
  function attempt(subject: A, body: () => unknown, saveAt: Save): unknown {
    let outcome: unknown;
    let threw = false;
    try {
      outcome = body();
      if (outcome === SUSPEND) return saveAt(WAITING, subject);
    } catch (error) {
      outcome = error;
      threw = true;
    }
    return cleanUp(subject, threw ? new Failure(outcome) : undefined) === SUSPEND
      ? saveAt(CONTINUED, subject, outcome, threw)
      : rethrowOr(outcome, threw);
  }
  const code = new NativeCode(
    (frame, input, throws) => {
      if (frame.pc === CONTINUED) return throws ? rethrowOr(input, true) : rethrowOr(frame.b, frame.c as boolean);
      const resumed = (): unknown => (awaits && !throws ? awaitValue(input) : rethrowOr(input, throws));
      return attempt(frame.a as A, resumed, (...saved) => saveAgain(frame, ...saved));
    },
    abandon && ((frame, notHeld) => abandon(frame.a as A, notHeld)),
  );
  const saveNew: Save = (...saved) => save(code, ...saved);
  return (subject, body) => attempt(subject, body, saveNew);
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
