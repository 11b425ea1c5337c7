// One run of a simulation. It stands in for the scheduler's loop alone: each step is a turn that the scheduler gives.

import { Cancelled } from '../errors.ts';
import { failCulprit } from '../guard/one-thread.ts';
import { reseed } from '../platform/random.ts';
import { THREAD } from '../platform/settings.ts';
import { newMainPid } from '../process/main-process.ts';
import { endingFor, type Process } from '../process/process.ts';
import { releaseResources } from '../process/resources.ts';
import { interruptIfCancelled } from '../scheduler/cancel.ts';
import { startSibling } from '../scheduler/fibers.ts';
import { isAlone, loopHeap } from '../scheduler/heaps.ts';
import { killTask } from '../scheduler/kill.ts';
import { forgetUnobserved } from '../scheduler/outcome.ts';
import { isPreempted, runNow } from '../scheduler/processor.ts';
import { type Simulator, state } from '../scheduler/state.ts';
import { BODY, DONE, Failure, STARTED, type Task, YIELD_AT_AWAIT } from '../scheduler/task.ts';
import { fireTimers, nextDeadline, Timeline } from '../scheduler/timers.ts';
import { readLetter } from '../threads/inbox.ts';
import { Account } from './account.ts';
import { Actor } from './actor.ts';
import { Cast } from './cast.ts';
import type { World } from './stand-ins.ts';
import { crashesIn, Random, Strategy } from './strategy.ts';
import { deadlock, endless, leftBehind, reachedOutside } from './verdicts.ts';
import { VirtualClock } from './virtual-clock.ts';

export interface Script {
  body: () => unknown;
  seed: number;
  maxSteps: number;
  victims: RegExp | undefined;
}

/** What a task may spend before it is preempted, and what a step counts as beside that. */
export const FUEL = 100_000;
const STEP_FUEL = 1000;
/** A run that makes no promise still pauses after so many steps, so that a test's time limit can end it. */
const STEPS_AT_ONCE = 1000;

export class Run implements Simulator, World {
  readonly clock = new VirtualClock();
  readonly timeline = new Timeline();
  readonly mainPid = newMainPid();
  readonly cast: Cast;
  readonly script: Script;
  result: unknown;
  failure: Failure | undefined;
  /** Told when it fails. */
  interleaving = '';
  /** The crashes that nobody has heard of. */
  reports: string[] = [];
  /** The steps at which there was a choice, if only of a crash. */
  choices = 0;
  /** From then on, microtasks run after each step. */
  usesPromises = false;
  /** It has set a timer of Node's own, through a function that was kept from before. */
  hasRealTimer = false;

  readonly #strategy: Strategy;
  readonly #numbers: Random;
  readonly #account = new Account();
  readonly #eventLoop: Actor;
  readonly #letters: number[] = [];
  readonly #crashes: [text: string, isDue: () => boolean][] = [];
  #body: Task | undefined;
  /** The time at which the body ended. */
  #endTime: number | undefined;
  #isOver = false;
  #steps = 0;
  #running: Task | null = null;
  #isResuming = false;

  constructor(script: Script) {
    this.script = script;
    this.#strategy = new Strategy(script.seed);
    this.#numbers = new Random(this.#strategy.random.bits());
    this.#eventLoop = new Actor(null, -1, this.#strategy.newPriority());
    this.cast = new Cast(this.#strategy);
  }

  /** Returns whether it is over. If not, ticks and microtasks must run before the next call. */
  proceed(): boolean {
    if (this.#isOver) {
      this.#killAll();
      return true;
    }
    this.#body ??= startSibling(loopHeap, null, this.script.body);
    for (let count = 1; this.#findWork(); count++) {
      this.#step();
      if (loopHeap.holders === 0 && (this.usesPromises || count >= STEPS_AT_ONCE)) return false;
    }
    this.#end();
    return !this.usesPromises;
  }

  #collect(): void {
    while (this.#letters.length > 0) readLetter(this.#letters.shift() as number);
    fireTimers(this.clock.time);
    this.cast.collect();
  }

  get #isTimerDue(): boolean {
    return loopHeap.holders === 0 && this.clock.nextDeadline <= this.clock.time;
  }

