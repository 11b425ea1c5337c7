const WIDTH = 30;
const CLEAR_LINE = '\r\x1b[K';

/** A bar on the standard error, if that is a terminal. Disposing of it clears the line. */
export class Progress implements Disposable {
  readonly #total: number;
  #done = 0;
  #shown = -1;
  #isVisible: boolean;

  /** A pipe has no size, and gets no bar. */
  constructor(total: number) {
    this.#total = total;
    this.#isVisible = process.stderr.isTTY && total > 0;
  }

  advance(amount: number): void {
    this.#done += amount;
    const share = Math.min(this.#done / this.#total, 1);
    const percent = Math.floor(100 * share);
    if (!this.#isVisible || percent === this.#shown) return;
    this.#shown = percent;
    process.stderr.write(`${CLEAR_LINE}[${'#'.repeat(WIDTH * share).padEnd(WIDTH)}] ${percent}%`);
  }

  [Symbol.dispose](): void {
    if (this.#isVisible) process.stderr.write(CLEAR_LINE);
    this.#isVisible = false;
  }
}
