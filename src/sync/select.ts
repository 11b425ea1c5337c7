// Go's `select`: looks at every case under all their locks, and if none is ready waits on all of them.
//
// Whoever wakes a waiting select first *claims* it. The arms that lose stay in their queues, where wakers drop them,
// until the task runs again and takes them out.
import { inspect } from 'node:util';
import { type Frame, SUSPEND } from '../code/frames.ts';
import { discard, type Packed, packIfRoom } from '../heap/pack.ts';
import { allocate, free, lackOfRoom } from '../platform/allocator.ts';
import { compareAndSwap } from '../platform/atomics.ts';
import { randomBelow } from '../platform/random.ts';
import { words } from '../platform/region.ts';
import { YIELDING } from '../scheduler/await.ts';
import { throwIfCancelled, throwIfCancelPending } from '../scheduler/cancel.ts';
import { waiting } from '../scheduler/fibers.ts';
import { defineRepeat } from '../scheduler/repeat.ts';
import { state } from '../scheduler/state.ts';
import { Failure, PARKED, type Task } from '../scheduler/task.ts';
import { mayWaitShared, NOBODY, type Wait, type Waiter, WaitQueue } from '../scheduler/wait-queue.ts';
import { Channel, CLOSED, closedToSender, REFUSED, Source } from './channel.ts';
import type * as api from './types.ts';

/** What a receiving channel and an offer have in common. Call the methods between `enter` and `leave` of the source. */
export interface Choice {
  readonly role: typeof RECEIVES | typeof SENDS;
  readonly source: Source;
  readonly queue: WaitQueue;
  /** True may be wrong: the waiter that it counts on may be another's by now. */
  isReady(): boolean;
  /** Gives a message or a signal, or NOBODY if it was not ready after all. */
  commit(message: unknown): unknown;
}

// No object of the user's has either, and comparing one is much quicker than `instanceof`.
export const RECEIVES = Symbol('receives');
const SENDS = Symbol('sends');

export class Offer implements Choice {
  readonly source: Channel;
  readonly offered: unknown;

  constructor(source: Channel, offered: unknown) {
    this.source = source;
    this.offered = offered;
  }

  get role(): typeof SENDS {
    return SENDS;
  }

  get queue(): WaitQueue {
    return this.source.senders;
  }

  isReady(): boolean {
    return this.source.canPut();
  }

  commit(message: unknown): unknown {
    return this.source.put(message);
  }
}

type Case = Choice | undefined;
export type Chosen = { case: string; closed: boolean; value: unknown };

/** `value` is what the case gave: a value, or a channel's signal. */
function chosen(name: string, value: unknown): Chosen {
  if (value === REFUSED) throw closedToSender();
  return value === CLOSED ? { case: name, closed: true, value: undefined } : { case: name, closed: false, value };
}

/** For a task that has waited. A cancellation that came before the close wins. */
function chosenAfterWait(task: Task, name: string, value: unknown): Chosen {
  if (value === CLOSED || value === REFUSED) throwIfCancelPending(task);
  return chosen(name, value);
}

/** With `mayWait` false, gives `undefined` if no case is ready. */
export function selectAmong(names: string[], cases: Case[], mayWait = true): unknown {
  if (mayWait === true) throwIfCancelled();
  state.operations++;
  let hasOffers = false;
  let addresses = 0;
  for (let i = 0; i < cases.length; i++) {
    const each = cases[i];
    if (each === undefined) continue;
    if (each === null || each.role !== RECEIVES) {
      if (each?.role !== SENDS) refuseCase(names[i], each);
      hasOffers = true;
    } else addresses |= each.source.address;
  }
  const messages = hasOffers ? wrapOffers(cases) : undefined;
  const locked = hasOffers || addresses !== 0 ? enterAll(cases) : undefined;

  let index = -1;
  let outcome: unknown = NOBODY;
  while (outcome === NOBODY) {
    index = pickReady(cases);
    if (index < 0) break;
    outcome = (cases[index] as Choice).commit(messages?.[index]);
  }
  const mustWait = index < 0 && mayWait === true;
  const parks = mustWait && (locked === undefined || locked.length === 0 || mayWaitShared());
  if (parks) park(names, cases, messages);
  if (locked !== undefined) leaveAll(locked);
  if (parks) return SUSPEND;

  if (messages !== undefined) dropOffers(cases, messages, outcome === undefined ? index : -1);
  if (mustWait) throw lackOfRoom();
  if (index < 0) return undefined;
  const winner = cases[index] as Choice;
  return chosen(names[index], winner.role === RECEIVES && outcome !== CLOSED ? winner.source.open(outcome) : outcome);
}

