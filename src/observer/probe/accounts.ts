// This thread's processes, each with its id and what it has used.
import { now } from '../../platform/clock.ts';
import type { Process } from '../../process/process.ts';
import { Seats } from '../../threads/seats.ts';

export interface Usage {
  /** In milliseconds. */
  cpu: number;
  reductions: number;
}

export class Account implements Usage {
  cpu = 0;
  reductions = 0;
  startedAt = now();
  id: number;
  readonly process: Process;
  readonly seat: number = accounts.add(this);

  constructor(process: Process, id: number) {
    this.process = process;
    this.id = id;
    (process as Accounted).account = this;
  }

  close(): void {
    (this.process as Accounted).account = undefined;
    accounts.take(this.seat);
    if (this.process.tiesIfAny?.children) supervisors.delete(this);
  }
}

/** A process has the property only while it is observed, so that it takes no memory otherwise. */
type Accounted = Process & { account?: Account };

export const accountOf = (process: Process | null | undefined): Account | undefined =>
  (process as Accounted | null | undefined)?.account;

export const accounts = new Seats<Account>();
/** Those that have shown their children. */
export const supervisors = new Set<Account>();
