// A transport to one other incarnation, over NATS, which keeps a sender's order but may lose any message.
//
// Packets are numbered. The receiver takes only the next one, and the sender keeps each until it is acknowledged. A
// sender that has waited a tick for that *probes*. The probe travels behind the packets, so its answer tells a loss from
// a receiver that is slow. Only a *window* of bytes is unacknowledged at once, which keeps the broker's buffers short.
import { expect } from '../nodes/frames.ts';
import type { Receiver, Transport } from '../nodes/transport.ts';
import { Deque } from '../scheduler/deque.ts';
import { ACK, DATA, GAP, type Packet, PROBE, setReceived, writePacket } from './packet.ts';

const WINDOW_BYTES = 2 ** 21;
/** The largest message, and room for its definitions. */
const MAX_FRAME_BYTES = 2 ** 28 + 2 ** 25;

export interface Wire {
  /** See `letterhead`. */
  head: Buffer;
  /** The most that a packet may hold, with its head. */
  packetBytes(): number;
  /** A frame cannot be sent, and nothing after it will be. */
  onOversize(error: Error): void;
  /** It copies the packet, and may lose it. */
  publish(packet: Buffer): void;
}

export class Link implements Transport {
  readonly epoch: number;
  /** Called when nothing waits for the window any more. */
  onDrain = (): void => {};
  readonly #wire: Wire;
  #receiver!: Receiver;
  #isOpen = true;
  #hasGap = false;

  /** The packets after the last that was acknowledged: first those that have been sent, then those that wait. */
  readonly #inFlight = new Deque<Buffer>();
  readonly #waiting = new Deque<Buffer>();
  #bytesInFlight = 0;
  #acknowledged = 0;
  #lastNumbered = 0;
  #lastSentAtTick = 0;
  #probes = 0;
  /** The answers to probes up to this one are older than the last sending again. */
  #staleProbes = 0;

  #received = 0;
  #bytesToAcknowledge = 0;
  /** Of the frame that is arriving. */
  #parts: Uint8Array[] = [];
  #missingBytes = 0;

  constructor(wire: Wire, epoch: number) {
    this.#wire = wire;
    this.epoch = epoch;
  }

  get isCongested(): boolean {
    return this.#waiting.length > 0;
  }

  /** The other node has all that was sent. */
  get isSettled(): boolean {
    return this.#inFlight.length === 0;
  }

  get #lastSent(): number {
    return this.#acknowledged + this.#inFlight.length;
  }

  open(receiver: Receiver): void {
    this.#receiver = receiver;
  }

  keepAlive(): void {}

  send(frame: Uint8Array): void {
    if (!this.#isOpen || this.#hasGap) return;
    this.#hasGap = frame.length > MAX_FRAME_BYTES;
    if (this.#hasGap)
      return this.#wire.onOversize(new RangeError(`A message takes over ${MAX_FRAME_BYTES / 2 ** 20} MiB`));
    const { head } = this.#wire;
    const most = this.#wire.packetBytes() - head.length;
    let at = 0;
    do {
      const part = frame.length <= most ? frame : frame.subarray(at, at + most);
      this.#waiting.push(writePacket(head, DATA, this.epoch, ++this.#lastNumbered, frame.length - at, part));
      at += most;
    } while (at < frame.length);
    this.#fillWindow();
  }

  #fillWindow(): void {
    while (this.#waiting.length > 0 && this.#bytesInFlight < WINDOW_BYTES) {
      const packet = this.#waiting.shift() as Buffer;
      this.#inFlight.push(packet);
      this.#bytesInFlight += packet.length;
      this.#publish(packet);
    }
  }

  #publish(packet: Buffer): void {
    setReceived(packet, this.#received);
    this.#bytesToAcknowledge = 0;
    this.#wire.publish(packet);
  }

  #signal(type: number, size = 0): void {
    this.#publish(writePacket(this.#wire.head, type, this.epoch, this.#lastSent, size));
  }

  tick(): void {
    if (this.#acknowledged < this.#lastSentAtTick) this.probe();
    this.#lastSentAtTick = this.#lastSent;
  }

  probe(): void {
    if (!this.isSettled) this.#signal(PROBE, ++this.#probes);
  }

  /** Throws if the packet cannot be part of this connection, which is then as it was. */
  onPacket(packet: Packet): void {
    const { type, sequence, received, size, part } = packet;
    const isNext = type === DATA && sequence === this.#received + 1;
    expect(received <= this.#lastSent, 'word of a packet that was never sent');
    if (isNext) {
      expect(size <= MAX_FRAME_BYTES, `a frame of over ${MAX_FRAME_BYTES / 2 ** 20} MiB`);
      expect(part.length <= size && (this.#missingBytes === 0 || size === this.#missingBytes), 'a part of no frame');
    }
    if (received > this.#acknowledged) this.#onAcknowledged(received);
    if (isNext) this.#onData(packet);
    else if (type === PROBE) this.#signal(sequence > this.#received ? GAP : ACK, size);
    else if (type === GAP && size > this.#staleProbes) {
      this.#staleProbes = this.#probes;
      for (let i = 0; i < this.#inFlight.length; i++) this.#publish(this.#inFlight.at(i));
    }
  }

  #onAcknowledged(received: number): void {
    for (; this.#acknowledged < received; this.#acknowledged++)
      this.#bytesInFlight -= (this.#inFlight.shift() as Buffer).length;
    if (!this.isCongested) return;
    this.#fillWindow();
    if (!this.isCongested) this.onDrain();
  }

  #onData({ size, part }: Packet): void {
    this.#received++;
    this.#bytesToAcknowledge += this.#wire.head.length + part.length;
    if (this.#bytesToAcknowledge >= WINDOW_BYTES / 4) this.#signal(ACK);
    this.#missingBytes = size - part.length;
    if (this.#missingBytes === 0 && this.#parts.length === 0) return this.#receiver.onFrame(part);
    if (part.length > 0) this.#parts.push(part);
    if (this.#missingBytes === 0) this.#receiver.onFrame(Buffer.concat(this.#parts.splice(0)));
  }

  close(cause = new Error('The connection was closed')): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#parts = [];
    for (const packets of [this.#inFlight, this.#waiting]) while (packets.length > 0) packets.shift();
    this.#receiver.onClose(cause);
    this.onDrain();
  }
}
