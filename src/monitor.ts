// The entry point of the monitor thread: Go's sysmon. It notices threads that are stuck in code that is not compiled.
// It loads none of the runtime. What is to be done, the stuck thread does itself, in an interrupt: see `guard/`.
import { setImmediate as turnOfEventLoop } from 'node:timers/promises';
import { Interrupter } from './monitor/interrupter.ts';
import { adjustQuitHandler } from './monitor/quit.ts';
import { STUCK_AFTER, tell, Vigil } from './monitor/vigil.ts';
import { compareAndSwap, load, wait, waitAsync } from './platform/atomics.ts';
import { now } from './platform/clock.ts';
import {
  HIGHEST_WORKER,
  MONITOR,
  MONITOR_ASLEEP,
  MONITOR_AWAKE,
  MONITOR_CALLED,
  MONITOR_DISMISSED,
} from './threads/layout.ts';

// In milliseconds.
const TICK = 4;
const QUICK_TICK = 0.7;
/** With nothing at work for so long, it sleeps until a thread is woken or a timer is due. */
const DROWSY_AFTER = 12;
const DISCONNECT_AFTER = 500;
const WIND_DOWN = 1000;

const interrupter = new Interrupter();
const vigils: Vigil[] = [];
let busyAt = now();
let suspiciousAt = Number.NEGATIVE_INFINITY;
let hasTold = false;

const firstDueTime = (): number => Math.min(...vigils.map(({ dueTime }) => dueTime));

/** On its event loop, which brings signals and the answers to its surveys. */
async function sleep(): Promise<void> {
  interrupter.disconnect();
  if (!compareAndSwap(MONITOR, MONITOR_AWAKE, MONITOR_ASLEEP)) return;
  addVigils();
  adjustQuitHandler();
  await waitAsync(MONITOR, MONITOR_ASLEEP, Math.max(firstDueTime() - now() + TICK, 0));
  compareAndSwap(MONITOR, MONITOR_ASLEEP, MONITOR_AWAKE);
}

function addVigils(): void {
  while (vigils.length <= load(HIGHEST_WORKER)) vigils.push(new Vigil(vigils.length, interrupter));
}

// Loading it would take a good part of the time that a rescue may.
if (!interrupter.isDenied) process.getBuiltinModule('node:inspector');

// A pending `waitAsync` does not keep a thread alive.
const keepAlive = setInterval(() => {}, 2 ** 31 - 1);

while (load(MONITOR) !== MONITOR_DISMISSED) {
  compareAndSwap(MONITOR, MONITOR_CALLED, MONITOR_AWAKE);
  addVigils();
  const time = now();
  const longest = Math.max(...vigils.map((vigil) => vigil.look(time)));
  if (firstDueTime() <= time) busyAt = time;
  if (longest >= TICK) {
    suspiciousAt = time;
    interrupter.connect();
    if (interrupter.isDenied && longest >= STUCK_AFTER && !hasTold) {
      hasTold = true;
      tell({ denied: true });
    }
  } else if (time - suspiciousAt > DISCONNECT_AFTER) interrupter.disconnect();
  adjustQuitHandler();
  await turnOfEventLoop();
  if (time - busyAt > DROWSY_AFTER) await sleep();
  else wait(MONITOR, MONITOR_AWAKE, longest >= TICK ? QUICK_TICK : TICK);
}
// At exit Node terminates each worker once. An interrupt would be terminated in the stuck code's place, and Node would wait for ever.
const giveUpAt = now() + WIND_DOWN;
while (vigils.filter((vigil) => vigil.windDown()).length > 0 && now() < giveUpAt) {
  wait(MONITOR, MONITOR_DISMISSED, QUICK_TICK);
  await turnOfEventLoop();
}
interrupter.closeAll();
keepAlive.close();
