// Packs a living process for another node, on its own thread, while none of its tasks is running.
//
// Until the whole of it is packed nothing is changed, so a process that cannot leave goes on where it was. After that
// its tasks are disowned and killed, which takes each out of whatever it waits for.
import { getEventListeners } from 'node:events';
import { Code } from '../../code/code.ts';
import type { Frame } from '../../code/frames.ts';
import { flatten, withVet } from '../../heap/flatten.ts';
import { kindOf, Obstacle } from '../../heap/obstacle.ts';
import { type Packed, packList } from '../../heap/pack.ts';
import { obstacleToPortingCode } from '../../heap/porting.ts';
import { allocateForMessage } from '../../platform/allocator.ts';
import { now } from '../../platform/clock.ts';
import { THREAD } from '../../platform/settings.ts';
import { forEachProcess } from '../../process/census.ts';
import { Mailbox } from '../../process/mailbox.ts';
import { membersOf } from '../../process/members.ts';
import { Pid } from '../../process/pid.ts';
import type { Process } from '../../process/process.ts';
import { Asking, type ReturnAddress } from '../../process/questions.ts';
import { leftBehind } from '../../process/resources.ts';
import type { Ties } from '../../process/ties.ts';
import { YIELDING } from '../../scheduler/await.ts';
import type { Context } from '../../scheduler/context.ts';
import type { Heap } from '../../scheduler/heaps.ts';
import { killTask } from '../../scheduler/kill.ts';
import { mayMove, placeOf, visitorWith } from '../../scheduler/migration.ts';
import { forgetUnobserved } from '../../scheduler/outcome.ts';
import { laneOf, placement, placementHooks } from '../../scheduler/placement.ts';
import { Deadline } from '../../scheduler/repeat.ts';
import { queuesOf } from '../../scheduler/run-queues.ts';
import { signalledTasks } from '../../scheduler/spawn.ts';
import * as bits from '../../scheduler/task.ts';
import { AWAY, BODY, DETACHED, DONE, Failure, KILLED, MEMBER, PARKED, SHARED, Task } from '../../scheduler/task.ts';
import { type Wait, WaitQueue } from '../../scheduler/wait-queue.ts';
import { Nursery } from '../../sync/scope.ts';
import type { Lane } from '../../threads/roles.ts';
import { COUNTERS, counters } from '../../threads/table.ts';
import { obstacleToLeaving } from '../reach.ts';
import { isCarried, type Origin, type SavedTask, transit, type Whole } from './carried.ts';
import { askToRecall, CARRIED, type Order } from './orders.ts';

/** Why the process cannot leave. It completes "Cannot move this process: …". */
export interface Refusal {
  refusal: string;
  /** It may be gone in a moment. */
  mayPass: boolean;
}

export interface Survey {
  code: Code | null;
  lane: Lane;
  names: string[];
}

export interface Frozen {
  /** The receiver of the report owns it. */
  whole: Packed;
  ties: Pick<Ties, 'links' | 'watchers' | 'names'>;
  /** The monitors that it holds. */
  monitors: [target: Pid, id: number][];
  /** Of the questions that it has yet to answer, in the order of the whole's. */
  returnAddresses: ReturnAddress[];
  /** Each ends with the answer to a question that it has asked. */
  relays: Pid[];
}

const forGood = (refusal: string): Refusal => ({ refusal, mayPass: false });
const forNow = (refusal: string): Refusal => ({ refusal, mayPass: true });

const KEPT_FLAGS =
  bits.STARTED |
  DONE |
  bits.FREE |
  bits.FIBER |
  bits.OBSERVED |
  bits.HOLDING |
  bits.YIELD_AT_AWAIT |
  bits.CANCELLED |
  bits.RIVAL |
  bits.SHIELDED |
  bits.UNWATCHED |
  bits.SPARED;

export function obey(pid: Pid, order: Order): Survey | Frozen | Refusal {
  const process = pid.process as Process;
  const refusal = refusalOfKind(process);
  if (refusal !== undefined) return refusal;
  const { body, ties } = process as Process & { body: Task };
  if (order === 'survey') return { code: body.code, lane: laneOf(body), names: ties.names ?? [] };
  try {
    return new Freezing(process).run();
  } catch (error) {
    if (error instanceof Obstacle) return { refusal: describe(error), mayPass: !isIdle(process) };
    return error instanceof Error ? forGood(error.message) : (error as Refusal);
  } finally {
    transit.origin = undefined;
  }
}

function refusalOfKind({ pid, body, ties }: Process): Refusal | undefined {
  if (body === null) return forGood('it is the main program');
  if (ties.pinned) return forGood('it is pinned');
  if (pid.guest !== null) return forGood('it serves a request or a connection, whose socket is of this machine');
  if ((body.flags & DETACHED) === 0) return forGood('it is isolated, and so belongs to the task that awaits it');
  if (pid.room !== undefined) return forGood('it has a bounded mailbox, whose senders wait on this node');
  return undefined;
}

