// Lends the main thread to simulations, one run at a time.
//
// Between two steps a run needs Node to run ticks and microtasks and to report rejections, and nothing else. Node does
// just that between two immediates, so runs go on in *batches* of them, which no other callback can come between.
import { createHook } from 'node:async_hooks';
import { stamping } from '../code/code.ts';
import { interceptErrors } from '../guard/one-thread.ts';
import { now, setImmediate, swapClock } from '../platform/clock.ts';
import { settings } from '../platform/settings.ts';
import { swapMainPid } from '../process/main-process.ts';
import { guardCallbacks } from '../process/resources.ts';
import { placement } from '../scheduler/placement.ts';
import { restartScheduler } from '../scheduler/processor.ts';
import { reopenQueues } from '../scheduler/run-queues.ts';
import { simulation, state } from '../scheduler/state.ts';
import { swapTimeline } from '../scheduler/timers.ts';
import { diversion } from '../threads/inbox.ts';
import { emptyQueues, outsiders } from './cast.ts';
import { callInProgress, IO_RESOURCES } from './real-io.ts';
import { FUEL, type Run } from './run.ts';
import { installStandIns, world } from './stand-ins.ts';
import { addSwitchPoints } from './switch-points.ts';
import { reachedOutside } from './verdicts.ts';

const BATCH = 200;
/** In milliseconds: how long runs follow each other before the rest of the program has a turn. */
const SPELL = 20;
/** What `parallelMap` and `stats` see, so that a seed means the same on every machine. */
const PROCESSORS = 2;

const current = (): Run | null => simulation.current as Run | null;

/** Gives the object's properties these values. Returns the function that gives them their old ones. */
function override<T extends object>(target: T, values: Partial<T>): () => void {
  const old = Object.fromEntries(Object.keys(values).map((key) => [key, target[key as keyof T]]));
  Object.assign(target, values);
  return () => Object.assign(target, old);
}

/** Makes the thread the run's. Returns the function that gives it back. */
function enter(run: Run): () => void {
  if (!simulation.isUnderWay) Object.assign(simulation, { isUnderWay: true, isSchedulerDue: state.awake });
  state.awake = true;
  emptyQueues((task) => {
    if (!run.cast.has(task)) return void outsiders.push(task);
    run.fail(reachedOutside('Waiting for a promise or a channel of the program around the simulation'));
    run.cast.welcome(task);
  });
  const timeline = swapTimeline(run.timeline);
  const clock = swapClock(run.clock);
  const mainPid = swapMainPid(run.mainPid);
  const undoings = [
    override(settings, { oneThread: true, threads: PROCESSORS, stress: false }),
    override(placement, { isPicky: false, isAudited: false }),
    override(state, { fuel: FUEL, granted: FUEL, hasProcesses: true }),
    override(stamping, { guard: stamping.guard }),
  ];
  guardCallbacks();
  world.current = simulation.current = run;
  diversion.takes = (thread, letter) => run.takesLetter(thread, letter);
  return () => {
    run.cast.collect();
    world.current = simulation.current = diversion.takes = null;
    for (const undo of undoings) undo();
    swapMainPid(mainPid);
    swapTimeline(timeline);
    swapClock(clock);
  };
}

function resumeProgram(): void {
  if (!simulation.isUnderWay) return;
  simulation.isUnderWay = false;
  for (const task of outsiders.splice(0)) reopenQueues(task).woken.push(task);
  if (!simulation.isSchedulerDue) restartScheduler();
}

const resources = createHook({
  init(_id, type) {
    const run = current();
    if (run === null) return;
    if (type === 'PROMISE' || type === 'TickObject' || type === 'Microtask') run.usesPromises = true;
    else if (type === 'Timeout' || type === 'Immediate') run.hasRealTimer = true;
    else if (IO_RESOURCES.has(type)) run.fail(reachedOutside(`${callInProgress() ?? type}()`));
  },
});

interceptErrors((error) => {
  current()?.takeUnhandled(error);
  return current() !== null;
});

/** Each call of `next` is given the run that has just ended, and gives the next or nothing. */
type Programme = (last: Run | undefined) => Run | undefined;

function performAll(next: Programme, onEnd: () => void): void {
  let run = next(undefined);
  let leave: (() => void) | undefined;
  let spellEnd = 0;
  let isResting = false;

  function turn(): void {
    while (run !== undefined && !isResting) {
      leave ??= enter(run);
      if (!run.proceed()) return;
      leave();
      leave = undefined;
      run = next(run);
      isResting = now() > spellEnd;
    }
  }

  function betweenBatches(): void {
    if (leave === undefined) resumeProgram();
    leave?.();
    leave = undefined;
    if (run === undefined) return onEnd();
    if (!simulation.isUnderWay || now() > spellEnd) spellEnd = now() + SPELL;
    isResting = false;
    for (let count = 0; count < BATCH; count++) setImmediate(turn);
    setImmediate(betweenBatches);
  }

  betweenBatches();
}

let lastInLine: Promise<unknown> = Promise.resolve();

/** Waits its turn behind other simulations. */
export function perform(next: Programme): Promise<unknown> {
  if (current() !== null) throw new Error('A simulation cannot start another');
  const performance = lastInLine.then(async () => {
    const undoings = [installStandIns(), addSwitchPoints((task) => current()?.mayPreempt(task) === true)];
    resources.enable();
    await new Promise<void>((resolve) => performAll(next, resolve));
    resources.disable();
    for (const undo of undoings) undo();
  });
  // Its caller hears of a failure, and the next in line goes on.
  lastInLine = performance.catch(() => {});
  return performance;
}
