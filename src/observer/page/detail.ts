// One process, with the stack of each of its tasks.
import type { Lookup, ProcessDetail } from '../views.ts';
import { byId, type Content, definitions, element, emptyState, show } from './dom.ts';
import { duration, threadName, whole } from './format.ts';
import { hasEnded, Poll, silenceWarning } from './polling.ts';

const dialog = byId<HTMLDialogElement>('detail');
const body = byId('detail-body');

let chosenId = '';
/** It stays on the page when the process has ended. */
let lastSeen: ProcessDetail | undefined;

export const processLink = (id: number, text: string): HTMLElement =>
  element('button', { type: 'button', class: 'link', 'data-process': String(id), title: text }, text);

function taskEntry(description: string): HTMLElement {
  const [title, ...frames] = description.split('\n').map((line) => line.trim());
  return element('div', { class: 'entry' }, title, frames.length > 0 && element('pre', {}, frames.join('\n')));
}

function describe(process: ProcessDetail): Content[] {
  const facts = definitions([
    ['State', process.state],
    ['Thread', threadName(process.thread)],
    ['Age', duration(process.age)],
    ['CPU', duration(process.cpu)],
    ['Reductions', whole(process.reductions)],
    ['Mailbox', whole(process.mailbox)],
    ['Registered as', process.registeredNames.join(', ') || 'nothing'],
    ['Links', whole(process.links)],
    ['Monitors', whole(process.monitors)],
    ['Traps exits', process.trapsExits ? 'yes' : 'no'],
  ]);
  return [
    element('dl', { class: 'facts' }, ...facts),
    ...process.tasks.map(taskEntry),
    process.hasMoreTasks && element('p', { class: 'quiet' }, 'It has more tasks, here or on other threads.'),
  ];
}

function showLookup(lookup: Lookup): void {
  lastSeen = lookup.process ?? lastSeen;
  const ended = element('p', { class: 'warning' }, 'This process has ended.');
  show(
    body,
    element('div', {}, !lookup.process && (silenceWarning(lookup) || ended)),
    ...(lastSeen ? describe(lastSeen) : []),
  );
}

const poll = new Poll(() => (dialog.open ? `process?id=${chosenId}` : undefined), showLookup);

document.addEventListener('click', ({ target }) => {
  const link = (target as Element).closest<HTMLElement>('[data-process]');
  if (target === dialog || target === byId('close')) dialog.close();
  if (!link) return;
  chosenId = link.dataset.process as string;
  lastSeen = undefined;
  show(byId('detail-title'), `#${chosenId} ${link.textContent}`);
  show(body, emptyState(hasEnded() ? 'The program has ended, and its stacks with it.' : 'Asking its thread…'));
  dialog.showModal();
  poll.refresh();
});
