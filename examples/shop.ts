// A busy shop with a few flaws, to look at in the observer: heddle run --observe shop.ts [SECONDS]
//
// The payment server crashes on some cards, the mailer falls behind, and the report's tasks share an array.
import { Exited, go, sleep } from 'heddle';
import { serverNamed, serverPool, startServer, supervise } from 'heddle/otp';

const CUSTOMERS = ['ada', 'brian', 'grace', 'ken'];
const closingTime = performance.now() + 1000 * Number(process.argv[2] ?? Number.POSITIVE_INFINITY);

const fib = (n: number): number => (n < 2 ? n : fib(n - 1) + fib(n - 2));

class Pricing {
  quote(items: number): number {
    return fib(22 + items) % 100;
  }
}

class Payments {
  charge(order: number, price: number): number {
    if (order % 307 === 0) throw new RangeError(`The card of order ${order} has no expiry date`);
    return price;
  }
}

class Mailer {
  async send(): Promise<void> {
    await sleep(35);
  }
}

class Cart {
  #items = 0;

  add(): number {
    return ++this.#items % 6;
  }
}

const named = (id: string, create: () => object) => ({ id, start: () => startServer(create, { name: id }) });

const checkout = () =>
  supervise({
    name: 'checkout',
    maxRestarts: 100,
    children: [named('pricing', () => new Pricing()), named('payments', () => new Payments())],
  });

const shop = await supervise({
  name: 'shop',
  children: [{ id: 'checkout', start: checkout }, named('mailer', () => new Mailer())],
});
const carts = await serverPool(() => new Cart(), { name: 'carts' });

const pricing = serverNamed<Pricing>('pricing');
const payments = serverNamed<Payments>('payments');
const mailer = serverNamed<Mailer>('mailer');

async function buy(customer: string, order: number): Promise<number> {
  const price = await pricing.call.quote(await carts.get(customer).call.add());
  try {
    await payments.call.charge(order, price);
  } catch (error) {
    if (error instanceof Exited) return 0;
    throw error;
  }
  mailer.cast.send();
  return price;
}

const takings: number[] = [];
let orders = 0;
do {
  // Trade comes in waves.
  const rush = 1 + Math.sin(performance.now() / 1500);
  const first = orders;
  const forecasts = Array.from({ length: Math.round(3 * rush) }, () => go(() => fib(28)));
  const prices = await Promise.all(CUSTOMERS.map((customer, index) => go(() => buy(customer, first + index + 1))));
  orders += prices.length;
  await go(() => takings.push(...prices));
  await Promise.all([...forecasts, sleep(40)]);
  takings.splice(0, takings.length - 1000);
} while (performance.now() < closingTime);
await Promise.all([carts.stop(), shop.stop()]);
console.log(`The shop has closed after ${orders} orders.`);
