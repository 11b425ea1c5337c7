// Puts the page's questions to the program's threads, and merges their answers.
import { survey } from '../../threads/survey.ts';
import { comparing } from '../order.ts';
import { type Progress, type Step, WALK_SURVEY, type Walks } from '../protocol.ts';
import type { Lookup, ProcessTable, Query, Survey } from '../views.ts';

/** In milliseconds. It leaves time to answer the page within a second. */
const PATIENCE = 700;
/** A process that is between two threads is on neither, and must not pass for ended. */
const LOOKS = 3;

type Results<N extends keyof Walks> = Survey & { results: Walks[N][1][] };

let lastSerial = 0;
/** A thread has one walk of each name under way, which also bounds what any number of pages can cost it. */
const lastWalks = new Map<keyof Walks, Promise<unknown>>();

async function takeSteps<N extends keyof Walks>(step: Step<N>, signal: AbortSignal, first?: number[]) {
  const found: Results<N> = { results: [], silentThreads: [] };
  for (let threads = first; threads?.length !== 0; ) {
    signal.throwIfAborted();
    const { answers, silent } = await survey<Progress<N>>(WALK_SURVEY, step, { threads, patience: PATIENCE });
    found.silentThreads.push(...silent);
    for (const { answer } of answers) if (answer) found.results.push(answer.result);
    threads = answers.filter(({ answer }) => !answer).map(({ thread }) => thread);
  }
  return found;
}

export function walk<N extends keyof Walks>(
  name: N,
  argument: Walks[N][0],
  signal: AbortSignal,
  threads?: number[],
): Promise<Results<N>> {
  const start = (): Promise<Results<N>> => takeSteps({ name, argument, serial: ++lastSerial }, signal, threads);
  const results = (lastWalks.get(name) ?? Promise.resolve()).then(start, start);
  lastWalks.set(name, results);
  return results;
}

export async function askForTable(query: Query, signal: AbortSignal): Promise<ProcessTable> {
  const { results, silentThreads } = await walk('table', query, signal);
  // One that has moved meanwhile may have been seen twice.
  const byId = new Map(results.flatMap(({ rows }) => rows.map((row) => [row.id, row] as const)));
  const ranked = Array.from(byId, ([id, row]) => ({ id, value: row[query.sort], row })).sort(comparing(query));
  const rows = ranked.slice(0, query.limit).map(({ row }) => row);
  return { rows, matches: results.reduce((sum, { matches }) => sum + matches, 0), silentThreads };
}

export async function askForProcess(id: number, signal: AbortSignal): Promise<Lookup> {
  for (let looks = 1; ; looks++) {
    const { results, silentThreads } = await walk('process', id, signal);
    const process = results.find((result) => result !== undefined);
    if (process || silentThreads.length > 0 || looks === LOOKS) return { process, silentThreads };
  }
}
