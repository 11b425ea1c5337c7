// Go's `select`: looks at every case under all their locks, and if none is ready waits on all of them.
//
// Whoever wakes a waiting select first *claims* it. The arms that lose stay in their queues, where wakers drop them,
// until the task runs again and takes them out.
import { inspect } from 'node:util';
import { SUSPEND } from '../code/frames.ts';
import { pack } from '../heap/pack.ts';
import { allocate, free } from '../platform/allocator.ts';
import { compareAndSwap } from '../platform/atomics.ts';
import { randomBelow } from '../platform/random.ts';
import { words } from '../platform/region.ts';
import { YIELDING } from '../scheduler/await.ts';
import { throwIfCancelled, throwIfCancelPending } from '../scheduler/cancel.ts';
import { waiting } from '../scheduler/fibers.ts';
import { state } from '../scheduler/state.ts';
import { Failure, PARKED, type Task } from '../scheduler/task.ts';
import { NOBODY, type Wait, type Waiter, type WaitQueue } from '../scheduler/wait-queue.ts';
import { Channel, CLOSED, closedToSender, REFUSED, Source } from './channel.ts';
import type * as api from './types.ts';

export class Offer {
  readonly channel: Channel;
  readonly offered: unknown;

  constructor(channel: Channel, offered: unknown) {
    this.channel = channel;
    this.offered = offered;
  }
}

type Case = Source | Offer | undefined;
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

const sourceOf = (each: Source | Offer): Source => (each instanceof Offer ? each.channel : each);

/** With `mayWait` false, gives `undefined` if no case is ready. */
export function selectAmong(names: string[], cases: Case[], mayWait = true): unknown {
  if (mayWait) throwIfCancelled();
  state.operations++;
  let hasOffers = false;
  let hasShared = false;
  for (let i = 0; i < cases.length; i++) {
    const each = cases[i];
    if (each instanceof Source) hasShared ||= each.address !== 0;
    else if (each instanceof Offer) hasOffers = true;
    else if (each !== undefined) refuseCase(names[i], each);
  }
  const messages = hasOffers ? wrapOffers(cases) : undefined;
  const locked = hasOffers || hasShared ? enterAll(cases) : undefined;

  let index = -1;
  let outcome: unknown = NOBODY;
  while (outcome === NOBODY) {
    index = pickReady(cases);
    if (index < 0) break;
    const each = cases[index] as Source | Offer;
    outcome = each instanceof Offer ? each.channel.put(messages?.[index]) : each.take();
  }
  if (index < 0 && mayWait) park(names, cases, messages);
  if (locked) for (const source of locked) source.leave();
  if (index < 0 && mayWait) return SUSPEND;

  if (messages) dropOffers(cases, messages, outcome === undefined ? index : -1);
  if (index < 0) return undefined;
  const winner = cases[index];
  return chosen(names[index], winner instanceof Source && outcome !== CLOSED ? winner.open(outcome) : outcome);
}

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
    if (each === undefined || !(each instanceof Offer ? each.channel.canPut() : each.canTake())) continue;
    if (++ready === 1 || randomBelow(ready) === 0) picked = i;
  }
  return picked;
}

/** Copies first, so that a value that cannot be copied leaves nothing packed. */
function wrapOffers(cases: Case[]): unknown[] {
  const messages = cases.map((each) => (each instanceof Offer ? each.channel.isolate(each.offered) : undefined));
  const isPacked: boolean[] = [];
  for (let i = 0; i < cases.length; i++) {
    const each = cases[i];
    if (!(each instanceof Offer) || each.channel.address === 0 || isPacked[i]) continue;
    messages[i] = pack(messages[i]);
    isPacked[i] = true;
    // That may have inflated the channel of an earlier offer.
    i = -1;
  }
  return messages;
}

function dropOffers(cases: Case[], messages: unknown[], sent: number): void {
  for (const [index, each] of cases.entries())
    if (each instanceof Offer && index !== sent) each.channel.drop(messages[index]);
}

/** In the order of their addresses, so that two selects cannot deadlock. */
function enterAll(cases: Case[]): Source[] {
  const shared: Source[] = [];
  for (const each of cases) if (each !== undefined && sourceOf(each).address !== 0) shared.push(sourceOf(each));
  if (shared.length === 0) return shared;
  const distinct = shared.sort((a, b) => a.address - b.address).filter((source, index) => source !== shared[index - 1]);
  for (const source of distinct) source.enter();
  return distinct;
}

function park(names: string[], cases: Case[], messages: unknown[] | undefined): void {
  const task = state.current as Task;
  const [first] = cases;
  if (cases.length === 1 && first instanceof Channel) {
    // As in Go, this is a plain receive: the task is its own waiter.
    first.receivers.park(undefined);
    if (first.loneCase?.name !== names[0]) first.loneCase = new LoneCase(names[0], first.receivers);
    task.wait = first.loneCase;
    return;
  }
  const selection = new Selection(task);
  task.wait = selection;
  task.flags |= PARKED;
  for (let i = 0; i < cases.length; i++) {
    const each = cases[i];
    if (each === undefined) continue;
    const arm = new Arm(
      selection,
      names[i],
      sourceOf(each),
      each instanceof Offer ? each.channel.senders : each.receivers,
    );
    selection.arms.push(arm);
    arm.queue.add(arm, messages?.[i]);
    arm.source.countWaiter(1);
  }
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

class Selection implements Wait {
  readonly reason = 'a select';
  readonly conclude = conclude;
  readonly arms: Arm[] = [];
  readonly task: Task;
  winner: Arm | undefined = undefined;
  #isClaimed = false;
  /** Takes the place of `#isClaimed` once an arm is in shared memory. */
  #claimWord = 0;

  constructor(task: Task) {
    this.task = task;
  }

  claim(): boolean {
    if (this.#claimWord !== 0) return compareAndSwap(this.#claimWord, 0, 1);
    const wasFree = !this.#isClaimed;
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
    this.#disarm();
    return chosenAfterWait(task, (this.winner as Arm).name, value);
  }

  #disarm(): void {
    for (const arm of this.arms) {
      if (arm !== this.winner) arm.queue.withdraw(arm);
      arm.source.countWaiter(-1);
    }
    // Others read the word only under the lock of a queue that holds an arm.
    if (this.#claimWord !== 0) free(this.#claimWord);
  }
}

/** A waiting select's entry in one queue. */
class Arm implements Waiter {
  next: Waiter | null = null;
  previous: Waiter | null = null;
  value: unknown = undefined;
  readonly name: string;
  readonly source: Source;
  readonly queue: WaitQueue;
  readonly #selection: Selection;

  constructor(selection: Selection, name: string, source: Source, queue: WaitQueue) {
    this.#selection = selection;
    this.name = name;
    this.source = source;
    this.queue = queue;
  }

  get waitingTask(): Task {
    return this.#selection.task;
  }

  claim(): boolean {
    return this.#selection.claim();
  }

  sharedClaim(): number {
    return this.#selection.sharedClaim();
  }

  wake(value: unknown): void {
    this.#selection.winner = this;
    this.#selection.task.wake(value);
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
