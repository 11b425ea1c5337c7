// A thread's end of its ring. It may be used in an interrupt, which never comes in the middle of the runtime's code.
import { allocateZeroed } from '../platform/allocator.ts';
import { exchange, load, notify, store, wait } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { reals, words } from '../platform/region.ts';
import { settings } from '../platform/settings.ts';
import * as layout from './layout.ts';
import { A, B, C, CAPACITY, HEAD, KIND, STATE, STOPPED, TAIL, TEXT_UNITS, timeOf } from './layout.ts';

/** In milliseconds. A disk that takes nothing for so long ends the trace, and the program goes on. */
const PATIENCE = 10_000;

function callWriter(): void {
  if (exchange(settings.trace + layout.CALL, 1) === 0) notify(settings.trace + layout.CALL);
}

/** Waits for the writer to change the word, unless the trace has stopped. */
export function awaitWriter(address: number, value: number): void {
  const end = now() + PATIENCE;
  while (load(address) === value && load(settings.trace + STATE) !== STOPPED) {
    callWriter();
    wait(address, value, 10);
    if (now() > end && load(address) === value && exchange(settings.trace + STATE, STOPPED) !== STOPPED)
      writeWhole(2, 'heddle: the trace has stopped, because its file takes no more data\n');
  }
}

export class Ring {
  readonly #address: number;
  #head: number;
  /** So many records fit without a look at the tail. */
  #room = 0;

  constructor(thread: number) {
    const entry = settings.trace + layout.RINGS + thread;
    if (load(entry) === 0) store(entry, allocateZeroed(layout.RING_WORDS));
    this.#address = load(entry);
    this.#head = load(this.#address + HEAD);
  }

  /** The record of the open slice. */
  get open(): number {
    return this.#address + layout.OPEN;
  }

  add(kind: number, time: number, end: number, a = 0, b = 0, c = 0): void {
    const record = this.#begin(kind, a, b);
    words[record + C] = c;
    reals[timeOf(record)] = time;
    reals[layout.endOf(record)] = end;
    this.#publish();
  }

  addText(id: number, text: string): void {
    for (let start = 0; start === 0 || start < text.length; start += TEXT_UNITS) {
      const record = this.#begin(layout.TEXT, id, start);
      for (let i = 0; i < TEXT_UNITS; i += 2)
        words[record + C + i / 2] = text.charCodeAt(start + i) | (text.charCodeAt(start + i + 1) << 16);
      this.#publish();
    }
  }

  #begin(kind: number, a: number, b: number): number {
    if (this.#room === 0) this.#makeRoom();
    const record = layout.recordAt(this.#address, this.#head);
    words[record + KIND] = kind;
    words[record + A] = a;
    words[record + B] = b;
    return record;
  }

  #publish(): void {
    this.#room--;
    this.#head = (this.#head + 1) | 0;
    store(this.#address + HEAD, this.#head);
  }

  /** No record is dropped: a thread that is ahead of the disk waits. Once the trace has stopped, nobody reads the ring. */
  #makeRoom(): void {
    this.#room = CAPACITY / 8;
    for (;;) {
      const tail = load(this.#address + TAIL);
      const used = (this.#head - tail) | 0;
      if (used >= CAPACITY / 4) callWriter();
      if (used + this.#room <= CAPACITY || load(settings.trace + STATE) === STOPPED) return;
      awaitWriter(this.#address + TAIL, tail);
    }
  }
}
