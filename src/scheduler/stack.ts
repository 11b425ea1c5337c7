// Runs a task's stack: resumes its innermost frame, and hands each result to the frame below.
import { type Frame, SUSPEND, unwinding } from '../code/frames.ts';
import { awaitThenable } from './await.ts';
import { finishTask } from './outcome.ts';
import { state } from './state.ts';
import { BODY, Failure, STARTED, type Task } from './task.ts';
import { depthOf, stampWait } from './wait-clock.ts';

const MAX_FRAMES = 10_000_000;
const MAX_TRACED_FRAMES = 10;
/** The depth of a call that is awaited and has the native stack to itself. */
export const AWAITED = 1;

/** Returns when the task has finished, parked or run out of fuel. V8 inlines it only up to 460 bytes of bytecode. */
export function advance(task: Task): void {
  let input = task.value;
  let throws = false;
  task.value = undefined;
  try {
    if ((task.flags & STARTED) === 0) {
      task.flags |= STARTED;
      const twin = task.profile.code?.twin;
      if (task.flags & BODY) input = startBody(task, input);
      else input = twin === undefined ? (input as () => unknown)() : twin(input, undefined, AWAITED);
    } else {
      const { wait } = task;
      task.wait = null;
      if (wait !== null) input = wait.finish(task, input);
      if (input instanceof Failure) {
        input = traceOn(task.frame, input.error);
        throws = true;
      }
    }
  } catch (error) {
    input = traceFrom(task.frame, error);
    throws = true;
  }
  while (input !== SUSPEND) {
    const { frame } = task;
    if (frame === null) {
      if (throws) return finishTask(task, new Failure(input));
      return input === undefined || typeof input === 'number' ? finishTask(task, input) : finishOrAdopt(task, input);
    }
    if (!throws || frame.code.guarded) {
      try {
        input = frame.code.resume(frame, input, throws);
        if (input === SUSPEND) break;
        throws = false;
      } catch (error) {
        input = traceFrom(frame.parent, error);
        throws = true;
      }
    }
    task.frame = frame.parent;
    task.depth--;
  }
  suspend(task);
}

function suspend(task: Task): void {
  if (unwinding.frames !== null) takeFrames(task);
  else stampWait(task);
}

function startBody({ code, context }: Task, start: unknown): unknown {
  const argument = context?.process?.bodyArgument();
  return code?.twin
    ? code.twin(start, undefined, AWAITED, argument)
    : (start as (argument: unknown) => unknown)(argument);
}

/** A result that is itself a promise or a task is awaited first. */
export function finishOrAdopt(task: Task, result: unknown): void {
  let outcome: unknown;
  try {
    outcome = awaitThenable(result);
  } catch (error) {
    outcome = new Failure(error);
  }
  if (outcome !== SUSPEND) finishTask(task, outcome);
  else stampWait(task);
}

/** Puts the frames that have just been saved on top of the task's stack. */
export function takeFrames(task: Task): void {
  let top = task.frame;
  let depth = depthOf(task);
  for (let frame = unwinding.frames; frame !== null; ) {
    const inner: Frame | null = frame.parent;
    frame.parent = top;
    top = frame;
    frame = inner;
    depth++;
  }
  unwinding.frames = null;
  task.frame = top;
  task.depth = depth;
  stampWait(task);
  if (depth > MAX_FRAMES && task.wait === null) {
    task.value = new Failure(new RangeError('Maximum call stack size exceeded: a task may have ten million frames'));
  }
}

/** Set by the diagnostics. It sees each error that passes through a task. */
export const stackHooks: { onError?: (error: Error) => void } = {};

export type Caller = NonNullable<ReturnType<Frame['code']['locate']>>;

/** V8 sees only the native stack. These are the saved frames that lay below it when an error was made. */
const savedCallers = new WeakMap<object, Pick<Frame, 'code' | 'pc'>[]>();

function snapshot(top: Frame | null): Pick<Frame, 'code' | 'pc'>[] {
  const frames = [];
  for (let frame = top; frame !== null && frames.length < MAX_TRACED_FRAMES; frame = frame.parent) {
    frames.push({ code: frame.code, pc: frame.pc });
  }
  return frames;
}

function traceFrom<T>(top: Frame | null, error: T): T {
  if (!(error instanceof Error)) return error;
  stackHooks.onError?.(error);
  if (top !== null && !savedCallers.has(error)) savedCallers.set(error, snapshot(top));
  return error;
}

/** For an error that a wait has brought, perhaps from another task, whose callers then come first. */
function traceOn(top: Frame | null, error: unknown): unknown {
  const earlier = savedCallers.get(error as object);
  if (earlier !== undefined && earlier.length < 2 * MAX_TRACED_FRAMES) earlier.push(...snapshot(top));
  return traceFrom(top, error);
}

/** A running task's top frame is the one that was resumed, which V8 sees. */
const belowRunning = (): Frame | null => state.current?.frame?.parent ?? null;

/** Compiled code calls it on an error that it makes or catches. */
export const traced = <T>(error: T): T => traceFrom(belowRunning(), error);

const locateAll = (frames: Pick<Frame, 'code' | 'pc'>[]): Caller[] =>
  frames.flatMap(({ code, pc }) => code.locate(pc) ?? []);

export const callersOfError = (error: object): Caller[] => locateAll(savedCallers.get(error) ?? []);

export const callersOfParked = (task: Task): Caller[] => locateAll(snapshot(task.frame));
