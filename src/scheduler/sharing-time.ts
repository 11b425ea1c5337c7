// Chooses which priority and group this processor serves.
//
// `max` and `high` go strictly first, and `low` gets an eighth of the time that it contests with `normal`.
// Within a priority, the group with the least virtual runtime goes first.
import { words } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { contenders, NORMAL, type RunQueues, serving, usual } from './run-queues.ts';

// In milliseconds.
/** How far behind a rival a group may stay, in the lighter one's time. One that has slept saves up no more. */
const MAX_LAG = 20;
const MAX_LOW_CREDIT = 1;
/** A longer one is mostly a wait for the CPU. Counted whole it would favour `low`, whose debt is bounded. */
const LONGEST_TURN = 0.5;
const NORMAL_TURNS_FOR_EACH_LOW = 7;

const accounts = new Float64Array(2);
const LOW_CREDIT = 0;
const CHARGED_UNTIL = 1;

/** The time before this was nobody's. */
export function startCharging(time: number): void {
  accounts[CHARGED_UNTIL] = time;
}

/** Charges the queues being served for the time since the last charge. */
export function charge(time: number): void {
  const elapsed = time - accounts[CHARGED_UNTIL];
  accounts[CHARGED_UNTIL] = time;
  if (contenders.length === 1) return;
  const { priority, group } = serving.queues;
  // Against each rival: two groups that wake together must not vouch for each other's savings.
  let floor = 0;
  for (const rival of contenders) {
    if (rival.priority === priority && rival.group !== group && rival.size > 0)
      floor = Math.max(floor, rival.group.virtualTime - MAX_LAG * Math.max(group.cost, rival.group.cost));
  }
  group.charge(elapsed, floor);
  if (priority < NORMAL) return;
  const turn = Math.min(elapsed, LONGEST_TURN);
  const credit = accounts[LOW_CREDIT] + (priority === NORMAL ? turn / NORMAL_TURNS_FOR_EACH_LOW : -turn);
  accounts[LOW_CREDIT] = Math.max(-MAX_LOW_CREDIT, Math.min(credit, MAX_LOW_CREDIT));
}

const urgencyOf = ({ priority }: RunQueues): number =>
  priority > NORMAL && accounts[LOW_CREDIT] > 0 ? NORMAL - 0.5 : priority;

const goesBefore = (a: RunQueues, b: RunQueues): boolean =>
  urgencyOf(a) === urgencyOf(b) ? a.group.virtualTime < b.group.virtualTime : urgencyOf(a) < urgencyOf(b);

/** The queues that should be served now, or nothing if all are empty. `running` counts as having a task. */
export function bestQueues(running: RunQueues | undefined): RunQueues | undefined {
  let best = running;
  for (const queues of contenders)
    if (queues.size > 0 && (best === undefined || goesBefore(queues, best))) best = queues;
  return best;
}

/** Serves the best queues, and forgets the empty ones. Returns whether there is a task to run. */
export function serveBest(): boolean {
  const best = bestQueues(undefined);
  serving.queues.demoteNext();
  serving.queues = best ?? usual;
  for (let i = contenders.length - 1; i >= 0; i--) {
    const queues = contenders[i];
    if (queues.size > 0) continue;
    words[queues.group.loadOf(THREAD, queues.priority)] = 0;
    if (i > 0) contenders.splice(i, 1);
  }
  return best !== undefined;
}
