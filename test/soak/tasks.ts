// Activities of tasks, channels, locks and timers. Each runs as a free task, or in a process, and checks its own books.
import assert from 'node:assert/strict';
import {
  after,
  Cancelled,
  Cond,
  chan,
  fairGroup,
  freeze,
  go,
  Mutex,
  Once,
  RWMutex,
  Semaphore,
  scope,
  select,
  sleep,
  taskLocal,
  ticker,
  WaitGroup,
  yieldNow,
} from 'heddle';
import { counters, Dice, interrupted, PLANNED, range, unlessInterrupted, work } from './dice.ts';

async function sumOf(from: number, to: number, turns: number): Promise<number> {
  if (to - from === 1) return from + work(turns);
  const middle = (from + to) >> 1;
  const halves = await scope((tasks) =>
    Promise.all([tasks.go(() => sumOf(from, middle, turns)), tasks.go(() => sumOf(middle, to, turns))]),
  );
  return halves[0] + halves[1];
}

/** A fork-join tree, which a deadline may cut down. */
export async function tree(dice: Dice) {
  const [leaves, turns] = [2 + dice.below(100), dice.oneOf([10, 5000, 50_000])];
  const options = { timeout: dice.oneOf([1, 5, Infinity]) };
  const sum = await unlessInterrupted(() => scope((tasks) => tasks.go(() => sumOf(0, leaves, turns)), options));
  if (sum !== undefined || options.timeout === Infinity) assert.equal(sum, work(leaves) + leaves * work(turns));
}

export async function fanOut(dice: Dice) {
  const [count, turns] = [1 + dice.below(300), dice.oneOf([100, 20_000])];
  const group = dice.below(3) === 0 ? fairGroup({ nice: dice.below(5) }) : undefined;
  const priority = dice.oneOf(['high', 'normal', 'normal', 'low'] as const);
  const job = (index: number) => {
    if (index % 50 === 49) throw new Error(PLANNED);
    return { index, sum: work(turns) };
  };
  const tasks = range(count).map((index) => go(() => job(index), { priority, group }));
  const victim = dice.below(count);
  tasks[victim].cancel();
  for (const [index, outcome] of (await Promise.allSettled(tasks)).entries()) {
    if (index === victim && outcome.reason instanceof Cancelled) continue;
    assert.deepEqual(
      outcome.value ?? outcome.reason.message,
      index % 50 === 49 ? PLANNED : { index, sum: work(turns) },
    );
  }
}

/** Senders and receivers are cancelled at random. What was sent is received once, in its sender's order. */
export async function channels(dice: Dice) {
  const [first, second] = [chan(dice.oneOf([0, 1, 16, Infinity])), chan(dice.oneOf([0, 3]))];
  const [SENT, RECEIVED] = [0, 1];
  const books = counters(2);
  const turns = dice.oneOf([10, 30_000]);
  const send = async (sender: number, own: Dice) => {
    for (let number = 1; number <= 60; number++) {
      work(own.below(turns));
      const message = { sender, number, text: 'x'.repeat(own.oneOf([0, 30, 900, 20_000])) };
      if (own.below(2) === 0) await first.send(message);
      else if ((await select({ a: first.offer(message), b: second.offer(message), late: after(1) })).case === 'late')
        continue;
      Atomics.add(books, SENT, number + message.text.length);
    }
  };
  const count = ({ number, text }) => Atomics.add(books, RECEIVED, number + text.length);
  const receive = async (own: Dice) => {
    const last = new Map();
    for (;;) {
      const chosen = await select({ first, second, late: own.below(2) === 0 ? after(0.5) : undefined });
      if (chosen.case === 'late') continue;
      count(chosen.value);
      const route = `${chosen.case} ${chosen.value.sender}`;
      assert.ok(chosen.value.number > (last.get(route) ?? 0), 'out of order');
      last.set(route, chosen.value.number);
      work(own.below(turns));
    }
  };
  const seeds = range(6).map(() => dice.seed());
  const senders = seeds.slice(0, 3).map((seed, sender) => go(() => send(sender, new Dice(seed))));
  const receivers = seeds.slice(3).map((seed) => go(() => receive(new Dice(seed))));
  await sleep(dice.below(10));
  for (const task of [senders[0], receivers[0]]) task.cancel();
  for (const task of senders) await unlessInterrupted(() => task);
  for (const task of receivers) task.cancel();
  for (const task of receivers) await unlessInterrupted(() => task);
  for (const channel of [first, second]) {
    channel.close();
    for await (const message of channel) count(message);
  }
  assert.equal(books[RECEIVED], books[SENT]);
}

