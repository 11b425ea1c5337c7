// Moves tasks between threads, in *parcels*: one packed list of several tasks.
//
// A task's handle stays on the thread that made it, its *home*. If anybody holds the handle, the task travels with a
// *ticket*: a shared block by which the home finds it to cancel it, and which goes back with the outcome.
import type { Code, Environment } from '../code/code.ts';
import type { Frame } from '../code/frames.ts';
import { flatten } from '../heap/flatten.ts';
import { Obstacle } from '../heap/obstacle.ts';
import { consume, discard, type Packed, packList, packMessage, unpack, unpackList } from '../heap/pack.ts';
import { Rebuilder } from '../heap/rebuild.ts';
import { Bytes } from '../heap/shapes.ts';
import { isStillFree } from '../heap/sharing.ts';
import { allocateZeroed, free } from '../platform/allocator.ts';
import { load, store } from '../platform/atomics.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { defineMessage } from '../threads/inbox.ts';
import { Seats } from '../threads/seats.ts';
import { COUNTERS, counters } from '../threads/table.ts';
import { YIELDING } from './await.ts';
import { welcomeFollower } from './balance.ts';
import { cancelTask } from './cancel.ts';
import { Context } from './context.ts';
import { defaultGroup, type Group } from './fair-group.ts';
import { killTask } from './kill.ts';
import { packOutcome, settle } from './outcome.ts';
import { openQueues, queuesFor } from './run-queues.ts';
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
const TICKET_WORDS = 5;
// What IS_CANCELLED may hold, beside 0.
const CANCEL = 1;
const KILL = 2;

/** The handles whose tasks are away. */
const handles = new Seats<Task>();
/** By ticket, the tasks that are here. */
const visitors = new Map<number, Task>();

export const hasHandlesAway = (): boolean => handles.size > 0;

export const migrationHooks: {
  onFirstDeparture?: (code: Code | null) => void;
  /** Set by the processes. It makes the task the body of a new one, from what `Parcel.addLaunch` was given. */
  onLaunch?: (body: Task, launch: unknown[]) => void;
} = {};

const TRAVELLING_FLAGS = STARTED | FREE | DETACHED | SHIELDED | BODY | UNWATCHED | BOUND | SPARED | FOLLOWING | PLACED;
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
  readonly #tasks: Task[] = [];
  /** Where each task's ticket goes in the list. */
  readonly #ticketPlaces: number[] = [];

  get size(): number {
    return this.#tasks.length;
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
    pushContext(list, task.context);
    if (keys) for (const key of keys) list.push((task.value as Record<string, unknown>)[key]);
    else if (
      !flattenWithin([task.value, task.frame, task.depth, extras?.name, extras?.locals, belongings], list, maxEntries)
    ) {
      list.length = start;
      return false;
    }
    this.#tasks.push(task);
    this.#ticketPlaces.push(start);
    return true;
  }

  /** For a process that will begin on another thread. Without a flattened `launch` it needs only `env`, which is free. */
  addLaunch(body: Task, env: Environment, launch: unknown[] | undefined): void {
    const list = this.#list;
    this.#ticketPlaces.push(list.length);
    this.#tasks.push(body);
    list.push(0, body.code, body.flags & TRAVELLING_FLAGS, launch ? LAUNCH : LAUNCH_BY_KEYS);
    pushContext(list, body.context);
    if (launch) for (const entry of launch) list.push(entry);
    else for (const key of plainKeysOf(body.code) as string[]) list.push(env?.[key]);
  }

  /** From here on the tasks are no longer this thread's. */
  seal(): Packed {
    for (let i = 0; i < this.#tasks.length; i++) this.#list[this.#ticketPlaces[i]] = depart(this.#tasks[i]);
    return packList(this.#list);
  }
}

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

/** Returns the task's ticket, or 0 if it needs none. */
function depart(task: Task): number {
  if ((task.flags & VISITING) === 0) migrationHooks.onFirstDeparture?.(task.code);
  if (task.flags & STARTED) counters[COUNTERS.migrations]++;
  if (task.flags & BODY) task.context?.process?.depart();
  task.flags |= AWAY;
  task.frame = task.wait = task.heap = null;
  task.value = undefined;
  if (task.flags & DETACHED) return 0;
  const { more } = task;
  if (more.ticket !== 0) visitors.delete(more.ticket);
  else {
    more.ticket = allocateZeroed(TICKET_WORDS);
    words[more.ticket + HOME] = words[more.ticket + PLACE] = THREAD;
    words[more.ticket + SEAT] = handles.add(task);
  }
  return more.ticket;
}

export function openParcel(parcel: Packed): void {
  const reader = new Rebuilder(unpackList(parcel));
  while (!reader.isDone) {
    const ticket = reader.next() as number;
    const code = reader.next() as Code | null;
    const task = new Task(code, undefined, (reader.next() as number) | VISITING);
    const form = reader.next();
    task.setContext(readContext(reader));
    if (ticket !== 0) task.more.ticket = ticket;
    if (form === LAUNCH) migrationHooks.onLaunch?.(task, reader.next() as unknown[]);
    else if (form === LAUNCH_BY_KEYS) migrationHooks.onLaunch?.(task, [readByKeys(code, reader)]);
    else if (form === BY_KEYS) task.value = readByKeys(code, reader);
    else restore(task, reader.next() as Saved);
    if (task.flags & FOLLOWING) welcomeFollower(task);
    openQueues(task).arrived.push(task);
    if (ticket === 0) continue;
    visitors.set(ticket, task);
    store(ticket + PLACE, THREAD);
    cancelVisitor(ticket);
  }
  discard(parcel);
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

export const sendParcel = defineMessage(openParcel);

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
  words[ticket + REASON] = packMessage(reason, 'cancel a task with this reason');
  interruptAbroad(ticket, CANCEL);
}

export const killAbroad = ({ more: { ticket } }: Task): void => interruptAbroad(ticket, KILL);

function interruptAbroad(ticket: number, order: number): void {
  if (order > words[ticket + IS_CANCELLED]) store(ticket + IS_CANCELLED, order);
  askToCancel(load(ticket + PLACE), ticket);
}

/** The ticket may by now be another task's, so only its own word decides. */
function cancelVisitor(ticket: number): void {
  const task = visitors.get(ticket);
  const order = task ? load(ticket + IS_CANCELLED) : 0;
  if (order === CANCEL) cancelTask(task as Task, unpack(words[ticket + REASON]));
  else if (order === KILL) killTask(task as Task);
}

const askToCancel = defineMessage(cancelVisitor);

export function sendOutcomeHome(task: Task, outcome: unknown): void {
  const { ticket } = task.more;
  task.flags |= DONE;
  visitors.delete(ticket);
  const [failed, packed] = packOutcome(outcome);
  returnTicket(words[ticket + HOME], ticket, failed | (task.flags & KILLED), packed);
}

const returnTicket = defineMessage((ticket, failed, packed) => {
  const handle = handles.take(words[ticket + SEAT]);
  discard(words[ticket + REASON]);
  free(ticket);
  const value = consume(packed);
  handle.flags |= failed & KILLED;
  settle(handle, failed & 1 ? new Failure(value) : value);
});
