// What a stuck thread does when the monitor interrupts it. Nothing here may use a regular expression.

import { stamping } from '../code/code.ts';
import { isFirstReport } from '../diagnostics/first-report.ts';
import {
  aboveScheduler,
  describeSites,
  isRuntime,
  isTwin,
  MAX_SITES,
  sitesBelow,
  withFormat,
} from '../diagnostics/stack-traces.ts';
import { isAttempting } from '../heap/attempts.ts';
import { checkWatched } from '../heap/patches.ts';
import { load, store } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { processorCount } from '../platform/cpus.ts';
import { interrupt, outsideInterrupt } from '../platform/interrupt.ts';
import { writeWhole } from '../platform/output.ts';
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { publishStall } from '../process/events.ts';
import { processBehindCallback } from '../process/first-touch.ts';
import type { Pid } from '../process/pid.ts';
import { markSticky } from '../process/sticky.ts';
import { runningTasks } from '../scheduler/census.ts';
import { processOfCode } from '../scheduler/context.ts';
import { limitFuel, simulation, state } from '../scheduler/state.ts';
import { BODY, CANCELLED, DETACHED, KILLED, PLACED, SHIELDED, type Task } from '../scheduler/task.ts';
import { answerSurveys, isAsked } from '../threads/answers.ts';
import {
  ANSWER_AGAIN,
  ANSWER_DONE,
  ANSWER_NOT_NOW,
  ANSWER_TERMINATE,
  answerOf,
  beatOf,
  INTERRUPT_KEY,
  IS_DEBUGGED,
} from '../threads/layout.ts';
import { DIRTY_CPU, DIRTY_IO, takes } from '../threads/roles.ts';
import { COUNTERS, isUnreachable, total } from '../threads/table.ts';
import { terminateThread } from '../threads/workers.ts';
import { checkMemory } from './memory.ts';
import { giveUpProcessor, rescue, rouseReceivers } from './rescue.ts';
import { blocking, canTerminate, orderTermination, ownSession } from './termination.ts';

// In milliseconds.
const REPORT_AFTER = 1000;
/** A large application takes seconds to load, which is no stall. */
const LOADING_TIME = 10_000;
/** A dirty thread is meant to be stuck, but must not keep its pool's queue waiting for ever. */
const DIRTY_PATIENCE = 1000;
/** Dead code that cannot be ended by itself gets this long to return, and then takes its thread with it. */
const LAST_CHANCE = 1000;
/** A request's packages serve other requests too, and hold its leases, so a call that is only slow must not be cut short. */
const GUEST_PATIENCE = 500;
const BREAKPOINT_INTERVAL = 250;

/** So many times, a thread that is found in compiled code is left to reach its next check. */
const MAX_EXCUSES = 20;
const REPORTED_SITES = 8;

/** The stall that is going on. */
const stall = {
  beat: Number.NaN,
  endedAt: Number.NaN,
  since: 0,
  interrupts: 0,
  deadSince: 0,
  isReported: false,
  isAbandoned: false,
};
/** When the thread was last seen loading a module or making a per-thread value. */
let makingAt = Number.NEGATIVE_INFINITY;

export function acceptInterrupts(): void {
  Object.defineProperty(globalThis, Symbol.for(INTERRUPT_KEY), { value: onInterrupt, configurable: true });
}

/** With `isStalled` false the thread keeps nothing of Heddle's waiting, and is interrupted only for a survey. */
function onInterrupt(beat: number, isStalled: boolean): void {
  // The monitor may have sent it twice.
  if (beat !== words[beatOf(THREAD)] || beat === stall.endedAt || stall.isAbandoned) return;
  const sites = interruptedSites();
  if (isAsked() && isInUsersCode(sites)) whileInterrupted(() => answerSurveys(sites));
  if (!isStalled || simulation.isUnderWay) return store(answerOf(THREAD), isAsked() ? ANSWER_NOT_NOW : ANSWER_DONE);
  if (beat !== stall.beat) Object.assign(stall, { beat, since: now(), interrupts: 0, deadSince: 0, isReported: false });
  // Its processes may have been announced dead meanwhile, which it learns at the end of its period.
  limitFuel(-1);
  let answer = ANSWER_NOT_NOW;
  const mayAct = isSafe(sites);
  if (isAtBreakpoint(mayAct && stall.interrupts === 0)) {
    stall.since = now();
    stall.interrupts++;
    answer = ANSWER_DONE;
  } else if (mayAct) {
    checkWatched();
    answer = whileInterrupted(() => attend(sites)) ?? answer;
  }
  if (answer !== ANSWER_TERMINATE) return store(answerOf(THREAD), answer);
  stall.endedAt = beat;
  orderTermination();
}

