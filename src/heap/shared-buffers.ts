// Carries the program's SharedArrayBuffers between threads, which only a message port can do.
//
// Nobody knows which thread will unpack a value, so a buffer is broadcast before its record is first used. Each thread
// keeps what it was sent until the record dies, and hands its program a clone, whose collection it can notice.
import { BroadcastChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { uniqueId } from '../platform/counts.ts';
import { reals } from '../platform/region.ts';
import { workerStart } from '../platform/settings.ts';
import { FOREVER, Mark } from './marks.ts';
import { createRecord, defineRecordKind } from './records.ts';

/** An id is never used twice, as an address is. */
const idOf = (record: number): number => reals[record >> 1];
type Notice = [id: number, buffer?: SharedArrayBuffer];

export const PROGRAM: string = workerStart?.program ?? `heddle-${Math.random()}`;
const kept = new Map<number, SharedArrayBuffer>();
/** Two senders' notices have no order, so a buffer may arrive after word of its death. */
const diedEarly = new Set<number>();
const records = new WeakMap<SharedArrayBuffer, number>();
let channel: BroadcastChannel | undefined;

function note([id, buffer]: Notice): void {
  if (!buffer) {
    if (!kept.delete(id)) diedEarly.add(id);
  } else if (!diedEarly.delete(id)) kept.set(id, buffer);
}

export function listenForBuffers(): BroadcastChannel {
  if (!channel) {
    channel = new BroadcastChannel(PROGRAM);
    channel.onmessage = (event) => note((event as MessageEvent).data);
    channel.unref();
  }
  return channel;
}

function catchUp(): void {
  const port = listenForBuffers() as unknown as MessagePort;
  for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) note(next.message);
}

function announce(notice: Notice): void {
  note(notice);
  listenForBuffers().postMessage(notice);
}

/** For a worker that has just begun to listen: the buffers that were broadcast before. */
export function liveBuffers(): Notice[] {
  catchUp();
  return [...kept];
}

export function learnBuffers(notices: Notice[]): void {
  notices.forEach(note);
}

const KIND = defineRecordKind({
  revive(address) {
    if (!kept.has(idOf(address))) catchUp();
    const buffer = structuredClone(kept.get(idOf(address)) as SharedArrayBuffer);
    records.set(buffer, address);
    Mark.set(buffer, FOREVER);
    return buffer;
  },
  destroy: (address) => announce([idOf(address)]),
});

export function recordOfBuffer(buffer: SharedArrayBuffer): number {
  let address = records.get(buffer);
  if (address === undefined) {
    address = createRecord(KIND, 2, buffer);
    reals[address >> 1] = uniqueId();
    records.set(buffer, address);
    announce([idOf(address), structuredClone(buffer)]);
  }
  return address;
}
