// A worker that is stuck in native code reads no signals and sees no deadlines. While that lasts the main thread looks for
// it, and announces each end that is due. The worker may come back at any instant, and then kills those processes.
import { objectOf } from '../heap/records.ts';
import { now, setTimeout } from '../platform/clock.ts';
import { words } from '../platform/region.ts';
import { cancellation } from '../scheduler/cancel.ts';
import { isTicketCancelled, settleEarly } from '../scheduler/migration.ts';
import { beatOf } from '../threads/layout.ts';
import { DIRTY_CPU, DIRTY_IO, takes } from '../threads/roles.ts';
import { isUnreachable } from '../threads/table.ts';
import { watchHooks } from '../threads/watch.ts';
import { terminateThread } from '../threads/workers.ts';
import { publishStall } from './events.ts';
import { announceLosses } from './losses.ts';
import { type Pid, wasKilled } from './pid.ts';
import { type Ending, endingFor } from './process.ts';
import { type Examiner, examineRoster, type Overdue, type Verdict } from './roster.ts';

// In milliseconds.
const INTERVAL = 3;
/** With no inspector, dead code gets this long to return, and then takes its thread with it. */
const LAST_CHANCE = 1000;
const STALL_AFTER = 1000;
/** A long roster is read less often, so that it takes at most one part in so many of the main thread's time. */
const TIME_SHARE = 20;

function endingBy(verdict: Verdict): Ending {
  if (verdict !== 'cancelled') return endingFor(verdict);
  const error = cancellation(undefined);
  return { reason: error, threw: true, result: error };
}

function announce(overdue: Overdue[]): void {
  const known = overdue.filter(({ pid }) => pid !== 0);
  const endings = known.map(({ pid, verdict }): [Pid, Ending] => [objectOf(pid) as Pid, endingBy(verdict)]);
  if (endings.length > 0) announceLosses(new Map(endings));
  for (const { ticket, verdict } of overdue)
    if (ticket !== 0) settleEarly(ticket, verdict === 'cancelled' ? undefined : verdict);
}

const examiner: Examiner = {
  wasKilled: (pid) => wasKilled(pid),
  isCancelled: (ticket) => isTicketCancelled(ticket),
  announce,
};
/** By thread, the next look. */
const timers: (NodeJS.Timeout | undefined)[] = [];

function look(thread: number, deadSince: number): void {
  timers[thread]?.close();
  if (!isUnreachable(thread)) return;
  const time = now();
  if (time - deadSince > LAST_CHANCE && watchHooks.isInspectorDenied) terminateThread(0, thread);
  const hasFound = examineRoster(thread, time, examiner);
  const delay = hasFound ? INTERVAL : Math.max(INTERVAL, Math.min(TIME_SHARE * (now() - time), LAST_CHANCE / 10));
  timers[thread] = setTimeout(look, delay, thread, hasFound ? Math.min(deadSince, time) : deadSince).unref();
}

/** By thread, the beat at which it was last unreachable. */
const stalledBeats: number[] = [];

function watchForStall(thread: number): void {
  const beat = words[beatOf(thread)];
  if (stalledBeats[thread] === beat || takes(thread, DIRTY_CPU | DIRTY_IO)) return;
  stalledBeats[thread] = beat;
  setTimeout(() => {
    if (isUnreachable(thread) && words[beatOf(thread)] === beat) publishStall('native', undefined, '', thread);
  }, STALL_AFTER).unref();
}

watchHooks.onUnreachable = (thread) => {
  watchForStall(thread);
  look(thread, Number.POSITIVE_INFINITY);
};
