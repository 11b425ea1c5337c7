// Waits as plain data. A task that leaves its thread or its node in mid-wait gets a frame that begins the wait again.
import { Frame, NativeCode, SUSPEND, saveAgain } from '../code/frames.ts';
import { defineRuntimeShape } from '../heap/shapes.ts';
import { now } from '../platform/clock.ts';
import type { Task } from './task.ts';

/** A moment. It travels as the time that is left, because each node has a clock of its own. */
export class Deadline {
  readonly #time: number;

  constructor(timeLeft: number) {
    this.#time = now() + timeLeft;
  }

  get timeLeft(): number {
    return this.#time - now();
  }
}

defineRuntimeShape(Deadline, [], { seed: ({ timeLeft }) => [timeLeft], create: (left: number) => new Deadline(left) });

/** Call it while the runtime loads. Returns the function that gives a task's stack with `wait` on top. */
export function defineRepeat<A, B = undefined, C = undefined>(
  wait: (a: A, b: B, c: C) => unknown,
): (task: Pick<Task, 'frame'>, a: A, b?: B, c?: C) => Frame {
  const code = new NativeCode((frame, input, throws) => {
    if (throws) throw input;
    if (frame.pc !== 0) return input;
    const result = wait(frame.a as A, frame.b as B, frame.c as C);
    return result === SUSPEND ? saveAgain(frame, 1) : result;
  });
  // A stack does not grow with its moves.
  return ({ frame }, a, b, c) =>
    new Frame(code, 0, frame?.code === code && frame.pc !== 0 ? frame.parent : frame, a, b, c);
}
