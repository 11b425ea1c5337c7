// Reports tasks that wait on a channel or a lock that nobody else can reach. It works in *rounds*: it doubts a sample of the
// tasks that have waited long, and recalls them after V8's next full collection. See `doubts.ts`.
import { performance } from 'node:perf_hooks';
import { existingObjectOf, holdersOf } from '../heap/records.ts';
import { add, load } from '../platform/atomics.ts';
import { now, setTimeout } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { reserve } from '../platform/region.ts';
import { Pid } from '../process/pid.ts';
import { withCallbacks } from '../scheduler/fibers.ts';
import { isQueued, recordAwaitedBy, sampleWaiters } from '../scheduler/shared-waiters.ts';
import { BODY, CANCELLED, FIBER, KILLED, OUTSIDE, PARKED, SHIELDED, SPARED, type Task } from '../scheduler/task.ts';
import { depthOf, secondsWaited } from '../scheduler/wait-clock.ts';
import { type Waiter, WaitQueue } from '../scheduler/wait-queue.ts';
import { Channel, Source } from '../sync/channel.ts';
import { Holdable } from '../sync/holdable.ts';
import { Primitive } from '../sync/primitive.ts';
import { collectGarbage } from '../threads/collection.ts';
import { doubt, hasDoubts, newGhosts, type Places, recallAll } from './doubts.ts';
import { isFirstReport } from './first-report.ts';
import { doubleOf, ghostOf, hasCleanUp } from './ghosts.ts';
import { keyOf, listGroups } from './page.ts';
import { Grouping } from './tasks.ts';

/** In seconds. */
const LONG_WAIT = 3;
/** They keep a round to a few milliseconds. */
const SAMPLE = 512;
const SHARED_SAMPLE = 256;
const MAX_WAITERS = 1024;
const MAX_DEPTH = 100;
/** In milliseconds: the pause after a round, for each task in it. That is some 500 times what it costs. */
const PAUSE_PER_TASK = 2;

// An idle thread may never collect by itself. It is made to, less and less often, if the pause will be short.
const IDLE_LOAD = 0.2;
const SMALL_HEAP_MIB = 64;
/** In milliseconds. */
const FIRST_PAUSE = 2000;
const PAUSE_PER_MIB = 250;
const LONGEST_PAUSE = 300_000;

/** It changes when a thread would like the others to collect their objects for a shared channel. */
const WISHES = reserve(1);

const schedule = { roundAt: 0, collectionAt: 0, pause: FIRST_PAUSE, wishes: 0 };
let usage = performance.eventLoopUtilization();

/** No ghost could stand in for these. Another thread may cancel a task that has a ticket or a future. */
function isDoubtful(task: Task): boolean {
  const { flags, extras } = task;
  if ((flags & (PARKED | BODY | OUTSIDE | CANCELLED | KILLED | SHIELDED | SPARED)) !== PARKED) return false;
  if (secondsWaited(task) < LONG_WAIT || depthOf(task) > MAX_DEPTH) return false;
  if (flags & FIBER && (!task.frame || withCallbacks.has(task))) return false;
  // A scope's caller must clean up after the scope's tasks.
  return !(extras?.ticket || extras?.future || extras?.controller || (task.wait?.heldBack && hasCleanUp(task)));
}

/** Time ends a wait for a timer or a process. A lock that a `run` holds is that task's to answer for. */
const canLeak = (owner: unknown): owner is Primitive =>
  owner instanceof Source
    ? owner instanceof Channel
    : owner instanceof Primitive && !(owner instanceof Pid) && !(owner instanceof Holdable && owner.holder !== 0);

export const mayHaveLeaked = (task: Task, owner: unknown): boolean => canLeak(owner) && isDoubtful(task);

/** As a scope's queue is. To call `awaits` would list them all. */
const isForTasks = ({ awaits }: WaitQueue): boolean => awaits !== WaitQueue.prototype.awaits;

/** The doubtful tasks in a sample of this thread's queues. */
class Sample {
  readonly tasks = new Map<Task, Places>();
  /** Some wait on a channel that another thread has an object for. */
  isHeldElsewhere = false;
  readonly #queues: [place: number, queue: WaitQueue, waiters: Waiter[]][] = [];
  readonly #excused = new Set<Task>();

  constructor() {
    let room = MAX_WAITERS;
    for (const place of WaitQueue.sample(SAMPLE)) {
      const queue = WaitQueue.at(place);
      if (queue.owner === null && !isForTasks(queue)) continue;
      const isSuspect = !(queue.owner instanceof Primitive) || canLeak(queue.owner);
      const waiters = queue.waiters(room);
      if (waiters === undefined) continue;
      room -= waiters.length;
      this.#queues.push([place, queue, waiters]);
      for (const waiter of waiters) this.#note(waiter, isSuspect)?.queues.push(queue);
    }
    for (const waiter of sampleWaiters(SHARED_SAMPLE)) this.#noteShared(waiter);
    for (const task of this.#excused) this.tasks.delete(task);
  }

  #note({ waitingTask: task }: Waiter, isSuspect: boolean): Places | undefined {
    if (task === undefined || !isDoubtful(task)) return undefined;
    if (!isSuspect) return void this.#excused.add(task);
    if (!this.tasks.has(task)) this.tasks.set(task, { queues: [], shared: [] });
    return this.tasks.get(task);
  }

