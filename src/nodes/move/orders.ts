// What every thread must know of moves to other nodes: the letters, frames and tag. The rest loads with the first move.
//
// The main thread gives a process *orders*, as signals, which find it on any thread. Each is answered with a *report*.
import { createRequire } from 'node:module';
import { consume, discard, type Packed, pack } from '../../heap/pack.ts';
import { type Shape, Tag } from '../../heap/shapes.ts';
import { THREAD } from '../../platform/settings.ts';
import { touchOnWorker } from '../../process/first-touch.ts';
import type { Pid } from '../../process/pid.ts';
import { moveHooks } from '../../process/process.ts';
import { arrivalHooks } from '../../process/spawn.ts';
import { startChore } from '../../scheduler/fibers.ts';
import { Heap } from '../../scheduler/heaps.ts';
import { defineRemote } from '../../scheduler/remote.ts';
import { defineRepeat } from '../../scheduler/repeat.ts';
import { defineSequel } from '../../scheduler/sequels.ts';
import { Failure } from '../../scheduler/task.ts';
import { defineMessage } from '../../threads/inbox.ts';
import { addErrand } from '../errands.ts';
import type * as Moving from './index.ts';

const moving = (): typeof Moving => createRequire(import.meta.url)('./moving.js');

/** Then no other task of the thread is running, and it is in no interrupt. */
const betweenTasks = (action: () => void): void => startChore(new Heap(), action);

export type Order = 'survey' | 'freeze';

/** For tasks and what waits for them. `carried.ts` fills in its shape. */
export const CARRIED = new Tag({ skipsProperties: true } satisfies Partial<Shape>);

const thenInput = defineSequel((input: unknown) => {
  if (input instanceof Failure) throw input.error;
  return input;
});

/** A function touches its thread only as it begins, so one that is under way must do that again on the next. */
export const touchAgain = defineRepeat((input: unknown) => thenInput(touchOnWorker(), input, undefined));

moveHooks.onOrder = (pid, order) =>
  betweenTasks(() => {
    if (pid.reach() === null) pid.post(order);
    else postReport(0, order.id, pack(moving().obey(pid, order.detail as Order)));
  });

arrivalHooks.thaw = (pid, body, launch) => moving().thaw(pid, body, launch as Moving.Landing);

/** By the id of each order, who waits for its report. */
const awaited = new Map<number, (report: unknown) => void>();
let lastId = 0;

const postReport = defineMessage((id, report: Packed) =>
  addErrand(() => {
    const take = awaited.get(id);
    awaited.delete(id);
    if (take === undefined) discard(report);
    else take(consume(report));
  }),
);

/** On the main thread. A process that ends gives no report. Returns the function that stops waiting for it. */
export function giveOrder(pid: Pid, order: Order, take: (report: never) => void): () => void {
  // It comes back in one word of a letter.
  lastId = (lastId % 2 ** 30) + 1;
  const id = lastId;
  awaited.set(id, take as (report: unknown) => void);
  pid.signal('move', THREAD, id, order);
  return () => void awaited.delete(id);
}

export const askToRecall = defineMessage((ticket, home) => betweenTasks(() => moving().recall(ticket, home)));

/** Gives the processes that live on the thread. */
export const askForResidents = defineRemote(() => moving().residents());
