// One connection to another node of the cluster.
//
// A pid crosses by its name. The process's host tells of its end unasked if it has sent the pid itself. A node that has
// the pid from a third asks the host to, so nothing depends on the third. Once a process has ended, its address means
// nothing on the connection, and its pid is defined anew if it is sent again.
import { consume, discard, type Packed, unpack } from '../heap/pack.ts';
import { takeFromBacklog } from '../nodes/backlog.ts';
import { addErrand } from '../nodes/errands.ts';
import { expect, type Operation } from '../nodes/frames.ts';
import { BODY, startLaunched, TERMS, type Terms } from '../nodes/launch.ts';
import { Peer } from '../nodes/peer.ts';
import { packForNode } from '../nodes/sealed.ts';
import { RemotePid, type StandIn } from '../nodes/stand-in.ts';
import { THREAD } from '../platform/settings.ts';
import { Pid } from '../process/pid.ts';
import { type Ending, endingFor, isCrash, refuse } from '../process/process.ts';
import { reportCrash, reportUnlessJoined } from '../process/reports.ts';
import type { Signal } from '../process/signals.ts';
import type { Task } from '../scheduler/task.ts';
import { CodeMismatch } from './application.ts';
import { type Incarnation, isIncarnation } from './broker.ts';
import { directory, giverOf } from './directory.ts';
import { forgetNamesThatHold, identities } from './identities.ts';
import { ClusterImporter } from './importer.ts';
import type { Link } from './link.ts';
import type { LocalNode } from './local-node.ts';
import { handlers, refusers } from './operations.ts';
import { expectCode, vet } from './vetting.ts';

/** Asks the host to tell of the end. The answer only defines the pid, which has that effect. */
export const WATCH = 'watch';
const WATCHED = 'watched';
/** The sender has done with its address for a process that is not its own. */
const DROP = 'drop';
/** The sender's pid has ended with another connection. If it is sent there again, it must be defined anew. */
const LOST = 'lost';
/** To the node that gave the id. When the answer comes, so has any spawn of the process. */
const SYNC = 'sync';
const SYNCED = 'synced';

/** Set by the moves. */
export const watchHooks = { onWatch(_peer: ClusterPeer, _pid: Pid): void {} };

/** Pids that are said to be of this node, which has no such process: it is long gone, or its spawn is on its way. */
const unborn = new Set<Pid>();

/** Pids that have ended with their connections, of which the other nodes have yet to be told. */
const lost = new Set<Pid>();

function giveUp(pid: Pid, ending = endingFor('noproc')): void {
  if (!unborn.delete(pid)) return;
  for (const undelivered of pid.bury(ending)) refuse(pid, ending.reason, undefined, undelivered);
}

export class ClusterPeer extends Peer {
  declare readonly transport: Link;
  readonly node: LocalNode;
  readonly incarnation: Incarnation;
  readonly closeListeners = new Set<() => void>();
  /** The processes whose host the other node takes this one for, though it is not. */
  readonly misled = new Set<Pid>();
  /** The living processes that this node has spawned there. */
  readonly #spawned = new Map<Pid, Terms>();
  /** The bodies of those that the other node has isolated here. */
  readonly #isolated = new Map<Pid, Task>();
  /** What is to be taken from each pid's backlog when the link has room again. */
  readonly #backlogs = new Map<Pid, number>();
  readonly #syncing = new Set<Pid>();
  #terms: Terms | undefined;
  /** Its terms have been refused, and its body is still to come. */
  #refused: Pid | undefined;

  constructor(node: LocalNode, incarnation: Incarnation, link: Link) {
    super(link, node.application, identities, (pidNamed) => new ClusterImporter(node.application, pidNamed));
    this.node = node;
    this.incarnation = incarnation;
    link.onDrain = () => {
      for (const [pid, weight] of this.#backlogs) takeFromBacklog(pid, weight);
      this.#backlogs.clear();
    };
  }

  override noteSent(pid: Pid, weight: number): void {
    if (this.transport.isCongested) this.#backlogs.set(pid, (this.#backlogs.get(pid) ?? 0) + weight);
    else super.noteSent(pid, weight);
  }

  protected override pidNamed(name: string): Pid {
    const [id, host] = name.split(' ');
    expect(isIncarnation(giverOf(id)) && isIncarnation(host), 'a pid with no name');
    const known = directory.find(id);
    // One whose connection was lost stays dead, but its process may be reached anew.
    const isStale = known !== undefined && directory.entryOf(known).isLost && this.node.mayReach(host);
    if (known !== undefined && !isStale) return known;
    if (host === this.node.incarnation) return this.#expectSpawn(id);
    const pid = new RemotePid(THREAD, undefined);
    const peer = this.node.peerFor(host);
    directory.add(pid, id, host);
    peer.standInFor(pid);
    if (peer !== this) peer.send(WATCH, pid);
    return pid;
  }

  #expectSpawn(id: string): Pid {
    const pid = new Pid(THREAD, undefined);
    directory.add(pid, id, undefined);
    unborn.add(pid);
    addErrand(() => {
      if (!unborn.has(pid)) return;
      const giver = this.node.peerFor(giverOf(id));
      giver.#syncing.add(pid);
      giver.send(SYNC, pid);
    });
    return pid;
  }