function whileInterrupted<R>(body: () => R): R | undefined {
  const format = (error: Error, below: NodeJS.CallSite[]): string => `${error}${describeSites(below)}`;
  interrupt.isActive = true;
  try {
    return withFormat(format, Error.stackTraceLimit, body);
  } catch (error) {
    // The inspector would swallow it.
    outsideInterrupt(() => {
      throw error;
    });
    return undefined;
  } finally {
    interrupt.isActive = false;
  }
}

/** Without the monitor's expression. */
const interruptedSites = (): NodeJS.CallSite[] =>
  sitesBelow(onInterrupt)
    .slice(1)
    .filter((site) => !site.isAsync());

const debugging = {
  askedAt: Number.NEGATIVE_INFINITY,
  pausedAt: Number.NEGATIVE_INFINITY,
  interval: BREAKPOINT_INTERVAL,
};

/**
 * Or was a moment ago, as between two steps. A session that enables the debugger is told at once of a pause.
 * That is slow, so unless `mustAsk` the thread gets twice as long for its own work as the last question took.
 */
function isAtBreakpoint(mustAsk: boolean): boolean {
  const start = now();
  if (load(IS_DEBUGGED) && (mustAsk || start - debugging.askedAt > debugging.interval)) {
    const note = (): void => {
      debugging.pausedAt = now();
    };
    ownSession()?.on('Debugger.paused', note).post('Debugger.enable');
    ownSession()?.off('Debugger.paused', note).post('Debugger.disable');
    debugging.askedAt = now();
    debugging.interval = Math.max(BREAKPOINT_INTERVAL, 2 * (debugging.askedAt - start));
  }
  return now() - debugging.pausedAt < 4 * debugging.interval;
}

const fileOf = (site: NodeJS.CallSite): string => site.getScriptNameOrSourceURL() ?? '';
const isIn = (site: NodeJS.CallSite, prefixes: string[]): boolean =>
  prefixes.some((each) => fileOf(site).startsWith(each));

/** A rescue uses these parts of Node too. */
const SHARED_WITH_RESCUE = [
  'node:internal/timers',
  'node:timers',
  'node:async_hooks',
  'node:internal/async_hooks',
  'node:internal/priority',
  // It may have taken a shared buffer from its port, and not handed that over yet.
  'node:internal/per_context/messageport',
];
const LOADERS = ['node:internal/bootstrap', 'node:internal/modules'];
/** These hold letters or messages that a rescue would overtake. They run the user's code only to load a package. */
const DELIVERERS = ['readLetters', 'drain', 'drainOneByOne', 'deliverClaimed', 'openParcel'];

const isBeyondNode = (site: NodeJS.CallSite): boolean => fileOf(site) !== '' && !fileOf(site).startsWith('node:');

/** Wherever the user's code runs, the runtime is whole and holds no lock. */
function isInUsersCode(sites: NodeJS.CallSite[]): boolean {
  if (blocking.isWaiting) return true;
  const top = sites.find(isBeyondNode);
  // The library is compiled as the user's code is.
  return sites.length > 0 && (top === undefined || !isRuntime(top) || isTwin(top));
}

/** For a rescue. */
function isSafe(sites: NodeJS.CallSite[]): boolean {
  if (isAttempting()) return false;
  if (blocking.isWaiting) return true;
  const top = sites.findIndex(isBeyondNode);
  const above = top < 0 ? sites : sites.slice(0, top);
  if (!isInUsersCode(sites) || above.some((site) => isIn(site, SHARED_WITH_RESCUE))) return false;
  if (sites.length >= MAX_SITES - 1 && sites.some((site) => isIn(site, LOADERS))) return false;
  return !sites.some((site) => isRuntime(site) && DELIVERERS.includes(site.getFunctionName() ?? ''));
}

