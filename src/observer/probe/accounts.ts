// This thread's processes, each with its id and what it has used. An account moves with its process.
import { PROGRAM } from '../../heap/shared-buffers.ts';
import { add } from '../../platform/atomics.ts';
import { now } from '../../platform/clock.ts';
import { settings } from '../../platform/settings.ts';
import type { Bookkeeper, Process } from '../../process/process.ts';
import { simulation } from '../../scheduler/state.ts';
import { Seats } from '../../threads/seats.ts';
import { ID_RUNS } from '../protocol.ts';

/** A thread takes so many ids at a time. */
const RUN_LENGTH = 100;
const MAIN_ID = 0;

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
}

/** A process has the property only while it is observed, so that it takes no memory otherwise. */
type Accounted = Process & { account?: Account };

export const accountOf = (process: Process | null | undefined): Account | undefined =>
  (process as Accounted | null | undefined)?.account;

export const accounts = new Seats<Account>();
/** Those that have shown their children. */
export const supervisors = new Set<Account>();

let lastId = 0;

function nextId(): number {
  if (lastId % RUN_LENGTH === 0) lastId = (add(settings.observer + ID_RUNS, 1) >>> 0) * RUN_LENGTH;
  return ++lastId;
}

type Carried = [program: string, id: number, startedAt: number, cpu: number, reductions: number];

export const bookkeeper: Bookkeeper = {
  open(process) {
    if (simulation.current === null) new Account(process, process.body === null ? MAIN_ID : nextId());
  },

  close(process) {
    const account = accountOf(process);
    if (account === undefined) return;
    (process as Accounted).account = undefined;
    accounts.take(account.seat);
    if (process.tiesIfAny?.children) supervisors.delete(account);
  },

  charge(process, cpu, reductions) {
    const account = accountOf(process);
    if (account === undefined) return;
    account.cpu += cpu;
    account.reductions += reductions;
  },

  usageOf(process): Carried | undefined {
    const account = accountOf(process);
    return account && [PROGRAM, account.id, account.startedAt, account.cpu, account.reductions];
  },

  restore(process, usage) {
    const account = accountOf(process);
    const [program, id, startedAt, cpu, reductions] = (usage ?? []) as Carried;
    // Another node's ids and clock mean nothing here.
    if (account && program === PROGRAM) Object.assign(account, { id, startedAt, cpu, reductions });
    if (process.tiesIfAny?.children) this.onChildrenShown(process);
  },

  onChildrenShown(process) {
    const account = accountOf(process);
    if (account !== undefined) supervisors.add(account);
  },
};
