// `--explain`: at exit, says for each `go` site whether its tasks ran in parallel, and if not, why.
// Each thread counts in blocks of its own, and tells the main thread of each block once.
import type { Code } from '../code/code.ts';
import { consume, pack } from '../heap/pack.ts';
import { allocateZeroed } from '../platform/allocator.ts';
import { writeWhole } from '../platform/output.ts';
import { reals } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { migrationHooks } from '../scheduler/migration.ts';
import { spawnHooks } from '../scheduler/spawn.ts';
import { defineMessage, readLetters } from '../threads/inbox.ts';
import { describePlace } from './places.ts';

// A tally is two numbers in shared memory.
const TASKS = 0;
const MOVES = 1;

/** By site, then by what kept its tasks (nothing, if they were free): the tallies of all threads. */
const sites = new Map<string, Map<string, number[]>>();

const announce = defineMessage((description, tally) => {
  const [site, obstacle] = consume(description) as [string, string];
  const verdicts = sites.get(site) ?? new Map<string, number[]>();
  sites.set(site, verdicts.set(obstacle, [...(verdicts.get(obstacle) ?? []), tally]));
});

export function startExplaining(): void {
  const tallies = new Map<string, number>();
  /** Of the sites that start a code, the latest last. */
  const talliesOfCode = new Map<Code | null, number[]>();
  let currentSite: string | undefined;
  spawnHooks.onSite = (module, at) => {
    currentSite = describePlace(module.url, at);
  };
  spawnHooks.onSpawn = (code, obstacle) => {
    const site = currentSite ?? (code ? describePlace(code.module.url, code.info.at) : 'code that is not compiled');
    currentSite = undefined;
    const key = `${site}\n${obstacle}`;
    if (!tallies.has(key)) {
      tallies.set(key, allocateZeroed(4) >> 1);
      announce(0, pack([site, String(obstacle ?? '')]), tallies.get(key));
    }
    const tally = tallies.get(key) as number;
    reals[tally + TASKS]++;
    const known = talliesOfCode.get(code) ?? [];
    if (!obstacle && known.at(-1) !== tally)
      talliesOfCode.set(code, [...known.filter((other) => other !== tally), tally]);
  };
  migrationHooks.onFirstDeparture = (code) => {
    // A task does not remember its site. If several start the same function, the latest that has a task left gets it.
    const tally = talliesOfCode.get(code)?.findLast((each) => reals[each + MOVES] < reals[each + TASKS]);
    if (tally !== undefined) reals[tally + MOVES]++;
  };
  if (THREAD === 0) process.on('exit', reportSites);
}

export function reportSites(): void {
  readLetters();
  let text = sites.size === 0 ? 'heddle: the program started no task\n' : 'heddle: where the tasks ran\n';
  const byPlace = new Intl.Collator('en', { numeric: true }).compare;
  for (const [site, verdicts] of [...sites].sort(([a], [b]) => byPlace(a, b))) {
    text += `  ${site}\n`;
    for (const [obstacle, tallies] of verdicts) {
      const sum = (field: number): number => tallies.reduce((count, tally) => count + reals[tally + field], 0);
      const tasks = `${sum(TASKS)} ${sum(TASKS) === 1 ? 'task' : 'tasks'}`;
      const moves = sum(MOVES) > 0 ? `${sum(MOVES)} went to another thread` : 'none had to leave its thread';
      text += obstacle ? `    not parallel (${tasks}): ${obstacle}\n` : `    parallel (${tasks}; ${moves})\n`;
    }
  }
  writeWhole(2, text);
}
