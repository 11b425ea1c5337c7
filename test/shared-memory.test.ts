// Each way to fill the shared memory, in a region of 16 MB. One program plays all, so each also shows that it can go on.
import { alteredCommand, testInOneProgram } from './support/altered.ts';

const command = alteredCommand([['REGION_BYTES = 2 ** 30', 'REGION_BYTES = 2 ** 24']]);

const PRELUDE = `
  import assert from 'node:assert/strict';
  import { after, Binary, chan, Down, fairGroup, freeze, go, isolate, Mutex, select, self,
    sleep, spawn, stats, Table, trySelect } from 'heddle';
  import { startServer } from 'heddle/otp';

  const MB = 2 ** 20;
  const FULL = freeze({ name: 'RangeError', code: 'HEDDLE_SHARED_MEMORY_FULL' });
  const text = (length: number, tag = 0) => String(tag).padEnd(length, '.');
  const range = (length: number) => Array.from({ length }, (_, index) => index);
  const spin = (ms: number) => { for (const end = performance.now() + ms; performance.now() < end; ); };

  /** Returns how many calls have succeeded. */
  async function untilFull(add) {
    for (let count = 0; ; count++) {
      try {
        await add(count);
      } catch (error) {
        if (error.code !== FULL.code) throw error;
        assert.match(error.message, /^Heddle's shared memory has no room.*: messages .* take \\d+ MB of its 16 MB$/);
        return count;
      }
    }
  }
  async function shared(handle) {
    await isolate(() => typeof handle);
    return handle;
  }
  /** Leaves no room for a block of any size, until the result is disposed of. */
  async function ballast() {
    const table = new Table();
    for (let length = MB, key = 0; length >= 1; length = Math.floor(length * 0.8))
      await untilFull(() => table.set(key++, text(length)));
    await untilFull(() => small.send(1));
    return { [Symbol.dispose]() { table[Symbol.dispose](); while (small.tryRecv()); } };
  }
  const small = await shared(chan(Infinity));
  const probe = new Table();
  /** What has only been dropped comes back with the collection that a refusal asks for. */
  async function expectRoom() {
    for (;; await sleep(20)) {
      const count = await untilFull((key) => probe.set(key, text(MB)));
      for (const key of range(count)) probe.delete(key);
      if (count >= 8) return;
    }
  }`;

