// The parent, as a subprocess sees it. This thread starts the root on a worker, and then only passes things on.
import { Cancelled } from '../../errors.ts';
import { flattenMessage } from '../../heap/copy.ts';
import { consume, type Packed } from '../../heap/pack.ts';
import { setTimeout } from '../../platform/clock.ts';
import { THREAD } from '../../platform/settings.ts';
import { registered } from '../../process/names.ts';
import { IN_TRANSIT, Pid } from '../../process/pid.ts';
import { type Ending, endingFor } from '../../process/process.ts';
import type { Signal } from '../../process/signals.ts';
import { laneFor, newBody, offerBody } from '../../process/spawn.ts';
import { Context } from '../../scheduler/context.ts';
import { defaultGroup } from '../../scheduler/fair-group.ts';
import { MAX_DELAY } from '../../scheduler/idle.ts';
import { observe } from '../../scheduler/outcome.ts';
import { queuesFor } from '../../scheduler/run-queues.ts';
import type { Task } from '../../scheduler/task.ts';
import { readLetters } from '../../threads/inbox.ts';
import { isUnreachable } from '../../threads/table.ts';
import { wholeImages } from '../code-source.ts';
import { runErrands } from '../errands.ts';
import { type Operation, Peer } from '../peer.ts';
import { packForNode, Sealed } from '../sealed.ts';
import type { RemotePid } from '../stand-in.ts';
import { watchDrain } from './child.ts';
import { PipesToParent } from './pipes.ts';
import { BODY, EXITING, GIVEN_UP, HELLO, IDLE, PROBE, REGISTERED, TERMS, type Terms } from './protocol.ts';

// In milliseconds.
const DEFAULT_GRACE = 1000;
/** The root's own thread gets this much longer than its limits, to keep to them by itself. */
const MARGIN = 50;
const START_POLL = 2;

function later(ms: number, action: () => void): void {
  if (ms <= MAX_DELAY) setTimeout(action, ms).unref();
}

export class Parent extends Peer {
  readonly #root = new Pid(THREAD, undefined);
  #terms!: Terms;
  #body!: Task;
  #isNameTold = false;

  constructor() {
    super(new PipesToParent(), wholeImages);
    watchDrain(() => {
      this.send(IDLE, this.#root, 0, this.receivedCount);
      this.transport.keepAlive(true);
    });
    process.on('exit', (code) => {
      readLetters();
      runErrands();
      this.send(EXITING, this.#root, 0, code);
      runErrands();
      this.transport.close();
    });
  }

  protected override send(kind: string, about: Pid, packed?: Packed, id?: number): void {
    this.transport.keepAlive(false);
    const label = this.#isNameTold ? undefined : this.#terms?.label;
    // Ahead of whatever could tell the parent that the name is there.
    if (label !== undefined && (registered(label) as unknown) === this.#root) {
      this.#isNameTold = true;
      super.send(REGISTERED, this.#root);
    }
    super.send(kind, about, packed, id);
  }

  protected override receive(operation: Operation): void {
    this.transport.keepAlive(false);
    if (this.receivedCount === 1) {
      this.pair(operation[1], this.#root);
      this.assumeKnown(this.#root);
      this.send(HELLO, this.#root);
    }
    super.receive(operation);
  }

  protected override perform(kind: string, pid: Pid, packed: Packed, id: number): void {
    if (kind === TERMS) this.#terms = consume(packed) as Terms;
    else if (kind === BODY) this.#startRoot(packed);
    else if (kind !== PROBE) super.perform(kind, pid, packed, id);
  }

  #startRoot(launch: Packed): void {
    const root = this.#root;
    const { code, isolated, priority, maxHeap, timeout, link } = this.#terms;
    const lane = laneFor({ maxHeap });
    this.#body = newBody(code, lane, isolated);
    this.#body.setContext(new Context(root, queuesFor(priority, defaultGroup)));
    (link as RemotePid | undefined)?.standIn?.noteLink(root, true);
    // A crash is the parent's to report.
    if (isolated) observe(this.#body);
    else root.join().catch(() => {});
    this.reportEndOf(root);
    offerBody(this.#body, lane, undefined, flattenMessage(new Sealed(launch), 'start this process'));
    if (timeout !== undefined) this.#whenStarted(() => later(timeout, () => this.#enforce(endingFor('timeout'))));
  }

  /** IN_TRANSIT before it starts. It has not ended. */
  get #threadOfRoot(): number {
    this.#root.enter();
    this.#root.leave();
    return this.#root.count;
  }

  #whenStarted(action: () => void): void {
    if (this.#threadOfRoot === IN_TRANSIT) later(START_POLL, () => this.#whenStarted(action));
    else action();
  }

  protected override onSignal(to: Pid, signal: Signal): void {
    if (to !== this.#root || signal.kind !== 'cancel') return super.onSignal(to, signal);
    const { isolated } = this.#terms;
    if (isolated) this.#body.cancel(signal.detail);
    else to.post(signal);
    const cancelled = new Cancelled('The process was cancelled', { cause: signal.detail });
    const ending = isolated ? { reason: cancelled, threw: true, result: cancelled } : endingFor('shutdown');
    this.#whenStarted(() => this.#endAfterGrace(ending));
  }

  /** A root in a native call cannot notice that its time is up, and has no clean-up under way. */
  #enforce(ending: Ending): void {
    const thread = this.#threadOfRoot;
    if (!this.#root.isDead && thread !== IN_TRANSIT && isUnreachable(thread)) this.#giveUp(ending);
    else this.#endAfterGrace(ending);
  }

  #endAfterGrace(ending: Ending): void {
    later((this.#terms.grace ?? DEFAULT_GRACE) + MARGIN, () => this.#giveUp(ending));
  }

  #giveUp(ending: Ending): void {
    if (!this.#root.isDead) this.send(GIVEN_UP, this.#root, packForNode(ending, 'end this process'));
  }

  protected onFault(error: Error): void {
    this.#giveUp(endingFor(error));
  }
}
