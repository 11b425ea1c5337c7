// The structures under the scheduler: the lock, the ring, the inbox, and parcels of tasks.
import assert from 'node:assert/strict';
import { Cancelled } from '../../src/errors.ts';
import { list } from '../../src/heap/builtins.ts';
import { reserve, words } from '../../src/platform/region.ts';
import { lock, unlock } from '../../src/platform/word-lock.ts';
import { wakeUp } from '../../src/scheduler/idle.ts';
import { Parcel } from '../../src/scheduler/migration.ts';
import { go, taskFor } from '../../src/scheduler/spawn.ts';
import type { Task } from '../../src/scheduler/task.ts';
import { sleep } from '../../src/sync/time.ts';
import { defineMessage } from '../../src/threads/inbox.ts';
import { Ring } from '../../src/threads/ring.ts';
import { hasParcels, offerParcels } from '../../src/threads/stealing.ts';
import { setImmediate } from './clock.ts';
import { ME, oneOf, randomBelow, step, THREADS } from './lockstep.ts';
import { checkOrderOfEachSender, checkTakenOnce, note, noted, scenario, valueFrom } from './scenario.ts';

const LOCK = reserve(2);
const COUNTER = LOCK + 1;

export const wordLock = scenario({
  prepare: () => words[COUNTER],
  play() {
    for (let round = 0; round < 3; round++) {
      lock(LOCK);
      const seen = words[COUNTER];
      step();
      words[COUNTER] = seen + 1;
      unlock(LOCK);
    }
  },
  check: (before) => assert.equal(words[COUNTER], before + 9, 'Two threads held the lock'),
});

const RING = reserve(Ring.wordsFor(4));
const smallRing = new Ring(RING, 4);

function takeHalf(): void {
  const taken = smallRing.takeHalf();
  checkOrderOfEachSender(taken);
  for (const value of taken) note('taken', value);
}

export const ring = scenario({
  prepare() {
    // Both ends start here: just before the signed or the unsigned wrap-around.
    words.fill(oneOf([2 ** 31, 0]) - 1 - randomBelow(8), RING, RING + Ring.wordsFor(4));
  },
  play(_shared, thread) {
    if (thread !== 1) {
      for (let i = 0; i < 8; i++) takeHalf();
      return;
    }
    for (let value = 1; value <= 12; value++) {
      while (!smallRing.push(value)) takeHalf();
      note('given', value);
    }
    while (!smallRing.isEmpty) takeHalf();
  },
  check: checkTakenOnce,
});

const post = defineMessage((value) => note('taken', value));

export const inbox = scenario({
  prepare: () => oneOf(THREADS),
  async play(receiver, thread) {
    for (let index = 0; index < 4; index++) {
      if (randomBelow(3) === 0) await new Promise<void>(setImmediate);
      note('given', valueFrom(thread, index));
      post(receiver, valueFrom(thread, index));
    }
  },
  check() {
    checkTakenOnce();
    checkOrderOfEachSender(noted('taken'));
  },
});

const relay: (thread: number, hops: number) => void = defineMessage((hops) => {
  note('taken', hops);
  if (hops > 0) passOn(hops - 1);
});

/** From the scheduler, or later from a callback, when this thread has parked. */
function passOn(hops: number): void {
  note('given', hops);
  const send = () => {
    // Meanwhile the others may stop spinning, and go quiet.
    for (let pause = oneOf([0, 300]); pause > 0; pause--) step();
    relay(oneOf(THREADS), hops);
  };
  if (randomBelow(2) === 0) send();
  else setImmediate(send);
}

/** Threads park and go quiet between letters, and the program must end neither early nor never. */
export const parking = scenario({
  prepare: () => oneOf(THREADS),
  play: (first, thread) => (thread === first || randomBelow(4) === 0) && passOn(4),
  check: checkTakenOnce,
});

// Listed functions can travel without being compiled.
const JOBS = Array.from({ length: 7 }, (_, index) => () => {
  note('taken', index);
  return index === 0 ? sleep(Number.POSITIVE_INFINITY) : { index };
});
for (const [index, job] of JOBS.entries()) list(`model:job${index}`, job);

function parcelOf(task: Task): number {
  const parcel = new Parcel();
  assert.ok(parcel.add(task, Number.POSITIVE_INFINITY));
  return parcel.seal();
}

/** More parcels than a ring holds. The first task waits until a cancellation finds it, wherever it has gone. */
export const stealing = scenario({
  prepare: () => oneOf(THREADS),
  async play(owner, thread) {
    if (thread !== owner) return;
    const tasks = JOBS.map((job) => taskFor(job, undefined, false));
    for (const index of JOBS.keys()) note('given', index);
    offerParcels(tasks.map(parcelOf));
    wakeUp();
    for (let pause = randomBelow(60); pause > 0; pause--) step();
    tasks[0].cancel();
    const [cancelled, ...others] = await Promise.allSettled(tasks);
    assert.ok(cancelled.status === 'rejected' && cancelled.reason instanceof Cancelled);
    assert.deepEqual(
      others,
      JOBS.slice(1).map((_, i) => ({ status: 'fulfilled', value: { index: i + 1 } })),
    );
  },
  check() {
    checkTakenOnce();
    assert.ok(!hasParcels());
  },
});

/** Every thread awaits two tasks through their handles, while one ends and some thread cancels the other. */
export const handles = scenario({
  prepare: () => ({ endless: go(JOBS[0]), brief: go(JOBS[1]), canceller: oneOf(THREADS) }),
  async play({ endless, brief, canceller }) {
    if (ME === canceller) endless.cancel(ME);
    await assert.rejects(endless, { name: 'Cancelled', cause: canceller });
    assert.deepEqual(await brief, { index: 1 });
  },
  check: () => assert.deepEqual(noted('taken').sort(), [0, 1]),
});
