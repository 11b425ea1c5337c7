// SIGQUIT prints a dump. The main thread hears of it only when its event loop turns, so the monitor listens too.
import { isMainThread } from 'node:worker_threads';
import { store } from '../platform/atomics.ts';
import { setTimeout } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { mayStartWorkers } from '../platform/permissions.ts';
import { followHandlers } from '../platform/signals.ts';
import { longHoldListeners } from '../scheduler/processor.ts';
import { WANTS_QUIT, wakeMonitor } from '../threads/layout.ts';
import { SHORT_PROGRAM, startMonitor } from '../threads/watch.ts';
import { serveQuit } from './quit-dump.ts';

/** In milliseconds. A task that holds the event loop also keeps the timer that would start the monitor from ringing. */
const LONG_HOLD = 200;

let heard = 0;
/** A handler that is set with `once` cleans up and sends the signal again, and expects to die of it. */
let isGivenUp = false;

const onQuit = (): void => void serveQuit(++heard, (text) => writeWhole(2, text));

/** While the program has a handler of its own, Heddle has none. */
function adjustHandler(): void {
  const listeners = process.listeners('SIGQUIT');
  isGivenUp ||= process.rawListeners('SIGQUIT').some((listener) => 'listener' in listener);
  const isWanted = !isGivenUp && listeners.every((listener) => listener === onQuit);
  if (isWanted === listeners.includes(onQuit)) return;
  if (isWanted) process.on('SIGQUIT', onQuit);
  else process.off('SIGQUIT', onQuit);
  store(WANTS_QUIT, isWanted ? 1 : 0);
  wakeMonitor();
}

/** Call it once the program has a task or a process. */
export function dumpOnQuit(): void {
  if (!isMainThread || process.platform === 'win32') return;
  followHandlers(['SIGQUIT'], adjustHandler);
  if (!mayStartWorkers()) return;
  if (process.env.HEDDLE_MONITOR === '1') return startMonitor();
  setTimeout(startMonitor, SHORT_PROGRAM).unref();
  longHoldListeners.push((_task, ms) => ms > LONG_HOLD && startMonitor());
}
