// Searches and sorts this thread's processes, and gives only the first rows.
import { comparing, type Ranked } from '../order.ts';
import type { Walks } from '../protocol.ts';
import type { Query, SortKey } from '../views.ts';
import { type Account, accountOf } from './accounts.ts';
import { mailboxOf, nameOf, rowOf } from './rows.ts';
import { type Walk, walkAccounts } from './walks.ts';

const VALUES: Record<SortKey, (account: Account) => number | string> = {
  id: ({ id }) => id,
  name: ({ process }) => nameOf(process),
  cpu: ({ cpu }) => cpu,
  reductions: ({ reductions }) => reductions,
  mailbox: ({ process }) => mailboxOf(process),
};

/** The first so many in an order, of all that it is offered. */
export class Shortlist {
  readonly #compare: (a: Ranked, b: Ranked) => number;
  readonly #limit: number;
  #entries: (Ranked & { account: Account })[] = [];
  /** So many are known to come no later than this one. */
  #bar: Ranked | undefined;

  constructor(query: Pick<Query, 'isDescending' | 'limit'>) {
    this.#compare = comparing(query);
    this.#limit = query.limit;
  }

  offer(account: Account, value: Ranked['value']): void {
    const entry = { value, id: account.id, account };
    if (this.#bar !== undefined && this.#compare(entry, this.#bar) > 0) return;
    if (this.#entries.push(entry) > 4 * this.#limit) this.#trim();
  }

  #trim(): void {
    this.#entries = this.#entries.sort(this.#compare).slice(0, this.#limit);
    this.#bar = this.#entries[this.#limit - 1];
  }

  /** Those that are still here. */
  accounts(): Account[] {
    this.#trim();
    return this.#entries.map(({ account }) => account).filter((account) => accountOf(account.process) === account);
  }
}

function matcherFor(search: string): (account: Account) => boolean {
  const text = search.trim().toLowerCase();
  if (text === '') return () => true;
  const wantedId = text.startsWith('#') && text.length > 1 ? Number(text.slice(1)) : Number.NaN;
  const hasText = (name: string): boolean => name.toLowerCase().includes(text);
  return ({ id, process }) =>
    id === wantedId || hasText(nameOf(process)) || process.tiesIfAny?.names?.some(hasText) === true;
}

export function* walkTable(query: Query): Walk<Walks['table'][1]> {
  const [isMatch, read, shortlist] = [matcherFor(query.search), VALUES[query.sort], new Shortlist(query)];
  let matches = 0;
  yield* walkAccounts((account) => {
    if (!isMatch(account)) return;
    matches++;
    shortlist.offer(account, read(account));
  });
  return { rows: shortlist.accounts().map(rowOf), matches };
}
