// The cluster's names. A name's entry in the bucket says which nodes to ask, and only they say whether it is held.
//
// So a name is free the moment that its process ends, whenever the entry goes. It is taken by compare-and-set on the
// revision that was read before each of those nodes said "nobody" or was found dead, and a dead node's lease is over.
import type { KV } from '@nats-io/kv';
import { RequestError, TimeoutError } from '@nats-io/transport-node';
import { TimedOut } from '../errors.ts';
import { consume } from '../heap/pack.ts';
import { addErrand, afterLetters } from '../nodes/errands.ts';
import { beginTerm, leaseTerm } from '../nodes/lease.ts';
import { now, pause } from '../platform/clock.ts';
import { THREAD } from '../platform/settings.ts';
import { forgetName, inNoCluster, type NameService, notedPid, noteName, serveNames } from '../process/global-names.ts';
import { mainPid } from '../process/main-process.ts';
import { Pid } from '../process/pid.ts';
import { type Incarnation, isIncarnation } from './broker.ts';
import { by } from './departure.ts';
import { directory } from './directory.ts';
import type { LocalNode } from './local-node.ts';
import { defineRequest, packValue, request } from './requests.ts';

const WHO_HAS = 'who has';
// In milliseconds.
const RETRY = 50;
/** How long a message waits for a broker that does not answer. */
const SEND_PATIENCE = 5000;
/** How long the holders of names get for their clean-up when the node leaves. */
const GRACE = 1000;
const MAX_NAME_LENGTH = 512;

interface Entry {
  revision: number;
  /** Of the pid that took it. */
  id?: string;
  /** Its process's node, and then the one that it is moving to. They must be asked in that order. */
  hosts: Incarnation[];
}

interface Seeker {
  deadline: number;
  take(pid: Pid | undefined): void;
}

/** JetStream's code for a write that another has come before. */
const WRONG_REVISION = 10071;

/** A key may hold few characters, and must not be empty. */
const keyOf = (name: string): string => `n${Buffer.from(name, 'utf16le').toString('base64url')}`;

export class Names implements NameService {
  readonly #node: LocalNode;
  /** The names of this node's processes, and of those that are arriving. */
  readonly #holders = new Map<string, Pid>();
  readonly #byPid = new Map<Pid, string[]>();
  /** Those that this node is writing. It cannot say who has one until it knows how that went. */
  readonly #writing = new Map<string, Promise<unknown>>();
  readonly #lastMarks = new WeakMap<Pid, object>();
  readonly #registering: Pid[] = [];
  /** The pids whose ends it will hear of, with the names noted for each. */
  readonly #noted = new Map<Pid, Set<string>>();
  /** By name, those that wait for the look-up after the one under way. */
  readonly #seekers = new Map<string, Seeker[]>();
  #bucket: { term: number; opened: Promise<KV> } | undefined;
  #isClosed = false;

