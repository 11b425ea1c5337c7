// The little of the observer that is in the runtime. The rest loads only with `--observe`.
import { createRequire } from 'node:module';
import { existingObjectOf } from '../heap/records.ts';
import { Pid } from '../process/pid.ts';
import { type Process, processHooks } from '../process/process.ts';
import { defineMessage } from '../threads/inbox.ts';
import type * as Probe from './probe/index.ts';

export const loadProbe = (): typeof Probe => createRequire(import.meta.url)('./observer-probe.js');

/** Nothing holds the record, so by now the address may be another thing's. */
export function residentAt(address: number): Process | null {
  const pid = existingObjectOf(address);
  return pid instanceof Pid ? pid.resident : null;
}

/** Tells a process's thread what its tasks have used on another. */
export const sendBill = defineMessage((address, microseconds, reductions) => {
  const process = residentAt(address);
  if (process !== null) processHooks.bookkeeper?.charge(process, microseconds / 1000, reductions);
});