const selectAgain = defineRepeat((names: string[], cases: Case[]) => selectAmong(names, cases));

function refuseCase(name: string, value: unknown): never {
  const hint = value instanceof Promise ? ': pass the channel itself, or after(ms)' : '';
  throw new TypeError(
    `The case "${name}" must be a channel, an offer or undefined, not ${inspect(value, { depth: 0 })}${hint}`,
  );
}

/** One of the ready cases, each as likely as another, or -1. */
function pickReady(cases: Case[]): number {
  let picked = -1;
  let ready = 0;
  for (let i = 0; i < cases.length; i++) {
    const each = cases[i];
    if (each === undefined || !each.isReady()) continue;
    if (++ready === 1 || randomBelow(ready) === 0) picked = i;
  }
  return picked;
}

/** Copies first, so that a value that cannot be copied leaves nothing packed. */
function wrapOffers(cases: Case[]): unknown[] {
  const messages = cases.map((each) => (each instanceof Offer ? each.source.isolate(each.offered) : undefined));
  const isPacked: boolean[] = [];
  try {
    for (let i = 0; i < cases.length; i++) {
      const each = cases[i];
      if (!(each instanceof Offer) || each.source.address === 0 || isPacked[i]) continue;
      messages[i] = packIfRoom(messages[i]);
      isPacked[i] = true;
      // That may have inflated the channel of an earlier offer.
      i = -1;
    }
  } catch (error) {
    for (const [index, message] of messages.entries()) if (isPacked[index]) discard(message as Packed);
    throw error;
  }
  return messages;
}

function dropOffers(cases: Case[], messages: unknown[], sent: number): void {
  for (const [index, each] of cases.entries())
    if (each instanceof Offer && index !== sent) each.source.drop(messages[index]);
}

/** In the order of their addresses, so that two selects cannot deadlock. */
function enterAll(cases: Case[]): Source[] {
  const shared: Source[] = [];
  for (const each of cases) if (each !== undefined && each.source.address !== 0) shared.push(each.source);
  if (shared.length === 0) return shared;
  const distinct = shared.sort((a, b) => a.address - b.address).filter((source, index) => source !== shared[index - 1]);
  for (const source of distinct) source.enter();
  return distinct;
}

function leaveAll(sources: Source[]): void {
  for (const source of sources) source.leave();
}

function park(names: string[], cases: Case[], messages: unknown[] | undefined): void {
  const task = state.current as Task;
  const first = cases[0];
  if (cases.length === 1 && first instanceof Channel) {
    // As in Go, this is a plain receive: the task is its own waiter.
    first.receivers.park(undefined);
    if (first.loneCase?.name !== names[0]) first.loneCase = new LoneCase(names[0], first.receivers);
    if (task.flags & PARKED) task.wait = first.loneCase;
    return;
  }
  const selection = spareSelections.pop() ?? new Selection();
  selection.task = task;
  task.wait = selection;
  task.flags |= PARKED;
  for (let i = 0; i < cases.length; i++) {
    const each = cases[i];
    if (each !== undefined) selection.arm(names[i], each, messages?.[i]);
  }
  // A census finds a task through the queue that it is in.
  if (selection.isEmpty) new WaitQueue('a select with no cases', null).park(undefined);
}

/** Works out the input of a task that has been woken, so that nothing ties it to this thread. */
function conclude(this: Wait, task: Task): void {
  try {
    task.value = this.finish(task, task.value);
  } catch (error) {
    task.value = new Failure(error);
  }
  task.wait = YIELDING;
}

class LoneCase implements Wait {
  readonly reason = 'a select';
  readonly conclude = conclude;
  readonly name: string;
  readonly #queue: WaitQueue;

  constructor(name: string, queue: WaitQueue) {
    this.name = name;
    this.#queue = queue;
  }

  withdraw(task: Task): boolean {
    return this.#queue.withdraw(task);
  }

  finish(task: Task, value: unknown): unknown {
    return chosenAfterWait(task, this.name, value);
  }
}

/** Used again, because putting a young object in an old queue costs V8 more than all the rest of the wait. */
const spareSelections: Selection[] = [];
const MAX_SPARE_SELECTIONS = 64;

class Selection implements Wait {
  readonly reason = 'a select';
  readonly conclude = conclude;
  task: Task | null = null;
  winner: Arm | null = null;
  readonly #arms: Arm[] = [];
  #armed = 0;
  #isClaimed = false;
  /** Takes the place of `#isClaimed` once an arm is in shared memory. */
  #claimWord = 0;

