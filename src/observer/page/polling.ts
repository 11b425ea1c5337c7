// Keeps a part of the page fresh by asking the server, which asks the program's threads.
import type { Survey } from '../views.ts';
import { byId, type Content, element, show } from './dom.ts';
import { threadName } from './format.ts';

// In milliseconds.
const INTERVAL = 1000;
/** An answer that takes long has cost the program much, so the next question waits so many times as long. */
const REST_FACTOR = 10;
const LONGEST_REST = 5000;

export type Status = 'connecting' | 'live' | 'paused' | 'ended';

let status: Status = 'connecting';
const polls: { refresh(): void }[] = [];

export const hasEnded = (): boolean => status === 'ended';

export function setPolling(next: Status): void {
  status = next;
  if (status === 'live') for (const poll of polls) poll.refresh();
}

export class Poll<T> {
  readonly #address: () => string | undefined;
  readonly #show: (answer: T) => void;
  #request: AbortController | undefined;
  #timer: number | undefined;

  /** With no address there is nothing to ask for now. */
  constructor(address: () => string | undefined, show: (answer: T) => void) {
    this.#address = address;
    this.#show = show;
    polls.push(this);
  }

  /** Asks now, even if the page is paused. An earlier question is given up. */
  async refresh(): Promise<void> {
    clearTimeout(this.#timer);
    this.#request?.abort();
    const address = this.#address();
    if (address === undefined || hasEnded()) return;
    this.#request = new AbortController();
    const { signal } = this.#request;
    const start = performance.now();
    try {
      const response = await fetch(address, { signal });
      const text = await response.text();
      if (!response.ok) show(byId('trouble'), element('p', { class: 'warning' }, `A question has failed: ${text}`));
      else this.#show(JSON.parse(text));
    } catch (error) {
      if (signal.aborted) return;
      // So `fetch` fails when the program has gone, which the stream of news will say.
      if (!(error instanceof TypeError)) throw error;
    }
    const rest = Math.max(INTERVAL, Math.min(REST_FACTOR * (performance.now() - start), LONGEST_REST));
    this.#timer = setTimeout(() => status === 'live' && this.refresh(), rest);
  }
}

export function silenceWarning({ silentThreads }: Survey): Content {
  const names = silentThreads.map(threadName).join(', ');
  return (
    names &&
    element(
      'p',
      { class: 'warning' },
      `No answer from ${names}, which may be in native code. What is there is missing.`,
    )
  );
}
