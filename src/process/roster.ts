// Each worker's list of the processes that live on it and are known elsewhere, through a pid's record or a ticket.
// From it the main thread announces the ends that the worker cannot: it has died, or is stuck in native code.
//
// A row is removed under the worker's lock, so its record and its ticket stay alive for whoever holds that.
import { Ledger } from '../platform/ledger.ts';
import { CACHE_LINE, reals, reserve, words } from '../platform/region.ts';
import { MAX_THREADS, THREAD } from '../platform/settings.ts';
import { lock, unlock } from '../platform/word-lock.ts';

// A row. After its first word:
const PID = 1;
const TICKET = 2;
/** An index into VERDICTS: the reason for its end, if the deadline passes. */
const VERDICT = 3;
// Doubles.
const DEADLINE = 4;
const GRACE = 6;
/** Written by the main thread, when it first sees that the ticket is cancelled. */
const GRACE_END = 8;
const ROW_WORDS = 10;
// What the first word may hold.
const LIVING = 1;
const ANNOUNCED = 2;

const VERDICTS = ['killed', 'timeout', 'shutdown', 'heap_limit', 'cancelled'] as const;
export type Verdict = (typeof VERDICTS)[number];

const roster = new Ledger(ROW_WORDS);
const LOCKS = reserve(MAX_THREADS * CACHE_LINE);
const lockOf = (thread: number): number => LOCKS + thread * CACHE_LINE;

/** With no row yet, it makes one. Returns the row. */
export function enrol(existing: number, pid: number, ticket: number, grace: number): number {
  const row = existing || roster.add(ANNOUNCED);
  words[row + PID] = pid;
  words[row + TICKET] = ticket;
  reals[(row + GRACE) >> 1] = grace;
  if (existing !== 0) return row;
  reals[(row + DEADLINE) >> 1] = reals[(row + GRACE_END) >> 1] = Number.POSITIVE_INFINITY;
  words[row] = LIVING;
  return row;
}

/** A reason that a word cannot hold becomes `killed`. */
export function setDeadline(row: number, deadline: number, reason: unknown): void {
  if (row === 0) return;
  words[row + VERDICT] = Math.max(VERDICTS.indexOf(reason as Verdict), 0);
  reals[(row + DEADLINE) >> 1] = deadline;
}

export function strikeOff(row: number): void {
  lock(lockOf(THREAD));
  words[row + PID] = words[row + TICKET] = 0;
  roster.remove(row);
  unlock(lockOf(THREAD));
}

/** The records of the processes of a worker that has ended. */
export function closeRoster(thread: number): number[] {
  const pids = roster.rowsOf(thread).map((row) => words[row + PID]);
  roster.close(thread);
  return pids.filter((pid) => pid !== 0);
}

/** Each of `pid` and `ticket` is an address, or 0. */
export interface Overdue {
  pid: number;
  ticket: number;
  verdict: Verdict;
}

export interface Examiner {
  wasKilled(pid: number): boolean;
  isCancelled(ticket: number): boolean;
  /** None of these processes can end or leave until it returns. */
  announce(overdue: Overdue[]): void;
}

/** Finds the worker's processes that should have ended by now, each only once. Returns whether there are any. */
export function examineRoster(thread: number, time: number, examiner: Examiner): boolean {
  const overdue: Overdue[] = [];
  lock(lockOf(thread));
  try {
    for (const row of roster.rowsOf(thread)) {
      const verdict = words[row] === LIVING ? verdictOn(row, time, examiner) : undefined;
      if (verdict === undefined) continue;
      words[row] = ANNOUNCED;
      overdue.push({ pid: words[row + PID], ticket: words[row + TICKET], verdict });
    }
    if (overdue.length > 0) examiner.announce(overdue);
  } finally {
    unlock(lockOf(thread));
  }
  return overdue.length > 0;
}

function verdictOn(row: number, time: number, { wasKilled, isCancelled }: Examiner): Verdict | undefined {
  if (reals[(row + DEADLINE) >> 1] <= time) return VERDICTS[words[row + VERDICT]];
  if (words[row + PID] !== 0 && wasKilled(words[row + PID])) return 'killed';
  if (words[row + TICKET] === 0 || !isCancelled(words[row + TICKET])) return undefined;
  const graceEnd = (row + GRACE_END) >> 1;
  reals[graceEnd] = Math.min(reals[graceEnd], time + reals[(row + GRACE) >> 1]);
  return reals[graceEnd] <= time ? 'cancelled' : undefined;
}