  get isEmpty(): boolean {
    return this.#armed === 0;
  }

  arm(name: string, choice: Choice, message: unknown): void {
    if (this.#armed === this.#arms.length) this.#arms.push(new Arm(this));
    const arm = this.#arms[this.#armed++];
    arm.name = name;
    arm.choice = choice;
    choice.queue.add(arm, message);
    choice.source.countWaiter(1);
  }

  startsWith(arm: Arm): boolean {
    return this.#arms[0] === arm;
  }

  claim(): boolean {
    if (this.#claimWord !== 0) return compareAndSwap(this.#claimWord, 0, 1);
    const wasFree = this.#isClaimed === false;
    this.#isClaimed = true;
    return wasFree;
  }

  sharedClaim(): number {
    if (this.#claimWord === 0) {
      this.#claimWord = allocate(1);
      words[this.#claimWord] = this.#isClaimed ? 1 : 0;
    }
    return this.#claimWord;
  }

  withdraw(): boolean {
    const isClaimed = this.claim();
    if (isClaimed) this.#disarm();
    return isClaimed;
  }

  finish(task: Task, value: unknown): unknown {
    const { name } = this.winner as Arm;
    this.#disarm();
    return chosenAfterWait(task, name, value);
  }

  repeat(task: Task): Frame {
    const arms = this.#arms.slice(0, this.#armed);
    const cases = arms.map(({ choice }) => choice as Choice);
    return selectAgain(
      task,
      arms.map(({ name }) => name),
      cases,
    );
  }

  abandon(): void {
    this.#disarm();
  }

  #disarm(): void {
    for (let i = 0; i < this.#armed; i++) {
      const arm = this.#arms[i];
      const { source, queue } = arm.choice as Choice;
      if (arm !== this.winner) {
        source.enter();
        queue.remove(arm);
        source.leave();
      }
      source.countWaiter(-1);
      arm.choice = null;
      arm.value = undefined;
    }
    // Others read the word only under the lock of a queue that holds an arm.
    if (this.#claimWord !== 0) free(this.#claimWord);
    this.#armed = this.#claimWord = 0;
    this.#isClaimed = false;
    this.task = this.winner = null;
    if (spareSelections.length < MAX_SPARE_SELECTIONS) spareSelections.push(this);
  }
}

/** A waiting select's entry in one queue. */
class Arm implements Waiter {
  next: Waiter | null = null;
  previous: Waiter | null = null;
  value: unknown = undefined;
  name = '';
  choice: Choice | null = null;
  readonly #selection: Selection;

  constructor(selection: Selection) {
    this.#selection = selection;
  }

  get waitingTask(): Task {
    return this.#selection.task as Task;
  }

  get isExtra(): boolean {
    return !this.#selection.startsWith(this);
  }

  accept(value: unknown): boolean {
    this.value = undefined;
    const isClaimed = this.#selection.claim();
    if (isClaimed) this.wake(value);
    return isClaimed;
  }

  sharedClaim(): number {
    return this.#selection.sharedClaim();
  }

  wake(value: unknown): void {
    this.#selection.winner = this;
    this.waitingTask.wake(value);
  }
}

function selectFrom(cases: Record<string, Case>, mayWait: boolean): unknown {
  if (typeof cases !== 'object' || cases === null || cases instanceof Source || cases instanceof Offer) {
    throw new TypeError(`select takes an object that names its cases, not ${inspect(cases, { depth: 0 })}`);
  }
  return selectAmong(Object.keys(cases), Object.values(cases), mayWait);
}

/** Commits exactly one ready case, chosen uniformly. An `undefined` case is never ready. */
export const select = waiting('select', (_self, cases: Record<string, Case>) => selectFrom(cases, true)) as <
  C extends api.Cases,
>(
  cases: C,
) => Promise<api.Chosen<C>>;

/** Like `select`, but gives `undefined` if no case is ready. */
export const trySelect = <C extends api.Cases>(cases: C): api.Chosen<C> | undefined =>
  selectFrom(cases as Record<string, Case>, false) as api.Chosen<C> | undefined;

/** For a `for await` in plain code. A twin needs no iterator. */
export function iterate(source: Source): AsyncIterableIterator<unknown> {
  return {
    async next() {
      const { closed, value } = (await select({ next: source as never })) as Chosen;
      return { value, done: closed };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
