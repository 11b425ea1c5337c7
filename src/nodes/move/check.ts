// Checks a process that has arrived, before the scheduler relies on any of it. It then crashes alone, and not its thread.
import { Code } from '../../code/code.ts';
import { Frame, NativeCode } from '../../code/frames.ts';
import { Pid } from '../../process/pid.ts';
import { Question } from '../../process/questions.ts';
import type { Ties } from '../../process/ties.ts';
import { PRIORITIES } from '../../scheduler/fair-group.ts';
import { DONE, type Locals, Task } from '../../scheduler/task.ts';
import { expect } from '../frames.ts';
import type { Destination, SavedTask, Whole } from './carried.ts';

function isStack(top: Frame | null): boolean {
  const seen = new Set<Frame>();
  for (let frame = top; frame !== null; frame = frame.parent) {
    if (!(frame instanceof Frame) || seen.size === seen.add(frame).size || !Number.isInteger(frame.pc)) return false;
    if (!(frame.code instanceof Code || frame.code instanceof NativeCode)) return false;
  }
  return true;
}

function areLocals(inner: Locals): boolean {
  const seen = new Set<Locals>();
  for (let locals = inner; locals !== undefined; locals = locals.outer)
    if (seen.size === seen.add(locals).size) return false;
  return true;
}

const isSaved = ({ flags, heap, priority, shields, frame, locals, owner }: SavedTask): boolean =>
  [flags, heap, priority, shields].every(Number.isInteger) &&
  priority in PRIORITIES &&
  (owner === undefined || owner instanceof Task) &&
  isStack(frame) &&
  areLocals(locals);

const mayBe = (value: unknown, type: string): boolean => value === undefined || typeof value === type;

function areTies(ties: Ties): boolean {
  const { label, timeout, grace, maxHeap, links = new Set(), monitors = new Map(), names = [], owned = [] } = ties;
  const others = [...links, ...Array.from(monitors.values(), ({ target }) => target)];
  return (
    links instanceof Set &&
    monitors instanceof Map &&
    others.every((other) => other instanceof Pid) &&
    names.every((name) => typeof name === 'string') &&
    Array.isArray(owned) &&
    owned.length === 0 &&
    mayBe(label, 'string') &&
    [timeout, grace, maxHeap].every((limit) => mayBe(limit, 'number')) &&
    [ties.watchers, ties.resources, ties.threads, ties.term].every((left) => left === undefined)
  );
}

export function checkWhole(
  [unfinished, [mail, ties], , questions]: Whole,
  { body, tasks, nurseries }: Destination,
): void {
  const running = [...tasks].filter(([, { flags }]) => (flags & DONE) === 0).map(([task]) => task);
  const listed = new Set(unfinished);
  const isKnown = (task: Task): boolean => tasks.has(task);
  expect(
    [...tasks.values()].every(isSaved) &&
      [listed.size, unfinished.length].every((count) => count === running.length) &&
      [body, ...running].every((task) => listed.has(task)) &&
      [...nurseries.values()].every(([own, members, held]) => [own, ...members, ...held].every(isKnown)) &&
      Array.isArray(mail[0]) &&
      areTies(ties as Ties) &&
      [...questions, ...(mail[1] === null ? [] : (mail[1] as unknown[]))].every((each) => each instanceof Question),
    'a process that cannot be put together',
  );
}
