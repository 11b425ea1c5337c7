// The writer's end of a thread's ring. It turns the records into events of Chrome's Trace Event Format.
import { constants } from 'node:perf_hooks';
import { load, notify, store } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { reals, words } from '../platform/region.ts';
import { roleNameOf } from '../threads/gauges.ts';
import * as layout from './layout.ts';
import { A, B, C, endOf, HEAD, KIND, TAIL, timeOf } from './layout.ts';

const COLLECTIONS: Record<number, string> = {
  [constants.NODE_PERFORMANCE_GC_MINOR]: 'minor GC',
  [constants.NODE_PERFORMANCE_GC_MAJOR]: 'major GC',
  [constants.NODE_PERFORMANCE_GC_INCREMENTAL]: 'incremental GC',
};

/** In milliseconds. A younger slice may be half written, and will soon have ended. */
const SETTLED_AFTER = 1;
const FRACTIONS = Array.from({ length: 1000 }, (_, nanoseconds) => `.${String(nanoseconds).padStart(3, '0')}`);

/** The format's unit is the microsecond. Whole numbers are several times quicker to print. */
function microseconds(ms: number): string {
  const whole = Math.floor(ms * 1000);
  return whole + FRACTIONS[Math.min(((ms * 1000 - whole) * 1000) | 0, 999)];
}

/** Readers round, and would drop a slice that then overlapped the next. So each ends a few nanoseconds early. */
const duration = (start: number, end: number): string => microseconds(Math.max(end - start - 3e-6, 0));

/** To Perfetto, thread 0 is the kernel's idle thread. */
const laneOf = (thread: number): string => `,\n{"pid":${process.pid},"tid":${thread + 1}`;

export class RingReader {
  readonly #thread: number;
  readonly #ring: number;
  readonly #lane: string;
  readonly #texts = [''];
  /** The same, as JSON, once used. */
  readonly #quoted: (string | undefined)[] = [];
  #role: string | undefined;
  /** The event of the slice that was open at the last `take`, if one was. It has not ended, so the next replaces it. */
  unfinished = '';

  constructor(thread: number, ring: number) {
    this.#thread = thread;
    this.#ring = ring;
    this.#lane = laneOf(thread);
  }

  /** Gives the events of the records that have come since the last call. */
  take(put: (event: string) => void): void {
    const open = this.#ring + layout.OPEN;
    // Before the head, so that the slice's texts are among the records.
    const openedAt = reals[timeOf(open)];
    const head = load(this.#ring + HEAD);
    put(this.#laneName());
    for (let position = load(this.#ring + TAIL); position !== head; position = (position + 1) | 0)
      put(this.#eventOf(layout.recordAt(this.#ring, position)));
    store(this.#ring + TAIL, head);
    notify(this.#ring + TAIL);
    const time = now();
    const event =
      openedAt !== 0 && time - openedAt > SETTLED_AFTER && this.#slice(open, openedAt, time, '"unfinished":true');
    this.unfinished = event && reals[timeOf(open)] === openedAt ? event : '';
  }

  /** A lane is named after its thread's last real work. */
  #laneName(): string {
    const role = this.#thread === 0 ? 'main' : roleNameOf(this.#thread);
    if (role === this.#role || (this.#role !== undefined && (role === 'spare' || role === 'stalled'))) return '';
    this.#role = role;
    return `${this.#lane},"ph":"M","name":"thread_name","args":{"name":"thread ${this.#thread} (${role})"}}`;
  }

  #eventOf(record: number): string {
    const a = words[record + A];
    const time = reals[timeOf(record)];
    switch (words[record + KIND]) {
      case layout.SLICE:
        return this.#slice(
          record,
          time,
          reals[endOf(record)],
          words[record + C] > 1 ? `"runs":${words[record + C]}` : '',
        );
      case layout.PREEMPTION:
        return this.#instant('preemption', time, '');
      case layout.STEAL:
        return this.#instant('steal', time, `"from":${a}`);
      case layout.MIGRATION:
        return this.#instant('migration', time, `"task":${this.#quote(a)}`);
      case layout.SEND:
        return this.#flow('send', 'flow_out', record);
      case layout.RECEIVE:
        return this.#flow('receive', 'flow_in', record);
      case layout.HAND_OFF:
        return this.#instant('hand-off', time, '', laneOf(a));
      case layout.CRASH:
        return this.#instant('crash', time, `"process":${this.#quote(a)}`);
      case layout.COLLECTION:
        return `${this.#span('gc', `"${COLLECTIONS[a] ?? 'GC'}"`, time, reals[endOf(record)])}}`;
      default:
        this.#readText(record);
        return '';
    }
  }

  #readText(record: number): void {
    const id = words[record + A];
    let text = words[record + B] === 0 ? '' : this.#texts[id];
    for (let i = 0; i < layout.TEXT_UNITS; i++) {
      const unit = (words[record + C + (i >> 1)] >>> (16 * (i & 1))) & 0xffff;
      if (unit !== 0) text += String.fromCharCode(unit);
    }
    this.#texts[id] = text;
    this.#quoted[id] = undefined;
  }

  #quote(id: number): string {
    // Through UTF-8, because a text that was cut may end in half a character.
    this.#quoted[id] ??= JSON.stringify(Buffer.from(this.#texts[id] ?? '').toString());
    return this.#quoted[id];
  }

  /** An event with no closing brace. */
  #span(category: string, name: string, start: number, end: number): string {
    return `${this.#lane},"ph":"X","cat":"${category}","name":${name},"ts":${microseconds(start)},"dur":${duration(start, end)}`;
  }

  #slice(record: number, start: number, end: number, extra: string): string {
    const name = words[record + A] === 0 ? '"several tasks"' : this.#quote(words[record + A]);
    const place = words[record + B] === 0 ? '' : `"at":${this.#quote(words[record + B])}`;
    const args = place && extra ? `${place},${extra}` : place || extra;
    return this.#span('task', name, start, end) + (args ? `,"args":{${args}}}` : '}');
  }

  #instant(name: string, time: number, args: string, lane = this.#lane): string {
    return `${lane},"ph":"I","s":"t","cat":"scheduler","name":"${name}","ts":${microseconds(time)},"args":{${args}}}`;
  }

  /** The two ends of an arrow have one id, which Perfetto lets no other arrow have. */
  #flow(name: string, end: string, record: number): string {
    const time = reals[timeOf(record)];
    const link = `"bind_id":"0x${((words[record + A] >>> 0) + 1).toString(16)}","${end}":true`;
    return `${this.#span('scheduler', `"${name}"`, time, time)},${link},"args":{"tasks":${words[record + B]}}}`;
  }
}
