// This node as a member of a cluster, on the main thread: its connection to the broker, and a peer for each other node.
import { hash, randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { endianness } from 'node:os';
import type { Worker } from 'node:worker_threads';
import type { KV, KvOptions } from '@nats-io/kv';
import type { NatsConnection, Subscription } from '@nats-io/transport-node';
import { unpack } from '../heap/pack.ts';
import { OWN_PATH } from '../loader/selection.ts';
import { addErrand, afterLetters } from '../nodes/errands.ts';
import { bytesOf, expect } from '../nodes/frames.ts';
import type { Terms } from '../nodes/launch.ts';
import { beginTerm, LEASE_END, leaseTerm, setOwnNodeName } from '../nodes/lease.ts';
import { clusterHooks } from '../nodes/start.ts';
import { now, setInterval, setTimeout } from '../platform/clock.ts';
import { reals } from '../platform/region.ts';
import { startWorker } from '../threads/workers.ts';
import type { Application } from './application.ts';
import { type Incarnation, inboxSubject, isMember, nameOf, openBucket } from './broker.ts';
import { directory } from './directory.ts';
import { Link } from './link.ts';
import { Names } from './names.ts';
import type { Settings } from './options.ts';
import { letterhead, readPacket } from './packet.ts';
import { ClusterPeer } from './peer.ts';
import type { News, Order, PulseStart } from './pulse.ts';

/** In milliseconds: how long a link waits for an acknowledgement before it probes. */
const TICK = 50;
const MAX_PACKET_BYTES = 2 ** 18;
/** Until the broker has told its own. */
const LEAST_LIMIT = 1024;
/** Anybody may claim to be an incarnation, until the members' bucket has said otherwise. */
const MAX_STRANGERS = 256;
const MAX_REMEMBERED_DEAD = 10_000;
/** Stands for a node that is not up. */
const NOBODY = 'nobody.0';

/** Starts the random part of each incarnation. Nodes that pack values differently must not talk. */
const BUILD = hash(
  'sha256',
  endianness() + ['runtime.js', 'peers.js', 'cluster.js'].map((name) => readFileSync(OWN_PATH + name)),
).slice(0, 8);
const isOfThisBuild = (incarnation: Incarnation): boolean => incarnation.includes(`.${BUILD}`);

interface Events {
  up: [name: string, incarnation: Incarnation];
  /** It fires for every other node when this one is cut off. */
  down: [name: string, incarnation: Incarnation];
  joined: [];
  /** It has joined, and knows the nodes that were there. */
  ready: [];
  setback: [message: string];
  nameTaken: [];
  cutOff: [];
  left: [];
  fault: [error: Error];
  /** The pulse thread has failed. */
  error: [error: Error];
}

export class LocalNode extends EventEmitter<Events> {
  readonly settings: Settings;
  readonly name: string;
  readonly nats: NatsConnection;
  readonly application: Application;
  readonly directory = directory;
  /** The other nodes that are up, by name. */
  readonly members = new Map<string, Incarnation>();
  readonly names = new Names(this);
  incarnation: Incarnation = NOBODY;
  /** It takes no more processes. */
  isLeaving = false;
  #isJoined = false;
  #hasLeft = false;
  #isConnected = true;
  readonly #bucket: KV;
  readonly #pulse: Worker;
  readonly #ticker = setInterval(() => this.#tick(), TICK);
  readonly #peers = new Map<Incarnation, ClusterPeer>();
  /** What they still send must open no new connection, on which it would arrive again. */
  readonly #dead = new Set([NOBODY]);
  #brokersLimit: number;
  #inbox: Subscription | undefined;
  #head: Buffer = Buffer.alloc(0);

  constructor(settings: Settings, application: Application, nats: NatsConnection, members: KV) {
    super();
    this.settings = settings;
    this.name = settings.name;
    this.application = application;
    this.nats = nats;
    this.#brokersLimit = nats.info?.max_payload ?? LEAST_LIMIT;
    this.#bucket = members;
    const workerData: PulseStart = { settings, leaseEnd: reals.subarray(LEASE_END >> 1, (LEASE_END >> 1) + 1) };
    this.#pulse = startWorker('./cluster-pulse.js', 0, { name: 'heddle pulse', workerData })
      .on('message', (news: News) => addErrand(() => this.#onNews(news)))
      .on('error', (error) => this.emit('error', error));
    setOwnNodeName(this.name);
    clusterHooks.launch = (pid, terms, body) =>
      this.peerFor(this.members.get((unpack(terms) as Terms).node as string) ?? NOBODY).launch(pid, terms, body);
    void this.#followConnection();
    this.#reincarnate();
  }

  bucket(suffix: string, options?: Partial<KvOptions>): Promise<KV> {
    return openBucket(this.nats, this.settings, suffix, options);
  }

  /** Asks the broker. Once false, that incarnation's lease is over for ever. */
  isMember(incarnation: Incarnation): Promise<boolean> {
    return isMember(this.#bucket, incarnation);
  }

  /** The open connections. */
  get peers(): ClusterPeer[] {
    return [...this.#peers.values()];
  }

  mayReach(incarnation: Incarnation): boolean {
    return (
      this.#isJoined && incarnation !== this.incarnation && isOfThisBuild(incarnation) && !this.#dead.has(incarnation)
    );
  }

  /** If the incarnation cannot be reached, the peer closes after the errands that are due. */
  peerFor(incarnation: Incarnation): ClusterPeer {
    const known = this.#peers.get(incarnation);
    if (known !== undefined) return known;
    const peer = this.#connect(incarnation, 0);
    if (this.mayReach(incarnation)) this.#order('watch', incarnation);
    else addErrand(() => this.#disconnect(peer));
    return peer;
  }

  #connect(incarnation: Incarnation, epoch: number): ClusterPeer {
    const subject = inboxSubject(this.settings, incarnation);
    const isReachable = this.mayReach(incarnation);
    const link = new Link(
      {
        head: this.#head,
        packetBytes: () => this.#packetBytes,
        onOversize: (error) => addErrand(() => this.reconnect(peer, error)),
        // Not after the lease: others may by then have acted on this node's end.
        publish: (packet) => void (isReachable && leaseTerm() !== 0 && this.#publish(peer, subject, packet)),
      },
      epoch,
    );
    const peer: ClusterPeer = new ClusterPeer(this, incarnation, link);
    this.#peers.set(incarnation, peer);
    return peer;
  }

  /** The client forgets the broker's limit while it has no connection. */
  get #packetBytes(): number {
    this.#brokersLimit = this.nats.info?.max_payload ?? this.#brokersLimit;
    return Math.min(this.#brokersLimit, MAX_PACKET_BYTES);
  }

  #publish(peer: ClusterPeer, subject: string, packet: Buffer): void {
    try {
      this.nats.publish(subject, packet);
    } catch (error) {
      // The broker has come back with a lower limit, so this packet can never go.
      addErrand(() => this.reconnect(peer, error as Error));
    }
  }

  #disconnect(peer: ClusterPeer | undefined): void {
    if (peer === undefined || !peer.isOpen) return;
    this.#peers.delete(peer.incarnation);
    peer.transport.close();
  }

  /** Ends the connection, which can no longer be free of gaps, and begins the next. Both nodes stay up. */
  reconnect(peer: ClusterPeer, cause: Error): void {
    if (!peer.isOpen) return;
    this.#disconnect(peer);
    // An empty frame, so that the other node is sure to hear of it.
    this.#connect(peer.incarnation, (peer.transport.epoch + 1) >>> 0).transport.send(new Uint8Array());
    const text = `The connection to the node "${nameOf(peer.incarnation)}" was dropped: ${cause.message}`;
    this.emit('fault', new Error(text, { cause }));
  }

  #onPacket(bytes: Uint8Array): void {
    try {
      const packet = readPacket(bytesOf(bytes));
      const { sender, epoch } = packet;
      // Also if it has a peer, which is then only about to close.
      if (!this.mayReach(sender)) return;
      let peer = this.#peers.get(sender);
      if (peer === undefined) {
        expect(this.#peers.size < this.members.size + MAX_STRANGERS, 'a packet, but is no member');
        peer = this.peerFor(sender);
      }
      if (epoch === (peer.transport.epoch + 1) >>> 0 || epoch > peer.transport.epoch) {
        this.#disconnect(peer);
        peer = this.#connect(sender, epoch);
      }
      if (epoch === peer.transport.epoch) peer.transport.onPacket(packet);
    } catch (error) {
      this.emit('fault', error as Error);
    }
  }

  #tick(): void {
    if (!this.#isConnected) this.#order('muted');
    for (const { transport } of this.#peers.values()) transport.tick();
  }

  #order(...order: Order): void {
    this.#pulse.postMessage(order);
  }

  async #followConnection(): Promise<void> {
    for await (const status of this.nats.status()) {
      if (status.type === 'error') this.emit('fault', status.error);
      if (status.type !== 'disconnect' && status.type !== 'reconnect') continue;
      this.#isConnected = status.type === 'reconnect';
      this.#order(this.#isConnected ? 'unmuted' : 'muted');
    }
  }

  #reincarnate(): void {
    this.incarnation = directory.giver = `${this.name}.${BUILD}${randomBytes(8).toString('base64url')}`;
    this.#head = letterhead(this.incarnation);
    beginTerm();
    this.#inbox = this.nats.subscribe(inboxSubject(this.settings, this.incarnation), {
      callback: (error, message) => void (error ? this.emit('fault', error) : this.#onPacket(message.data)),
    });
    this.#order('join', this.incarnation);
  }

  #onNews([kind, incarnation]: News): void {
    if (this.#hasLeft && kind !== 'left') return;
    if (kind === 'setback') return void this.emit(kind, incarnation);
    if (kind === 'down') return this.#onDown(incarnation, true);
    if (kind === 'up' && !isOfThisBuild(incarnation)) {
      const text = `The node "${nameOf(incarnation)}" runs another build of Heddle, and is left out`;
      return void this.emit('fault', new Error(text));
    }
    if (kind === 'up') {
      this.members.set(nameOf(incarnation), incarnation);
      return void this.emit('up', nameOf(incarnation), incarnation);
    }
    if (kind === 'joined') this.#isJoined = true;
    if (kind !== 'cutOff') return void this.emit(kind);
    const wasJoined = this.#isJoined;
    this.#endIncarnation();
    if (wasJoined) this.emit(kind);
    this.#reincarnate();
  }

  #onDown(incarnation: Incarnation, isDead: boolean): void {
    if (isDead) this.#bury(incarnation);
    const name = nameOf(incarnation);
    const wasUp = this.members.get(name) === incarnation && this.members.delete(name);
    this.#disconnect(this.#peers.get(incarnation));
    if (wasUp) this.emit('down', name, incarnation);
  }

  #bury(incarnation: Incarnation): void {
    if (this.#dead.add(incarnation).size > MAX_REMEMBERED_DEAD) this.#dead.delete([...this.#dead][1]);
  }

  #endIncarnation(): void {
    this.#isJoined = false;
    this.#inbox?.unsubscribe();
    this.#bury(this.incarnation);
    for (const other of [...this.members.values(), ...this.#peers.keys()]) this.#onDown(other, false);
  }

  /** What has been sent arrives first, unless its node takes none of it for as long as a dead one is silent. */
  async #settle(): Promise<void> {
    await new Promise<void>(afterLetters);
    for (const end = now() + this.settings.deadAfter; now() < end; ) {
      await new Promise<void>((resolve) => setTimeout(resolve, 1));
      for (const peer of this.peers) peer.flush();
      const unsettled = [...this.#peers.values()].filter(({ transport }) => !transport.isSettled);
      if (unsettled.length === 0) return;
      for (const { transport } of unsettled) transport.probe();
    }
  }

  /** `prepare` runs while the node is still a member. */
  async leave<R>(prepare: () => Promise<R>): Promise<R> {
    this.isLeaving = true;
    try {
      return await prepare();
    } finally {
      await this.names.close();
      await this.#settle();
      this.#hasLeft = true;
      this.#order('leave');
      await once(this, 'left');
      await this.close();
    }
  }

  /** With no word to the others. */
  async close(): Promise<void> {
    this.#hasLeft = true;
    this.#ticker.close();
    await this.#pulse.terminate();
    reals[LEASE_END >> 1] = 0;
    this.#endIncarnation();
    await this.nats.close();
  }
}