const CASES = {
  'an unbounded channel refuses, on any thread, and keeps what it took in order': `
    const channel = await shared(chan(Infinity));
    for (const [length, place] of [[0, go], [3000, isolate], [50_000, go]]) {
      const make = (index) => (length === 0 ? index : text(length, index));
      // A collection on another thread may make a little room at any time.
      const fill = () => untilFull((index) => channel.send(make(index)));
      let count = await place(fill);
      count += await untilFull((index) => channel.trySend(make(count + index)));
      count += await untilFull((index) => trySelect({ sent: channel.offer(make(count + index)) }));
      assert.ok(stats().sharedBytes > 9 * MB);
      for (let index = 0; index < count; index++) if (channel.tryRecv().value !== make(index)) assert.fail('at ' + index);
      assert.equal(channel.length, 0);
    }`,
  'a table refuses, stays whole, and takes more once half is deleted': `
    using table = await shared(new Table());
    const count = await isolate(() => untilFull((key) => table.set(text(40, key), range(40))));
    const more = await untilFull((key) => table.update(key, () => range(40)));
    assert.throws(() => table.set(text(17 * MB), 1), FULL);
    assert.deepEqual([table.size, table.get(text(40, count - 1))], [count + more, range(40)]);
    for (let key = 0; key < count; key += 2) table.delete(text(40, key));
    assert.ok((await untilFull((key) => table.set(text(40, -key - 1), range(40)))) > count / 3);`,
  'a mailbox refuses, and a bounded one loses no place by it': `
    const count = async (me) => { for (let got = 0; ; got++) if ((await me.receive()) === 'end') return got; };
    const pid = spawn(count, { mailbox: 2 });
    for (let i = 0; i < 3; i++) {
      assert.throws(() => pid.send(text(17 * MB)), FULL);
      await assert.rejects(pid.ask(text(17 * MB)), FULL);
    }
    pid.send(1);
    pid.send('end');
    assert.equal(await pid.join(), 1);
    const slow = spawn(count);
    let sent = 0;
    { using full = await ballast(); sent = await untilFull((index) => slow.send(text(index < 5000 ? 100 : 17 * MB))); }
    slow.send('end');
    assert.equal(await slow.join(), sent);`,
  'a channel too large to share stays as it was, with its waiters and all that it holds': `
    const [outer, inner, blocked] = [chan(Infinity), chan(Infinity), chan()];
    const frozen = freeze({ outer, inner });
    const done = go(() => [inner]);
    await done;
    const sending = blocked.send({ frozen });
    for (const value of [frozen, done, blocked, () => frozen]) outer.trySend(value);
    for (let index = 0; index < 20; index++) inner.trySend(text(MB, index));
    for (const handle of [outer, frozen, blocked, done]) {
      assert.throws(() => small.trySend([handle]), FULL);
      assert.throws(() => spawn(() => handle), FULL);
    }
    assert.deepEqual([outer.length, inner.length, small.length], [4, 20, 0]);
    for (let index = 0; index < 19; index++) assert.ok(inner.tryRecv().value === text(MB, index));
    const seen = await isolate(async () => {
      const [first, task, waiting, closure] = range(4).map(() => outer.tryRecv().value);
      return [first, closure(), (await waiting.recv()).frozen, (await task)[0].tryRecv().value.slice(0, 3)];
    });
    await sending;
    assert.ok(seen.slice(0, 3).every((each) => each === frozen) && seen[3] === '19.');`,
  'frozen data that is refused can be sent later': `
    const frozen = freeze({ text: text(2 * MB) });
    { using full = await ballast(); small.tryRecv(); assert.throws(() => spawn(() => frozen), FULL); }
    assert.deepEqual(await isolate(() => [frozen, frozen.text.length]), [frozen, 2 * MB]);`,
  'handles and binaries are refused, and come back when they are dropped': `
    const channel = await shared(chan(Infinity));
    assert.throws(() => channel.trySend(range(200_000).map(() => new Mutex())), FULL);
    await expectRoom();
    for (const make of [() => fairGroup(), () => Binary.from(text(10_000))]) {
      const kept = [];
      assert.ok((await untilFull(() => kept.push(make()))) > 400);
      kept.length = 0;
      await expectRoom();
    }`,
  'channels and tables that only hold each other are freed, and those that something else holds are not': `
    function cycle(tag) {
      const [first, second, channel, outer] = [new Table(), new Table(), chan(2), chan(1)];
      first.set('next', [second]);
      second.set('next', { first, channel });
      channel.trySend({ channel, first });
      channel.trySend(text(MB, tag));
      outer.trySend(channel);
      return outer;
    }
    small.trySend(cycle(7));
    const holder = new Table();
    holder.set('kept', cycle(8));
    for (let round = 0; round < 2; round++) {
      assert.ok((await untilFull(() => void cycle(0))) > 5);
      await expectRoom();
    }
    for (const [outer, tag] of [[small.tryRecv().value, 7], [holder.get('kept'), 8]]) {
      const channel = outer.tryRecv().value;
      const { first } = channel.tryRecv().value;
      assert.ok(first.get('next')[0].get('next').channel === channel && channel.tryRecv().value === text(MB, tag));
    }`,
  'so are cycles through frozen data, and through the results of tasks and processes': `
    const cycles = [
      async (tag) => {
        const channel = await shared(chan(2));
        channel.trySend(freeze({ inner: freeze({ channel }) }));
        channel.trySend(text(MB, tag));
        return async () => (channel.tryRecv().value.inner.channel === channel) && channel.tryRecv().value;
      },
      async (tag) => {
        const channel = await shared(chan(1));
        const task = go(() => ({ channel, text: text(MB, tag) }), { parallel: true });
        await task;
        channel.trySend(task);
        return async () => (await channel.tryRecv().value).text;
      },
      async (tag) => {
        const pids = [0, 1].map(() => spawn(async (me) => [await me.receive(), me.pid, text(MB / 2, tag)]));
        for (const index of [0, 1]) pids[index].send(pids[1 - index]);
        await Promise.all(pids.map((pid) => pid.join()));
        const [first] = pids.splice(0);
        return async () => (await (await first.join())[0].join())[2].padEnd(MB, '.');
      },
    ];
    for (const cycle of cycles) {
      const kept = await cycle(7);
      for (let round = 0; round < 3; round++) {
        for (let count = 0; count < 4; count++) await cycle(0);
        await expectRoom();
      }
      assert.ok((await kept()) === text(MB, 7));
    }`,
  'spawn and isolate refuse, and leave no process or link behind': `
    const [before, large] = [stats(), text(17 * MB)];
    assert.throws(() => spawn(() => large, { link: true }), FULL);
    assert.throws(() => isolate(() => large), FULL);
    assert.deepEqual([stats().tasks, stats().processes, self().process.ties.links.size], [before.tasks, before.processes, 0]);`,
  'tasks that there is no room to move run where they are': `
    using full = await ballast();
    const tasks = range(40).map((index) => go(() => (spin(1), index), { parallel: true }));
    assert.deepEqual(await Promise.all(tasks), range(40));`,
  'a result or an answer that does not fit is an error to whoever waits for it': `
    await assert.rejects(isolate(() => text(17 * MB)), FULL);
    await assert.rejects(spawn(() => text(17 * MB)).join(), FULL);
    const server = await startServer(() => ({ get: (length) => text(length) }));
    await assert.rejects(server.withTimeout(Infinity).call.get(17 * MB), FULL);
    assert.equal(await server.withTimeout(Infinity).call.get(2), '0.');
    await server.stop();`,
  'while it is full, processes end and are heard of, tasks are cancelled, and locks work': `
    const [me, mutex, never, start] = [self(), new Mutex(), chan(), chan()];
    const bodies = [
      () => mutex.run(() => never.recv()),
      () => never.recv(),
      async () => (await select({ start }), { answer: 42 }),
      async () => { await select({ start }); throw new Error(text(7 * MB)); },
      async (own) => { const question = await own.receive(); await select({ start }); question.reply([1]); },
    ];
    const ready = chan(9);
    const pids = bodies.map((body) => spawn((own) => (ready.trySend(1), body(own))));
    const isolated = isolate(() => (ready.trySend(1), never.recv()));
    for (let i = 0; i <= pids.length; i++) await ready.recv();
    const outcomes = Promise.allSettled([...pids.map((pid) => pid.join()), pids[4].ask(1), pids[1].ask(1), isolated]);
    await sleep(0);
    using full = await ballast();
    for (const pid of pids) me.monitor(pid);
    pids[0].kill();
    pids[1].exit(new Error('enough'));
    isolated.cancel({ why: 'none' });
    start.close();
    const summary = (await outcomes).map(({ value, reason }) => value ?? reason?.reason?.message ?? reason?.reason ?? reason?.code ?? reason?.name);
    assert.deepEqual(summary, ['killed', 'enough', { answer: 42 }, FULL.code, undefined, [1], 'enough', 'Cancelled']);
    for (const _ of pids) assert.ok((await me.receive()) instanceof Down);
    await mutex.run(() => {});`,
  'waits are refused before the runtime runs out, and what is there can still be taken': `
    const [gate, mutex] = [await shared(chan()), await shared(new Mutex())];
    await mutex.lock();
    using full = await ballast();
    const waits = range(20_000).map(() => select({ gate }));
    const outcomes = Promise.allSettled(waits);
    const refused = [waits.at(-1), gate.recv(), mutex.lock(), select({ gate, late: after(60_000) })];
    await Promise.all(refused.map((wait) => assert.rejects(wait, FULL)));
    assert.equal(await small.recv(), 1);
    gate.close();
    assert.ok((await waits[0]).closed && (await outcomes).every(({ value, reason }) => value?.closed || reason.code === FULL.code));
    mutex.unlock();
    assert.ok(mutex.tryLock());`,
};

testInOneProgram(command, PRELUDE, CASES, 2, 'await expectRoom()');
