// Puts a test's code in a chosen place: in a task, on another thread, or outside every task.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Cancelled, chan, currentThread, go, type Receiver, stats, type Task, yieldNow } from 'heddle';
import { settings } from '../../dist/runtime.js';

// The main thread and two workers, however many cores the machine has.
settings.threads = 3;

export function spin(ms: number): void {
  for (const end = performance.now() + ms; performance.now() < end; );
}

/** For a free task: runs until it is on none of these threads. A task moves only while others compete with it. */
export function leaveThreads(...threads: number[]): void {
  while (threads.includes(currentThread())) {
    go(() => anchored(() => spin(1)));
    spin(1);
  }
}

/** The calling task stays on its thread while `body` runs, because a WeakSet cannot be copied. */
export async function anchored<R>(body: () => R): Promise<Awaited<R>> {
  const anchor = new WeakSet();
  try {
    return await body();
  } finally {
    anchor.has(anchor);
  }
}

/** For a free task: runs all of `body` on one thread that is none of these. */
export async function awayFrom<R>(threads: number[], body: () => R): Promise<Awaited<R>> {
  for (;;) {
    leaveThreads(...threads);
    const outcome = await anchored(async () => !threads.includes(currentThread()) && { result: await body() });
    if (outcome) return outcome.result;
  }
}

export interface Actor<R> {
  /** What the body returns or throws. */
  result: Promise<R>;
  thread: number;
  /** Not for code outside tasks. */
  cancel(reason?: unknown): void;
}

/** Returns once the body has reached its first `await`, so a body that begins with a wait is in that queue by then. */
export type Start = <R>(body: () => R) => Promise<Actor<Awaited<R>>>;

function actorOf<R>(result: Promise<R>, thread: number): Actor<R> {
  result.catch(() => {});
  return { result, thread, cancel: (reason) => (result as Task<R>).cancel(reason) };
}

function starterOf(launch: (body: () => unknown) => Task<unknown>): Start {
  return async (body) => {
    const started = chan<number>(1);
    // A sibling runs only when the task is at an await.
    const announce = async () => {
      try {
      } finally {
        await yieldNow();
        started.trySend(currentThread());
      }
    };
    const task = launch(() => {
      announce();
      return body();
    });
    task.catch(() => {});
    return actorOf(task as never, await started.recv());
  };
}

const inMainHeap = starterOf((body) => {
  const written = { runs: 0 };
  return go(() => {
    written.runs++;
    assert.equal(currentThread(), 0);
    return body();
  });
});

const inOwnHeap = starterOf((body) => go(() => anchored(body), { parallel: true }));

let lastWorker = 0;

/** Never on the main thread, nor on the thread of the actor before. */
export const onWorker: Start = async (body) => {
  const avoided = lastWorker;
  const actor = await starterOf((announced) => go(() => awayFrom([0, avoided], announced), { parallel: true }))(body);
  assert.ok(actor.thread !== 0 && actor.thread !== avoided);
  lastWorker = actor.thread;
  return actor;
};

const outsideTasks: Start = async (body) => actorOf((async () => await body())(), 0);

const TIMEOUT = { timeout: 120_000 };

/** Defines the test once for each kind of task. */
export function testInTasks(title: string, body: (start: Start) => unknown): void {
  test(`${title} (tasks in the main heap)`, TIMEOUT, () => body(inMainHeap));
  test(`${title} (free tasks)`, TIMEOUT, () => body(inOwnHeap));
  test(`${title} (across threads)`, TIMEOUT, () => body(onWorker));
}

export function testEverywhere(title: string, body: (start: Start) => unknown): void {
  testInTasks(title, body);
  test(`${title} (outside tasks)`, TIMEOUT, () => body(outsideTasks));
}

export const results = <R>(actors: Actor<R>[]): Promise<R[]> => Promise.all(actors.map(({ result }) => result));

/** Waits for every task that has been started to end. */
export async function untilNoTasks(): Promise<void> {
  while (stats().tasks > 0) await new Promise((resolve) => setTimeout(resolve, 1));
}

/** Takes all that the channel holds now. */
export function drain<T>(channel: Receiver<T>): T[] {
  const values: T[] = [];
  for (let next = channel.tryRecv(); next; next = channel.tryRecv()) values.push(next.value);
  return values;
}

export const run = async <R>(start: Start, body: () => R): Promise<Awaited<R>> => await (await start(body)).result;

export async function cancelAndWait(actor: Actor<unknown>): Promise<void> {
  actor.cancel();
  await assert.rejects(actor.result, Cancelled);
}