  #noteShared(waiter: Waiter): void {
    const record = recordAwaitedBy(waiter);
    const primitive = existingObjectOf(record);
    const places = this.#note(waiter, canLeak(primitive));
    if (places === undefined) return;
    // In this order: the last other holder may just have woken it.
    if (holdersOf(record) === 1 && isQueued(waiter)) return void places.shared.push([primitive as Primitive, waiter]);
    this.isHeldElsewhere = true;
    this.#excused.add(waiter.waitingTask as Task);
  }

  /** Tasks that only wait for other tasks cannot have leaked by themselves. */
  get isWorthARound(): boolean {
    return [...this.tasks.values()].some((places) => primitivesOf(places).length > 0);
  }

  doubtAll(): void {
    const doubles = new Map<Primitive, Primitive>();
    const pairOf = (primitive: Primitive): [Primitive, Primitive] => {
      if (!doubles.has(primitive)) doubles.set(primitive, doubleOf(primitive));
      return [primitive, doubles.get(primitive) as Primitive];
    };
    // A look at a shared primitive would recall its waiters, so the ghosts come first.
    const ghosts = Array.from(this.tasks, ([task, places]) =>
      ghostOf(task, () => new Map(primitivesOf(places).map(pairOf))),
    );
    const theirs = new Set<WaitQueue | null>();
    for (const [index, [task, places]] of [...this.tasks].entries()) {
      for (const queue of [...places.queues, task.joiners]) theirs.add(queue);
      doubt(task, places, ghosts[index]);
    }
    const isDoubted = ({ waitingTask }: Waiter): boolean => !waitingTask || this.tasks.has(waitingTask);
    for (const [place, queue, waiters] of this.#queues)
      if (theirs.has(queue) && waiters.every(isDoubted)) WaitQueue.letGo(place);
  }
}

const primitivesOf = ({ queues, shared }: Places): Primitive[] => [
  ...queues.map(({ owner }) => owner).filter((owner) => owner instanceof Primitive),
  ...shared.map(([primitive]) => primitive),
];

function report(): void {
  const grouping = new Grouping();
  for (const ghost of newGhosts.splice(0)) if (ghost.flags & PARKED) grouping.add(ghost, 'parked');
  const groups = grouping.groups().filter((group) => isFirstReport(keyOf(group)));
  if (groups.length > 0)
    writeWhole(2, `heddle: leak: nobody else can reach what these wait for\n${listGroups(groups)}`);
}

function endRound(): void {
  recallAll();
  if (newGhosts.length > 0) report();
}

let round = 0;
const collections = new FinalizationRegistry<number>((ended) => ended === round && endRound());

function beginRound(): void {
  const sample = new Sample();
  // Its own collection would be of no use until the others have made theirs.
  if (sample.isHeldElsewhere && add(WISHES, 1) === schedule.wishes) schedule.wishes = (schedule.wishes + 1) | 0;
  if (sample.isWorthARound) {
    sample.doubtAll();
    collections.register({}, ++round);
  }
  schedule.roundAt = now() + PAUSE_PER_TASK * sample.tasks.size;
}

function collect(): void {
  collectGarbage();
  schedule.collectionAt = now() + Math.max(schedule.pause, PAUSE_PER_MIB * heapMiB());
  schedule.pause = Math.min(2 * schedule.pause, LONGEST_PAUSE);
  endRound();
}

/** Called once a second. `hasSuspect` says that a task has been seen that `mayHaveLeaked`. */
export function searchForLeaks(hasSuspect: boolean): void {
  if (newGhosts.length > 0) report();
  const before = usage;
  usage = performance.eventLoopUtilization();
  const isIdle = performance.eventLoopUtilization(usage, before).utilization < IDLE_LOAD;
  const isWished = load(WISHES) !== schedule.wishes;
  const isSuspected = hasSuspect || hasDoubts();
  if (!isSuspected && !isWished) return;
  const mayCollect = isIdle && now() >= schedule.collectionAt && heapMiB() < SMALL_HEAP_MIB;
  if (mayCollect) schedule.wishes = load(WISHES);
  // Those that have come of age since the round began must be in the collection too.
  if (isSuspected && now() >= schedule.roundAt && (mayCollect || !hasDoubts())) {
    endRound();
    beginRound();
  }
  // Later, because what a WeakRef was made for lives until the end of the callback.
  if (mayCollect && (isWished || hasDoubts())) setTimeout(collect).unref();
}

const heapMiB = (): number => process.getBuiltinModule('node:v8').getHeapStatistics().used_heap_size / 2 ** 20;
