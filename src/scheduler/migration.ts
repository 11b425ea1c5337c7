// Moves tasks between threads, in *parcels*: one packed list of several tasks.
//
// A task's handle stays on the thread that made it, its *home*. If anybody holds the handle, the task travels with a
// *ticket*: a shared block by which the home finds it to cancel it, and which goes back with the outcome.
// A task whose home has died is an *orphan*, and the thread that it is on becomes its home.

import type { Code, Environment } from '../code/code.ts';
import type { Frame } from '../code/frames.ts';
import { Exited, type ExitReason } from '../errors.ts';
import { flatten } from '../heap/flatten.ts';
import { Obstacle } from '../heap/obstacle.ts';
import { consume, discard, type Packed, pack, packList, packOrExcuse, unpack, unpackList } from '../heap/pack.ts';
import { Rebuilder } from '../heap/rebuild.ts';
import { Bytes } from '../heap/shapes.ts';
import { isStillFree } from '../heap/sharing.ts';
import { allocateForMessage, allocateZeroed, free } from '../platform/allocator.ts';
import { load, store } from '../platform/atomics.ts';
import { hasEnded, SELF, threadOf } from '../platform/incarnation.ts';
import { Ledger } from '../platform/ledger.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { defineMessage } from '../threads/inbox.ts';
import { offerTo } from '../threads/lanes.ts';
import { PROCESSES } from '../threads/roles.ts';
import { Seats } from '../threads/seats.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { YIELDING } from './await.ts';
import { welcomeFollower } from './balance.ts';
import { cancellation, cancelTask } from './cancel.ts';
import { Context, type Owner } from './context.ts';
import { defaultGroup, type Group } from './fair-group.ts';
import { countMove } from './headcount.ts';
import { killTask } from './kill.ts';
import { beginWait, TIMED, type Timing, takeTiming, timings } from './latency.ts';
import { packOutcome, settle } from './outcome.ts';
import { queuesFor, reopenQueues } from './run-queues.ts';
import { passHolds } from './sequels.ts';
import {
  AWAY,
  BODY,
  BOUND,
  CANCELLED,
  DETACHED,
  DONE,
  Failure,
  FOLLOWING,
  FREE,
  KILLED,
  type Locals,
  OBSERVED,
  PLACED,
  SHIELDED,
  SPARED,
  STARTED,
  Task,
  UNWATCHED,
  VISITING,
} from './task.ts';
import { WaitQueue } from './wait-queue.ts';

// A ticket. The home stores IS_CANCELLED and then loads PLACE; an arriving task stores PLACE and then loads
// IS_CANCELLED. So at least one of them sees the other.
const HOME = 0;
const PLACE = 1;
const IS_CANCELLED = 2;
const REASON = 3;
const SEAT = 4;
/** Its row in the ledger of the thread that the task is on. */
const ROW = 5;
/** Its seat among that thread's visitors. */
const VISITOR = 6;
const TICKET_WORDS = 7;
// What IS_CANCELLED may hold, beside 0.
const CANCEL = 1;
const KILL = 2;

/** The handles whose tasks are away. */
const handles = new Seats<Task>();
/** The tasks that are here, and have tickets. */
const visitors = new Seats<Task>();
/** Their tickets, negated for the bodies of processes. */
const visits = new Ledger();
/** The holder of what a task holds between two threads. */
const IN_TRANSIT = -1;

/** The task may have left, and the block may be anything by now. */
export function visitorWith(ticket: number): Task | undefined {
  const task = visitors.at(words[ticket + VISITOR]) as Task | undefined;
  return task?.extras?.ticket === ticket ? task : undefined;
}

/** The thread that the task was last known to be on. */
export const placeOf = (ticket: number): number => load(ticket + PLACE);

export const hasHandlesAway = (): boolean => handles.size > 0;

export const migrationHooks: {
  onFirstDeparture?: (code: Code | null) => void;
  /** Set by the processes. It makes the task the body of a new one, from what `Parcel.addLaunch` was given. */
  onLaunch?: (body: Task, launch: unknown[]) => void;
  // These are the trace's.
  onMigration?: (task: Task) => void;
  /** It gives the parcel a serial number, which is then the first entry. */
  onSend?: (tasks: number) => number;
  onReceive?: (serial: number, tasks: number) => void;
} = {};