/** What it holds now, it holds between messages. */
const isIdle = ({ pid, body }: Process): boolean => body?.wait instanceof Mailbox && !pid.members?.size;

/** The path begins in the runtime's own lists and frames, which keep no names. */
function describe({ path: [first = '', ...rest], problem }: Obstacle): string {
  const own = first.replace(/^.*…/, '').replace(/^(\[\d+\]|\.(?:[a-f]|frame|value)(?![\w$]))*\.?/, '');
  const names = [own, ...rest].filter(Boolean).map((name) => `\`${name}\``);
  return `${names.join(' → ') || 'a value that it holds'} ${problem}`;
}

/** Undocumented: `_destroyed`, of a timer that has rung or has been cleared. */
const isActive = (resource: object | undefined): resource is object =>
  resource !== undefined &&
  Reflect.get(resource, 'fd') !== -1 &&
  !['destroyed', '_destroyed', 'closed'].some((key) => Reflect.get(resource, key) === true);

class Freezing implements Origin {
  readonly scopeMethods: Origin['scopeMethods'] = new Map();
  readonly #process: Process;
  /** By the handle of each unfinished task, the object that runs it. They differ for one that has been away. */
  readonly #runners = new Map<Task, Task>();
  readonly #stacks = new Map<Task, Frame>();
  readonly #heaps = new Map<Heap, number>();
  readonly #relays = new Map<Asking, Pid>();
  readonly #finished: Task[] = [];
  readonly #cleared = new Set<unknown>();

  constructor(process: Process) {
    this.#process = process;
  }

