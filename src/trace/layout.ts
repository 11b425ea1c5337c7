// The shared memory of a trace. Each thread puts records in a ring of its own, and the writer thread takes them out.
import { CACHE_LINE } from '../platform/region.ts';
import { MAX_THREADS } from '../platform/settings.ts';

// The control block, whose address is `settings.trace`.
/** One of the states below. The main thread waits on it at exit. */
export const STATE = 0;
/** Set to wake the writer, which waits on it. */
export const CALL = 1;
export const DESCRIPTOR = 2;
/** How many have been sent. */
export const PARCELS = 3;
/** By thread, the address of its ring, or 0. A worker takes over the ring of the last with its number. */
export const RINGS = 4;
export const CONTROL_WORDS = RINGS + MAX_THREADS;

export const RECORDING = 0;
export const FINISHING = 1;
export const STOPPED = 2;

// A ring. The thread stores HEAD after a record, and the writer stores TAIL once it has read up to there. Both wrap.
export const HEAD = 0;
export const TAIL = CACHE_LINE;
/** The slice that has begun and not ended: a record in place. Its TIME is stored last, and is 0 while there is none. */
export const OPEN = 2 * CACHE_LINE;
const FIRST_RECORD = 3 * CACHE_LINE;
export const CAPACITY = 2 ** 14;
const RECORD_WORDS = 8;
export const RING_WORDS = FIRST_RECORD + CAPACITY * RECORD_WORDS;

export const recordAt = (ring: number, position: number): number =>
  ring + FIRST_RECORD + (position & (CAPACITY - 1)) * RECORD_WORDS;

// A record: its kind, three words, and two times. `timeOf` and `endOf` give indices into `reals`.
export const KIND = 0;
export const A = 1;
export const B = 2;
export const C = 3;
export const timeOf = (record: number): number => (record + 4) >> 1;
export const endOf = (record: number): number => (record + 6) >> 1;

// The kinds, with what A, B and C hold. A *text* is a number that earlier records of the ring have given a meaning.
/** The text, and how much of it came before. In place of C and the times it has the next characters, in UTF-16. */
export const TEXT = 0;
export const TEXT_UNITS = 10;
/** The texts of a name and a place, and the number of runs that the slice stands for. */
export const SLICE = 1;
export const PREEMPTION = 2;
/** The victim. */
export const STEAL = 3;
/** The text of the task's name. */
export const MIGRATION = 4;
/** The parcel's serial number, and its number of tasks. */
export const SEND = 5;
export const RECEIVE = 6;
/** The thread that has lost its processor. */
export const HAND_OFF = 7;
/** Node's number for the kind. */
export const COLLECTION = 8;
/** The text of the process's name. */
export const CRASH = 9;

/** Text 0 is empty. This one has a new meaning at each use. */
export const SCRATCH_TEXT = 1;

/** The file is a JSON array. Each event is added with its comma before it. */
export const fileStart = (): string =>
  `[\n${JSON.stringify({ ph: 'M', name: 'process_name', pid: process.pid, tid: 1, args: { name: 'heddle' } })}`;
export const FILE_END = '\n]\n';
