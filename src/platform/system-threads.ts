// What the operating system says of a thread. Only Linux says anything, and only where it lets `/proc` be read.
import { readFileSync, readlinkSync } from 'node:fs';
import { cpus } from 'node:os';

/** 0 if it is not known. */
export function ownSystemId(): number {
  try {
    return Number(readlinkSync('/proc/thread-self').split('/').at(-1));
  } catch {
    return 0;
  }
}

/** For how many milliseconds it has run, and whether it runs or wants to. */
export function activityOf(systemId: number): { cpuTime: number; isRunnable: boolean } | undefined {
  try {
    const read = (name: string): string => readFileSync(`/proc/self/task/${systemId}/${name}`, 'latin1');
    const status = read('stat');
    return {
      cpuTime: Number.parseInt(read('schedstat'), 10) / 1e6,
      isRunnable: status[status.lastIndexOf(')') + 2] === 'R',
    };
  } catch {
    return undefined;
  }
}

let cores = 0;

/** Whether, beside the caller, more of the machine's threads want to run than it has cores. */
export function isOverloaded(): boolean {
  try {
    cores ||= cpus().length;
    return Number.parseInt(readFileSync('/proc/loadavg', 'latin1').split(' ')[3], 10) - 1 > cores;
  } catch {
    return false;
  }
}