  /** Lets time pass until something can run. False if the run has come to its end. */
  #findWork(): boolean {
    const { cast, clock } = this;
    const body = this.#body as Task;
    if (body.flags & DONE && body.value instanceof Failure) this.fail(body.value.error);
    else if (body.flags & DONE) this.#endTime ??= clock.time;
    if (this.#steps >= this.script.maxSteps) this.fail(endless(cast.living, this.script.maxSteps));
    while (this.failure === undefined && clock.time <= (this.#endTime ?? clock.time)) {
      this.#collect();
      if (cast.ready.length > 0 || this.#isTimerDue) return true;
      if (this.#endTime !== undefined) break;
      const deadline = nextDeadline();
      if (deadline === Number.POSITIVE_INFINITY && !clock.isAlive) this.fail(deadlock(cast.living, this.hasRealTimer));
      else clock.advanceTo(Math.min(deadline, clock.nextDeadline));
    }
    return false;
  }

  #step(): void {
    const { cast, clock } = this;
    const strategy = this.#strategy;
    reseed(strategy.random.bits());
    if (strategy.isCrashDue(this.choices) && this.#crashOne()) return strategy.noteCrash();
    const isTimerDue = this.#isTimerDue;
    if (isTimerDue) cast.ready.push(this.#eventLoop);
    const index = strategy.choose(cast.ready, this.choices);
    if (cast.ready.length > 1 || crashesIn(this.script.seed) > 0) this.choices++;
    if (isTimerDue && cast.ready[index] !== this.#eventLoop) cast.ready.pop();
    const actor = cast.takeAt(index);
    const { time } = clock;
    this.#account.beforeStep(actor, time);
    if (actor.task === null ? this.#fireTimer() : this.#runTask(actor, actor.task))
      this.#account.afterStep(actor, time);
    const spent = STEP_FUEL + state.granted - state.fuel;
    this.#steps += Math.floor(spent / STEP_FUEL);
    clock.spend(spent);
    state.fuel = state.granted = FUEL;
  }

  #fireTimer(): boolean {
    try {
      this.clock.takeDue()?.fire();
    } catch (error) {
      this.takeUnhandled(error);
    }
    return true;
  }

  /** False if it must wait for its heap. */
  #runTask(actor: Actor, task: Task): boolean {
    this.#running = task;
    this.#isResuming = task.wait !== null;
    state.operations = 0;
    const hasRun = runNow(task);
    this.#running = state.current = null;
    if (!hasRun) return false;
    this.cast.noteRun(actor);
    if (!isPreempted(task)) return true;
    this.cast.ready.push(actor);
    if (state.fuel >= 0) return true;
    interruptIfCancelled(task);
    if (state.granted - state.fuel >= FUEL) this.#strategy.demote(actor);
    return true;
  }

  /** Not where nobody could tell: in a heap of its own after no operation, or at the `await` that it has just come back to. */
  switchesAtAwait(): boolean {
    const task = state.current as Task;
    const isResuming = this.#isResuming;
    if (task !== this.#running || task.flags & YIELD_AT_AWAIT || state.operations > 0) return true;
    this.#isResuming = false;
    return !isResuming && (task.heap?.visible === true || !isAlone(task));
  }

  mayPreempt(task: Task): boolean {
    return task === this.#running;
  }

  #isVictim({ task, pid, label, number }: Actor): boolean {
    const process = pid?.process;
    if (((task as Task).flags & (BODY | STARTED)) !== (BODY | STARTED) || process?.ending !== null) return false;
    if (this.script.victims) return label !== undefined && label.search(this.script.victims) >= 0;
    const isOlder = (other: object): boolean => (this.cast.bodyOf(other)?.number ?? 0) < number;
    return [...(process.ties.links ?? [])].some((other) => other.process?.ties.trapExits && isOlder(other));
  }

  #crashOne(): boolean {
    const victims = this.cast.bodies.filter((actor) => this.#isVictim(actor));
    if (victims.length === 0) return false;
    const victim = victims[this.#strategy.random.below(victims.length)];
    this.#account.note(victim, this.clock.time, 'is crashed by the simulation');
    victim.pid?.kill();
    return true;
  }

  #end(): void {
    const { cast, mainPid } = this;
    const unseen = cast.actors.filter(({ task, pid }) => !pid || (task as Task).flags & BODY);
    for (const { task } of unseen)
      if (forgetUnobserved(task as Task)) this.fail(((task as Task).value as Failure).error);
    const left = this.failure === undefined && leftBehind(cast.living);
    if (left) this.fail(left);
    if (this.failure === undefined) this.result = (this.#body as Task).value;
    else this.interleaving = this.#account.tell(this.clock.time);
    this.#isOver = true;
    this.reports = this.#crashes.filter(([, isDue]) => isDue()).map(([text]) => text);
    const { ties } = mainPid.process as Process;
    mainPid.process = null;
    releaseResources(mainPid, ties);
    mainPid.bury(endingFor('normal'));
    this.#killAll();
  }

  /** No more of the program's code runs. Locks and names are given back, so the next run finds them free. */
  #killAll(): void {
    const { cast } = this;
    this.#collect();
    for (let living = cast.living; living.length > 0; living = cast.living) {
      for (const { task, pid } of living) {
        pid?.process?.kill(endingFor('killed'));
        killTask(task as Task);
      }
      this.#collect();
      if (cast.ready.length === 0) break;
      for (; cast.ready.length > 0; this.#collect()) {
        const actor = cast.takeAt(0);
        killTask(actor.task as Task);
        this.#runTask(actor, actor.task as Task);
      }
    }
    for (const { task } of cast.actors) forgetUnobserved(task as Task);
  }

  /** The first failure is the run's. */
  fail(error: unknown): void {
    if (!this.#isOver) this.failure ??= new Failure(error);
  }

  takeUnhandled(error: unknown): void {
    if (!(error instanceof Cancelled || failCulprit(error))) this.fail(error);
  }

  track(fiber: Task): void {
    if ((fiber.flags & DONE) === 0 && !this.cast.has(fiber)) this.cast.add(fiber);
  }

  report(text: string, isDue: () => boolean): void {
    this.#crashes.push([text, isDue]);
  }

  takesLetter(thread: number, letter: number): boolean {
    if (thread === THREAD) this.#letters.push(letter);
    else this.fail(reachedOutside('Reaching a process or a task of the program around the simulation'));
    return thread === THREAD;
  }

  random(): number {
    return this.#numbers.fraction();
  }

  /** It fails the run even if the program catches it. */
  refuse(call: string): never {
    const error = reachedOutside(`${call}()`);
    this.fail(error);
    throw error;
  }
}
