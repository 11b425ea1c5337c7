// Opens and closes each process's account, which moves with the process.
import { PROGRAM } from '../../heap/shared-buffers.ts';
import { add } from '../../platform/atomics.ts';
import { settings } from '../../platform/settings.ts';
import type { Bookkeeper } from '../../process/process.ts';
import { simulation } from '../../scheduler/state.ts';
import { ID_RUNS } from '../protocol.ts';
import { Account, accountOf, supervisors } from './accounts.ts';
import { stopCharging } from './meter.ts';

/** A thread takes so many ids at a time. */
const RUN_LENGTH = 100;
const MAIN_ID = 0;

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
    accountOf(process)?.close();
  },

  charge(process, cpu, reductions) {
    const account = accountOf(process);
    if (account === undefined) return;
    account.cpu += cpu;
    account.reductions += reductions;
  },

  usageOf(process): Carried | undefined {
    const account = accountOf(process);
    if (account) stopCharging(account);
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
