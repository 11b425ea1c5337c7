// Channels, select and locks in shared memory, with waits cancelled at random.
import assert from 'node:assert/strict';
import { after, Cancelled, Cond, chan, Mutex, RWMutex, Semaphore, select, WaitGroup } from '../../src/api.ts';
import { cancelTask } from '../../src/scheduler/cancel.ts';
import { taskBehind } from '../../src/scheduler/fibers.ts';
import { setImmediate } from './clock.ts';
import { oneOf, randomBelow, step, THREADS } from './lockstep.ts';
import { checkOrderOfEachSender, checkTakenOnce, note, noted, scenario, valueFrom } from './scenario.ts';

/** Gives `undefined` if the cancellation came first. */
async function maybeCancelled<T>(waiting: Promise<T>): Promise<{ result: T } | undefined> {
  const fiber = taskBehind(waiting);
  if (fiber && randomBelow(3) === 0) {
    const cancel = () => {
      for (let pause = randomBelow(30); pause > 0; pause--) step();
      cancelTask(fiber, undefined);
    };
    if (randomBelow(2) === 0) cancel();
    else setImmediate(cancel);
  }
  try {
    return { result: await waiting };
  } catch (error) {
    if (error instanceof Cancelled) return undefined;
    throw error;
  }
}

function groupOf(count: number): WaitGroup {
  const group = new WaitGroup();
  group.add(count);
  return group;
}

/** Each thread sends and receives. A record takes a block of shared memory, so a message that is dropped leaks. */
export const channel = scenario({
  prepare: () => ({ values: chan<{ value: number }>(oneOf([0, 0, 1, 2])), senders: groupOf(THREADS.length) }),
  async play({ values, senders }, thread) {
    const send = async () => {
      for (let index = 0; index < 3; index++) {
        const value = valueFrom(thread, index);
        if (randomBelow(4) === 0 ? values.trySend({ value }) : await maybeCancelled(values.send({ value })))
          note('given', value);
      }
      senders.done();
      if (thread === 1) await senders.wait().then(() => values.close());
    };
    const receive = async () => {
      const received = [];
      try {
        for (;;) received.push((await maybeCancelled(values.recv()))?.result.value ?? []);
      } catch (error) {
        assert.equal((error as Error).name, 'ChannelClosed');
      }
      checkOrderOfEachSender(received.flat());
      for (const value of received.flat()) note('taken', value);
    };
    await Promise.all(
      oneOf([
        [send, receive],
        [receive, send],
      ]).map((role) => role()),
    );
  },
  check: checkTakenOnce,
});

/** A close races with senders: each value is either refused or received. */
export const closing = scenario({
  prepare: () => ({ values: chan<string>(oneOf([0, 1])), closer: oneOf(THREADS) }),
  async play({ values, closer }, thread) {
    if (thread === closer) {
      note('taken', Number(await values.recv()));
      values.close();
      for await (const text of values) note('taken', Number(text));
      return;
    }
    const sendForEver = async () => {
      for (let index = 0; ; index++) {
        await values.send(String(valueFrom(thread, index)));
        note('given', valueFrom(thread, index));
      }
    };
    await assert.rejects(sendForEver, { name: 'ChannelClosed' });
  },
  check: checkTakenOnce,
});

/** Each thread offers to and receives from the same channels, in its own order, beside a private one and a timer. */
export const selecting = scenario({
  prepare: () => ({ a: chan<number[]>(), b: chan<number[]>(oneOf([0, 0, 1])), done: chan() }),
  async play({ a, b, done }, thread) {
    const [first, second] = thread === 1 ? [a, b] : [b, a];
    for (let index = 0; index < 4; index++) {
      const value = valueFrom(thread, index);
      const timeout = randomBelow(4) === 0 ? after(0.1) : undefined;
      const cases = {
        first,
        give: second.offer([value]),
        second,
        also: first.offer([value]),
        own: chan(),
        timeout,
        done,
      };
      const chosen = (await maybeCancelled(select(cases)))?.result;
      if (chosen?.case === 'give' || chosen?.case === 'also') note('given', value);
      if (chosen?.case === 'first' || chosen?.case === 'second') note('taken', (chosen.value as number[])[0]);
    }
    // The last thread would find no partner.
    note('left', thread);
    if (noted('left').length === THREADS.length - 1) done.close();
  },
  check({ b }) {
    for (let next = b.tryRecv(); next; next = b.tryRecv()) note('taken', next.value[0]);
    checkTakenOnce();
  },
});

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** Holds a share of something for a while, and checks that all shares fit. */
async function hold(share: number, whole: number): Promise<void> {
  note('entered', share);
  assert.ok(sum(noted('entered')) - sum(noted('left')) <= whole, 'Too many holders');
  if (randomBelow(2) === 0) await new Promise<void>(setImmediate);
  step();
  note('left', share);
}

/** Two loops on each thread, so that waiters of one thread meet too. */
async function contend(attempt: () => Promise<void>): Promise<void> {
  const loop = () => attempt().then(attempt);
  await Promise.all([loop(), loop()]);
}

export const mutex = scenario({
  prepare: () => new Mutex(),
  play: (lock) =>
    contend(async () => {
      if (await maybeCancelled(lock.lock())) await hold(1, 1).then(() => lock.unlock());
    }),
  check: (lock) => assert.ok(lock.tryLock(), 'The mutex was left locked'),
});

export const readersAndWriters = scenario({
  prepare: () => new RWMutex(),
  play: (lock) =>
    contend(async () => {
      if (randomBelow(2) === 0) {
        if (await maybeCancelled(lock.readLock())) await hold(1, 10).then(() => lock.readUnlock());
      } else if (await maybeCancelled(lock.lock())) await hold(10, 10).then(() => lock.unlock());
    }),
  check: (lock) => assert.ok(lock.tryLock(), 'The mutex was left locked'),
});

export const semaphore = scenario({
  prepare: () => new Semaphore(3),
  play: (permits) =>
    contend(async () => {
      const wanted = 1 + randomBelow(3);
      if (await maybeCancelled(permits.acquire(wanted))) await hold(wanted, 3).then(() => permits.release(wanted));
    }),
  check: (permits) => assert.equal(taskBehind(permits.acquire(3)), undefined, 'Permits were lost'),
});

/** The threads take turns. */
export const condition = scenario({
  prepare() {
    const lock = new Mutex();
    return { lock, changed: new Cond(lock) };
  },
  async play({ lock, changed }, thread) {
    await lock.lock();
    for (let round = 0; round < 2; round++) {
      while (noted('taken').length % THREADS.length !== thread) await maybeCancelled(changed.wait());
      note('taken', thread);
      changed.broadcast();
    }
    lock.unlock();
  },
  check: () => assert.deepEqual(noted('taken'), [...THREADS, ...THREADS]),
});
