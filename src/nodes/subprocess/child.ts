// A subprocess, as its parent sees it.
import { copy } from '../../heap/copy.ts';
import { consume, type Packed, unpack } from '../../heap/pack.ts';
import { THREAD } from '../../platform/settings.ts';
import { register } from '../../process/names.ts';
import { disposals } from '../../process/per-thread.ts';
import type { Pid } from '../../process/pid.ts';
import { type Ending, endingFor, isCrash } from '../../process/process.ts';
import { reportUnlessJoined } from '../../process/reports.ts';
import type { Signal } from '../../process/signals.ts';
import { wholeImages } from '../code-source.ts';
import type { Operation } from '../frames.ts';
import { BODY, TERMS, type Terms } from '../launch.ts';
import { Peer } from '../peer.ts';
import type { RemotePid, StandIn } from '../stand-in.ts';
import { causeOfExit, PipesToChild } from './pipes.ts';
import { EXITING, FAULT, HELLO, IDLE, PROBE, REGISTERED } from './protocol.ts';

/** An ending holds only copies, which Node's own errors are not. */
const endingBy = (cause: Error): Ending => endingFor(copy(cause, 'report this error'));

const children = new Set<Child>();

/** A shutdown gives them their time for clean-up, as it does the processes of this node. */
async function cancelRoots(): Promise<void> {
  const roots = Array.from(children, ({ root }) => root.pid);
  for (const root of roots) root.signal('cancel', THREAD);
  for (const root of roots) await new Promise<void>((resolve) => root.whenEnded(resolve));
}

/** All have been probed since this node's event loop drained, and none has had news. */
let areProbed = false;
let isDrainWatched = false;

/**
 * An idle subprocess keeps nothing alive, but it may just have been killed, and its end is news. So each is probed
 * before this node counts as drained. Only the first call counts.
 */
export function watchDrain(onDrained?: () => void): void {
  if (isDrainWatched) return;
  isDrainWatched = true;
  process.on('beforeExit', () => {
    areProbed = !areProbed && children.size > 0;
    if (areProbed) for (const child of children) child.probe();
    else onDrained?.();
  });
}

export class Child extends Peer {
  readonly root: StandIn;
  readonly #terms: Terms;
  /** Set once the subprocess has been told to die. The root's end is announced when it has. */
  #fate: { ending: Ending; wasReported: boolean; isCrash: boolean } | undefined;

  constructor(root: RemotePid, terms: Packed, body: Packed) {
    super(new PipesToChild(), wholeImages);
    this.root = this.standInFor(root);
    this.#terms = unpack(terms) as Terms;
    if (this.#terms.link) this.root.noteLink(this.#terms.link, true);
    this.assumeKnown(root);
    this.send(TERMS, root, terms);
    this.send(BODY, root, body);
    children.add(this);
    watchDrain();
    if (!disposals.includes(cancelRoots)) disposals.push(cancelRoots);
  }

  probe(): void {
    this.send(PROBE, this.root.pid);
  }

  protected override enqueue(...operation: Parameters<Peer['enqueue']>): void {
    this.transport.keepAlive(true);
    super.enqueue(...operation);
  }

  override sendSignal(to: RemotePid, signal: Signal, packed: Packed): void {
    super.sendSignal(to, signal, packed);
    if (to === this.root.pid && signal.kind === 'kill') this.#finish(endingFor('killed'), false, false);
  }

  protected override receive(operation: Operation): void {
    const { kind, pid: theirs, id } = operation;
    this.transport.keepAlive(kind !== IDLE || id !== this.sentCount);
    areProbed &&= kind === IDLE;
    if (kind === HELLO) this.pair(theirs, this.root.pid);
    else if (kind === EXITING) this.onFault(causeOfExit(id, null));
    else if (kind === REGISTERED) register(this.root.process, this.#terms.label as string);
    else if (kind !== IDLE) super.receive(operation);
  }

  protected override perform(kind: string, pid: Pid, packed: Packed, id: number): void {
    if (kind === FAULT) this.onFault(consume(packed) as Error);
    else super.perform(kind, pid, packed, id);
  }

  protected override onEnded(pid: RemotePid, ending: Ending, wasReported = true): void {
    if (pid !== this.root.pid) return super.onEnded(pid, ending, wasReported);
    this.#finish(ending, true, isCrash(ending));
  }

  protected onFault(error: Error): void {
    this.#finish(endingBy(error), false, true);
  }

  #finish(ending: Ending, wasReported: boolean, isCrash: boolean): void {
    this.#fate ??= { ending, wasReported, isCrash };
    this.transport.close();
  }

  override onClose(cause: Error): void {
    const { pid } = this.root;
    const { ending, wasReported, isCrash } = this.#fate ?? {
      ending: endingBy(cause),
      wasReported: false,
      isCrash: true,
    };
    children.delete(this);
    areProbed = false;
    super.onEnded(pid, ending, wasReported);
    if (isCrash && !this.#terms.isolated)
      reportUnlessJoined(pid, this.#terms.label, ending.threw ? ending.result : ending.reason);
    super.onClose(cause);
  }
}
