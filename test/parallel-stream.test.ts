import assert from 'node:assert/strict';
import { PassThrough } from 'node:stream';
import { Cancelled, chan, go, isolate, parallelStream, sleep, stats, Table } from 'heddle';
import { it, range, until } from './otp/support.ts';
import { run, spin, testEverywhere } from './support/threads.ts';

async function collect(stream, into = []) {
  for await (const result of stream) into.push(result);
  return into;
}

const same = (item) => item;

function* endless(state, make = same) {
  try {
    for (;;) yield make(state.read++);
  } finally {
    state.isClosed = true;
  }
}

async function* endlessAsync(state, make = same) {
  try {
    for (;;) yield make(state.read++);
  } finally {
    await sleep(1);
    state.isClosed = true;
  }
}

async function breaksOff() {
  for (const source of [endless, endlessAsync]) {
    const state = { read: 0, isClosed: false };
    let next = 0;
    for await (const double of parallelStream(source(state), (n) => 2 * n)) {
      assert.equal(double, 2 * next);
      if (++next === 3000) break;
    }
    assert.equal(state.isClosed, true);
  }
}

testEverywhere('results come in order, and leaving the loop closes the source', (start) => run(start, breaksOff));
it('results come in order, and leaving the loop closes the source (in a process)', () => isolate(breaksOff));

it('nothing is read before the first result is asked for, nor given after the end', async () => {
  const state = { read: 0 };
  const iterator = parallelStream(endless(state), same)[Symbol.asyncIterator]();
  await sleep(2);
  assert.equal(state.read, 0);
  const steps = await Promise.all(range(200).map(() => iterator.next()));
  assert.deepEqual(
    steps.map(({ value }) => value),
    range(200),
  );
  await iterator.return();
  assert.deepEqual(await iterator.next(), { done: true, value: undefined });
});

it('unordered, a slow item holds back no other', async () => {
  const gate = chan(1);
  const seen = [];
  for await (const n of parallelStream(range(500), (n) => (n === 0 ? gate.recv() : n), { ordered: false }))
    if (seen.push(n) === 499) gate.trySend(0);
  assert.deepEqual([seen.at(-1), seen.toSorted((a, b) => a - b)], [0, range(500)]);
});

/** Gives the most by which `count()` has been ahead of a consumer that takes so many results and often pauses. */
async function greatestLead(stream, results, count) {
  let [taken, lead] = [0, 0];
  for await (const _ of stream) {
    if (++taken % Math.ceil(results / 20) === 0) await sleep(5);
    lead = Math.max(lead, count() - taken);
    if (taken === results) break;
  }
  return lead;
}

it('it reads only so far ahead of small items', async () => {
  for (const source of [endless, endlessAsync]) {
    const state = { read: 0 };
    assert.ok(
      (await greatestLead(parallelStream(source(state), same, { limit: 2 }), 100_000, () => state.read)) <= 4 * 8192,
    );
  }
});

it('it reads only a few huge items ahead, even after many small ones', async () => {
  const text = 'x'.repeat(2 ** 21);
  const kinds = [() => text, () => ({ rows: [{ bytes: new Uint8Array(2 ** 21) }] })];
  for (const huge of kinds) {
    const state = { read: 0 };
    const source = endless(state, (n) => (n < 5000 ? n : huge()));
    for await (const index of parallelStream(source, (_, index) => index, { limit: 2 })) {
      assert.ok(state.read - Math.max(index, 5000) <= 5);
      if (index === 5030) break;
    }
  }
});

it('it makes only a few huge results ahead, even after many small ones', async () => {
  const made = new Table();
  const body = (n) => (n < 5000 ? n : made.update('huge', (count = 0) => count + 1) && new Uint8Array(2 ** 21));
  let taken = 0;
  for await (const result of parallelStream(endless({ read: 0 }), body, { limit: 2 })) {
    if (typeof result !== 'number') taken++;
    assert.ok((made.get('huge') ?? 0) - taken <= 3);
    if (taken === 30) break;
  }
});

it("a slow source's items are not kept back for a batch", async () => {
  const questions = chan(Number.POSITIVE_INFINITY);
  for (const n of range(3000)) questions.trySend(n);
  let last = -1;
  for await (last of parallelStream(questions, same)) {
    if (last === 3020) questions.close();
    else if (last >= 2999) questions.trySend(last + 1);
  }
  assert.equal(last, 3020);

  const state = { read: 0 };
  const slowing = endless(state, (n) => (n < 20_000 ? n : (spin(5) ?? n)));
  for await (const n of parallelStream(slowing, same, { limit: 2 })) if (n === 20_000) break;
  assert.ok(state.read < 20_500);
});

it('in order, a failure comes after exactly the results before it', async () => {
  const body = async (n) => {
    if (n === 2500) await sleep(10);
    if (n >= 2500) throw new Error(`item ${n}`);
    return n;
  };
  const [state, results] = [{ read: 0 }, []];
  await assert.rejects(collect(parallelStream(endless(state), body), results), /item 2500/);
  assert.deepEqual([results, state.isClosed], [range(2500), true]);

  async function* failing() {
    yield* range(700);
    throw new Error('source');
  }
  const before = [];
  await assert.rejects(collect(parallelStream(failing(), same), before), /source/);
  assert.deepEqual(before, range(700));
});

it('a consumer that is cancelled in the body of its loop closes the source too', async () => {
  const [state, inside] = [{ read: 0, isClosed: false }, chan()];
  const consumer = go(async () => {
    for await (const _ of parallelStream(endlessAsync(state), same)) await inside.send(true);
  });
  await inside.recv();
  consumer.cancel();
  await assert.rejects(consumer, Cancelled);
  await until(() => state.isClosed && stats().processes === 1);
});

it('leaving the loop ends the work under way', async () => {
  for await (const _ of parallelStream(range(9), (n) => n > 0 && spin(1e9))) break;
  assert.equal(stats().processes, 1);
});

it('a source that is stuck does not hold up its consumer, and is closed as soon as it can be', async () => {
  for (const isCancelled of [false, true]) {
    const state = { closed: 0, isStuck: false };
    async function* stuck(wait) {
      try {
        yield 1;
        state.isStuck = true;
        yield await wait();
      } finally {
        state.closed++;
      }
    }
    async function leave(source) {
      state.isStuck = false;
      const consumer = go(async () => {
        for await (const _ of parallelStream(source, same)) if (!isCancelled) return until(() => state.isStuck);
      });
      await until(() => state.isStuck);
      if (isCancelled) consumer.cancel();
      await (isCancelled ? assert.rejects(consumer, Cancelled) : consumer);
    }
    await leave(stuck(() => chan().recv()));
    await until(() => state.closed === 1);
    let release = same;
    await leave(stuck(() => new Promise((resolve) => (release = resolve))));
    assert.equal(state.closed, 1);
    release();
    await until(() => state.closed === 2);
  }
});

it("one of Node's streams is destroyed even while it has nothing to give", async () => {
  const source = new PassThrough({ objectMode: true });
  source.write(1);
  for await (const _ of parallelStream(source, same)) break;
  assert.equal(source.destroyed, true);
});

it('bad arguments are refused at once', () => {
  assert.throws(() => parallelStream(null, same), /items must be iterable/);
  assert.throws(() => parallelStream([], same, { ordered: 'no' }), /"ordered"/);
});
