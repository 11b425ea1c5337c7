// A process that is given Node's own objects, and that Node calls back.
//
// If its handler shares nothing with other calls, its heap is *private*: the event loop goes on while it is preempted, and
// its callbacks wait until it reaches an await. Otherwise it is part of the heap that the event loop sees.
//
// Frameworks go on working after a response, in plain code that no scheduler can see or stop. So a guest waits for its
// tasks, one that ends well closes nothing, and what still runs after its end counts as the thread's.
import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import type { Readable } from 'node:stream';
import { Profile } from '../code/code.ts';
import { callTwin, OnObject } from '../code/stamp.ts';
import { callsShareNothing } from '../heap/sharing.ts';
import { THREAD } from '../platform/settings.ts';
import { Pid } from '../process/pid.ts';
import { type Ending, endingFor, Process } from '../process/process.ts';
import { runAsProcess } from '../process/resources.ts';
import { newBody } from '../process/spawn.ts';
import { Context, type Guest, inContext } from '../scheduler/context.ts';
import { startChore } from '../scheduler/fibers.ts';
import { Heap, joinHeap, loopHeap, outside } from '../scheduler/heaps.ts';
import { blame } from '../scheduler/rejections.ts';
import { usual } from '../scheduler/run-queues.ts';
import { AWAITED } from '../scheduler/stack.ts';
import { state } from '../scheduler/state.ts';
import { Failure, type Task } from '../scheduler/task.ts';
import { PROCESSES } from '../threads/roles.ts';
import { suspendFlow } from './handles.ts';
import type { Shard } from './shard.ts';

export interface Handler {
  run(...args: unknown[]): unknown;
  self: unknown;
  isPrivate: boolean;
  profile: Profile;
}

const handlers = new WeakMap<object, Handler>();

export function handlerOf(run: Handler['run'], self: unknown): Handler {
  const known = handlers.get(run);
  if (known?.self === self) return known as Handler;
  const handler = { run, self, isPrivate: callsShareNothing(run), profile: new Profile(null) };
  handlers.set(run, handler);
  return handler;
}

type Emit = (this: EventEmitter, event: string, ...args: unknown[]) => boolean;

/** Makes an emitter's listeners callbacks of a guest. */
class Lodged extends OnObject {
  readonly #guest: GuestProcess;
  readonly #emit: Emit;

  constructor(emitter: EventEmitter, guest: GuestProcess) {
    super(emitter);
    this.#guest = guest;
    this.#emit = emitter.emit;
    emitter.emit = lodgedEmit;
  }

  static has(value: object): boolean {
    return #guest in value;
  }

  static emit(emitter: EventEmitter & Lodged, event: string, args: unknown[]): boolean {
    const emit = emitter.#emit;
    const guest = emitter.#guest;
    const isHeard = emitter.listenerCount(event) > 0;
    // A listener may turn it into a rejection that nobody handles.
    if (event === 'error') blame(args[0], guest.context);
    // A task that has been preempted may be about to listen.
    const isDue = event === 'error' || guest.isBusy || (isHeard && !guest.isUnheard);
    if (state.current !== null || !isDue) return emit.call(emitter, event, ...args);
    const resume = event === 'data' && guest.isBusy && suspendFlow(emitter as EventEmitter as Readable);
    guest.tell(() => emit.call(emitter, event, ...args));
    if (resume) guest.tell(resume);
    return isHeard;
  }
}

function lodgedEmit(this: EventEmitter, event: string, ...args: unknown[]): boolean {
  return Lodged.emit(this as EventEmitter & Lodged, event, args);
}

export const isLodged = (value: unknown): boolean => typeof value === 'object' && value !== null && Lodged.has(value);

const runHandler = (guest: GuestProcess): unknown => guest.run();

export abstract class GuestProcess extends Process implements Guest {
  hasEnded = false;
  /** It has ended, and only Node listens. To give that a context would slow every promise of the thread. */
  isUnheard = false;
  readonly heap = new Heap();
  readonly context: Context;
  protected readonly args: unknown[];
  private readonly shard: Shard;
  private readonly handler: Handler;
  private readonly seat: number;
  /** The callbacks that came while a task held its private heap. */
  private deferred: (() => void)[] | undefined = undefined;

