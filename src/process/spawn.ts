// `spawn` and `isolate`: start a process on a copy of what its body captures. Rule 4 of the contract.
//
// On a worker it starts in place, and may move later. The main thread packs it for the first worker that is free,
// unless it is the only thread.
import type { Code, Environment } from '../code/code.ts';
import { compiledCodeOf } from '../code/code.ts';
import { envOf } from '../code/stamp.ts';
import { flattenBody, isolationHooks } from '../heap/isolation.ts';
import { checkWatched } from '../heap/patches.ts';
import { Rebuilder } from '../heap/rebuild.ts';
import { obstacleToFreedom } from '../heap/sharing.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { cancelTask, isCancelPending } from '../scheduler/cancel.ts';
import { Context, currentContext } from '../scheduler/context.ts';
import { addDependant } from '../scheduler/fibers.ts';
import { wakeUpSoon } from '../scheduler/idle.ts';
import { currentLocals } from '../scheduler/locals.ts';
import { migrationHooks, Parcel, plainKeysOf } from '../scheduler/migration.ts';
import { BOOLEAN_RULE, checkOptions, DELAY_RULE, type OptionRules } from '../scheduler/options.ts';
import { listenToEnd } from '../scheduler/outcome.ts';
import { flagsFor, isServed, placement } from '../scheduler/placement.ts';
import { type RunQueues, usual } from '../scheduler/run-queues.ts';
import {
  cancelOnAbort,
  checkBody,
  launch,
  queuesFrom,
  spawnHooks,
  TASK_OPTIONS,
  type TaskHandle,
  whenAborted,
} from '../scheduler/spawn.ts';
import { state } from '../scheduler/state.ts';
import { BODY, DETACHED, FREE, type Locals, PLACED, SHIELDED, STARTED, Task } from '../scheduler/task.ts';
import { Listener } from '../scheduler/wait-queue.ts';
import { MAX_COUNT } from '../sync/arguments.ts';
import { Semaphore } from '../sync/semaphore.ts';
import { offerTo } from '../threads/lanes.ts';
import { DIRTY_CPU, DIRTY_IO, type Lane, PRIVATE, PROCESSES } from '../threads/roles.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { watchProcesses } from '../threads/watch.ts';
import { currentPid } from './main-process.ts';
import { Pid } from './pid.ts';
import { Process } from './process.ts';
import { guardCallbacks } from './resources.ts';
import { isSticky } from './sticky.ts';
import { addLink, type Ties } from './ties.ts';
import type * as api from './types.ts';

const DIRTY_LANES: Record<string, Lane> = { 'dirty-cpu': DIRTY_CPU, 'dirty-io': DIRTY_IO };
const PLACES = [...Object.keys(DIRTY_LANES), 'subprocess'];

/** Set by the nodes. It stands in for `start`, unless the node that is named is this one. */
export const nodeHooks = {} as {
  start(body: object, options: api.SpawnOptions, setup: Setup, isolated: boolean): Task | undefined;
};

const isClusterNode = (on: unknown): on is api.ClusterNode =>
  typeof (on as api.ClusterNode)?.name === 'string' && typeof on === 'object';

const SPAWN_OPTIONS: OptionRules = {
  ...TASK_OPTIONS,
  link: BOOLEAN_RULE,
  pinned: BOOLEAN_RULE,
  timeout: DELAY_RULE,
  grace: DELAY_RULE,
  maxHeap: ['a number of bytes above 0', (value) => typeof value === 'number' && value > 0],
  on: [
    `one of ${PLACES.join(', ')}, or a node of the cluster`,
    (value) => PLACES.includes(value as string) || isClusterNode(value),
  ],
  mailbox: [
    'a whole number from 1',
    (value) => Number.isInteger(value) && (value as number) >= 1 && (value as number) <= MAX_COUNT >> 1,
  ],
};

