// Joins the supervisors of all threads into trees.
import { readGauges } from '../../threads/gauges.ts';
import { type ChildReport, MOST_SUPERVISORS, type SupervisorReport } from '../protocol.ts';
import type { ProcessRow, Tree, TreeNode } from '../views.ts';
import { walk } from './questions.ts';

/** So many fit a survey's question. */
const ADDRESSES_AT_A_TIME = 75;
/** Of all supervisors together. Those of the oldest come first. */
const MOST_CHILDREN = 1000;

/** By the addresses of their pids' records. It adds to `silent`. */
async function findResidents(addresses: number[], silent: number[], signal: AbortSignal) {
  const residents = new Map<number, ProcessRow>();
  for (let start = 0; start < addresses.length; start += ADDRESSES_AT_A_TIME) {
    const threads = readGauges().flatMap(({ thread }) => (silent.includes(thread) ? [] : thread));
    const some = addresses.slice(start, start + ADDRESSES_AT_A_TIME);
    const { results, silentThreads } = await walk('residents', some, signal, threads);
    silent.push(...silentThreads);
    for (const [address, row] of results.flat()) residents.set(address, row);
  }
  return residents;
}

function join(reports: SupervisorReport[], residents: Map<number, ProcessRow>): TreeNode[] {
  const unplaced = new Map(reports.map((report) => [report.row.id, report]));
  const processOf = ({ process }: ChildReport): TreeNode['process'] =>
    typeof process === 'number' ? (residents.get(process) ?? 'elsewhere') : process;

  function nodeFor(label: string, restarts: number, process: TreeNode['process']): TreeNode {
    const report = typeof process === 'object' ? unplaced.get(process.id) : undefined;
    if (report === undefined) return { label, restarts, process };
    unplaced.delete(report.row.id);
    const children = report.children.map((child) => nodeFor(child.label, child.restarts, processOf(child)));
    return { label, restarts, process, children, otherChildren: report.otherChildren };
  }

  const shown = new Set(
    reports.flatMap(({ children }) => children.map((child) => (processOf(child) as ProcessRow).id)),
  );
  // What the true roots leave over is in a cycle.
  const rootsFirst = reports.toSorted((a, b) => Number(shown.has(a.row.id)) - Number(shown.has(b.row.id)));
  return rootsFirst.flatMap(({ row }) => (unplaced.has(row.id) ? nodeFor(row.name, 0, row) : []));
}

export async function askForTree(signal: AbortSignal): Promise<Tree> {
  const { results, silentThreads } = await walk('supervisors', null, signal);
  const all = results.flatMap(({ reports }) => reports).sort((a, b) => a.startedAt - b.startedAt);
  let room = MOST_CHILDREN;
  const reports = all.slice(0, MOST_SUPERVISORS).filter(({ children }) => {
    room -= children.length;
    return room >= 0;
  });
  const processes = reports.flatMap(({ children }) => children.map(({ process }) => process));
  const abroad = processes.filter((process) => typeof process === 'number');
  const roots = join(reports, await findResidents(abroad, silentThreads, signal));
  const count = results.reduce((sum, result) => sum + result.count, 0);
  return { roots, otherSupervisors: count - reports.length, silentThreads };
}
