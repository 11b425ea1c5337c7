// Goes idle with its threads started and tasks parked, since those are what might poll. Argument: MS
import { chan, go, select, stats } from 'heddle';
import { times } from '../peers/harness.js';
import { now, spin } from '../peers/kernels.js';
import { reportIdleCpu } from './idle-cpu.js';

const deadline = now() + 300;
const gate = chan();

async function workThenWait() {
  spin(deadline);
  await select({ gate });
}

const tasks = times(stats().processors * 4, () => go(workThenWait));
await go(() => spin(deadline));
await reportIdleCpu();
gate.close();
await Promise.all(tasks);