/** What a new process needs beside its body. Most need none. */
export interface Setup {
  label: string | undefined;
  timeout: number | undefined;
  grace: number | undefined;
  maxHeap: number | undefined;
  pinned: boolean;
  link: Pid | undefined;
  locals: Locals;
}

function setupFrom(options: api.SpawnOptions | undefined): Setup | undefined {
  const locals = currentLocals();
  if (options === undefined && locals === undefined) return undefined;
  const { name, timeout, grace, maxHeap, pinned = false, link } = options ?? {};
  return { label: name, timeout, grace, maxHeap, pinned, link: link ? currentPid() : undefined, locals };
}

/** Prepares the body of a new process on this thread. */
export function establish(
  process: Process,
  queues: RunQueues,
  env: Environment,
  copies: Ties['copies'],
  setup: Setup | undefined,
): void {
  const body = process.body as Task;
  const code = body.code as Code;
  body.value = code.twin === undefined ? code.factory(env) : env;
  body.setContext(new Context(process.pid, queues));
  if ((body.flags & (DETACHED | PLACED)) === 0 && !settings.oneThread && isSticky(code))
    body.flags |= flagsFor(DIRTY_CPU);
  if (copies !== undefined) process.ties.copies = copies;
  if (setup === undefined) return;
  const { label, timeout, grace, maxHeap, pinned, link, locals } = setup;
  Object.assign(process.ties, { label, timeout, grace, maxHeap, pinned });
  if (link) addLink(process, link);
  if (label !== undefined || locals !== undefined) Object.assign(body.more, { name: label, locals });
}

export type Launch = [env: Environment, copies: Ties['copies'], setup: Setup | undefined];

/** Set by the nodes. A body that has started before it is launched has come from another node. */
export const arrivalHooks = {} as { thaw(pid: Pid, body: Task, launch: unknown[]): void };

migrationHooks.onLaunch = (body, launch) => {
  const { context } = body;
  const pid = (context?.process as Pid | null | undefined) ?? new Pid(THREAD, undefined);
  if (body.flags & STARTED) arrivalHooks.thaw(pid, body, launch);
  else establish(new Process(pid, body), context?.queues ?? usual, ...(launch as Launch));
  pid.reach();
};

isolationHooks.currentCopies = () => (currentContext()?.process as Pid | undefined)?.process?.ties.copies;
if (THREAD !== 0) guardCallbacks();

/** A thread of its own is as good as a dirty one. With no room for that, a process shares one. */
export function laneFor({ maxHeap, on }: api.SpawnOptions): Lane {
  if (maxHeap !== undefined && isServed(PRIVATE)) return PRIVATE;
  return typeof on === 'string' ? DIRTY_LANES[on] : PROCESSES;
}

/** Starting processes must not make their parent look coarse, or it would leave them for another thread. */
const OPERATIONS_PER_SPAWN = 4;

export function newBody(code: Code | null, lane: Lane, isolated: boolean): Task {
  state.operations += OPERATIONS_PER_SPAWN;
  counters[COUNTERS.tasks]++;
  counters[COUNTERS.processes]++;
  const task = new Task(code, undefined, isolated ? FREE | BODY : FREE | BODY | DETACHED);
  if (lane !== PROCESSES) task.flags |= flagsFor(lane);
  return task;
}

/** Leaves a new body to a worker of the lane. It needs either `env` or a flattened `launch`. */
export function offerBody(body: Task, lane: Lane, env: Environment, launch: unknown[] | undefined): void {
  const parcel = new Parcel();
  parcel.addLaunch(body, env, launch);
  try {
    offerTo(lane, [parcel.seal()]);
  } catch (error) {
    counters[COUNTERS.tasks]--;
    counters[COUNTERS.processes]--;
    throw error;
  }
  if (THREAD === 0) watchProcesses();
  if (!state.awake) wakeUpSoon();
}