function attend(sites: NodeJS.CallSite[]): number {
  // It was in native code, or had no core, and is about to be preempted.
  if (stall.interrupts++ < MAX_EXCUSES && state.current !== null && isTwin(sites[0]) && !isUnreachable(THREAD))
    return ANSWER_AGAIN;
  const root = runningTasks().at(-1);
  if (THREAD === 0) return attendToMainThread(sites, root);
  const process = (processOfCode() ?? processBehindCallback()) as Pid | undefined;
  // Each thread loads a module once, and a dirty one would only have to do so too.
  const isOwnWork = !blocking.isWaiting && !isMaking(sites) && !sites.some(isLinking);
  if (root?.code && (root.flags & (BODY | DETACHED)) === BODY && isOwnWork) markSticky(root.code);
  if (!takes(THREAD, DIRTY_CPU | DIRTY_IO) || now() - stall.since > DIRTY_PATIENCE) giveUpProcessor();
  const hasMore = rescue();
  if (state.hasProcesses) checkMemory(process ?? null);
  if (isMaking(sites)) makingAt = now();
  const isSpared = process?.guest?.isStopping === true && now() - Math.max(stall.since, makingAt) < GUEST_PATIENCE;
  if (root && !isSpared) process?.process?.onStuck((root.flags & (SHIELDED | CANCELLED)) === (SHIELDED | CANCELLED));
  if (root ? root.flags & KILLED : (process?.guest?.isCondemned ?? process?.isDead)) return endStuckCode(sites, root);
  if (!blocking.isWaiting && !(root && root.flags & PLACED)) report(sites, process?.resident?.label);
  return hasMore || isSpared ? ANSWER_AGAIN : ANSWER_DONE;
}

/** The main program may take its time, as under Node. Only tasks that could run elsewhere are worth the risk. */
function attendToMainThread(sites: NodeJS.CallSite[], root: Task | undefined): number {
  if (root) report(sites, undefined);
  const hasTasks = total(COUNTERS.tasks) > total(COUNTERS.processes) + (root ? 1 : 0);
  return hasTasks && processorCount() > 1 && rescue() ? ANSWER_AGAIN : ANSWER_DONE;
}

/** A module or a per-thread value that is half made would be of no use to anybody after. */
const isMaking = (sites: NodeJS.CallSite[]): boolean => stamping.isPaused || sites.some((site) => isIn(site, LOADERS));

const isLinking = (site: NodeJS.CallSite): boolean => isRuntime(site) && site.getFunctionName() === 'link';

function endStuckCode(sites: NodeJS.CallSite[], root: Task | undefined): number {
  // A package's callback may be working for all its users, whoever first called it.
  const isItsOwn = root !== undefined || processOfCode();
  if (canTerminate() && isItsOwn && !isMaking(sites)) return ANSWER_TERMINATE;
  stall.deadSince ||= now();
  if (now() - stall.deadSince < LAST_CHANCE) return ANSWER_DONE;
  rouseReceivers();
  while (rescue());
  stall.isAbandoned = true;
  terminateThread(0, THREAD);
  return ANSWER_DONE;
}

function report(sites: NodeJS.CallSite[], label: string | undefined): void {
  const since = Math.max(stall.since, Math.min(makingAt, stall.since + LOADING_TIME));
  // With only Node's own code on the stack, the time has gone to a collection or to the thread's end.
  if (stall.isReported || now() - since < REPORT_AFTER || !sites.some(isBeyondNode)) return;
  stall.isReported = true;
  const lines = describeSites(aboveScheduler(sites)).split('\n');
  // The innermost lines say what it does, and the outermost whose it is.
  const place = (lines.length > REPORTED_SITES + 1 ? [...lines.slice(0, REPORTED_SITES), lines.at(-1)] : lines).join(
    '\n',
  );
  publishStall('stuck', label ?? state.current?.extras?.name, place);
  if (!isFirstReport(lines.at(-1) as string)) return;
  const who = label === undefined ? (state.current ? 'a task' : 'a callback') : `the process ${JSON.stringify(label)}`;
  writeWhole(2, `heddle: ${who} has been stuck for a second in code that cannot be preempted${place}\n`);
}