export async function locks(dice: Dice) {
  const [mutex, rw, semaphore, once, ended] = [
    new Mutex(),
    new RWMutex(),
    new Semaphore(3),
    new Once(),
    new WaitGroup(),
  ];
  const cond = new Cond(mutex);
  const [LOCKED, WRITING, READING, PERMITS, RUNS] = range(5);
  const books = counters(5);
  const holding = async (what: number, amount: number, most: number, own: Dice) => {
    const before = Atomics.add(books, what, amount);
    try {
      assert.ok(before + amount <= most, `too many hold lock ${what}`);
      if (what === WRITING || what === READING) assert.equal(Atomics.load(books, WRITING + READING - what), 0);
      await (own.below(4) === 0 ? sleep(0) : work(own.below(30_000)));
    } finally {
      Atomics.sub(books, what, amount);
    }
  };
  const act = async (own: Dice) => {
    const [kind, permits] = [own.below(7), 1 + own.below(3)];
    if (kind === 0) await mutex.run(() => holding(LOCKED, 1, 1, own));
    else if (kind === 1) await rw.run(() => holding(WRITING, 1, 1, own));
    else if (kind === 2) await once.run(() => Atomics.add(books, RUNS, 1));
    else if (kind === 3) await mutex.run(() => cond.broadcast());
    else if (kind === 4) await unlessInterrupted(() => scope(() => mutex.run(() => cond.wait()), { timeout: 1 }));
    else {
      await (kind === 5 ? rw.readLock() : semaphore.acquire(permits));
      try {
        await (kind === 5 ? holding(READING, 1, Infinity, own) : holding(PERMITS, permits, 3, own));
      } finally {
        if (kind === 5) rw.readUnlock();
        else semaphore.release(permits);
      }
    }
  };
  const live = async (own: Dice) => {
    try {
      for (let step = 0; step < 30; step++) await act(own);
    } catch (error) {
      interrupted(error);
    } finally {
      await yieldNow();
      ended.done();
    }
  };
  ended.add(6);
  const tasks = range(6)
    .map(() => dice.seed())
    .map((seed) => go(() => live(new Dice(seed))));
  await sleep(dice.below(8));
  for (const task of tasks.slice(3)) task.cancel();
  await ended.wait();
  await Promise.all(tasks);
  assert.deepEqual([mutex.tryLock(), rw.tryLock(), semaphore.tryAcquire(3)], [true, true, true]);
  assert.ok(books[RUNS] <= 1);
}

const traveller = taskLocal<number>();

/** Long tasks move in mid-loop, with their heaps, their task-locals, frozen data and each other's handles. */
export async function migrants(dice: Dice) {
  const frozen = freeze({ weights: range(8).map(() => dice.below(100)) });
  const roam = async (id: number, steps: number, before) => {
    const [totals, own] = [new Map(), new Dice(id)];
    for (let step = 0; step < steps; step++) {
      totals.set(step % 8, (totals.get(step % 8) ?? 0) + frozen.weights[step % 8]);
      work(own.below(200_000));
      if (own.below(8) === 0) await yieldNow();
    }
    assert.equal(traveller.get(), id);
    return { frozen, sum: [...totals.values()].reduce((a, b) => a + b) + (before ? (await before).sum : 0) };
  };
  const laps = 1 + dice.below(4);
  const start = (id: number, before) => traveller.run(id, () => [go(() => roam(id, 8 * laps, before))]);
  let last = [undefined];
  for (let id = 0; id < 4; id++) last = await start(id, last[0]);
  const result = await last[0];
  assert.equal(result.frozen, frozen);
  assert.equal(result.sum, 4 * laps * frozen.weights.reduce((a, b) => a + b));
}

export async function timers(dice: Dice) {
  using ticks = ticker(1);
  const wait = async (ms: number, kind: number) => {
    const start = performance.now();
    work(20_000);
    await (kind === 0 ? sleep(ms) : kind === 1 ? after(ms).recv() : select({ late: after(ms), never: chan() }));
    assert.ok(performance.now() - start >= ms - 0.01, 'woken early');
    await ticks.recv();
  };
  const plans = range(12).map(() => [dice.below(10), dice.below(3)]);
  const sleeper = go(() => sleep(3_600_000));
  await Promise.all(plans.map(([ms, kind]) => go(() => wait(ms, kind))));
  sleeper.cancel();
  assert.equal(await unlessInterrupted(async () => (await sleeper) ?? 'woken'), undefined);
}