  /** Takes the packed values. */
  launch(pid: RemotePid, packedTerms: Packed, body: Packed): void {
    const terms = unpack(packedTerms) as Terms;
    directory.entryOf(pid).host = this.incarnation;
    const standIn = this.standInFor(pid);
    if (terms.link) standIn.noteLink(terms.link, true);
    this.#spawned.set(pid, terms);
    this.send(TERMS, pid, packedTerms);
    this.send(BODY, pid, body);
  }

  protected override receive(operation: Operation): void {
    const { kind, pid: theirs, id, value, preamble } = operation;
    let packed: Packed = 0;
    let pid: Pid;
    try {
      packed = this.importer.read(value, preamble);
      pid = this.importer.pidAt(theirs);
      if (handlers.has(kind)) expectCode(packed);
      else vet(kind, packed);
    } catch (error) {
      discard(packed);
      if (!(error instanceof CodeMismatch)) throw error;
      return this.#refuse(operation, error);
    }
    this.perform(kind, pid, packed, id);
    if (kind === 'ended' || kind === DROP) this.importer.forget(theirs);
  }

  /** Whoever waits for the operation gets the error. Nobody waits for a message, whose loss would be a silent gap. */
  #refuse({ kind, pid: theirs, id }: Operation, error: Error): void {
    const pid = this.importer.pidAt(theirs);
    const pack = (value: unknown): Packed => packForNode(value, 'report this error');
    const ending = (): Ending => consume(pack({ reason: error, threw: true, result: error })) as Ending;
    if (kind === 'question') this.send('rejection', pid, pack(error), id);
    else if (kind === 'reply' || kind === 'rejection') this.perform('rejection', pid, pack(error), id);
    else if (kind === 'ended') {
      this.perform(kind, pid, pack(ending()), id);
      this.importer.forget(theirs);
    } else if (kind === TERMS || kind === BODY) {
      giveUp(pid, ending());
      this.#refused = kind === TERMS ? pid : undefined;
      this.send(WATCHED, pid);
    } else if (refusers.has(kind)) refusers.get(kind)?.(this, pid, error, id);
    else throw error;
  }

  protected override perform(kind: string, pid: Pid, packed: Packed, id: number): void {
    switch (kind) {
      case 'message':
      case 'run':
        return super.perform(kind, pid, packed, id);
      case TERMS:
        this.#terms = consume(packed) as Terms;
        return;
      case BODY:
        return this.#start(pid, packed);
      case WATCH:
        watchHooks.onWatch(this, pid);
        return this.send(WATCHED, pid, packed);
      case SYNC:
        return this.send(SYNCED, pid, packed);
      case LOST:
        this.exporter.forget(pid.address);
        return discard(packed);
      case SYNCED:
      case WATCHED:
      case DROP:
        if (kind === SYNCED && this.#syncing.delete(pid)) giveUp(pid);
        return discard(packed);
    }
    const handle = handlers.get(kind);
    if (handle === undefined) super.perform(kind, pid, packed, id);
    else handle(this, pid, packed, id);
  }

  #start(pid: Pid, launch: Packed): void {
    if (this.#refused === pid) return discard(launch);
    const terms = this.#terms;
    this.#terms = undefined;
    expect(terms !== undefined && unborn.has(pid), 'a process that it cannot start');
    const body = startLaunched(pid, terms, launch, (error) => {
      if (!this.isOpen && isCrash(pid.readEnding())) reportCrash(terms.label, error);
    });
    unborn.delete(pid);
    if (terms.isolated) this.#isolated.set(pid, body);
    this.send(WATCHED, pid);
  }

  /** The reason for cancelling an isolated process is its task's. */
  protected override onSignal(to: Pid, signal: Signal): void {
    const body = signal.kind === 'cancel' ? this.#isolated.get(to) : undefined;
    if (body === undefined) super.onSignal(to, signal);
    else body.cancel(signal.detail);
  }

  protected override sendEnding(pid: Pid): void {
    this.#isolated.delete(pid);
    if (!this.isOpen) return;
    if (this.misled.delete(pid) || directory.entryOf(pid).host === undefined) super.sendEnding(pid);
    else this.send(DROP, pid);
    this.exporter.forget(pid.address);
  }

  protected override onEnded(pid: RemotePid, ending: Ending, wasReported = true): void {
    const terms = this.#spawned.get(pid);
    if (!wasReported && pid.standIn !== null) {
      directory.entryOf(pid).isLost = true;
      forgetNamesThatHold(pid);
      if (lost.add(pid).size === 1) addErrand(() => ClusterPeer.#announceLosses(this.node));
    }
    super.onEnded(pid, ending, wasReported);
    if (terms?.isolated === false && isCrash(ending)) reportUnlessJoined(pid, terms.label, ending.result);
  }

  static #announceLosses({ peers }: LocalNode): void {
    const pids = new Set<unknown>(lost);
    lost.clear();
    for (const peer of peers)
      for (const held of peer.importer.holders()) if (pids.has(held)) peer.send(LOST, held as Pid);
  }

  /** The crash of a process that has moved on is reported by its last node. */
  override disown(standIn: StandIn): void {
    super.disown(standIn);
    this.#spawned.delete(standIn.pid);
  }

  protected onFault(error: Error): void {
    this.node.reconnect(this, error);
  }

  override onClose(cause: Error): void {
    super.onClose(cause);
    for (const listener of this.closeListeners) listener();
    for (const pid of this.#syncing) giveUp(pid);
    // Nobody is left to take their results.
    for (const body of this.#isolated.values()) body.cancel('noconnection');
    this.#isolated.clear();
  }
}