  /** Throws a Refusal or an Obstacle. */
  run(): Frozen {
    const { mailbox, ties, self } = this.#process;
    this.#checkTies();
    this.#gatherTasks();
    const questions = mailbox.unanswered();
    const { links, watchers, names, monitors, deadline } = ties;
    // Each node keeps the monitors of its own processes.
    const leaving: Ties = { ...ties, watchers: undefined, resources: undefined, threads: undefined, term: undefined };
    const whole: Whole = [
      [...this.#runners.keys()],
      [mailbox.contents(), leaving, self],
      deadline === undefined ? undefined : new Deadline(deadline - now()),
      questions,
    ];
    leaving.deadline = undefined;
    const list: unknown[] = [];
    transit.origin = this;
    withVet(this.#vet, () => flatten(whole, 'heap', list, undefined, { tag: CARRIED, carries: this.#carries }));
    const frozen: Frozen = {
      whole: packList(list, allocateForMessage),
      ties: { links, watchers, names },
      monitors: Array.from(monitors ?? [], ([id, { target }]) => [target, id]),
      returnAddresses: questions.map(({ returnAddress }) => returnAddress),
      relays: [...this.#relays.values()],
    };
    this.#disown();
    return frozen;
  }

  #checkTies(): void {
    const { ties, ending } = this.#process;
    if (ending !== null) throw forNow('it is ending');
    if (ties.owned?.length) throw forGood(`it owns ${kindOf(ties.owned[0])}, which cannot leave this node`);
    const resource = ties.resources?.held.map((held) => held.deref()).find(isActive);
    if (resource) throw forNow(`it has ${kindOf(resource)} of Node's, which cannot leave this node`);
  }

  #gatherTasks(): void {
    const { pid, body, ties } = this.#process;
    const handles = [body as Task, ...membersOf(pid)];
    for (const handle of handles) {
      const runner = handle.flags & AWAY ? visitorWith(handle.more.ticket) : handle;
      if (handle !== body && handle.flags & BODY) throw forNow('it awaits a process that it has isolated');
      if (runner === undefined) askToRecall(placeOf(handle.more.ticket), handle.more.ticket, THREAD);
      else this.#runners.set(handle, runner);
    }
    if (this.#runners.size < handles.length || ties.threads?.length) throw forNow('it has a task on another thread');
    const counts = new Map<Heap | null, number>();
    for (const [handle, runner] of this.#runners) {
      checkTask(handle, runner);
      this.#noteWait(runner);
      counts.set(runner.heap, (counts.get(runner.heap) ?? 0) + 1);
    }
    for (const [heap, count] of counts)
      if (heap !== null && heap.members + heap.callbacks > count) throw forNow('it has given a promise a callback');
  }

  #noteWait(task: Task): void {
    if ((task.flags & PARKED) === 0) task.wait?.conclude?.(task);
    const { wait } = task;
    if (wait === null || wait === YIELDING) return;
    if (wait instanceof Nursery)
      for (const name of ['go', 'cancel'] as const) this.scopeMethods.set(wait.scope[name], [wait, name]);
    if (wait instanceof Asking) this.#relays.set(wait, new Pid(THREAD, undefined));
    const repeated: Pick<Wait, 'repeat'> = this.#relays.get(wait as Asking) ?? (wait as Wait);
    const stack = repeated.repeat?.(task);
    if (stack !== undefined) return void this.#stacks.set(task, stack);
    const hasItsInput = (task.flags & PARKED) === 0 && wait instanceof WaitQueue && wait.owner === null;
    if (!hasItsInput) throw forNow(`it waits for ${wait.reason}, which cannot go on on another node`);
  }

  readonly #carries = (value: object): boolean =>
    value instanceof Task ? this.#runners.has(value) || isKnownOutcome(value) : isCarried(value);

  readonly #vet = (reference: unknown): Obstacle | undefined => {
    if (this.#cleared.has(reference)) return undefined;
    this.#cleared.add(reference);
    // A module that the process has imported is its thread's.
    const isOfThread = reference instanceof Code && !reference.module.isForeign && !reference.copiedSlots;
    return (isOfThread ? obstacleToPortingCode(reference) : undefined) ?? obstacleToLeaving(reference);
  };

  save(handle: Task): SavedTask {
    const runner = this.#runners.get(handle) ?? handle;
    const { heap, extras, wait } = runner;
    const stack = this.#stacks.get(runner);
    const isDone = (handle.flags & DONE) !== 0;
    if (isDone) this.#finished.push(handle);
    if (heap !== null && !this.#heaps.has(heap)) this.#heaps.set(heap, this.#heaps.size);
    const owner = extras?.owner?.flags ?? DONE;
    return {
      flags: (runner.flags | (handle.flags & (bits.OBSERVED | bits.RIVAL | bits.CANCELLED))) & KEPT_FLAGS,
      value: stack === undefined ? runner.value : undefined,
      frame: isDone ? null : (stack ?? runner.frame),
      heap: this.#heaps.get(heap as Heap) ?? -1,
      isAtAwait: wait !== null,
      hasTouchedThread: extras?.resource !== undefined,
      priority: queuesOf(runner).priority,
      name: extras?.name,
      locals: extras?.locals,
      owner: isDone || owner & DONE ? undefined : this.#handleOf(extras?.owner as Task),
      cancelReason: extras?.cancelReason ?? handle.extras?.cancelReason,
      shields: extras?.shields ?? 0,
    };
  }

  #handleOf(task: Task): Task | undefined {
    if (this.#runners.has(task)) return task;
    return [...this.#runners].find(([, runner]) => runner === task)?.[0];
  }

  #disown(): void {
    const { pid } = this.#process;
    for (const [asking, relay] of this.#relays) {
      asking.divert = (input) => {
        const threw = input instanceof Failure;
        relay.bury({ reason: 'normal', threw, result: threw ? input.error : input });
      };
      asking.waitingTask.wait = YIELDING;
      asking.waitingTask.wake(undefined);
    }
    for (const task of this.#finished) forgetUnobserved(task);
    for (const [handle, runner] of this.#runners) {
      leftBehind.add(runner.context as Context);
      handle.flags &= ~(BODY | MEMBER);
      killTask(runner);
    }
    pid.members = null;
    pid.depart();
    counters[COUNTERS.processes]--;
    if (placement.tenant === pid) placementHooks.onTenantGone();
  }
}

/** Its handle stands for no more than its outcome, unless other heaps get copies of that. */
const isKnownOutcome = ({ flags }: Task): boolean => (flags & (DONE | SHARED)) === DONE;

function checkTask(handle: Task, { flags, extras }: Task): void {
  if (handle.flags & SHARED || handle.extras?.future) throw forNow("another heap holds one of its tasks' handles");
  if (flags & (KILLED | bits.BOUND | bits.OUTSIDE) || extras?.caller) throw forNow('one of its tasks cannot stop now');
  const signal = extras?.controller?.signal;
  if (signalledTasks.has(handle) || (signal && getEventListeners(signal, 'abort').length > 0))
    throw forNow('one of its tasks is tied to an AbortSignal, which cannot leave this node');
}

export interface Resident {
  pid: Pid;
  links: Pid[];
  /** It is of this node by its nature. */
  stays: boolean;
  /** What is linked to it stays too. */
  isAnchor: boolean;
}

export function residents(): Resident[] {
  const found: Resident[] = [];
  forEachProcess((process) => {
    const { pid, body, ties } = process;
    const isAnchor = body === null || ties.pinned;
    const stays = isAnchor || pid.guest !== null || (body.flags & DETACHED) === 0 || process.ending !== null;
    found.push({ pid, links: [...(ties.links ?? [])], stays, isAnchor });
  });
  return found;
}

/** Sends a task that is visiting this thread back to its process's. */
export function recall(ticket: number, home: number): void {
  const task = visitorWith(ticket);
  if (task === undefined || task.flags & BODY || !task.context?.process || !mayMove(task)) return;
  task.flags |= bits.FOLLOWING;
  task.more.partnerThread = home;
  task.more.nextMoveAt = 0;
  const stack = task.flags & PARKED ? task.wait?.repeat?.(task) : undefined;
  if (stack === undefined || !task.wait?.withdraw(task)) return;
  if (stack.parent === task.frame) task.depth++;
  Object.assign(task, { frame: stack, wait: YIELDING });
  task.wake(undefined);
}
