// The processes that other nodes may name. Each has one *id* in the whole cluster, and one pid on each node, however it
// came there. An id is the incarnation that gave it, and a number.
import { holdersOf, objectOf, release, retain } from '../heap/records.ts';
import { addErrand } from '../nodes/errands.ts';
import type { Pid } from '../process/pid.ts';
import type { Incarnation } from './broker.ts';

export interface Entry {
  readonly id: string;
  /** Where the process lives, or last did. Nothing, for this node. */
  host: Incarnation | undefined;
  /** Its pid has ended with the connection, and its process may live on. */
  isLost?: true;
}

export const giverOf = (id: string): Incarnation => id.slice(0, id.indexOf('/'));

export class Directory {
  /** Set with each incarnation. */
  giver: Incarnation = '';
  #lastNumber = 0;
  /** By the pids' records, each of which is held once. */
  readonly #entries = new Map<number, Entry>();
  readonly #records = new Map<string, number>();
  /** So that their listeners stay. */
  readonly #living = new Set<Pid>();
  readonly #ended = new Set<number>();
  /** Ends to go until the next sweep. */
  #untilSweep = 0;

  /** A pid that has none yet is of a process here. */
  entryOf(pid: Pid): Entry {
    return this.#entries.get(pid.toRecord()) ?? this.add(pid, `${this.giver}/${++this.#lastNumber}`, undefined);
  }

  find(id: string): Pid | undefined {
    const record = this.#records.get(id);
    return record === undefined ? undefined : (objectOf(record) as Pid);
  }

  /** It takes the id from a pid whose connection was lost. */
  add(pid: Pid, id: string, host: Incarnation | undefined): Entry {
    const entry = { id, host };
    this.#entries.set(retain(pid.toRecord()), entry);
    this.#records.set(id, pid.address);
    this.#living.add(pid);
    pid.whenEnded(() => addErrand(() => this.#onEnded(pid)));
    return entry;
  }

  /** An ended process keeps its id for as long as anything here holds its pid. */
  #onEnded(pid: Pid): void {
    this.#living.delete(pid);
    this.#ended.add(pid.address);
    if (this.#untilSweep-- > 0) return;
    for (const record of this.#ended) if (holdersOf(record) === 1) this.#forget(record);
    this.#untilSweep = this.#ended.size >> 2;
  }

  #forget(record: number): void {
    const { id } = this.#entries.get(record) as Entry;
    if (this.#records.get(id) === record) this.#records.delete(id);
    this.#entries.delete(record);
    this.#ended.delete(record);
    release(record);
  }
}

/** It outlasts a membership, as the pids do. */
export const directory = new Directory();
