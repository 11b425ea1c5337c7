import { sleep } from '../peers/harness.js';

/** Prints the CPU time that all threads use in a second of waiting, for as long as the command line says. */
export async function reportIdleCpu() {
  const ms = Number(process.argv[2]);
  await sleep(1500); // Lets the monitor start, and V8 finish compiling and collecting.
  const before = process.cpuUsage();
  await sleep(ms);
  const { user, system } = process.cpuUsage(before);
  console.log(JSON.stringify({ cpuMsPerSecond: (user + system) / ms }));
}
