// This thread's part of the graph of who waits for whom. It has an edge only where nobody else could end the wait, short
// of a timeout or a cancellation. Threads name locks, tasks and questions by *keys*, so that their parts can be joined.
import { types } from 'node:util';
import { Code } from '../code/code.ts';
import { type Frame, NativeCode } from '../code/frames.ts';
import { SELF } from '../platform/incarnation.ts';
import { THREAD } from '../platform/settings.ts';
import { Pid } from '../process/pid.ts';
import type { Process } from '../process/process.ts';
import { Asking, Question } from '../process/questions.ts';
import { forEachTask } from '../scheduler/census.ts';
import { isAlone } from '../scheduler/heaps.ts';
import { hasUnsavedCleanUps } from '../scheduler/sequels.ts';
import { AWAY, BODY, DONE, Task } from '../scheduler/task.ts';
import { secondsWaited, stampOf, updateWaitClock } from '../scheduler/wait-clock.ts';
import { Holdable } from '../sync/holdable.ts';
import type { Primitive } from '../sync/primitive.ts';
import { defineSurvey } from '../threads/answers.ts';
import { isSpill } from './ghosts.ts';
import type { Group } from './page.ts';
import { Grouping } from './tasks.ts';

export interface Vertex {
  /** The same in two surveys only if the task has not run in between. */
  wait: string;
  /** It cannot go on until each of these has come. */
  needs: string[];
  /** None of these can come until it goes on. */
  gives: string[];
  name: string | undefined;
  group: Group;
}

export interface WaitGraph {
  vertices: Vertex[];
  /** All the thread's tasks, which it had to look at. */
  tasks: number;
}

export const WAITS = 'waits';
/** A wait of so many seconds by the clock has lasted at least one. */
export const LONG_WAIT = 2;
const MAX_KEYS = 100_000;

const ids = new WeakMap<object, string>();
let lastId = 0;

function idOf(object: object): string {
  if (!ids.has(object)) ids.set(object, `${SELF}.${++lastId}`);
  return ids.get(object) as string;
}

const keyOfHandle = (handle: Primitive): string => (handle.address === 0 ? idOf(handle) : `record ${handle.address}`);
const keyOfQuestion = ([thread, id]: number[]): string => `question ${thread} ${id}`;

/** A handle, a stand-in and the task itself have the first of these in common. */
function keysOfTask(task: Task): string[] {
  const { ticket, future } = task.extras ?? {};
  const keys = [...(ticket ? [`ticket ${ticket}`] : []), ...(future ? [`record ${future}`] : [])];
  return task.flags & AWAY ? keys : [idOf(task), ...keys];
}

function keysOfAwaited(awaited: object): string[] {
  if (awaited instanceof Task) return awaited.flags & DONE ? [] : keysOfTask(awaited).slice(0, 1);
  return [awaited instanceof Asking ? keyOfQuestion([THREAD, awaited.idAbroad()]) : keyOfHandle(awaited as Primitive)];
}

function framesOf(task: Task, isWanted: (frame: Frame) => unknown): Frame[] {
  const frames: Frame[] = [];
  for (let frame = task.frame; frame !== null; frame = frame.parent) if (isWanted(frame)) frames.push(frame);
  return frames;
}

const isRun = ({ code, a }: Frame): unknown => code instanceof NativeCode && code.abandon && a instanceof Holdable;
/** The locks in whose `run` it is. */
const locksOf = (task: Task): Holdable[] => framesOf(task, isRun).map(({ a }) => a as Holdable);

/** A task may let go of a lock inside `run`, as `Cond.wait` does. So it is sure to hold one only if no other may. */
function findHolders(claims: Map<Holdable, Vertex>): void {
  if (claims.size === 0 || hasUnsavedCleanUps()) return;
  const counts = new Map<Holdable, number>();
  forEachTask((task) => {
    for (const lock of locksOf(task)) if (claims.has(lock)) counts.set(lock, (counts.get(lock) ?? 0) + 1);
  });
  for (const [lock, { gives }] of claims)
    if (lock.holder === SELF && counts.get(lock) === 1) gives.push(keyOfHandle(lock));
}

const isOfLibrary = ({ code }: Frame): boolean => code instanceof Code && code.module.isOwn;

/** A server keeps the call that it is in to itself, and a pool keeps each in the job that it passes on. */
function questionsIn(value: unknown): Question[] {
  if (typeof value !== 'object' || value === null || types.isProxy(value)) return [];
  if (value instanceof Question) return [value];
  if (isSpill(value)) return Object.values(value).flatMap(questionsIn);
  return Object.hasOwn(value, 'invocation')
    ? questionsIn(Object.getOwnPropertyDescriptor(value, 'question')?.value)
    : [];
}

/** No other task or callback of the process could answer in its place. */
const isOnlyTask = (body: Task, { pid, ties }: Process): boolean =>
  isAlone(body) && !body.heap?.visible && !pid.members?.size && !ties.threads?.length && !ties.resources;

/** The questions that only this task can answer. */
function questionsOf(task: Task, process: Process | null | undefined): Question[] {
  if (process && isOnlyTask(task, process)) return process.mailbox.unanswered();
  const frames = framesOf(task, isOfLibrary);
  const isServer = frames.some(({ code }) => (code as Code).info.name === 'serve');
  const unread = isServer && process ? process.mailbox.unread() : [];
  return [...unread, ...frames.flatMap(({ a, b, c }) => [a, b, c].flatMap(questionsIn))].filter(
    ({ isAnswered }) => !isAnswered,
  );
}

function givenBy(task: Task): string[] {
  const owner = task.context?.process;
  const process = task.flags & BODY && owner instanceof Pid ? owner.process : undefined;
  return [
    ...keysOfTask(task),
    ...(process ? [keyOfHandle(process.pid)] : []),
    ...questionsOf(task, process).map(({ returnAddress }) => keyOfQuestion(returnAddress)),
  ];
}

defineSurvey(WAITS, (): WaitGraph => {
  updateWaitClock();
  const vertices: Vertex[] = [];
  const claims = new Map<Holdable, Vertex>();
  const grouping = new Grouping();
  let keys = 0;
  let tasks = 0;
  forEachTask((task, state) => {
    tasks++;
    if (state !== 'parked' || secondsWaited(task) < LONG_WAIT || keys > MAX_KEYS) return;
    const awaited = task.wait?.awaits?.();
    if (awaited === undefined) return;
    const vertex: Vertex = {
      wait: `${idOf(task)} ${stampOf(task)}`,
      needs: awaited.slice(0, MAX_KEYS / 10).flatMap(keysOfAwaited),
      gives: givenBy(task),
      name: task.extras?.name,
      group: grouping.add(task, state),
    };
    vertices.push(vertex);
    keys += vertex.needs.length + vertex.gives.length;
    for (const lock of locksOf(task)) claims.set(lock, vertex);
  });
  findHolders(claims);
  return { vertices, tasks };
});
