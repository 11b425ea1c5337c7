// Counts for each `go` site whether its tasks ran in parallel, and if not, why. `--explain` prints that at exit.
import type { Position } from '../abi/image.ts';
import type { Code } from '../code/code.ts';
import type { Module } from '../code/module.ts';
import type { Obstacle } from '../heap/obstacle.ts';
import { consume, pack } from '../heap/pack.ts';
import { allocateZeroed } from '../platform/allocator.ts';
import { writeWhole } from '../platform/output.ts';
import { reals } from '../platform/region.ts';
import { THREAD } from '../platform/settings.ts';
import { migrationHooks } from '../scheduler/migration.ts';
import { spawnHooks } from '../scheduler/spawn.ts';
import { defineMessage, readLetters } from '../threads/inbox.ts';
import { describePlace } from './places.ts';
import { type Announcement, MOVES, SiteTallies, TASKS } from './site-tallies.ts';

/** A reason may quote the program's data, such as a key, so a site could have any number. */
const MOST_REASONS = 20;
const OTHER_REASONS = 'There are other reasons, too many to list.';

interface Site {
  place: string;
  /** It is in Heddle's library. */
  isOwn: boolean;
  /** By reason. */
  tallies: Map<string, number>;
}

type SiteListener = (announcement: Announcement, isOwn: boolean) => void;

const listeners: SiteListener[] = [];
const sites = new Map<Module, Map<Position, Site>>();
const UNCOMPILED: Site = { place: 'code that is not compiled', isOwn: false, tallies: new Map() };
/** Of the sites that start a code, the latest last. */
const talliesOfCode = new Map<Code | null, number[]>();
let currentSite: Site | undefined;

function siteAt(module: Module, at: Position): Site {
  const ofModule = sites.get(module) ?? new Map<Position, Site>();
  const known = ofModule.get(at);
  if (known) return known;
  const site = { place: describePlace(module.url, at), isOwn: module.isOwn, tallies: new Map() };
  sites.set(module, ofModule.set(at, site));
  return site;
}

function tallyOf({ place, isOwn, tallies }: Site, given: string): number {
  const reason = tallies.size < MOST_REASONS || given === '' || tallies.has(given) ? given : OTHER_REASONS;
  const known = tallies.get(reason);
  if (known) return known;
  const tally = allocateZeroed(4) >> 1;
  tallies.set(reason, tally);
  for (const listener of listeners) listener([place, reason, THREAD, tally], isOwn);
  return tally;
}

function countSpawn(code: Code | null, obstacle: Obstacle | undefined): void {
  const site = currentSite ?? (code ? siteAt(code.module, code.info.at) : UNCOMPILED);
  currentSite = undefined;
  const tally = tallyOf(site, obstacle === undefined ? '' : String(obstacle));
  reals[tally + TASKS]++;
  if (obstacle) return;
  const known = talliesOfCode.get(code) ?? [];
  if (known.at(-1) !== tally) talliesOfCode.set(code, [...known.filter((other) => other !== tally), tally]);
}

/** A task does not remember its site. If several start the same function, the latest that has a task left gets it. */
function countMove(code: Code | null): void {
  const tally = talliesOfCode.get(code)?.findLast((each) => reals[each + MOVES] < reals[each + TASKS]);
  if (tally !== undefined) reals[tally + MOVES]++;
}

/** The listener hears once of each of this thread's tallies. */
export function countSites(listener: SiteListener): void {
  listeners.push(listener);
  spawnHooks.onSite = (module, at) => {
    currentSite = siteAt(module, at);
  };
  spawnHooks.onSpawn = countSpawn;
  migrationHooks.onFirstDeparture = countMove;
}

/** On the main thread. */
const explained = new SiteTallies();
const announce = defineMessage((packed) => explained.add(consume(packed) as Announcement));

export function startExplaining(): void {
  countSites((announcement) => announce(0, pack(announcement)));
  if (THREAD === 0) process.on('exit', reportSites);
}

export function reportSites(): void {
  readLetters();
  const byPlace = new Intl.Collator('en', { numeric: true }).compare;
  const verdicts = explained.verdicts().sort((a, b) => byPlace(a.site, b.site));
  let text = verdicts.length === 0 ? 'heddle: the program started no task\n' : 'heddle: where the tasks ran\n';
  for (const [index, { site, reason, tasks, moves }] of verdicts.entries()) {
    if (site !== verdicts[index - 1]?.site) text += `  ${site}\n`;
    const count = `${tasks} ${tasks === 1 ? 'task' : 'tasks'}`;
    const moved = moves > 0 ? `${moves} went to another thread` : 'none had to leave its thread';
    text += reason ? `    not parallel (${count}): ${reason}\n` : `    parallel (${count}; ${moved})\n`;
  }
  writeWhole(2, text);
}