  constructor(shard: Shard, handler: Handler, args: unknown[]) {
    super(new Pid(THREAD, undefined), newBody(null, PROCESSES, false));
    const body = this.body as Task;
    this.shard = shard;
    this.handler = handler;
    this.args = args;
    this.pid.guest = this;
    this.context = new Context(this.pid, usual);
    body.profile = handler.profile;
    body.value = runHandler;
    body.setContext(this.context);
    joinHeap(body, this.heap);
    if (!handler.isPrivate) {
      this.heap.visible = true;
      body.more.resource = inContext(this.context, newResource);
    }
    state.usesEventLoop = true;
    this.seat = shard.start(this);
  }

  /** Node needs no more of it. Whoever makes that true calls `endIfEmpty`. */
  protected abstract get isAnswered(): boolean;

  /** It will not end well. This may run in an interrupt. */
  protected abstract onFailure(ending: Ending): void;

  get isStopping(): boolean {
    return this.ending !== null;
  }

  get isCondemned(): boolean {
    return CONDEMNING.includes(this.ending?.reason);
  }

  /** Its callbacks must wait. */
  get isBusy(): boolean {
    return this.deferred !== undefined || this.heap.holders > 0;
  }

  override begin(): this {
    super.begin();
    return this;
  }

  run(): unknown {
    return callTwin(this.handler.run, this.handler.self, AWAITED, this.args);
  }

  protected lodge(emitter: EventEmitter): void {
    new Lodged(emitter, this);
  }

  /** An error must not go back into Node's parser or streams, which serve other requests too. */
  tell(emit: () => void): void {
    this.callBack(() => {
      try {
        emit();
      } catch (error) {
        this.pid.fail(error);
      }
    });
  }

  /** One that has to wait gives a promise. */
  callBack(run: () => unknown): unknown {
    if (!this.isBusy) return this.enter(run);
    if (this.deferred === undefined) startChore(this.heap, () => this.runDeferred());
    this.deferred ??= [];
    return new Promise((resolve, reject) => {
      this.deferred?.push(() => {
        try {
          resolve(this.enter(run));
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  private runDeferred(): void {
    const { deferred = [] } = this;
    const chore = state.current;
    this.deferred = undefined;
    state.current = null;
    for (const run of deferred) run();
    state.current = chore;
    state.promisesDue = true;
  }

  private enter(run: () => unknown): unknown {
    const outer = outside.heap;
    outside.heap = this.heap.visible ? loopHeap : this.heap;
    const resource = this.body?.extras?.resource;
    const asProcess = this.hasEnded ? () => this.runAfterEnd(run) : () => runAsProcess(this.context, run);
    try {
      return resource === undefined ? asProcess() : resource.runInAsyncScope(asProcess);
    } finally {
      outside.heap = outer;
    }
  }

  private runAfterEnd(run: () => unknown): unknown {
    try {
      return inContext(this.context, run);
    } catch (error) {
      blame(error, this.context);
      throw error;
    }
  }

  override onBodyEnded(outcome: unknown): void {
    if (this.ending === null && !(outcome instanceof Failure)) this.endIfEmpty();
    else super.onBodyEnded(outcome);
  }

  override endIfEmpty(): void {
    if (this.hasEnded) return;
    if (this.ending === null && this.isEmpty && this.isAnswered) {
      this.ending = NORMAL;
      this.ties.resources = undefined;
    }
    super.endIfEmpty();
  }

  override stop(ending: Ending, isBounded: boolean): void {
    if (this.hasEnded) return;
    if (this.ending === null) this.onFailure(ending);
    super.stop(ending, isBounded);
    this.endIfEmpty();
  }

  override kill(ending: Ending): void {
    if (this.ending === null) this.onFailure(ending);
    super.kill(ending);
  }

  protected override die(): void {
    this.hasEnded = true;
    this.shard.processes.take(this.seat);
    super.die();
    // Its context lives on in whatever it opened.
    this.args.length = 0;
  }
}

const CONDEMNING: unknown[] = ['timeout', 'killed', 'heap_limit'];
const NORMAL = endingFor('normal');
const newResource = (): AsyncResource => new AsyncResource('HeddleRequest');