/** Returns the body's task. A process that is `isolated` gets a pid only where it runs, unless it needs one here. */
function start(body: unknown, options: api.SpawnOptions | undefined, isolated: boolean): Task {
  checkBody(body, "A process's body");
  if (options !== undefined) checkOptions(options, SPAWN_OPTIONS);
  spawnHooks.onFirstUse?.();
  if (THREAD === 0) checkWatched();
  const code = compiledCodeOf(body as object);
  const env = code && envOf(body as object);
  const setup = setupFrom(options);
  const mayBePlaced = options !== undefined && !settings.oneThread;
  if (mayBePlaced && (options.on === 'subprocess' || typeof options.on === 'object')) {
    const abroad = nodeHooks.start(body, options, setup as Setup, isolated);
    if (abroad !== undefined) return abroad;
  }
  const lane = mayBePlaced ? laneFor(options) : PROCESSES;
  const startsHere = (THREAD !== 0 || settings.oneThread) && lane === PROCESSES && !placement.isPicky;
  const mayGoAsItIs = code !== undefined && (startsHere || (setup === undefined && plainKeysOf(code) !== undefined));
  const needsNoCopy = mayGoAsItIs && obstacleToFreedom(code, env) === undefined;
  const list = needsNoCopy ? undefined : flattenBody(body as object, setup);

  const task = newBody(code as Code, lane, isolated);
  const queues = queuesFrom(currentContext(), options);
  const needsPid = startsHere || !isolated || options?.link || options?.mailbox;
  const pid = needsPid
    ? new Pid(THREAD, options?.mailbox === undefined ? undefined : new Semaphore(options.mailbox))
    : null;
  const isLinked = setup?.link?.signal('link', pid as Pid);
  if (!startsHere) {
    task.setContext(pid === null && queues === usual ? null : new Context(pid, queues));
    try {
      offerBody(task, lane, env, list);
    } catch (error) {
      setup?.link?.signal('unlink', pid as Pid);
      throw error;
    }
  } else {
    const [ownEnv, copies] = list === undefined ? [env, undefined] : (new Rebuilder(list).next() as Launch);
    establish(new Process(pid as Pid, task), queues, ownEnv, copies, setup);
    launch(task);
    // Its link may have died before it had a thread to be told on.
    if (isLinked) pid?.reach();
  }
  if (isLinked === false) pid?.signal('linked-exit', setup?.link as Pid, 0, 'noproc');
  return task;
}

/** Starts a process with a private heap, on a copy of what it captures. Never on the main thread. */
export function spawn<M = never, R = unknown>(
  body: (me: api.Self<M>) => R,
  options?: api.SpawnOptions,
): api.Pid<M, Awaited<R>> {
  const pid = start(body, options, false).context?.process as Pid;
  if (options?.signal) pid.whenEnded(whenAborted(options.signal, () => pid.signal('cancel', THREAD)));
  return pid as unknown as api.Pid<M, Awaited<R>>;
}

/** Runs `body` in a process of its own and gives its result. Cancelling the task, or its caller, ends the process. */
export function isolate<R>(body: () => R, options?: api.SpawnOptions): TaskHandle<Awaited<R>> {
  const task = start(body, options, true);
  const caller = state.current;
  const owner = currentContext()?.process;
  if (options?.signal) cancelOnAbort(task, options.signal);
  if (caller !== null) task.more.owner = caller;
  if (caller !== null || owner) {
    const leave = (): void => {
      caller?.extras?.fibers?.delete(task);
      owner?.release(task);
    };
    listenToEnd(task, new Listener(leave));
    owner?.adopt(task);
  }
  // Clean-up runs to its end, and so does what it waits for.
  if (caller !== null && (caller.flags & SHIELDED) === 0) {
    addDependant(caller, task);
    if (isCancelPending(caller)) cancelTask(task, caller.extras?.cancelReason);
  }
  return task as unknown as TaskHandle<Awaited<R>>;
}
