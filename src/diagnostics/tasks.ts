// Says what tasks are doing, and where. All of this may run in an interrupt.
import type { Frame } from '../code/frames.ts';
import { THREAD } from '../platform/settings.ts';
import type { TaskState } from '../scheduler/census.ts';
import { state as scheduler } from '../scheduler/state.ts';
import { BODY, FIBER, OUTSIDE, PARKED, STARTED, type Task } from '../scheduler/task.ts';
import { secondsWaited } from '../scheduler/wait-clock.ts';
import { addName, addSeconds, type Group, mergeGroups } from './page.ts';
import { describeCaller, describePlace } from './places.ts';
import { aboveScheduler, describeSites, isRuntime } from './stack-traces.ts';

const MAX_FRAMES = 24;
const CUT = '\n    …';
/** It bounds the memory for a thread's groups. */
const MAX_BRANCHES = 20_000;

const OUTSIDE_KIND = THREAD === 0 ? 'main' : 'callback';

const kindOf = ({ flags, heap }: Task): Group['kind'] =>
  flags & OUTSIDE && heap === null ? OUTSIDE_KIND : flags & FIBER ? 'call' : flags & BODY ? 'process' : 'task';

const DOINGS = {
  running: 'is running',
  runnable: 'is ready to run',
  blocked: 'waits for a preempted task that shares its data',
  held: "waits for room in its scope's limit",
};
const NEW = 'is ready to start';

/** What it waits for, if it is parked. */
const gistOf = ({ flags, wait }: Task, state: TaskState): string =>
  state === 'parked' ? (wait?.reason as string) : state === 'runnable' && (flags & STARTED) === 0 ? NEW : DOINGS[state];

function describeFrames(top: Frame | null): string {
  let text = '';
  for (let frame = top, count = 0; frame !== null; frame = frame.parent) {
    if (count++ === MAX_FRAMES) return text + CUT;
    const caller = frame.code.locate(frame.pc);
    if (caller) text += describeCaller(caller);
  }
  return text;
}

function describeNativeStack(sites: NodeJS.CallSite[]): string {
  const own = aboveScheduler(sites).filter((site) => !isRuntime(site));
  return describeSites(own.slice(0, MAX_FRAMES)) + (own.length > MAX_FRAMES ? CUT : '');
}

function stackOf({ frame, code }: Task, sites: NodeJS.CallSite[] | undefined): string {
  // The top frame of a running task is the one that was resumed, which V8 sees.
  const native = sites ? describeNativeStack(sites) : '';
  const stack = native.endsWith(CUT) ? native : native + describeFrames(sites && frame ? frame.parent : frame);
  return stack || !code || code.module.isOwn
    ? stack
    : `\n    started at ${describePlace(code.module.url, code.info.at)}`;
}

const stateOf = (task: Task): TaskState =>
  task === scheduler.current ? 'running' : task.flags & PARKED ? 'parked' : 'runnable';

/** A group of one. `sites` is the native stack, if the thread is in the middle of the user's code. */
export function viewTask(task: Task, state = stateOf(task), sites?: NodeJS.CallSite[]): Group {
  const isParked = state === 'parked';
  return {
    kind: kindOf(task),
    doing: (isParked ? 'waits for ' : '') + gistOf(task, state),
    stack: stackOf(task, task === scheduler.current ? sites : undefined),
    isRunning: state === 'running',
    count: 1,
    names: [task.extras?.name],
    seconds: isParked ? [secondsWaited(task), secondsWaited(task)] : undefined,
    threads: [THREAD],
  };
}

const groupOf = (kind: Group['kind'], doing: string, stack: string, isRunning: boolean): Group => ({
  kind,
  doing,
  stack,
  isRunning,
  count: 1,
  names: [],
  seconds: undefined,
  threads: [THREAD],
});

/** For a thread that is in the middle of code outside every task. */
export const viewPlainCode = (sites: NodeJS.CallSite[]): Group =>
  groupOf(OUTSIDE_KIND, DOINGS.running, describeNativeStack(sites), true);

class Branch {
  group: Group | undefined = undefined;
  /** Neighbours in a queue are mostly alike, which spares the map. */
  lastKey: unknown = undefined;
  last: Branch | undefined = undefined;
  children: Map<unknown, Branch> | undefined = undefined;
}

/** Sorts tasks by their frames' codes and points, so that it makes text only for the first of each group. */
export class Grouping {
  readonly #root = new Branch();
  readonly #groups: Group[] = [];
  #branches = 0;
  #rest: Group | undefined;

  /** Returns the task's group. */
  add(task: Task, state: TaskState): Group {
    let branch = this.#step(this.#step(this.#step(this.#root, task.profile), kindOf(task)), gistOf(task, state));
    for (let frame = task.frame, count = 0; frame !== null && count <= MAX_FRAMES; frame = frame.parent, count++)
      branch = this.#step(this.#step(branch, frame.code), frame.pc);
    if (branch === undefined) return this.#addToRest();
    const { group } = branch;
    if (group === undefined) {
      branch.group = viewTask(task, state);
      this.#groups.push(branch.group);
      return branch.group;
    }
    group.count++;
    addName(group, task.extras?.name);
    if (state === 'parked') addSeconds(group, secondsWaited(task));
    return group;
  }

  /** It ends the grouping. */
  groups(): Group[] {
    return mergeGroups(this.#groups);
  }

  #step(from: Branch | undefined, key: unknown): Branch | undefined {
    if (from === undefined || from.lastKey === key) return from?.last;
    from.children ??= new Map();
    if (!from.children.has(key)) {
      if (this.#branches++ >= MAX_BRANCHES) return undefined;
      from.children.set(key, new Branch());
    }
    from.lastKey = key;
    from.last = from.children.get(key);
    return from.last;
  }

  #addToRest(): Group {
    if (this.#rest !== undefined) this.#rest.count++;
    else {
      this.#rest = groupOf('task', 'has one of too many different stacks to list', '', false);
      this.#groups.push(this.#rest);
    }
    return this.#rest;
  }
}
