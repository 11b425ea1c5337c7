// The lists of crashes, and of the `go` sites whose tasks did not run in parallel.
import type { Crash, News, SiteView } from '../views.ts';
import { byId, element, emptyState, show } from './dom.ts';
import { clock, counted, threadName, whole, within } from './format.ts';

function crashEntry({ serial, time, thread, name, text }: Crash): HTMLElement {
  const summary = element(
    'summary',
    {},
    element('span', { class: 'quiet', title: `on ${threadName(thread)}` }, clock(time)),
    element('span', {}, name ?? 'a process'),
    element('span', { class: 'error' }, text.split('\n', 1)[0]),
  );
  return element('details', { class: 'entry', 'data-key': String(serial) }, summary, element('pre', {}, text));
}

export function showCrashes(crashes: Crash[]): void {
  const total = crashes.at(-1)?.serial ?? 0;
  show(byId('crash-count'), total > 0 && `${whole(total)} in all`);
  show(
    byId('crash-list'),
    ...crashes.toReversed().map(crashEntry),
    total === 0 && emptyState('No process has crashed.'),
  );
}

function siteEntry({ site, reason, tasks }: SiteView, folder: string): HTMLElement {
  // A reason quotes code in backticks.
  const parts = reason.split('`').map((part, index) => (index % 2 === 0 ? part : element('code', {}, part)));
  const count = element('span', { class: 'badge' }, counted(tasks, 'task'));
  return element(
    'div',
    { class: 'entry', 'data-key': `${site} ${reason}` },
    element('p', { class: 'place' }, element('code', {}, within(folder, site)), count),
    element('p', { class: 'quiet' }, ...parts),
  );
}

export function showSites({ program, sites, otherSites, parallelTasks }: News): void {
  show(byId('parallel-count'), parallelTasks > 0 && `${whole(parallelTasks)} did`);
  show(
    byId('site-list'),
    ...sites.map((site) => siteEntry(site, program.folder)),
    otherSites > 0 && element('p', { class: 'entry quiet' }, `and ${whole(otherSites)} more`),
    sites.length === 0 &&
      emptyState(parallelTasks > 0 ? 'Every task was free to run on any thread.' : 'go() has started no task.'),
  );
}
