// Frees the stand-ins of ended processes, so that a connection's memory does not grow with the pids that have crossed
// it.
//
// A node that finds one unused *offers* to forget it, with the number of operations that it has received. The pid's own
// node *agrees*, unless it has named the pid in a later operation. If the pid is sent after that, it is defined anew.
import { holdersOf, release, retain } from '../heap/records.ts';
import type { Pid } from '../process/pid.ts';
import type { Exporter } from './exporter.ts';
import type { Importer } from './importer.ts';

export class Forgetting {
  readonly #importer: Importer;
  readonly #exporter: Exporter;
  /** The records of ended stand-ins, each held once. */
  readonly #ended = new Set<number>();
  /** Ends to go until the next sweep. Few stand-ins may hold large results, and many take long to look at. */
  #untilSweep = 0;

  constructor(importer: Importer, exporter: Exporter) {
    this.#importer = importer;
    this.#exporter = exporter;
  }

  /** Returns the records of the stand-ins that are now to be offered. */
  noteEnded({ address }: Pid): number[] {
    if (!this.#importer.dropHolder(address)) return [];
    this.#ended.add(retain(address));
    if (this.#untilSweep-- > 0) return [];
    const isUnused = (record: number): boolean => holdersOf(record) === (this.#exporter.knows(record) ? 2 : 1);
    const unused = [...this.#ended].filter(isUnused);
    this.#untilSweep = this.#ended.size >> 2;
    return unused;
  }

  /** Returns whether this node agrees, and has forgotten. */
  considerOffer(ours: number, theirs: number, receivedCount: number): boolean {
    if (!this.#exporter.knows(ours) || this.#exporter.lastUseOf(ours) > receivedCount) return false;
    this.#forget(ours, theirs);
    return true;
  }

  onAgreed(ours: number, theirs: number): void {
    this.#forget(ours, theirs);
    this.#ended.delete(ours);
    release(ours);
  }

  #forget(ours: number, theirs: number): void {
    this.#importer.forget(theirs);
    this.#exporter.forget(ours);
  }

  close(): void {
    for (const record of this.#ended) release(record);
    this.#ended.clear();
  }
}
