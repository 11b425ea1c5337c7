// Closures, captured variables and array methods over records, as in everyday application code.
import { seededRandom } from './support/random.js';

const compose =
  (...steps) =>
  (input) =>
    steps.reduce((value, step) => step(value), input);
const discount = (percent) => (cents) => cents - Math.floor((cents * percent) / 100);
const atLeast = (minimum) => (cents) => Math.max(minimum, cents);

function revenue(orders, region) {
  const finalPrice = compose(discount(region), atLeast(500));
  let bulkOrders = 0;
  const totals = orders
    .filter((order) => order.region !== region && order.lines.some((line) => line.quantity > 1))
    .map(({ lines }) => {
      if (lines.every((line) => line.quantity > 2)) bulkOrders++;
      return finalPrice(lines.reduce((sum, { cents, quantity }) => sum + cents * quantity, 0));
    });
  const largest = totals.filter((cents) => cents > 25_000).sort((a, b) => b - a);
  return largest.slice(0, 100).reduce((sum, cents) => sum + cents, bulkOrders);
}

export function run() {
  const random = seededRandom(4);
  const orders = Array.from({ length: 5000 }, () => ({
    region: random(40),
    lines: Array.from({ length: 1 + random(5) }, () => ({ cents: random(3000), quantity: 1 + random(4) })),
  }));
  let sum = 0;
  for (let region = 0; region < 40; region++) sum += revenue(orders, region);
  return sum;
}
