// The table of processes. The threads sort and search: the page gets only the rows that it shows.
import { LONGEST_SEARCH, MOST_ROWS, type ProcessRow, type ProcessTable, type SortKey } from '../views.ts';
import { processLink } from './detail.ts';
import { byId, element, emptyState, show } from './dom.ts';
import { compact, duration, whole } from './format.ts';
import { Poll, silenceWarning } from './polling.ts';

const ROWS_AT_A_TIME = 50;

const search = byId<HTMLInputElement>('search');
const more = byId('more');
const headers = document.querySelectorAll<HTMLElement>('[data-sort]');
const query = { sort: 'cpu' as SortKey, order: 'descending', limit: ROWS_AT_A_TIME };

const numberCell = (text: string): HTMLElement => element('td', { class: 'number' }, text);

function processRow({ id, name, state, thread, cpu, reductions, mailbox }: ProcessRow): HTMLElement {
  return element(
    'tr',
    { 'data-key': String(id) },
    element('td', { class: 'quiet' }, `#${id}`),
    element('th', { scope: 'row' }, processLink(id, name)),
    element('td', { class: 'quiet', title: state }, state),
    ...[String(thread), duration(cpu), compact(reductions), whole(mailbox)].map(numberCell),
  );
}

function showTable(table: ProcessTable): void {
  const { rows, matches } = table;
  show(byId('rows'), ...rows.map(processRow));
  show(byId('matches'), rows.length < matches ? `${rows.length} of ${whole(matches)}` : whole(matches));
  show(byId('table-notes'), silenceWarning(table) || (rows.length === 0 && emptyState('No process matches.')));
  more.hidden = rows.length >= Math.min(matches, MOST_ROWS);
}

const poll = new Poll(
  () => `processes?${new URLSearchParams({ ...query, limit: String(query.limit), search: search.value })}`,
  showTable,
);

function markOrder(): void {
  for (const header of headers) header.ariaSort = header.dataset.sort === query.sort ? query.order : null;
}

function change(changes: Partial<typeof query>): void {
  Object.assign(query, { limit: ROWS_AT_A_TIME }, changes);
  markOrder();
  poll.refresh();
}

function sortBy(sort: SortKey): void {
  const isAscending = sort === query.sort ? query.order === 'descending' : sort === 'id' || sort === 'name';
  change({ sort, order: isAscending ? 'ascending' : 'descending' });
}

markOrder();
search.maxLength = LONGEST_SEARCH;
for (const header of headers)
  header.firstChild?.addEventListener('click', () => sortBy(header.dataset.sort as SortKey));
search.addEventListener('input', () => change({}));
more.addEventListener('click', () => change({ limit: Math.min(query.limit + ROWS_AT_A_TIME, MOST_ROWS) }));
document.addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target === search) return;
  event.preventDefault();
  search.focus();
});

/** For when no thread is left to ask. */
export function freezeTable(): void {
  for (const control of document.querySelectorAll('[data-sort] button, #search, #more'))
    control.toggleAttribute('disabled', true);
}
