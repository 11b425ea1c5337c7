// Charges each process for the time and the fuel of its tasks. It reads the clock only when the process changes.
import { now } from '../../platform/clock.ts';
import { mainPid } from '../../process/main-process.ts';
import type { Pid } from '../../process/pid.ts';
import type { Owner } from '../../scheduler/context.ts';
import { simulation, state } from '../../scheduler/state.ts';
import type { Task } from '../../scheduler/task.ts';
import { sendBill } from '../link.ts';
import { accountOf, type Usage } from './accounts.ts';

// In milliseconds: how often the processes of other threads are billed, while this one has work and when it has none.
const BUSY_BILLING = 50;
const IDLE_BILLING = 1;
const LARGEST_WORD = 2 ** 31 - 1;

/** Who is being charged, since which time and since which amount of spent fuel. */
const running = { owner: null as Owner | null, usage: null as Usage | null, since: 0, spent: 0 };
const debts = new Map<Pid, Usage>();
let billedAt = 0;

function usageOf(pid: Pid): Usage {
  const known = accountOf(pid.resident) ?? debts.get(pid);
  if (known !== undefined) return known;
  const debt = { cpu: 0, reductions: 0 };
  debts.set(pid, debt);
  return debt;
}

/** Brings the running process's account up to date. */
export function readMeter(): void {
  const { usage } = running;
  const time = now();
  const spent = state.granted - state.fuel;
  if (usage !== null) {
    usage.cpu += time - running.since;
    // An interrupt takes back fuel that a twin holds in a local.
    usage.reductions += Math.max(spent - running.spent, 0);
  }
  running.since = time;
  running.spent = spent;
}

export function stopCharging(usage: Usage): void {
  if (usage !== running.usage) return;
  readMeter();
  running.owner = running.usage = null;
}

/** A process that moves meanwhile misses its bill. */
function sendBills(): void {
  billedAt = running.since;
  for (const [pid, { cpu, reductions }] of debts) {
    if (pid.address === 0 || pid.isDead || pid.isRemote || pid.count < 0) continue;
    sendBill(pid.count, pid.address, Math.min(1000 * cpu, LARGEST_WORD), Math.min(reductions, LARGEST_WORD));
  }
  debts.clear();
}

export const meter = {
  start({ context }: Task): void {
    const owner = context === null ? null : context.process;
    if ((running.usage !== null && owner === running.owner) || simulation.current !== null) return;
    readMeter();
    running.owner = owner;
    running.usage = usageOf((owner as Pid | null) ?? mainPid());
  },

  stop(isIdle: boolean): void {
    if (running.usage === null) return;
    stopCharging(running.usage);
    if (debts.size > 0 && running.since - billedAt > (isIdle ? IDLE_BILLING : BUSY_BILLING)) sendBills();
  },
};
