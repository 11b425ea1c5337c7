// The message workloads, apart from how a message travels: what is sent, at what pace, and how it is read.
import { times } from './harness.js';

/** About what a record takes as JSON. */
export const RECORD_BYTES = 100;
/** Different messages are sent in turn, so that one that arrives stale or twice spoils the result. */
export const VARIANTS = 2;

/** Of text and numbers the receiver reads one in so many, or the time would be that of its loop. */
export const STRIDE = 61;
const MAX_BURST = 1000;
const MAX_BURST_BYTES = 2e7;

function makeRecord(id, variant) {
  const serial = String(id).padStart(6, '0');
  return { id, name: `Customer ${serial}`, email: `customer.${serial}@example.com`, cents: variant, active: true };
}

const readRecord = ({ id, name, email, cents, active }) => (active ? id + name.length + email.length + cents : 0);

const KINDS = {
  records: {
    make: (bytes, variant) =>
      bytes === RECORD_BYTES ? makeRecord(0, variant) : times(bytes / RECORD_BYTES, (id) => makeRecord(id, variant)),
    read(message) {
      if (!Array.isArray(message)) return readRecord(message);
      let sum = 0;
      for (let i = 0; i < message.length; i++) sum += readRecord(message[i]);
      return sum;
    },
  },
  string: {
    // Decoded from bytes, as text from a file is, which makes it flat.
    make: (bytes, variant) => Buffer.alloc(bytes, 'abcdefghijk'.slice(variant, variant + 10)).toString(),
    read(text) {
      let sum = 0;
      for (let i = 0; i < text.length; i += STRIDE) sum += text.charCodeAt(i);
      return sum;
    },
  },
  typed: {
    make: (bytes, variant) => new Int32Array(bytes / 4).map((_, i) => i + variant),
    read(numbers) {
      let sum = 0;
      for (let i = 0; i < numbers.length; i += STRIDE) sum += numbers[i];
      return sum;
    },
  },
};

/** Gives the function that reads a message, and returns its checksum. */
export const readerOf = (kind) => KINDS[kind].read;

const SIZES = { '100B': 100, '10kB': 1e4, '10MB': 1e7 };

export const MESSAGE_WORKLOADS = Object.keys(KINDS).flatMap((kind) =>
  Object.entries(SIZES).map(([label, bytes]) => ({ name: `message-${kind}-${label}`, kind, label, bytes })),
);

/** Ends a burst, which bounds the memory in flight. The receiver answers with the burst's checksum. */
export const END_OF_BURST = null;

/**
 * The workloads for `runPeer`. `connect(kind)` starts a receiver on another thread, and gives `{ send, nextReply }`.
 * The receiver and the messages are made in the warm-up, and kept.
 */
export function messageWorkloads(connect) {
  const workloadFor = ({ kind, bytes }) => {
    const burst = Math.min(MAX_BURST, MAX_BURST_BYTES / bytes);
    let messages;
    let receiver;
    return async (n) => {
      messages ??= times(VARIANTS, (variant) => KINDS[kind].make(bytes, variant));
      receiver ??= connect(kind);
      let sum = 0;
      for (let sent = 0; sent < n; ) {
        for (const end = Math.min(n, sent + burst); sent < end; sent++) receiver.send(messages[sent % VARIANTS]);
        receiver.send(END_OF_BURST);
        sum += await receiver.nextReply();
      }
      return sum;
    };
  };
  return Object.fromEntries(MESSAGE_WORKLOADS.map((workload) => [workload.name, workloadFor(workload)]));
}
