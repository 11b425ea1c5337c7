// What one NATS message between two nodes holds: a header, the sender's incarnation, and a part of a frame.
import { expect } from '../nodes/frames.ts';
import { type Incarnation, isIncarnation } from './broker.ts';

export const DATA = 0;
export const ACK = 1;
/** Asks whether all up to its `sequence` has arrived. The answer is an ACK, or a GAP with the probe's `size`. */
export const PROBE = 2;
export const GAP = 3;

export interface Packet {
  type: number;
  sender: Incarnation;
  /** Counts the connections between the two incarnations. */
  epoch: number;
  sequence: number;
  /** The last of the other's packets that the sender has had, with all before it. */
  received: number;
  /** For data, how many of the frame's bytes are in this packet and those after it. For a probe, its number. */
  size: number;
  part: Uint8Array;
}

const MAGIC = 0;
const TYPE = 2;
const SENDER_LENGTH = 3;
const EPOCH = 4;
const SIZE = 8;
const SEQUENCE = 12;
const RECEIVED = 18;
const SENDER = 24;
/** Of a sequence number, which therefore never wraps. */
const WIDTH = 6;
const HEDDLE = 0x6448;

/** The bytes that start each of an incarnation's packets. */
export function letterhead(sender: Incarnation): Buffer {
  const head = Buffer.alloc(SENDER + sender.length);
  head.writeUInt16LE(HEDDLE, MAGIC);
  head[SENDER_LENGTH] = head.write(sender, SENDER, 'latin1');
  return head;
}

export function writePacket(
  head: Buffer,
  type: number,
  epoch: number,
  sequence: number,
  size: number,
  part?: Uint8Array,
): Buffer {
  const bytes = Buffer.allocUnsafe(head.length + (part?.length ?? 0));
  bytes.set(head);
  if (part !== undefined) bytes.set(part, head.length);
  bytes[TYPE] = type;
  bytes.writeUInt32LE(epoch, EPOCH);
  bytes.writeUInt32LE(size, SIZE);
  bytes.writeUIntLE(sequence, SEQUENCE, WIDTH);
  return bytes;
}

export const setReceived = (bytes: Buffer, received: number): void => void bytes.writeUIntLE(received, RECEIVED, WIDTH);

export function readPacket(bytes: Buffer): Packet {
  const start = SENDER + bytes[SENDER_LENGTH];
  expect(start <= bytes.length && bytes.readUInt16LE(MAGIC) === HEDDLE && bytes[TYPE] <= GAP, 'a packet that is none');
  const sender = bytes.toString('latin1', SENDER, start);
  expect(isIncarnation(sender), 'a packet with no sender');
  return {
    type: bytes[TYPE],
    sender,
    epoch: bytes.readUInt32LE(EPOCH),
    sequence: bytes.readUIntLE(SEQUENCE, WIDTH),
    received: bytes.readUIntLE(RECEIVED, WIDTH),
    size: bytes.readUInt32LE(SIZE),
    part: bytes.subarray(start),
  };
}
