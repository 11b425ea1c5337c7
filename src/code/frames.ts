// A suspended stack, as plain data. A twin saves its frame as it returns SUSPEND, so the innermost is saved first.
import type { Position } from '../abi/image.ts';

export const SUSPEND = Symbol('suspend');
/** The end of a sequence. */
export const DONE = Symbol('done');
/** The value of a variable before its initialisation. */
export const HOLE = Symbol('uninitialised');

/** Returns the function's result, or SUSPEND after updating the frame in place. */
export type Resume = (frame: Frame, input: unknown, throws: boolean) => unknown;

/** What a frame needs of a code. */
export interface Resumable {
  readonly resume: Resume;
  /** An error may skip the frames of a code that is not guarded. */
  readonly guarded: boolean;
  /** The user's function and line, if the code is the user's. */
  locate(pc: number): { name: string; url: string; position: Position } | undefined;
}

// The fields are only declared: initialisers would store each of them twice.
export class Frame {
  declare code: Resumable;
  declare pc: number;
  declare parent: Frame | null;
  declare a: unknown;
  declare b: unknown;
  declare c: unknown;

  constructor(code: Resumable, pc: number, parent: Frame | null, a: unknown, b: unknown, c: unknown) {
    this.code = code;
    this.pc = pc;
    this.parent = parent;
    this.a = a;
    this.b = b;
    this.c = c;
  }
}

/** The frames saved since the stack began to unwind. Until the scheduler takes them, they link outermost first. */
export const unwinding: { frames: Frame | null } = { frames: null };

export function save(code: Resumable, pc: number, a?: unknown, b?: unknown, c?: unknown): typeof SUSPEND {
  unwinding.frames = new Frame(code, pc, unwinding.frames, a, b, c);
  return SUSPEND;
}

export function saveAgain(frame: Frame, pc: number, a?: unknown, b?: unknown, c?: unknown): typeof SUSPEND {
  frame.pc = pc;
  frame.a = a;
  frame.b = b;
  frame.c = c;
  return SUSPEND;
}

/** The values that do not fit in a frame. */
export const spill = (a: unknown, b: unknown, c: unknown, d: unknown, e: unknown, f: unknown): object => ({
  a,
  b,
  c,
  d,
  e,
  f,
});

// V8 fixes how a field is stored by the first values that it sees. These make it store any value, from the start.
for (const value of [undefined, 1, 0.5]) {
  new Frame(null as never, 0, null, value, value, value);
  spill(value, value, value, value, value, value);
}

/** The runtime's own resumable functions. Each has the same index on every thread. */
export const nativeCodes: NativeCode[] = [];

export class NativeCode implements Resumable {
  readonly index = nativeCodes.push(this) - 1;
  readonly resume: Resume;
  readonly guarded = true;

  /** Runs instead, if the task is killed. Inner frames note in `notHeld` the locks that they had let go of. */
  readonly abandon: ((frame: Frame, notHeld: Set<unknown>) => void) | undefined;

  constructor(resume: Resume, abandon?: NativeCode['abandon']) {
    this.abandon = abandon;
    this.resume = resume;
  }

  locate(): undefined {}
}
