// What a thread has of one kind, written where the main thread can read it when that thread no longer can.
//
// Only the thread itself writes, with no atomics. A *row* is in use while its first word is not 0. Rows never move, and
// their pages are never freed: they pass to the next worker with the number.
import { allocateForGood } from './allocator.ts';
import { store } from './atomics.ts';
import { reserve, words } from './region.ts';
import { MAX_THREADS, THREAD } from './settings.ts';

const PAGE_WORDS = 1022;
/** A page starts with the address of the next. */
const FIRST_ROW = 2;

export class Ledger {
  private readonly firstPages = reserve(MAX_THREADS);
  private readonly width: number;
  private readonly vacant: number[] = [];
  /** The word that points to the first page that this thread has not used. */
  private link = this.firstPages + THREAD;

  /** Make it while the runtime loads. Rows of an even width have even addresses. */
  constructor(width = 1) {
    this.width = width;
  }

  /** Returns the row. */
  add(value: number): number {
    if (this.vacant.length === 0) this.turnPage();
    const row = this.vacant.pop() as number;
    words[row] = value;
    return row;
  }

  remove(row: number): void {
    words[row] = 0;
    this.vacant.push(row);
  }

  rowsOf(thread: number): number[] {
    const rows: number[] = [];
    for (let page = words[this.firstPages + thread]; page !== 0; page = words[page])
      for (let row = page + FIRST_ROW; row + this.width <= page + PAGE_WORDS; row += this.width)
        if (words[row] !== 0) rows.push(row);
    return rows;
  }

  /** Empties the ledger of a thread that has ended. Returns each row's first word. */
  close(thread: number): number[] {
    return this.rowsOf(thread).map((row) => {
      const value = words[row];
      words[row] = 0;
      return value;
    });
  }

  private turnPage(): void {
    if (words[this.link] === 0) store(this.link, allocateForGood(PAGE_WORDS));
    const page = words[this.link];
    this.link = page;
    for (let row = page + FIRST_ROW; row + this.width <= page + PAGE_WORDS; row += this.width) this.vacant.push(row);
  }
}
