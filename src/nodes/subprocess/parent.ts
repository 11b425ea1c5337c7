// The parent, as a subprocess sees it. This thread starts the root on a worker, and then only passes things on.
import { consume, type Packed } from '../../heap/pack.ts';
import { THREAD } from '../../platform/settings.ts';
import { registered } from '../../process/names.ts';
import { Pid } from '../../process/pid.ts';
import type { Signal } from '../../process/signals.ts';
import type { Task } from '../../scheduler/task.ts';
import { readLetters } from '../../threads/inbox.ts';
import { wholeImages } from '../code-source.ts';
import { runErrands } from '../errands.ts';
import type { Operation } from '../frames.ts';
import { BODY, startLaunched, TERMS, type Terms } from '../launch.ts';
import { Peer } from '../peer.ts';
import { packForNode } from '../sealed.ts';
import { watchDrain } from './child.ts';
import { PipesToParent } from './pipes.ts';
import { EXITING, FAULT, HELLO, IDLE, PROBE, REGISTERED } from './protocol.ts';

export class Parent extends Peer {
  declare readonly transport: PipesToParent;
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
  }

  override send(kind: string, about: Pid, packed?: Packed, id?: number): void {
    this.#beforeSending();
    super.send(kind, about, packed, id);
  }

  override addToRun(to: Pid, message: Packed): boolean {
    this.#beforeSending();
    return super.addToRun(to, message);
  }

  #beforeSending(): void {
    this.transport.keepAlive(false);
    const label = this.#isNameTold ? undefined : this.#terms?.label;
    // Ahead of whatever could tell the parent that the name is there.
    if (label !== undefined && (registered(label) as unknown) === this.#root) {
      this.#isNameTold = true;
      super.send(REGISTERED, this.#root);
    }
  }

  protected override receive(operation: Operation): void {
    this.transport.keepAlive(false);
    if (this.receivedCount === 1) {
      this.pair(operation.pid, this.#root);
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
    this.reportEndOf(this.#root);
    this.#body = startLaunched(this.#root, this.#terms, launch);
    // Only now, so that an exit dismisses the monitor first.
    this.transport.setLastWords((exitCode) => this.#reportExit(exitCode));
  }

  /** After all that was sent before the exit. */
  #reportExit(exitCode: number): void {
    readLetters();
    runErrands();
    this.send(EXITING, this.#root, 0, exitCode);
    this.flush();
  }

  /** The reason for cancelling an isolated process is its task's. */
  protected override onSignal(to: Pid, signal: Signal): void {
    if (to === this.#root && signal.kind === 'cancel' && this.#terms.isolated) this.#body.cancel(signal.detail);
    else super.onSignal(to, signal);
  }

  protected onFault(error: Error): void {
    this.send(FAULT, this.#root, packForNode(error, 'report this error'));
  }
}
