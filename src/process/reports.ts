// The one report of a crash.
import { inspect } from 'node:util';
import { consume, packOrExcuse } from '../heap/pack.ts';
import { now } from '../platform/clock.ts';
import { interrupt, outsideInterrupt } from '../platform/interrupt.ts';
import { writeWhole } from '../platform/output.ts';
import { THREAD } from '../platform/settings.ts';
import { contenders } from '../scheduler/run-queues.ts';
import { simulation } from '../scheduler/state.ts';
import { Alarm } from '../scheduler/timers.ts';
import { defineMessage } from '../threads/inbox.ts';
import { publishCrash } from './events.ts';
import type { Pid } from './pid.ts';

const describe = (label: string | undefined, error: unknown): string =>
  `heddle: ${label === undefined ? 'a process' : `the process ${JSON.stringify(label)}`} crashed\n${inspect(error)}\n`;

/** Each hears of every crash, joined or not, on the thread where it happens and outside any interrupt. */
export const crashListeners: ((label: string | undefined, error: unknown, thread: number) => void)[] = [];

export function noteCrash(label: string | undefined, error: unknown, thread = THREAD): void {
  publishCrash(label, error, thread);
  for (const listener of crashListeners) listener(label, error, thread);
}

export function reportCrash(label: string | undefined, error: unknown): void {
  outsideInterrupt(() => {
    noteCrash(label, error);
    if (simulation.current !== null) simulation.current.report(describe(label, error), () => true);
    else writeWhole(2, describe(label, error));
  });
}

/** Whoever joins the process gets its error. Its spawner may be about to, so the spawner's thread decides. */
export function reportUnlessJoined(pid: Pid, label: string | undefined, error: unknown): void {
  if (interrupt.isActive) return outsideInterrupt(() => reportUnlessJoined(pid, label, error));
  noteCrash(label, error);
  if (pid.wasJoined) return;
  if (pid.origin === THREAD) decide(pid, describe(label, error));
  else
    askToReport(
      pid.origin,
      packOrExcuse([pid, describe(label, error)], 'report a crash', (lack) => [pid, describe(label, lack)]),
    );
}

/** In milliseconds: the time that a spawner which was preempted gets to reach its `join`. */
const PATIENCE = 50;

function decide(pid: Pid, text: string): void {
  if (simulation.current !== null) return simulation.current.report(text, () => !pid.wasJoined);
  const report = (): void => void (pid.wasJoined || writeWhole(2, text));
  if (contenders.some(({ preempted }) => preempted.length > 0)) new Alarm(now() + PATIENCE, report);
  else report();
}

const reportPacked = (packed: number): void => decide(...(consume(packed) as [Pid, string]));
/** If the spawner's thread has ended, the main thread decides. */
const askToReport = defineMessage(reportPacked, reportPacked);
