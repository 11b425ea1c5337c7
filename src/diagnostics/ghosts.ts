// A *ghost* takes the place of a leaked task once V8 has collected that. It is listed and counted as the task was, and
// when its process or the program shuts down it runs the task's clean-up. It holds nothing through which it could be woken.
import { types } from 'node:util';
import { Code } from '../code/code.ts';
import { Frame, NativeCode, type Resumable, spill } from '../code/frames.ts';
import { HANDLE_CLASS } from '../heap/handle.ts';
import { Task } from '../scheduler/task.ts';
import { Channel } from '../sync/channel.ts';
import type { Primitive } from '../sync/primitive.ts';

/** An error skips it, and nothing else can come to a ghost. */
const INERT: Resumable = { guarded: false, resume: () => undefined, locate: () => undefined };

export function hasCleanUp(task: Task): boolean {
  for (let frame = task.frame; frame !== null; frame = frame.parent)
    if (frame.code instanceof NativeCode ? frame.code.abandon : frame.code.guarded) return true;
  return false;
}

function hasJustKeys(value: unknown, keys: string[]): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return false;
  const isData = (key: string): boolean => 'value' in (Object.getOwnPropertyDescriptor(value, key) ?? {});
  return (
    Object.getPrototypeOf(value) === Object.prototype &&
    keys.every(isData) &&
    Reflect.ownKeys(value).length === keys.length
  );
}

const SPILL_KEYS = Object.keys(spill(0, 0, 0, 0, 0, 0));
export const isSpill = (value: unknown): value is Record<string, unknown> => hasJustKeys(value, SPILL_KEYS);

const isEnvironment = (value: unknown, code: Resumable): value is Record<string, unknown> =>
  code instanceof Code &&
  hasJustKeys(
    value,
    code.info.captures.map(({ key }) => key),
  );

/** One in the same state, in which nobody waits. It is the primitive itself if there can be none. */
export function doubleOf(primitive: Primitive): Primitive {
  if (primitive instanceof Channel) return primitive.double() ?? primitive;
  if (primitive[HANDLE_CLASS] !== primitive.constructor) return primitive;
  primitive.enter();
  primitive.leave();
  const { count, mode } = primitive;
  return Object.assign(Reflect.construct(primitive.constructor, primitive.seed()), { count, mode });
}

/** Environments and spills never change, so a copy does as well. Any other object stays, with whatever it reaches. */
function replaceIn(value: unknown, code: Resumable, doubles: Map<unknown, Primitive>): unknown {
  if (!isSpill(value) && !isEnvironment(value, code)) return doubles.get(value) ?? value;
  const replace = (inner: unknown): unknown =>
    isSpill(value) && inner !== value ? replaceIn(inner, code, doubles) : (doubles.get(inner) ?? inner);
  const copy = Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, replace(inner)]));
  return Object.keys(copy).every((key) => Object.is(copy[key], value[key])) ? value : copy;
}

/** With no `doubles` the frames keep only their places. */
function copyFrames(frame: Frame | null, doubles: Map<unknown, Primitive> | undefined): Frame | null {
  if (frame === null) return null;
  const { code, pc } = frame;
  const [a, b, c] = doubles ? [frame.a, frame.b, frame.c].map((value) => replaceIn(value, code, doubles)) : [];
  return new Frame(doubles || code instanceof Code ? code : INERT, pc, copyFrames(frame.parent, doubles), a, b, c);
}

/** `doubles` gives those of the primitives that the task waits on. Only clean-up needs them. */
export function ghostOf(task: Task, doubles: () => Map<unknown, Primitive>): Task {
  const { profile, flags, depth, heap, context, extras } = task;
  const frame = copyFrames(task.frame, hasCleanUp(task) ? doubles() : undefined);
  const ghost = Object.assign(new Task(null, undefined, flags), { profile, frame, depth, heap, context });
  if (extras) Object.assign(ghost.more, { name: extras.name, locals: extras.locals, resource: extras.resource });
  return ghost;
}
