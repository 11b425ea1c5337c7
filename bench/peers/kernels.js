// The CPU work of every Node peer. Also Piscina's worker file.

export function fibSequential(n) {
  return n < 2 ? n : fibSequential(n - 1) + fibSequential(n - 2);
}

// Returns the 32 bits as a signed integer, which V8 need not box.
function xorshift(seed, rounds) {
  let bits = seed | 0;
  for (let i = 0; i < rounds; i++) {
    bits ^= bits << 13;
    bits ^= bits >>> 17;
    bits ^= bits << 5;
  }
  return bits;
}

export const fanoutTask = (index) => xorshift(index + 1, 2000);

export function fanoutRange([from, to]) {
  let sum = 0;
  for (let i = from; i < to; i++) sum = (sum + fanoutTask(i)) | 0;
  return sum;
}

export const fanoutEach = (indices) => indices.map(fanoutTask);

export const increment = (number) => number + 1;

// The tree is uneven twice over: its halves differ in size, and one leaf in 64 costs a hundred times the others.
export const treeSplit = (from, to) => from + 1 + Math.floor(((to - from - 1) * ((from + to) % 16)) / 16);
export const treeLeaf = (index) => xorshift(index + 1, index % 64 === 0 ? 50_000 : 500);

// The pipeline's records and stages. A stage drops a record by returning undefined.
export const makeOrder = (id) => ({ id, kind: id % 10 === 0 ? 'sample' : 'sale', quantity: (id % 7) + 1 });
export const addPrice = ({ id, kind, quantity }) => ({ id, kind, cents: quantity * 250 });
export const keepSales = (order) => (order.kind === 'sale' ? order : undefined);
export const addTax = ({ id, kind, cents }) => ({ id, kind, cents: cents + cents / 5 });

/** One worker's part of `count` operations dealt out to `workers`. */
export const share = (count, workers, worker) => Math.floor((count + workers - 1 - worker) / workers);

/** Monotonic milliseconds, comparable between threads. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

/** Spins until the deadline. Returns 1, or 0 if it was started too late to spin. */
export function spin(deadline) {
  if (now() >= deadline) return 0;
  let bits = 1;
  while (now() < deadline) bits = xorshift(bits, 100_000);
  return bits !== 0 ? 1 : 0; // Never 0; using it keeps the loop alive.
}

/** Spins until `until`, and returns how many equal pieces of work it began after `from`. */
export function countWork(from, until) {
  let pieces = 0;
  let bits = 1;
  for (let time = now(); time < until; time = now()) {
    bits = xorshift(bits, 10_000);
    if (time >= from) pieces++;
  }
  return bits !== 0 ? pieces : 0; // As in `spin`.
}

export const SPINNERS = 8;

/** How late each of a series of 1 ms sleeps ends, in microseconds. */
export async function probeLateness(sleep, deadline) {
  const lateUs = [];
  do {
    const start = now();
    await sleep(1);
    lateUs.push((now() - start - 1) * 1000);
  } while (now() < deadline);
  return lateUs;
}
