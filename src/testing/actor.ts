// A task as a simulation knows it, and the words for it.
import { basename, relative } from 'node:path';
import type { Code } from '../code/code.ts';
import { OWN_FOLDER } from '../code/module.ts';
import { describePlace } from '../diagnostics/places.ts';
import type { Pid } from '../process/pid.ts';
import type { Caller } from '../scheduler/stack.ts';
import { BODY, FIBER, type Task } from '../scheduler/task.ts';
import type { Ranked } from './strategy.ts';

export class Actor implements Ranked {
  /** The event loop, which runs Node's timers, has none. */
  readonly task: Task | null;
  /** In the order of their appearance. */
  readonly number: number;
  priority: number;
  /** The actor of its process's body, or for an async call that of its task. */
  parent: Actor | undefined = undefined;
  /** The name of its process, which outlives that. */
  label: string | undefined = undefined;
  hasRun = false;
  wasSeen = false;
  /** The next task of its heap, which must start after it. */
  successor: Actor | undefined = undefined;

  constructor(task: Task | null, number: number, priority: number) {
    this.task = task;
    this.number = number;
    this.priority = priority;
  }

  get pid(): Pid | undefined {
    return (this.task?.context?.process as Pid | null) ?? undefined;
  }

  /** It may be no more than a chore of Heddle's, until it is seen in the user's code. */
  get isObscure(): boolean {
    const { task, number, wasSeen } = this;
    return task !== null && number > 0 && !wasSeen && (task.flags & BODY) === 0 && task.code?.module.isOwn !== false;
  }

  get name(): string {
    const { task, number, parent } = this;
    if (task === null) return 'a timer';
    if (number === 0) return 'main';
    if (task.flags & FIBER) return parent ? `async call ${number} of ${parent.name}` : `async call ${number}`;
    const label = task.extras?.name ?? (task.flags & BODY ? this.label : undefined);
    const title = label === undefined ? `${number}${originOf(task.code)}` : JSON.stringify(label);
    return task.flags & BODY ? `process ${title}` : `task ${title}${parent ? ` of ${parent.name}` : ''}`;
  }
}

export const shortPlace = (url: string, position: number): string =>
  relative('.', describePlace(url, position)).replace(/:\d+$/, '');

const originOf = (code: Code | null): string =>
  code === null || code.module.isOwn
    ? ''
    : ` (${code.info.name || basename(shortPlace(code.module.url, code.info.at))})`;

/** The user's innermost line on a stack that is not running. */
export function placeOf(task: Task | null): Caller | undefined {
  for (let frame = task?.frame ?? null; frame !== null; frame = frame.parent) {
    const caller = frame.code.locate(frame.pc);
    if (caller !== undefined && !caller.url.startsWith(OWN_FOLDER)) return caller;
  }
  return undefined;
}
