// To move a handle to shared memory is to pack what it holds, which may move others, and any of that may find no room.
// An *attempt* makes it all or nothing. No other thread can know its records until the outermost has succeeded.

interface Step {
  /** It must not throw. Nor must `finish`. */
  undo(): void;
  finish?(): void;
}

const steps: Step[] = [];
let depth = 0;

/** It may call a module's getters, but what it has half published must not leave the thread meanwhile. */
export const isAttempting = (): boolean => depth > 0;

export function attempt(step: Step, body: () => void): void {
  const own = steps.push(step) - 1;
  depth++;
  try {
    body();
  } catch (error) {
    while (steps.length > own) steps.pop()?.undo();
    throw error;
  } finally {
    depth--;
  }
  if (depth === 0) for (const done of steps.splice(0)) done.finish?.();
}
