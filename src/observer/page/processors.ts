// One sample: the program's figures, and each thread's load and queue.
import type { Sample, ThreadSample } from '../views.ts';
import { byId, definitions, element, show } from './dom.ts';
import { clock, percent, threadColour, threadName, whole } from './format.ts';

function threadRow({ thread, role, load, taskLoad, queue, isStuck }: ThreadSample): HTMLElement {
  const bars = [load, taskLoad].map((share) => element('span', { style: `width: ${percent(share)}` }));
  return element(
    'tr',
    { 'data-key': String(thread), style: `--series: var(${threadColour(thread)})` },
    element(
      'th',
      { scope: 'row', class: 'swatch' },
      `${threadName(thread)} `,
      isStuck && element('span', { class: 'badge' }, 'stuck'),
      element('small', {}, role),
    ),
    element('td', {}, element('div', { class: 'gauge' }, element('span', { class: 'bar' }, ...bars), percent(load))),
    element('td', { class: 'number' }, whole(queue)),
  );
}

export function showSample({ time, threads, tasks, processes, rates }: Sample, isLatest: boolean): void {
  show(byId('threads'), ...threads.map(threadRow));
  show(byId('processors-time'), !isLatest && `at ${clock(time)}`);
  const figures = definitions([
    ['Processes', whole(processes)],
    ['Tasks', whole(tasks)],
    ['Ready to run', whole(threads.reduce((sum, { queue }) => sum + queue, 0))],
    ['Preemptions a second', whole(rates.preemptions)],
    ['Steals a second', whole(rates.steals)],
    ['Migrations a second', whole(rates.migrations)],
  ]);
  show(byId('figures'), ...figures);
}
