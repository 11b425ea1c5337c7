// This thread's supervisors, with the children that each has shown.
import { Pid } from '../../process/pid.ts';
import type { ShownChild } from '../../process/types.ts';
import { residentAt } from '../link.ts';
import { type ChildReport, MOST_SUPERVISORS, type SupervisorReport, type Walks } from '../protocol.ts';
import { type Account, accountOf, supervisors } from './accounts.ts';
import { rowOf, shortened } from './rows.ts';
import { Shortlist } from './table.ts';
import { STRIDE, type Walk } from './walks.ts';

/** Of one supervisor. */
const MOST_CHILDREN = 50;

/** The map is the program's, and may hold anything. A getter must not run here. */
const fieldOf = (child: unknown, key: keyof ShownChild): unknown =>
  Object.getOwnPropertyDescriptor(child ?? {}, key)?.value;

function childReport(label: unknown, child: unknown): ChildReport {
  const [pid, restarts] = [fieldOf(child, 'pid'), fieldOf(child, 'restarts')];
  const account = pid instanceof Pid ? accountOf(pid.resident) : undefined;
  return {
    label: shortened(Object(label) === label ? 'a child' : String(label)),
    restarts: typeof restarts === 'number' ? restarts : 0,
    process: account ? rowOf(account) : pid instanceof Pid && !pid.isDead ? pid.address : 'down',
  };
}

function supervisorReport(account: Account): SupervisorReport {
  const shown = account.process.ties.children as ReadonlyMap<unknown, unknown>;
  const children: ChildReport[] = [];
  for (const [label, child] of shown) if (children.push(childReport(label, child)) === MOST_CHILDREN) break;
  return { row: rowOf(account), startedAt: account.startedAt, children, otherChildren: shown.size - children.length };
}

/** The oldest, which are the nearest to the roots. */
export function* walkSupervisors(): Walk<Walks['supervisors'][1]> {
  const oldest = new Shortlist({ isDescending: false, limit: MOST_SUPERVISORS });
  let count = 0;
  for (const account of supervisors) {
    oldest.offer(account, account.startedAt);
    if (++count % STRIDE === 0) yield;
  }
  const reports: SupervisorReport[] = [];
  for (const account of oldest.accounts()) {
    if (supervisors.has(account)) reports.push(supervisorReport(account));
    yield;
  }
  return { reports, count };
}

export function* walkResidents(addresses: number[]): Walk<Walks['residents'][1]> {
  const found: Walks['residents'][1] = [];
  for (const address of addresses) {
    const account = accountOf(residentAt(address));
    if (account) found.push([address, rowOf(account)]);
    yield;
  }
  return found;
}
