// The *pulse thread*: it renews this node's lease, and judges the other nodes. It has a connection of its own, runs none
// of the program's code and loads no runtime, so a node that is only busy stays a member.
//
// A node *beats* after each renewal. Beats only say when to look: the members' bucket alone says who is up.

import { setTimeout as pause } from 'node:timers/promises';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import {
  beatSubject,
  connectTo,
  type Incarnation,
  isIncarnation,
  isMember,
  nameOf,
  openMembers,
  readMember,
} from './broker.ts';
import type { Settings } from './options.ts';

export interface PulseStart {
  settings: Settings;
  /** See `nodes/lease.ts`. */
  leaseEnd: Float64Array;
}

/** The main thread says `muted` at each tick while it has no connection. One that is stuck does not, and is only busy. */
export type Order = [kind: 'join' | 'watch', incarnation: Incarnation] | [kind: 'muted' | 'unmuted' | 'leave'];
export type News =
  | [kind: 'up' | 'down', incarnation: Incarnation] /** Why a try at joining has failed. It tries again. */
  | [kind: 'setback', message: string]
  | [kind: 'ready' | 'joined' | 'nameTaken' | 'cutOff' | 'left'];

const { settings, leaseEnd } = workerData as PulseStart;
const { name, deadAfter } = settings;
/** The rest allows for clocks that run at different rates, and gives the node time to stop what it owns. */
const LEASE = 0.9 * deadAfter;
const RENEWAL_PERIOD = deadAfter / 6;
/** In milliseconds. */
const TICK = 50;
/** Anybody may beat, with any text. */
const MAX_WATCHED = 4096;

const port = parentPort as MessagePort;
const tell = (...news: News): void => port.postMessage(news);
const now = (): number => performance.now();
const ignore = (): void => {};

const nats = await connectTo(settings, settings.timeout);
let members = await openMembers(nats, settings);

/** A request that was sent as the connection broke has no answer, and must not hold up the next. */
const briefly = <T>(request: Promise<T>): Promise<T> =>
  Promise.race([request, pause(2 * RENEWAL_PERIOD).then(() => Promise.reject(new Error('No answer')))]);

interface Watched {
  lookAt: number;
  isUp: boolean;
  isLooking: boolean;
}

const watched = new Map<Incarnation, Watched>();
/** The incarnation that this node is, or is trying to become. */
let own: Incarnation | undefined;
let hasJoined = false;
/** Until then the lease is not renewed. */
let mutedUntil = 0;
const isMuted = (): boolean => now() < mutedUntil;

function watch(incarnation: Incarnation): Promise<void> | undefined {
  if (incarnation === own || watched.has(incarnation) || watched.size >= MAX_WATCHED) return undefined;
  const entry = { lookAt: 0, isUp: false, isLooking: false };
  watched.set(incarnation, entry);
  return look(incarnation, entry);
}

async function look(incarnation: Incarnation, entry: Watched): Promise<void> {
  entry.isLooking = true;
  const isThere = await briefly(isMember(members, incarnation)).catch(ignore);
  entry.isLooking = false;
  if (isThere === undefined || watched.get(incarnation) !== entry) return;
  if (!isThere) return void (watched.delete(incarnation) && tell('down', incarnation));
  // Its beats may be getting lost, or its entry is about to expire.
  if (entry.isUp) return;
  // An earlier one of the name is gone, or this one could not be there.
  for (const [other, { isUp }] of watched)
    if (isUp && nameOf(other) === nameOf(incarnation) && watched.delete(other)) tell('down', other);
  entry.isUp = true;
  entry.lookAt = now() + 2 * RENEWAL_PERIOD;
  tell('up', incarnation);
}

const LEAVING = '-';

function onBeat(text: string): void {
  const incarnation = text.slice(1);
  if (!hasJoined || !isIncarnation(incarnation)) return;
  const entry = watched.get(incarnation);
  if (entry === undefined) void watch(incarnation);
  else if (text[0] === LEAVING) entry.lookAt = 0;
  else if (entry.isUp) entry.lookAt = now() + deadAfter;
}

/** Writes the entry, if it is free or this program's. Returns its revision, or 0 if another node has it. */
async function claim(incarnation: Incarnation, mayBeFree: boolean): Promise<number> {
  const { incarnation: holder, revision } = await readMember(members, name);
  const isOurs = holder === undefined ? mayBeFree : holder === incarnation || (mayBeFree && earlier.has(holder));
  return isOurs ? members.put(name, incarnation, { previousSeq: revision }) : 0;
}

