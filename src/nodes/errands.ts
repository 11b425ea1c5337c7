// The main thread's work for other nodes, in one queue, so that what was sent first leaves first.
// A letter may be read in an interrupt, where Node's I/O must not run. So its handler only adds an errand.
import { AsyncResource } from 'node:async_hooks';
import { state } from '../scheduler/state.ts';
import { defineMessage } from '../threads/inbox.ts';

const errands: (() => void)[] = [];
/** What an errand opens must not belong to the process or request that happened to cause it. */
const noContext = new AsyncResource('HeddleNodes');

export function addErrand(errand: () => void): void {
  if (errands.push(errand) > 1) return;
  state.promisesDue = true;
  queueMicrotask(runErrands);
}

export function runErrands(): void {
  noContext.runInAsyncScope(() => {
    for (const errand of errands) errand();
    errands.length = 0;
  });
}

/** Each runs after the letters that were posted before it. */
const behindLetters: (() => void)[] = [];
const postMarker = defineMessage(() => addErrand(behindLetters.shift() as () => void));

export function afterLetters(errand: () => void): void {
  behindLetters.push(errand);
  postMarker(0);
}
