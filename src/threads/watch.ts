// The main thread's side of the monitor: when it starts, what it reports, and its dismissal at exit.
import { exchange, load, notify, store, wait } from '../platform/atomics.ts';
import { setTimeout } from '../platform/clock.ts';
import { outsideInterrupt } from '../platform/interrupt.ts';
import { writeWhole } from '../platform/output.ts';
import { mayUseInspector, permissionFlags } from '../platform/permissions.ts';
import { settings, THREAD } from '../platform/settings.ts';
import { listenForSurveys } from './answers.ts';
import { defineMessage } from './inbox.ts';
import { staffLanes } from './lanes.ts';
import { IS_CONNECTED, IS_DEBUGGED, IS_DENIED, MONITOR, MONITOR_AWAKE, MONITOR_DISMISSED } from './layout.ts';
import { DIRTY_CPU, DIRTY_IO, handOff, PROCESSES, SERVING, spareThreads, takerCount, takes } from './roles.ts';
import { surveyHooks } from './survey.ts';
import { COUNTERS, isUnreachable, threadCount, total, wake } from './table.ts';
import { addThread, startWorker, workerHooks } from './workers.ts';

/** What the monitor tells the main thread. */
export type Notice = { unreachable: number } | { denied: true };

// In milliseconds.
/** One that has no processes, and ends sooner, is spared the monitor. */
export const SHORT_PROGRAM = 1000;
/** A program that ends sooner is spared the standby. */
const SETTLING_TIME = 250;
const DISMISSAL_TIME = 1500;
/** After a failure of the monitor. It doubles each time. */
const FIRST_RETRY = 500;
const LONGEST_RETRY = 60_000;

/** Set by the layers above. They run on the main thread. */
export const watchHooks = {
  isInspectorDenied: false,
  beforeMonitor(): void {},
  onSpareStarted(_thread: number): void {},
  onServingStarted(_thread: number): void {},
  /** The worker reads no letters for now. `isUnreachable` says when that ends. */
  onUnreachable(_thread: number): void {},
};

let hasMonitor = false;
let isStandbyDue = false;

workerHooks.onStarted = (thread) => {
  if (takes(thread, SERVING)) {
    startMonitor();
    return watchHooks.onServingStarted(thread);
  }
  if (spareThreads().includes(thread)) watchHooks.onSpareStarted(thread);
  if (total(COUNTERS.processes) > 0) watchProcesses();
  else if (!hasMonitor) setTimeout(startMonitor, SHORT_PROGRAM).unref();
};

/** There are processes, which must not stall each other. */
export function watchProcesses(): void {
  if (isStandbyDue || threadCount() === 1) return;
  isStandbyDue = true;
  startMonitor();
  const standBy = (): void => {
    isStandbyDue = keepStandby();
  };
  setTimeout(standBy, SETTLING_TIME).unref();
}

/** A thread takes too long to start for a heap that is being rescued, so one more is kept ready. False if not needed. */
function keepStandby(): boolean {
  if (total(COUNTERS.processes) === 0) return false;
  if (takerCount(PROCESSES) + spareThreads().length < 2) addThread();
  return true;
}

function noteDebugger(): void {
  if (!load(IS_DENIED)) store(IS_DEBUGGED, process.getBuiltinModule('node:inspector').url() ? 1 : 0);
}

function afterHandOff(): void {
  noteDebugger();
  staffLanes();
  if (total(COUNTERS.processes) > 1) keepStandby();
}

export const reportHandOff = defineMessage(() => outsideInterrupt(afterHandOff));

const askForMonitor = defineMessage(() => outsideInterrupt(startMonitor));

/** With no worker it sleeps, but for surveys. A helper thread that will make those needs it started first. */
export function startMonitor(): void {
  if (hasMonitor) return;
  hasMonitor = true;
  if (THREAD !== 0) return askForMonitor(0);
  listenForSurveys();
  if (!mayUseInspector()) store(IS_DENIED, 1);
  noteDebugger();
  watchHooks.beforeMonitor();
  process.on('exit', dismissMonitor);
  launchMonitor(FIRST_RETRY);
}

/** The system may have no thread or descriptor to spare, which must not end a program that has asked for neither. */
function launchMonitor(pause: number): void {
  function retry(error: unknown): void {
    if (pause === FIRST_RETRY)
      writeWhole(2, `heddle: the monitor thread has failed, and will be tried again: ${error}\n`);
    store(IS_CONNECTED, 0);
    store(MONITOR, MONITOR_AWAKE);
    setTimeout(launchMonitor, pause, Math.min(2 * pause, LONGEST_RETRY)).unref();
  }
  // For `monitor/quit.ts`. Under the permission model it would be a way around that.
  const execArgv = process.permission ? permissionFlags() : ['--expose-internals'];
  try {
    startWorker('./monitor.js', 0, { name: 'heddle monitor', execArgv }).on('message', hear).on('error', retry).unref();
  } catch (error) {
    retry(error);
  }
}

// The main thread answers its own question at once.
surveyHooks.beforeAsking = () => threadCount() > 1 && !settings.oneThread && startMonitor();

function hear(notice: Notice): void {
  if ('denied' in notice) {
    watchHooks.isInspectorDenied = true;
    const lacking = 'it cannot move processes off a stuck thread, and can end stuck code only with its whole thread';
    return writeWhole(2, `heddle: Node denies the inspector, so ${lacking}\n`);
  }
  const thread = notice.unreachable;
  // Interrupts go through this thread, which may be the one that was stuck.
  if (!isUnreachable(thread)) return;
  if (!takes(thread, DIRTY_CPU | DIRTY_IO) && handOff(thread)) afterHandOff();
  // It may have parked by now, and must take its role back.
  wake(thread);
  watchHooks.onUnreachable(thread);
}

/** With a session open Node would print that it waits for a debugger, and under `--inspect` do so. */
function dismissMonitor(): void {
  exchange(MONITOR, MONITOR_DISMISSED);
  notify(MONITOR);
  if (load(IS_CONNECTED)) wait(IS_CONNECTED, 1, DISMISSAL_TIME);
}