const TRAVELLING_FLAGS =
  STARTED | FREE | DETACHED | SHIELDED | BODY | UNWATCHED | BOUND | SPARED | FOLLOWING | PLACED | TIMED;
/** Copying this many bytes or characters costs about as much as one entry of a list. */
const BYTES_PER_ENTRY = 256;

/** Nothing on this thread points into its heap. Whether the heap can be copied is found out by trying. */
export function mayMove(task: Task): boolean {
  const { heap, extras } = task;
  if (
    (task.flags & (FREE | CANCELLED | KILLED | BOUND)) !== FREE ||
    (heap !== null && (heap.members > 1 || heap.visible))
  )
    return false;
  return extras === null || !(extras.controller || extras.fibers?.size || extras.shields > 0);
}

/** It may move, and nothing is left of its wait. */
export function isLoose(task: Task): boolean {
  if (!mayMove(task)) return false;
  task.wait?.conclude?.(task);
  const { wait } = task;
  const isSettled =
    wait === null ||
    wait === YIELDING ||
    (wait instanceof WaitQueue && typeof task.value !== 'symbol' && !wait.owner?.takeBack);
  return isSettled && !(task.value instanceof Failure);
}

/** The keys of an environment that can be sent field by field, which is the common case and much faster. */
const plainKeys = new WeakMap<Code, string[] | undefined>();

export function plainKeysOf(code: Code | null): string[] | undefined {
  if (code === null) return undefined;
  if (!plainKeys.has(code)) {
    const { captures, owner, selfKey } = code.info;
    const isPlain =
      code.twin &&
      owner === undefined &&
      !selfKey &&
      captures.every(({ cell, depth, key, name }) => !cell && !depth && key === name);
    plainKeys.set(code, isPlain ? captures.map(({ key }) => key) : undefined);
  }
  return plainKeys.get(code);
}

// How a task's state follows its context in a parcel.
const BY_KEYS = 0;
const WHOLE = 1;
const LAUNCH = 2;
const LAUNCH_BY_KEYS = 3;

function pushContext(list: unknown[], context: Context | null): void {
  if (context === null) return void list.push(null);
  const { priority, group } = context.queues;
  list.push(priority, group === defaultGroup ? null : group, context.process);
}

function readContext(reader: Rebuilder): Context | null {
  const priority = reader.next() as number | null;
  if (priority === null) return null;
  const queues = queuesFor(priority, (reader.next() as Group | null) ?? defaultGroup);
  return new Context(reader.next() as Context['process'], queues);
}

export class Parcel {
  readonly #list: unknown[] = [];
  readonly tasks: Task[] = [];
  /** Where each task's ticket goes in the list. */
  readonly #ticketPlaces: number[] = [];

  get size(): number {
    return this.tasks.length;
  }

  /** False if the heap holds something native, or more than about `maxEntries` values. */
  add(task: Task, maxEntries: number): boolean {
    if (task.code !== null && (task.flags & BODY) === 0 && !isStillFree(task.code)) return false;
    const list = this.#list;
    const start = list.length;
    const { code, extras, flags } = task;
    const belongings = flags & BODY ? task.context?.process?.belongings(maxEntries) : null;
    if (belongings === undefined) return false;
    const keys = flags & (STARTED | BODY) || extras?.name || extras?.locals ? undefined : plainKeysOf(code);
    list.push(0, code, flags & TRAVELLING_FLAGS, keys === undefined ? WHOLE : BY_KEYS);
    if (flags & TIMED) list.push(...(timings.get(task) as Timing));
    pushContext(list, task.context);
    if (keys) for (const key of keys) list.push((task.value as Record<string, unknown>)[key]);
    else if (
      !flattenWithin([task.value, task.frame, task.depth, extras?.name, extras?.locals, belongings], list, maxEntries)
    ) {
      list.length = start;
      return false;
    }
    this.tasks.push(task);
    this.#ticketPlaces.push(start);
    return true;
  }

