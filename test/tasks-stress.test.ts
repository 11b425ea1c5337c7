// Whole programs on more threads than there are cores, where races show. STRESS_SEEDS=50 runs more of them.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from './support/run.ts';

/** Tasks do random things to shared primitives, and are cancelled and replaced at random. Then the books must balance. */
const CHAOS = `
  import assert from 'node:assert/strict';
  import { after, Cancelled, chan, currentThread, go, Mutex, RWMutex, Semaphore, scope, select, sleep, stats, TimedOut } from 'heddle';
  const [SENT, RECEIVED, LOCKED, WRITING, READING, PERMITS, CLEANED, MISTAKES, PLACES] = [0, 1, 2, 3, 4, 5, 6, 7, 8];
  const books = new Int32Array(new SharedArrayBuffer(64));
  const [direct, buffered] = [chan<{ amount: number }>(), chan<{ amount: number }>(3)];
  const [mutex, rw, semaphore] = [new Mutex(), new RWMutex(), new Semaphore(3)];
  class Dice {
    constructor(private state: number) {}
    below(limit: number) { this.state = (Math.imul(this.state, 1664525) + 1013904223) | 0; return (this.state >>> 8) % limit; }
  }
  function work(turns: number) { let sum = 0; for (let i = 0; i < turns; i++) sum = (sum + i * i) % 1009; return sum; }
  const expect = (holds: boolean) => holds || Atomics.add(books, MISTAKES, 1);
  async function holding(what: number, amount: number, most: number, dice: Dice) {
    expect(Atomics.add(books, what, amount) + amount <= most);
    try { dice.below(4) ? work(dice.below(WORK)) : await sleep(0); } finally { Atomics.sub(books, what, amount); }
  }
  async function act(dice: Dice) {
    const [channel, amount] = [dice.below(2) ? direct : buffered, 1 + dice.below(1000)];
    switch (dice.below(8)) {
      case 0: await channel.send({ amount }); return Atomics.add(books, SENT, amount);
      case 1: return Atomics.add(books, RECEIVED, (await channel.recv()).amount);
      case 2: {
        const chosen = await select({ direct, buffered, sent: channel.offer({ amount }), late: after(0.2) });
        return Atomics.add(books, chosen.value ? RECEIVED : SENT, chosen.value?.amount ?? (chosen.case === 'sent' ? amount : 0));
      }
      case 3: return mutex.run(() => holding(LOCKED, 1, 1, dice));
      case 4: return rw.run(() => expect(Atomics.load(books, READING) === 0) && holding(WRITING, 1, 1, dice));
      case 5:
        await rw.readLock();
        try { return expect(Atomics.load(books, WRITING) === 0) && await holding(READING, 1, 1e9, dice); } finally { rw.readUnlock(); }
      case 6:
        await semaphore.acquire(1 + amount % 3);
        try { return await holding(PERMITS, 1 + amount % 3, 3, dice); } finally { semaphore.release(1 + amount % 3); }
      default:
        try {
          await scope((tasks) => { for (const n of [1, 2]) tasks.go(() => act(new Dice(amount * n + SEED))); }, { timeout: 2 });
        } catch (error) { if (!(error instanceof TimedOut)) throw error; }
    }
  }
  const live = (seed: number) => go(async () => {
    const dice = new Dice(seed);
    try {
      for (;;) { work(dice.below(WORK)); Atomics.or(books, PLACES, 1 << currentThread()); await act(dice); }
    } finally { await sleep(0); Atomics.add(books, CLEANED, 1); }
  }, { parallel: true });
  const dice = new Dice(SEED);
  const tasks = Array.from({ length: 24 }, () => live(dice.below(1e6)));
  const ended = [];
  const places = () => [...books[PLACES].toString(2)].filter((bit) => bit === '1').length;
  while (ended.length < 300 || places() < SPREAD) {
    await sleep(dice.below(3));
    const index = dice.below(tasks.length);
    tasks[index].cancel();
    ended.push(tasks[index]);
    tasks[index] = live(dice.below(1e6));
  }
  for (const task of tasks) task.cancel();
  for (const { reason } of await Promise.allSettled([...ended, ...tasks])) assert.ok(reason instanceof Cancelled, reason);
  for (let left = buffered.tryRecv(); left; left = buffered.tryRecv()) books[RECEIVED] += left.value.amount;
  assert.ok(books[SENT] > 0);
  assert.deepEqual([books[RECEIVED], books[CLEANED], books[MISTAKES]], [books[SENT], ended.length + tasks.length, 0]);
  assert.deepEqual([mutex.tryLock(), rw.tryLock(), direct.trySend({ amount: 0 }), direct.tryRecv(), stats().tasks], [true, true, false, undefined, 0]);
  await semaphore.acquire(3);
  console.log('balanced');`;

const BALANCED = { code: 0, stdout: 'balanced\n', stderr: '' };

async function chaos(constants: string, env = {}): Promise<object> {
  const { code, stdout, stderr } = await runProgram(`const ${constants};${CHAOS}`, {
    threads: 8,
    env,
    timeout: 240_000,
  });
  return { code, stdout, stderr };
}

for (let seed = 1; seed <= Number(process.env.STRESS_SEEDS ?? 3); seed++) {
  test(`random cancellation on eight threads loses no value, lock or clean-up (seed ${seed})`, async () => {
    assert.deepEqual(await chaos(`SEED = ${seed}, WORK = 60_000, SPREAD = 4`), BALANCED);
  });
}

test('random cancellation loses nothing when every task moves at every point', async () => {
  assert.deepEqual(await chaos('SEED = 1, WORK = 3, SPREAD = 1', { HEDDLE_STRESS: '1' }), BALANCED);
});
