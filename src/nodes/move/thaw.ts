// Brings a frozen process to life, on the worker that has taken its body. Each task begins its wait again as it first runs.
import { Frame } from '../../code/frames.ts';
import { consume, type Packed } from '../../heap/pack.ts';
import { now } from '../../platform/clock.ts';
import type { Pid } from '../../process/pid.ts';
import { Process } from '../../process/process.ts';
import type { ReturnAddress } from '../../process/questions.ts';
import type { Ties } from '../../process/ties.ts';
import { YIELDING } from '../../scheduler/await.ts';
import { Context } from '../../scheduler/context.ts';
import { defaultGroup } from '../../scheduler/fair-group.ts';
import { addDependant } from '../../scheduler/fibers.ts';
import { Heap, hold, joinHeap } from '../../scheduler/heaps.ts';
import { settle } from '../../scheduler/outcome.ts';
import { openQueues, queuesFor } from '../../scheduler/run-queues.ts';
import { DONE, Failure, FIBER, HOLDING, OBSERVED, STARTED, type Task } from '../../scheduler/task.ts';
import { COUNTERS, counters } from '../../threads/table.ts';
import { Destination, type SavedTask, transit, type Whole } from './carried.ts';
import { checkWhole } from './check.ts';
import { touchAgain } from './orders.ts';

export type Landing = [
  /** 0 for a rehearsal, which only has the thread load what the process will need. */
  whole: Packed,
  /** Where on this node the answers to its questions go. */
  returnAddresses: ReturnAddress[],
  /** The monitors that this node's processes hold on it. */
  watchers: Ties['watchers'],
  /** The messages and signals that were sent to it meanwhile. */
  backlog: unknown[],
];

/** The caller queues the body. */
export function thaw(pid: Pid, body: Task, [packed, returnAddresses, watchers, backlog]: Landing): void {
  const destination = new Destination(body);
  body.value = undefined;
  transit.destination = destination;
  try {
    if (packed !== 0) restore(pid, destination, consume(packed) as Whole, returnAddresses);
  } catch (error) {
    // Such as a package that this machine lacks. The process crashes with it.
    Object.assign(body, { flags: body.flags | STARTED, frame: null, wait: null, value: new Failure(error) });
  }
  transit.destination = undefined;
  const process = pid.process ?? new Process(pid, body);
  process.ties.watchers = watchers;
  process.acceptAll(backlog);
  pid.drain();
}

function restore(pid: Pid, destination: Destination, whole: Whole, returnAddresses: ReturnAddress[]): void {
  checkWhole(whole, destination);
  const { body, tasks, nurseries } = destination;
  const [unfinished, belongings, deadline, questions] = whole;
  (belongings[1] as Ties).deadline = deadline && now() + deadline.timeLeft;
  for (const [index, question] of questions.entries()) question.returnAddress = returnAddresses[index];
  Process.restore(pid, body, belongings);
  const heaps: Heap[] = [];
  for (const [task, saved] of tasks) {
    if (saved.heap >= 0) heaps[saved.heap] ??= new Heap();
    task.setContext(new Context(pid, queuesFor(saved.priority, defaultGroup)));
    if (saved.flags & DONE) restoreOutcome(task, saved, heaps[saved.heap]);
    else restoreTask(task, saved, heaps[saved.heap]);
  }
  const members = unfinished.filter((task) => task !== body);
  for (const task of members) {
    if ((task.flags & FIBER) === 0) counters[COUNTERS.tasks]++;
    pid.adopt(task);
  }
  for (const [nursery, saved] of nurseries) nursery.restore(saved);
  const held = new Set([...nurseries.keys()].flatMap((nursery) => nursery.held));
  for (const task of members) if (!held.has(task)) openQueues(task).arrived.push(task);
}

/** The failure of a fiber is its promise's, and the last node has heard if nobody handled that. */
function restoreOutcome(task: Task, { flags, value }: SavedTask, heap: Heap | undefined): void {
  task.heap = heap ?? null;
  task.flags |= (flags & ~DONE) | (flags & FIBER ? OBSERVED : 0);
  settle(task, value);
}

function restoreTask(task: Task, saved: SavedTask, heap: Heap | undefined): void {
  const { flags, value, frame, name, locals, owner, cancelReason, shields } = saved;
  task.flags = (task.flags & ~STARTED) | (flags & ~HOLDING);
  Object.assign(task, { value, frame, wait: saved.isAtAwait ? YIELDING : null });
  Object.assign(task.more, { name, locals, owner, cancelReason, shields });
  if (saved.hasTouchedThread) Object.assign(task, { value: undefined, frame: touchAgain(task, value) });
  for (let each = task.frame; each instanceof Frame; each = each.parent) task.depth++;
  if (heap !== undefined) joinHeap(task, heap);
  if (flags & HOLDING) hold(task);
  if (owner !== undefined) addDependant(owner, task);
}