  /** For a process that will begin on another thread. Without a flattened `launch` it needs only `env`, which is free. */
  addLaunch(body: Task, env: Environment, launch: unknown[] | undefined): void {
    const list = this.#list;
    this.#ticketPlaces.push(list.length);
    this.tasks.push(body);
    beginWait(body);
    list.push(0, body.code, body.flags & TRAVELLING_FLAGS, launch ? LAUNCH : LAUNCH_BY_KEYS);
    if (body.flags & TIMED) list.push(...(timings.get(body) as Timing));
    pushContext(list, body.context);
    if (launch) for (const entry of launch) list.push(entry);
    else for (const key of plainKeysOf(body.code) as string[]) list.push(env?.[key]);
  }

  /** From here on the tasks are no longer this thread's. If there is no room it throws, and they still are. */
  seal(allocateBlock = allocateForMessage): Packed {
    const tickets = this.tasks.map(ticketFor);
    for (let i = 0; i < tickets.length; i++) this.#list[this.#ticketPlaces[i]] = tickets[i];
    if (migrationHooks.onSend) this.#list.unshift(migrationHooks.onSend(tickets.length));
    let parcel: Packed;
    try {
      parcel = packList(this.#list, allocateBlock);
    } catch (error) {
      for (const [i, ticket] of tickets.entries()) if (ticket !== (this.tasks[i].extras?.ticket ?? 0)) free(ticket);
      throw error;
    }
    for (let i = 0; i < tickets.length; i++) depart(this.tasks[i], tickets[i]);
    return parcel;
  }
}

/** It is 0 if the task needs none. */
const ticketFor = ({ flags, extras }: Task): number =>
  flags & DETACHED ? 0 : extras?.ticket || allocateZeroed(TICKET_WORDS);

function flattenWithin(heap: unknown, list: unknown[], maxEntries: number): boolean {
  const start = list.length;
  try {
    flatten(heap, 'heap', list, maxEntries);
  } catch (error) {
    if (error instanceof Obstacle) return false;
    throw error;
  }
  let bulk = 0;
  for (const entry of list.slice(start))
    bulk += typeof entry === 'string' ? entry.length : entry instanceof Bytes ? entry.view.length : 0;
  return bulk <= maxEntries * BYTES_PER_ENTRY;
}

function depart(task: Task, ticket: number): void {
  if ((task.flags & VISITING) === 0) migrationHooks.onFirstDeparture?.(task.code);
  if (task.flags & STARTED) {
    counters[COUNTERS.migrations]++;
    migrationHooks.onMigration?.(task);
  }
  if (task.flags & BODY) task.context?.process?.depart();
  if (task.flags & TIMED) takeTiming(task);
  countMove(task, -1);
  passHolds(task.frame, SELF, IN_TRANSIT);
  task.flags |= AWAY;
  task.frame = task.wait = task.heap = null;
  task.value = undefined;
  if (ticket === 0) return;
  if (task.more.ticket !== 0) return endVisit(ticket);
  task.more.ticket = ticket;
  words[ticket + HOME] = SELF;
  words[ticket + PLACE] = THREAD;
  words[ticket + SEAT] = handles.add(task);
}

function endVisit(ticket: number): void {
  visitors.take(words[ticket + VISITOR]);
  visits.remove(words[ticket + ROW]);
}

/** The parcels that this thread has taken, and of which nothing has arrived yet. */
const unopened = new Ledger();

export function openParcels(parcels: Packed[]): void {
  const rows = parcels.map((parcel) => unopened.add(parcel));
  for (let i = 0; i < parcels.length; i++) openParcel(parcels[i], rows[i]);
}

/** A thread that takes processes can run any task. */
const reroute = (parcel: Packed): void => offerTo(PROCESSES, [parcel]);
export const rerouteParcelsOf = (thread: number): void => unopened.close(thread).forEach(reroute);

/** Reading may load code and packages, which takes long. If the thread dies meanwhile, another can start again. */
export function openParcel(parcel: Packed, row = unopened.add(parcel)): void {
  const reader = new Rebuilder(unpackList(parcel));
  const serial = migrationHooks.onReceive ? (reader.next() as number) : 0;
  const tasks: Task[] = [];
  const forms: number[] = [];
  while (!reader.isDone) {
    const ticket = reader.next() as number;
    const code = reader.next() as Code | null;
    const task = new Task(code, undefined, (reader.next() as number) | VISITING);
    const form = reader.next() as number;
    if (task.flags & TIMED) timings.set(task, [reader.next(), reader.next()] as Timing);
    task.setContext(readContext(reader));
    if (ticket !== 0) task.more.ticket = ticket;
    task.value = form === BY_KEYS || form === LAUNCH_BY_KEYS ? readByKeys(code, reader) : reader.next();
    // Its twins are evaluated on first use.
    void code?.twin;
    tasks.push(task);
    forms.push(form);
  }
  unopened.remove(row);
  migrationHooks.onReceive?.(serial, tasks.length);
  for (let i = 0; i < tasks.length; i++) arrive(tasks[i], forms[i]);
  discard(parcel);
}

/** Its `value` is what followed its context in the parcel. */
function arrive(task: Task, form: number): void {
  const ticket = task.extras?.ticket ?? 0;
  countMove(task, 1);
  if (ticket !== 0) words[ticket + ROW] = visits.add(task.flags & BODY ? -ticket : ticket);
  if (form === WHOLE) restore(task, task.value as Saved);
  else if (form !== BY_KEYS)
    migrationHooks.onLaunch?.(task, form === LAUNCH ? (task.value as unknown[]) : [task.value]);
  if (task.flags & FOLLOWING) welcomeFollower(task);
  reopenQueues(task).arrived.push(task);
  passHolds(task.frame, IN_TRANSIT, SELF);
  if (ticket !== 0) beginVisit(task, ticket);
  if (task.flags & BODY) task.context?.process?.afterArrival();
}

function beginVisit(task: Task, ticket: number): void {
  words[ticket + VISITOR] = visitors.add(task);
  store(ticket + PLACE, THREAD);
  cancelVisitor(ticket);
  adoptIfOrphan(task, ticket);
}

/** Nobody is left to await it. An isolated process ends, as it does when its caller is killed. */
function adoptIfOrphan(task: Task, ticket: number): void {
  if (!hasEnded(words[ticket + HOME])) return;
  // Its process's row names the ticket, which therefore stays until the end.
  if (task.flags & BODY) return cancelTask(task, 'killed');
  cancelVisitor(ticket);
  endVisit(ticket);
  freeTicket(ticket);
  task.more.ticket = 0;
  if ((task.flags & UNWATCHED) === 0) task.flags |= OBSERVED;
  task.context?.process?.adopt(task);
}

export function adoptOrphans(): void {
  for (const task of visitors.all()) adoptIfOrphan(task, task.more.ticket);
}

/** For processes that may be unable to reach their tasks themselves. */
export function killVisitorsOf(processes: Set<Owner | null | undefined>): void {
  for (const task of visitors.all())
    if ((task.flags & BODY) === 0 && processes.has(task.context?.process)) killTask(task);
}

/** For a worker that has died. */
export function failVisitorsOf(thread: number, taskError: Error, processError: Error): void {
  for (const entry of visits.close(thread))
    returnHome(Math.abs(entry), new Failure(entry < 0 ? processError : taskError), 0);
}

function readByKeys(code: Code | null, reader: Rebuilder): Environment {
  const env: Environment = {};
  for (const key of plainKeysOf(code) as string[]) env[key] = reader.next();
  return env;
}

type Saved = [
  value: unknown,
  frame: Frame | null,
  depth: number,
  name: string | undefined,
  locals: Locals,
  belongings: unknown,
];

function restore(task: Task, [value, frame, depth, name, locals, belongings]: Saved): void {
  Object.assign(task, { value, frame, depth });
  if (name !== undefined || locals !== undefined) Object.assign(task.more, { name, locals });
  if (belongings) task.context?.process?.arrive(task, belongings);
}

export const sendParcel = defineMessage((parcel) => openParcel(parcel), reroute);

const MAX_STRESS_ENTRIES = 5000;

/** For the stress setting: the task's heap goes through shared memory and back. */
export function moveInPlace(task: Task): void {
  const list: unknown[] = [];
  const belongings = task.flags & BODY ? task.context?.process?.belongings(MAX_STRESS_ENTRIES) : null;
  const saved = [task.value, task.frame, task.depth, undefined, undefined, belongings];
  if (belongings === undefined || !isLoose(task) || !flattenWithin(saved, list, MAX_STRESS_ENTRIES)) return;
  if (belongings) task.context?.process?.depart();
  restore(task, consume(packList(list)) as Saved);
  counters[COUNTERS.migrations]++;
}

export function cancelAbroad({ more: { ticket } }: Task, reason: unknown): void {
  words[ticket + REASON] = packOrExcuse(reason, 'cancel a task with this reason');
  interruptAbroad(ticket, CANCEL);
}

export const killAbroad = ({ more: { ticket } }: Task): void => interruptAbroad(ticket, KILL);

function interruptAbroad(ticket: number, order: number): void {
  if (order > words[ticket + IS_CANCELLED]) store(ticket + IS_CANCELLED, order);
  askToCancel(load(ticket + PLACE), ticket);
}

/** The ticket may by now be another task's, so only its own word decides. */
function cancelVisitor(ticket: number): void {
  const task = visitorWith(ticket);
  const order = task ? load(ticket + IS_CANCELLED) : 0;
  if (order === CANCEL) cancelTask(task as Task, unpack(words[ticket + REASON]));
  else if (order === KILL && (task as Task).flags & BODY) task?.context?.process?.kill();
  else if (order === KILL) killTask(task as Task);
}

const askToCancel = defineMessage(cancelVisitor);

export const isTicketCancelled = (ticket: number): boolean => words[ticket + IS_CANCELLED] !== 0;

export function sendOutcomeHome(task: Task, outcome: unknown): void {
  const { ticket } = task.more;
  task.flags |= DONE;
  endVisit(ticket);
  returnHome(ticket, outcome, task.flags & KILLED);
}

function returnHome(ticket: number, outcome: unknown, killed: number): void {
  const [failed, packed] = packOutcome(outcome);
  returnTicket(threadOf(words[ticket + HOME]), ticket, failed | killed, packed);
}

function freeTicket(ticket: number): void {
  discard(words[ticket + REASON]);
  free(ticket);
}

function dropOutcome(ticket: number, _failed: number, packed: Packed): void {
  freeTicket(ticket);
  discard(packed);
}

const returnTicket = defineMessage((ticket, failed, packed) => {
  const handle = words[ticket + HOME] === SELF ? handles.take(words[ticket + SEAT]) : undefined;
  if (handle === undefined || handle.flags & DONE) return dropOutcome(ticket, failed, packed);
  freeTicket(ticket);
  const value = consume(packed);
  handle.flags |= failed & KILLED;
  settle(handle, failed & 1 ? new Failure(value) : value);
}, dropOutcome);

/**
 * Fails the handle of an isolated process that cannot be reached, and has it killed once it can. With no reason, it was
 * cancelled. The caller keeps the ticket from being returned meanwhile, so this letter comes first.
 */
export function settleEarly(ticket: number, reason: ExitReason | undefined): void {
  interruptAbroad(ticket, KILL);
  askToSettle(threadOf(words[ticket + HOME]), words[ticket + HOME], words[ticket + SEAT], pack(reason));
}

const askToSettle = defineMessage(
  (home, seat, packed) => {
    const reason = consume(packed) as ExitReason | undefined;
    const handle = home === SELF ? handles.at(seat) : undefined;
    if (handle === undefined || handle.flags & DONE) return;
    settle(handle, new Failure(reason === undefined ? cancellation(handle.more.cancelReason) : new Exited(reason)));
  },
  (_home, _seat, packed) => discard(packed),
);
