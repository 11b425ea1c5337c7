// Reports tasks that wait for each other, through locks, calls and joins, while the rest of the program goes on.
//
// The threads answer at different moments. So a cycle counts only if a second survey finds each of its tasks in the same
// wait: between the two they were all parked at once.
import { compareAndSwap, load } from '../platform/atomics.ts';
import { now } from '../platform/clock.ts';
import { writeWhole } from '../platform/output.ts';
import { reserve } from '../platform/region.ts';
import { survey } from '../threads/survey.ts';
import { isFirstReport, isUnreported } from './first-report.ts';
import { keyOf, listGroups } from './page.ts';
import { type Vertex, WAITS, type WaitGraph } from './wait-graph.ts';

const MAX_LISTED = 20;
/** In milliseconds: the pause after a search, for each task and each vertex. That is some 500 times what they cost. */
const PAUSE_PER_TASK = 0.02;
const PAUSE_PER_VERTEX = 1.5;
/** In milliseconds. Waits that have been found innocent are looked at less and less often. */
const MAX_INTERVAL = 60_000;
const MIN_INTERVAL = 900;

/** In tenths of a second: when any thread may next search. */
const NEXT_SEARCH = reserve(1);
let searchedAt = Number.NEGATIVE_INFINITY;

/** No two of them share a task. Each task waits for the next, and the last for the first. */
function findCycles(vertices: Vertex[]): Vertex[][] {
  const givers = new Map(vertices.flatMap((vertex) => vertex.gives.map((key) => [key, vertex])));
  const cycles: Vertex[][] = [];
  const seen = new Set<Vertex>();
  const path: Vertex[] = [];
  /** For each task on the path, the needs that are yet to be followed. */
  const open = new Map<Vertex, string[]>();
  function enter(vertex: Vertex): void {
    seen.add(vertex);
    path.push(vertex);
    open.set(vertex, [...vertex.needs]);
  }
  for (const first of vertices) {
    if (!seen.has(first)) enter(first);
    while (path.length > 0) {
      const last = path.at(-1) as Vertex;
      const need = open.get(last)?.pop();
      const next = givers.get(need as string);
      if (need === undefined) open.delete(path.pop() as Vertex);
      else if (next && open.has(next)) {
        cycles.push(path.splice(path.lastIndexOf(next)));
        for (const vertex of cycles.at(-1) as Vertex[]) open.delete(vertex);
      } else if (next && !seen.has(next)) enter(next);
    }
  }
  return cycles;
}

const placesOf = (cycle: Vertex[]): string => [...new Set(cycle.map(({ group }) => keyOf(group)))].sort().join();
const waitsOf = (cycle: Vertex[]): string => String(cycle.map(({ wait }) => wait).sort());

async function lookForCycles(): Promise<Vertex[][]> {
  const { answers } = await survey<WaitGraph>(WAITS);
  const pauses = answers.map(({ answer }) => answer.tasks * PAUSE_PER_TASK + answer.vertices.length * PAUSE_PER_VERTEX);
  postpone(load(NEXT_SEARCH), Math.max(0, ...pauses));
  return findCycles(answers.flatMap(({ answer }) => answer.vertices)).filter((cycle) => isUnreported(placesOf(cycle)));
}

const postpone = (due: number, ms: number): boolean =>
  compareAndSwap(NEXT_SEARCH, due, Math.max(due, Math.floor((now() + ms) / 100)));

function report(cycle: Vertex[]): void {
  // A pool's go-betweens have no lines of the user's.
  const shown = cycle.filter(({ group }) => cycle.length === 1 || group.kind !== 'call' || group.stack !== '');
  const heading =
    shown.length === 1 ? 'this waits for itself' : 'each of these waits for the next, and the last for the first';
  const groups = shown.slice(0, MAX_LISTED).map(({ group, name }) => ({ ...group, count: 1, names: [name] }));
  const rest = shown.length > MAX_LISTED ? `\nand ${shown.length - MAX_LISTED} more\n` : '';
  writeWhole(2, `heddle: partial deadlock: ${heading}\n${listGroups(groups)}${rest}`);
}

/** A task of this thread has long waited for a lock or an answer, the latest of them for so many seconds. */
export async function searchForCycles(seconds: number): Promise<void> {
  const due = load(NEXT_SEARCH);
  if (now() - searchedAt < Math.min((1000 * seconds) / 4, MAX_INTERVAL)) return;
  if (now() < 100 * due || !postpone(due, MIN_INTERVAL)) return;
  searchedAt = now();
  const suspected = new Set((await lookForCycles()).map(waitsOf));
  if (suspected.size === 0) return;
  for (const cycle of await lookForCycles())
    if (suspected.has(waitsOf(cycle)) && isFirstReport(placesOf(cycle))) report(cycle);
}
