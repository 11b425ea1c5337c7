// The main thread's work for other nodes, in one queue, so that what was sent first leaves first.
// A letter may be read in an interrupt, where Node's I/O must not run. So its handler only adds an errand.
import { AsyncResource } from 'node:async_hooks';
import { Deque } from '../scheduler/deque.ts';
import { state } from '../scheduler/state.ts';
import { defineMessage } from '../threads/inbox.ts';

type Errand = (a: number, b: number, c: number) => void;

/** Each errand, and then its three arguments. */
const errands = new Deque<Errand | number>();
let isDue = false;
/** What an errand opens must not belong to the process or request that happened to cause it. */
const noContext = new AsyncResource('HeddleNodes');

const resolved = Promise.resolve();

export function addErrand(errand: Errand, a = 0, b = 0, c = 0): void {
  errands.push(errand);
  errands.push(a);
  errands.push(b);
  errands.push(c);
  if (!isDue) runSoon();
}

function runSoon(): void {
  isDue = state.promisesDue = true;
  resolved.then(runErrands);
}

const next = <T>(): T => errands.shift() as T;

function runAll(): void {
  try {
    while (errands.length > 0) next<Errand>()(next(), next(), next());
  } finally {
    isDue = false;
    // One has thrown, and the program may outlast that.
    if (errands.length > 0) runSoon();
  }
}

export const runErrands = (): void => noContext.runInAsyncScope(runAll);

/** Each runs after the letters that were posted before it. */
const behindLetters: (() => void)[] = [];
const postMarker = defineMessage(() => addErrand(() => behindLetters.shift()?.()));

export function afterLetters(errand: () => void): void {
  behindLetters.push(errand);
  postMarker(0);
}
