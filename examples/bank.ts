// A bank that survives its crashes: heddle run bank.ts
//
// The teller has a bug, and nothing here guards against it. Its supervisor starts a new teller, which finds the
// balances in a table that outlives it. Only the transfer that met the bug fails.
import { Exited, go } from 'heddle';
import { Refusal, serverNamed, startServer, supervise, Table } from 'heddle/otp';

const CUSTOMERS = ['ada', 'brian', 'grace', 'ken'];
const OPENING_BALANCE = 1000;
const TRANSFERS_EACH = 250;

/** The main program made it, so no crash takes it away. */
const ledger = new Table<'balances', Record<string, number>>();
ledger.set('balances', Object.fromEntries(CUSTOMERS.map((name) => [name, OPENING_BALANCE])));

class Teller {
  readonly #balances = ledger.get('balances') ?? {};

  transfer(from: string, to: string, amount: number, memo: string): void {
    const balances = this.#balances;
    if (!Object.hasOwn(balances, from) || !Object.hasOwn(balances, to)) throw new Refusal('no such account');
    if (!(amount > 0 && amount <= balances[from])) throw new Refusal('insufficient funds');
    balances[from] -= amount;
    // The bug: a stray "%" throws here, with the money in neither account.
    decodeURIComponent(memo);
    balances[to] += amount;
    // One write, after all that can fail: the ledger never holds half a transfer.
    ledger.set('balances', balances);
  }

  total(): number {
    return Object.values(this.#balances).reduce((sum, balance) => sum + balance, 0);
  }
}

const supervisor = await supervise({
  maxRestarts: 10,
  children: [{ id: 'teller', start: () => startServer(() => new Teller(), { name: 'teller' }) }],
});

/** It follows the name, so a call made during a restart waits for the next teller. */
const teller = serverNamed<Teller>('teller');

async function customer(index: number) {
  const [from, to] = [CUSTOMERS[index], CUSTOMERS[(index + 1) % CUSTOMERS.length]];
  const tally = { done: 0, refused: 0, crashed: 0 };
  for (let turn = 1; turn <= TRANSFERS_EACH; turn++) {
    try {
      await teller.call.transfer(from, to, turn % 50 === 0 ? 1e6 : 3, turn === 101 ? '100% yours' : 'rent');
      tally.done++;
    } catch (error) {
      if (error instanceof Refusal) tally.refused++;
      else if (error instanceof Exited) tally.crashed++;
      else throw error;
    }
  }
  return `${from}: ${tally.done} done, ${tally.refused} refused, ${tally.crashed} crashed`;
}

for (const line of await Promise.all(CUSTOMERS.map((_, index) => go(() => customer(index))))) console.log(line);
const [{ restarts }] = await supervisor.children();
console.log(`After ${restarts} restarts the bank holds ${await teller.call.total()}, as it did when it opened.`);
await supervisor.stop();