  constructor(node: LocalNode) {
    this.#node = node;
    node.on('ready', () => serveNames(this));
    node.on('cutOff', () => {
      for (const pid of this.#byPid.keys()) if (!pid.isRemote) pid.signal('kill', THREAD, 0, 'noconnection');
    });
  }

  async register(name: string, pid: Pid): Promise<number> {
    if (name.length > MAX_NAME_LENGTH) throw new RangeError(`A global name may have ${MAX_NAME_LENGTH} characters`);
    this.#registering.push(pid);
    try {
      for (;;) {
        if (this.#isClosed) throw inNoCluster(name);
        if (pid.isRemote || pid.isDead)
          throw new Error(`Cannot register ${JSON.stringify(name)}: the process has left`);
        const outcome = await this.#tryToTake(name, pid).catch(() => pause(RETRY));
        if (typeof outcome === 'number') return outcome;
        if (outcome instanceof Pid)
          throw Object.assign(new Error(`The name ${JSON.stringify(name)} is already registered in the cluster`), {
            code: 'HEDDLE_NAME_TAKEN',
          });
      }
    } finally {
      this.#registering.splice(this.#registering.indexOf(pid), 1);
    }
  }

  /** Gives the token, or the holder. It throws if another was quicker, or the broker has not answered. */
  async #tryToTake(name: string, pid: Pid): Promise<number | Pid> {
    const term = leaseTerm();
    const { revision, hosts } = await this.#read(name);
    const holder = await this.#askAll(name, hosts);
    if (holder !== undefined) return holder;
    if (this.#writing.has(name)) throw new Error('Another process here is taking it');
    const writing = this.#write(name, pid, revision, []).then((token) => {
      if (leaseTerm() !== term || this.#isClosed) throw new Error('The lease has ended');
      this.adopt(pid, [name]);
      pid.signal('fence', THREAD, term);
      return token;
    });
    this.#writing.set(name, writing);
    return writing.finally(() => this.#writing.delete(name));
  }

  #open(): Promise<KV> {
    const term = leaseTerm();
    if (term === 0) return Promise.reject(new Error('This node is cut off from the cluster'));
    if (this.#bucket?.term !== term) {
      // The server may have lost it since the last term.
      const opened = this.#node.bucket('names');
      this.#bucket = { term, opened };
      opened.catch(() => {
        this.#bucket = undefined;
      });
    }
    return this.#bucket.opened;
  }

  /** A request that was sent as the connection broke has no answer. */
  #withBucket<T>(use: (bucket: KV) => Promise<T>): Promise<T> {
    const silence = 'The NATS server has not answered in time';
    return by(now() + this.#node.settings.deadAfter, this.#open().then(use), silence).catch((error) => {
      throw error instanceof TimeoutError || error instanceof RequestError
        ? new TimedOut(silence, { cause: error })
        : error;
    });
  }

  async #read(name: string): Promise<Entry> {
    const entry = await this.#withBucket((bucket) => bucket.get(keyOf(name)));
    const [id, ...hosts] = entry?.operation === 'PUT' ? entry.string().split(' ') : [];
    return { revision: entry?.revision ?? 0, id, hosts: hosts.filter(isIncarnation) };
  }

  #write(name: string, pid: Pid, revision: number, next: Incarnation[]): Promise<number> {
    const value = [directory.entryOf(pid).id, this.#node.incarnation, ...next].join(' ');
    return this.#withBucket((bucket) => bucket.put(keyOf(name), value, { previousSeq: revision }));
  }

  /** Throws if a living node cannot be asked. */
  async #askAll(name: string, hosts: Incarnation[]): Promise<Pid | undefined> {
    const node = this.#node;
    for (const host of hosts) {
      if (host !== node.incarnation && ![...node.members.values()].includes(host))
        if (!(await this.#withBucket(() => node.isMember(host)))) continue;
      const holder = await (host === node.incarnation
        ? this.holderOf(name)
        : request(node.peerFor(host), WHO_HAS, mainPid(), packValue(name)));
      if (!(holder instanceof Pid)) continue;
      if (!holder.isDead) return holder;
      if (holder.readEnding().reason === 'noconnection' && holder.isRemote) throw new Error('Its holder may be alive');
    }
    return undefined;
  }

  async holderOf(name: string): Promise<Pid | undefined> {
    await this.#writing.get(name)?.catch(() => {});
    const holder = this.#holders.get(name);
    return holder?.isDead ? undefined : holder;
  }

  namesOf(pid: Pid): string[] {
    return this.#byPid.get(pid) ?? [];
  }

  isRegistering(pid: Pid): boolean {
    return this.#registering.includes(pid);
  }

  /** From now on this node answers for the names. */
  adopt(pid: Pid, names: string[]): void {
    if (names.length > 0) this.#byPid.set(pid, [...this.namesOf(pid), ...names]);
    for (const name of names) {
      this.#holders.set(name, pid);
      this.#note(name, pid);
    }
  }

  disown(pid: Pid): void {
    for (const name of this.namesOf(pid)) if (this.#holders.get(name) === pid) this.#holders.delete(name);
    this.#byPid.delete(pid);
  }

  #note(name: string, pid: Pid): void {
    const isNew = !this.#noted.has(pid);
    this.#noted.set(pid, (this.#noted.get(pid) ?? new Set<string>()).add(name));
    noteName(name, pid);
    if (isNew) pid.whenEnded(() => addErrand(() => this.#onEnded(pid)));
  }

  #onEnded(pid: Pid): void {
    for (const name of this.#noted.get(pid) ?? []) forgetName(name, pid);
    this.#noted.delete(pid);
    if (!pid.isRemote) for (const name of this.namesOf(pid)) this.#erase(name, pid).catch(() => {});
    this.disown(pid);
  }

  /** A purge up to the revision leaves a later owner's entry alone, and unlike a delete leaves no marker for ever. */
  async #erase(name: string, pid: Pid): Promise<void> {
    const own = directory.entryOf(pid).id;
    const { id, revision } = await this.#read(name);
    const bucket = `heddle-${this.#node.settings.cluster}-names`;
    const purge = JSON.stringify({ filter: `$KV.${bucket}.${keyOf(name)}`, seq: revision + 1 });
    if (id === own) await this.#node.nats.request(`$JS.API.STREAM.PURGE.KV_${bucket}`, purge);
  }

  /** Adds the target to the entries of the process's names. Returns how many those are. */
  async markMove(pid: Pid, target: Incarnation): Promise<number> {
    const names = this.namesOf(pid);
    const attempt = {};
    this.#lastMarks.set(pid, attempt);
    const mark = async (name: string): Promise<void> => {
      const { id, revision } = await this.#read(name);
      // A move that has timed out must not overwrite the next one's target. A write that it has sent may still land first.
      if (this.#lastMarks.get(pid) !== attempt) throw new Error('Another move of the process has begun');
      if (id !== directory.entryOf(pid).id) throw new Error(`The process has lost the name ${JSON.stringify(name)}`);
      await this.#write(name, pid, revision, [target]).catch((error) => {
        if (error?.code !== WRONG_REVISION) throw error;
        return mark(name);
      });
    };
    await Promise.all(names.map(mark));
    return names.length;
  }

  find(name: string, timeout: number): Promise<Pid | undefined> {
    const deadline = now() + timeout;
    const found = new Promise<Pid | undefined>((take) => this.#seek(name, { deadline, take }));
    return by(
      deadline,
      found,
      `The cluster has not said within ${timeout} ms who has the name ${JSON.stringify(name)}`,
    );
  }

  send(name: string, message: unknown, onSent: () => void): void {
    const take = (pid: Pid | undefined): void => {
      try {
        pid?.send(message);
      } catch (error) {
        this.#node.emit('fault', error as Error);
      }
      onSent();
    };
    addErrand(() => this.#seek(name, { deadline: now() + SEND_PATIENCE, take }));
  }

  #seek(name: string, seeker: Seeker): void {
    const waiting = this.#seekers.get(name);
    if (waiting !== undefined) waiting.push(seeker);
    else void this.#serve(name, [seeker]);
  }

  /** A look-up answers only those that came before it began: the others may know of a later owner. */
  async #serve(name: string, waiting: Seeker[]): Promise<void> {
    this.#seekers.set(name, waiting);
    while (waiting.length > 0) {
      const count = waiting.length;
      try {
        const pid = this.#isClosed ? undefined : (notedPid(name) ?? (await this.#lookUp(name)));
        for (const { take } of waiting.splice(0, count)) take(pid);
      } catch {
        await pause(RETRY);
        // Whoever has set the deadline has its own timer, which has rung by now.
        const isLate = ({ deadline }: Seeker): boolean => deadline < now() - RETRY;
        for (const seeker of waiting.splice(0)) {
          if (isLate(seeker)) seeker.take(undefined);
          else waiting.push(seeker);
        }
      }
    }
    this.#seekers.delete(name);
  }

  async #lookUp(name: string): Promise<Pid | undefined> {
    if (name.length > MAX_NAME_LENGTH) return undefined;
    for (let entry = await this.#read(name); entry.hosts.length > 0; ) {
      const holder = await this.#askAll(name, entry.hosts);
      if (holder !== undefined) this.#note(name, holder);
      if (holder !== undefined) return holder;
      // It may have moved on meanwhile.
      const { revision } = entry;
      entry = await this.#read(name);
      if (entry.revision === revision) break;
    }
    return undefined;
  }

  /** Ends the holders that are still here, before the node's entry goes and others may take their names. */
  async close(): Promise<void> {
    // What has been sent to a name is delivered, as what has been sent to a pid is.
    await new Promise<void>(afterLetters);
    const lookUps = [...this.#seekers.keys()].map((name) => this.find(name, SEND_PATIENCE));
    await Promise.allSettled(lookUps);
    this.#isClosed = true;
    serveNames(undefined);
    const shutDown = this.#endHolders((pid) => pid.exit('shutdown'));
    await by(now() + GRACE, shutDown, '').catch(() => {});
    // A holder that is in the middle of a move is fenced as it lands.
    beginTerm();
    await this.#endHolders((pid) => pid.kill());
  }

  #endHolders(end: (pid: Pid) => void): Promise<unknown> {
    const holders = [...this.#byPid.keys()].filter(({ isRemote }) => !isRemote);
    holders.forEach(end);
    return Promise.all(holders.map((pid) => new Promise<void>((resolve) => pid.whenEnded(resolve))));
  }
}

defineRequest(WHO_HAS, ({ node }, _about, packed) => node.names.holderOf(String(consume(packed))));