/** This program's incarnations whose entries may still be there. */
const earlier = new Set<Incarnation>();

async function join(incarnation: Incarnation): Promise<number> {
  /** Of the first claim that has had no answer. Once its entry may have expired, others may count the incarnation dead. */
  let doubtSince: number | undefined;
  for (let takenSince: number | undefined; own === incarnation; await pause(TICK)) {
    if (isMuted()) continue;
    try {
      // The server may have lost its buckets.
      members = await briefly(openMembers(nats, settings));
      const sentAt = now();
      const revision = await briefly(claim(incarnation, true)).catch((error) => {
        doubtSince ??= sentAt;
        throw error;
      });
      if (own === incarnation && now() - (doubtSince ?? sentAt) >= LEASE) {
        earlier.add(incarnation);
        cutOff();
      }
      if (own !== incarnation) break;
      if (revision !== 0) {
        leaseEnd[0] = sentAt + LEASE;
        return revision;
      }
      takenSince ??= now();
      // By then the entry of a node that has died is gone.
      if (sentAt - takenSince < deadAfter + RENEWAL_PERIOD) continue;
      takenSince = Number.POSITIVE_INFINITY;
      tell('nameTaken');
    } catch (error) {
      tell('setback', (error as Error).message);
    }
  }
  return 0;
}

async function meetMembers(): Promise<void> {
  const meet = async (other: string): Promise<void> => {
    const { incarnation = '' } = await readMember(members, other);
    if (isIncarnation(incarnation)) await watch(incarnation);
  };
  const meetings: Promise<void>[] = [];
  for await (const other of await members.keys()) meetings.push(meet(other).catch(ignore));
  await Promise.all(meetings);
}

/** Returns when the incarnation is over. */
async function hold(incarnation: Incarnation): Promise<void> {
  let revision: number | undefined = await join(incarnation);
  if (own !== incarnation) return;
  earlier.clear();
  earlier.add(incarnation);
  hasJoined = true;
  tell('joined');
  // Whom it misses, it hears beat.
  void briefly(meetMembers())
    .catch(ignore)
    .then(() => own === incarnation && tell('ready'));
  while (own === incarnation) {
    if (revision !== undefined) nats.publish(beatSubject(settings), `+${incarnation}`);
    await pause(revision === undefined ? TICK : leaseEnd[0] - LEASE + RENEWAL_PERIOD - now());
    const sentAt = now();
    if (own !== incarnation) return;
    // A renewal that had no answer may have been made, so the one after it reads the revision first.
    const renew = (): Promise<number> =>
      revision === undefined ? claim(incarnation, false) : members.update(name, incarnation, revision);
    revision = isMuted() ? undefined : ((await briefly(renew()).catch(ignore)) ?? undefined);
    if (own !== incarnation) return;
    if (revision === 0 || now() >= leaseEnd[0]) return cutOff();
    if (revision !== undefined) leaseEnd[0] = sentAt + LEASE;
  }
}

function endLease(): void {
  leaseEnd[0] = 0;
  own = undefined;
  hasJoined = false;
  watched.clear();
}

function cutOff(): void {
  endLease();
  tell('cutOff');
}

async function leave(): Promise<void> {
  const last = own;
  endLease();
  if (last === undefined) return;
  const remove = async (): Promise<true> => {
    const { incarnation, revision } = await readMember(members, name);
    if (incarnation === last) await members.delete(name, { previousSeq: revision });
    nats.publish(beatSubject(settings), LEAVING + last);
    await nats.flush();
    return true;
  };
  // After that the entry has expired.
  for (const end = now() + deadAfter; now() < end && !(await briefly(remove()).catch(ignore)); ) await pause(TICK);
}

nats.subscribe(beatSubject(settings), { callback: (error, beat) => void (error ?? onBeat(beat.string())) });

setInterval(() => {
  if (hasJoined && now() >= leaseEnd[0]) cutOff();
  for (const [incarnation, entry] of watched)
    if (!entry.isLooking && now() >= entry.lookAt) void look(incarnation, entry);
}, TICK);

port.on('message', (order: Order) => {
  if (order[0] === 'join') {
    own = order[1];
    void hold(own);
  } else if (order[0] === 'watch') void (hasJoined && watch(order[1]));
  else if (order[0] === 'leave') void leave().then(() => tell('left'));
  else mutedUntil = order[0] === 'muted' ? now() + RENEWAL_PERIOD : 0;
});

// It may have missed a node's word that it is leaving.
for await (const { type } of nats.status())
  if (type === 'reconnect') for (const entry of watched.values()) entry.lookAt = 0;
