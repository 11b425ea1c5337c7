// What supervisors and pools both do with their children.
import { Down, Exit, type ExitReason, type Pid, type Self, TimedOut } from 'heddle';
import { now } from './clock.ts';

/** In milliseconds. */
export const WORKER_SHUTDOWN = 5000;
export const RESTART_WINDOW = 5000;
const MAX_PAUSE = 100;

export const MAX_RESTARTS = 3;

export const isOrderly = (reason: ExitReason): boolean => reason === 'normal' || reason === 'shutdown';

/** Counts restarts in a sliding window. */
export class Intensity {
  readonly #most: number;
  readonly #within: number;
  /** Oldest first. */
  readonly #times: number[] = [];

  constructor(most: number, within: number) {
    this.#most = most;
    this.#within = within;
  }

  get count(): number {
    const since = now() - this.#within;
    while (this.#times[0] <= since) this.#times.shift();
    return this.#times.length;
  }

  get isExceeded(): boolean {
    return this.count > this.#most;
  }

  /** A wait between failed restarts, short enough that they still add up to too many. */
  get pause(): number {
    return Math.min(this.#within / (4 * (this.#most + 1)) || 0, MAX_PAUSE);
  }

  /** Returns whether this one is still within the limit. */
  allowsRestart(): boolean {
    const isAllowed = this.count < this.#most;
    this.#times.push(now());
    return isAllowed;
  }
}

/** Returns once the linked child has ended, and leaves no word of it in the mailbox. */
export async function stopChild(me: Self<unknown>, pid: Pid, shutdown: number | 'kill'): Promise<void> {
  const monitor = me.monitor(pid);
  const match = (mail: unknown): boolean => mail instanceof Down && mail.monitor === monitor;
  if (shutdown === 'kill') pid.kill();
  else pid.exit('shutdown');
  try {
    await me.receive({ match, timeout: shutdown === 'kill' ? undefined : shutdown });
  } catch (error) {
    pid.kill();
    if (!(error instanceof TimedOut)) throw error;
    await me.receive({ match });
  }
  // Only now: had this process been killed meanwhile, the link would have ended the child.
  me.unlink(pid);
  me.tryReceive((mail) => mail instanceof Exit && mail.linked && mail.from === pid);
}

export function checkCount(name: string, value: unknown): void {
  if (typeof value !== 'number' || !(value >= 0))
    throw new TypeError(`"${name}" must be a number from 0, not ${String(value)}`);
}
