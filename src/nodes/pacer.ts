// Decides when a connection's frame leaves. Each costs a system call on both sides, and two in a broker, so one waits
// briefly if more is sure to follow. A lone message, question or answer never does.
import { clearTimeout, setImmediate, setTimeout } from '../platform/clock.ts';
import { runnableCount } from '../scheduler/run-queues.ts';
import { addErrand } from './errands.ts';

/** In milliseconds: how long answers wait for those to the questions that came with theirs. */
const PATIENCE = 1;

export class Pacer {
  readonly #flush: () => void;
  #isLookDue = false;
  /** The frame holds more than answers. */
  #isUrgent = false;
  #timer: NodeJS.Timeout | undefined;
  /** The *burst* is the questions from this id on. Another node's ids only grow. */
  #firstOfBurst = 0;
  #unanswered = 0;

  constructor(flush: () => void) {
    this.#flush = flush;
  }

  onQuestion(id: number): void {
    if (this.#unanswered++ === 0) this.#firstOfBurst = id;
  }

  onAnswer(id: number): void {
    if (this.#unanswered > 0 && id >= this.#firstOfBurst) this.#unanswered--;
    this.#lookSoon();
  }

  onOther(): void {
    this.#isUrgent = true;
    this.#lookSoon();
  }

  #lookSoon(): void {
    if (!this.#isLookDue) addErrand(this.#look);
    this.#isLookDue = true;
  }

  readonly #look = (): void => {
    // This thread's tasks may add to the frame, until their slice ends.
    if (runnableCount() > 0) return void setImmediate(this.#send);
    if (this.#isUrgent || this.#unanswered === 0) return this.#send();
    this.#isLookDue = false;
    this.#timer ??= setTimeout(this.#giveUp, PATIENCE);
  };

  readonly #giveUp = (): void => {
    this.#unanswered = 0;
    this.#send();
  };

  readonly #send = (): void => {
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.#timer = undefined;
    // What the flush adds to the frame needs no look of its own.
    this.#isLookDue = true;
    this.#flush();
    this.#isLookDue = this.#isUrgent = false;
  };
}
