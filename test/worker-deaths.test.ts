// A process with a `maxHeap` has a thread to itself, so its thread can die and take nothing else.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  Cond,
  chan,
  currentThread,
  Down,
  Exit,
  Exited,
  go,
  isolate,
  Mutex,
  Once,
  perThread,
  RWMutex,
  registered,
  Semaphore,
  select,
  self,
  sleep,
  spawn,
  Table,
} from 'heddle';
import { runHog } from './support/hogs.ts';
import {
  forEver,
  goElsewhere,
  moveOff,
  reasonOf,
  started,
  testCleanly,
  testFromBothSides,
  until,
} from './support/processes.ts';
import { runProgram } from './support/run.ts';
import { anchored, leaveThreads } from './support/threads.ts';

const ALONE = { maxHeap: 2 ** 28 };
/** As a handle, it leaves its caller free. */
const exit = perThread(() => process.reallyExit(7));
const dieHere = () => exit();
const isDeath = (reason) => reason?.code === 'HEDDLE_THREAD_DIED';
const hasExited = (error) => error instanceof Exited && isDeath(error.reason);
const flags = (count = 1) => new Int32Array(new SharedArrayBuffer(4 * count));

async function dieAtMessage(me) {
  await me.receive({ match: (message) => message === 'die' });
  dieHere();
}

/** A process that starts `body` beside itself, and ends its thread at the message 'die'. */
const doomed = (body = (_me) => {}, options = {}) =>
  started(
    (me, ready) =>
      anchored(async () => {
        body(me);
        await sleep(5);
        ready();
        await dieAtMessage(me);
      }),
    { ...ALONE, ...options },
  );

async function bringDown(pid) {
  pid.send('die');
  assert.ok(isDeath(await reasonOf(pid)));
}

testFromBothSides(
  'links, monitors, askers and joiners each hear once of a dead thread, and names are free',
  async () => {
    const me = self();
    me.trapExits = true;
    const tables = chan(1);
    const pid = await doomed((it) => {
      it.register('doomed');
      tables.trySend(new Table());
    });
    const table = await tables.recv();
    me.link(pid);
    const monitor = me.monitor(pid);
    const asked = assert.rejects(pid.ask('question'), hasExited);
    await bringDown(pid);
    assert.equal(registered('doomed'), undefined);
    assert.throws(() => table.get(1), /The table is gone/);
    await asked;
    const notice = await me.receive({ match: (message) => message instanceof Exit });
    const down = await me.receive({ match: (message) => message instanceof Down });
    assert.ok(notice.from === pid && isDeath(notice.reason) && down.monitor === monitor && isDeath(down.reason));
    await sleep(20);
    assert.equal(me.tryReceive(), undefined);
    await assert.rejects(pid.ask('late'), { reason: 'noproc' });
    me.trapExits = false;
  },
);

testFromBothSides('an isolate whose thread dies rejects', () => assert.rejects(isolate(dieHere, ALONE), hasExited));

testCleanly('the children that a lost process had linked to or isolated end with it', async () => {
  const children = chan(1);
  const pid = await doomed(() => {
    children.trySend(spawn(forEver, { link: true }));
    isolate(forEver);
  });
  await bringDown(pid);
  assert.ok(isDeath(await reasonOf(await children.recv())));
});

testCleanly('those who wait for room in its mailbox are let go', async () => {
  const go = flags();
  const pid = spawn(
    async () => {
      await until(() => Atomics.load(go, 0));
      dieHere();
    },
    { ...ALONE, mailbox: 1 },
  );
  const asks = [1, 2, 3].map((each) => assert.rejects(pid.ask(each), Exited));
  await sleep(20);
  Atomics.store(go, 0, 1);
  await Promise.all(asks);
});

testCleanly('a task whose thread dies rejects, for every holder of its handle', async () => {
  const isHeld = flags();
  const task = go(async () => {
    leaveThreads(0);
    await anchored(async () => {
      await until(() => Atomics.load(isHeld, 0));
      dieHere();
    });
  });
  const joiner = await started(async (_me, ready) => {
    ready();
    await assert.rejects(task, isDeath);
  }, ALONE);
  Atomics.store(isHeld, 0, 1);
  await assert.rejects(task, isDeath);
  await joiner.join();
});

testCleanly('a handle whose home has died rejects', async () => {
  const handles = chan(1);
  const pid = await doomed(() => handles.trySend([go(forEver)]));
  const [task] = await handles.recv();
  await bringDown(pid);
  await assert.rejects(task, isDeath);
});

testCleanly("a process outlives its task's thread", async () => {
  const outcome = await isolate(() => anchored(() => goElsewhere(dieHere).catch((error) => error.code)));
  assert.equal(outcome, 'HEDDLE_THREAD_DIED');
});

testCleanly('a task outlives the thread that started it, and still ends with its process', async () => {
  const [moved, orphaned, echo] = [chan(), chan(), chan()];
  const parent = async () => {
    goElsewhere(async () => {
      await moved.send();
      for (;;) await echo.send(await echo.recv());
    });
    await moved.recv();
    dieHere();
  };
  const pid = spawn(() =>
    anchored(async () => {
      await goElsewhere(parent).catch((error) => orphaned.send(error.code));
      await forEver();
    }),
  );
  assert.equal(await orphaned.recv(), 'HEDDLE_THREAD_DIED');
  await echo.send('alive');
  assert.equal(await echo.recv(), 'alive');
  pid.kill();
  assert.equal(await reasonOf(pid), 'killed');
});

testCleanly("a lost process's tasks on other threads are killed", async () => {
  const count = flags();
  const pid = spawn(() =>
    anchored(async () => {
      goElsewhere(async () => {
        for (;;) await sleep(Math.min(Atomics.add(count, 0, 1), 1));
      });
      await until(() => Atomics.load(count, 0));
      dieHere();
    }),
  );
  assert.ok(isDeath(await reasonOf(pid)));
  await sleep(50);
  const before = Atomics.load(count, 0);
  await sleep(30);
  assert.equal(Atomics.load(count, 0), before);
});

testCleanly('what Mutex.run and Once.run held is let go, even if it was shared only later', async () => {
  const [mutex, rw, once, later] = [new Mutex(), new RWMutex(), new Once(), chan(1)];
  const pid = await doomed(() => {
    const own = new Mutex();
    own.run(() => later.trySend(own) && forEver());
    mutex.run(() => rw.run(() => once.run(forEver)));
  });
  const waits = Promise.all([mutex.run(() => 1), rw.readLock(), (await later.recv()).lock()]);
  let hasRun = false;
  const ran = once.run(() => {
    hasRun = true;
  });
  await bringDown(pid);
  await Promise.all([waits, ran]);
  assert.ok(hasRun);
});

testCleanly('a lock that was let go for a Cond is left to its new holder', async () => {
  const mutex = new Mutex();
  const cond = new Cond(mutex);
  const pid = await doomed(() => mutex.run(() => cond.wait()));
  await mutex.lock();
  await bringDown(pid);
  assert.equal(mutex.tryLock(), false);
});

testCleanly('a lock goes with its task, and is not let go when the former thread dies', async () => {
  const [mutex, places] = [new Mutex(), chan(2)];
  const holder = spawn((me) =>
    mutex.run(async () => {
      const first = currentThread();
      spawn((it) => anchored(() => places.trySend(it.pid) && dieAtMessage(it)));
      await sleep(5);
      moveOff(first);
      await anchored(() => places.trySend('moved') && me.receive());
    }),
  );
  const neighbour = await places.recv();
  await places.recv();
  await bringDown(neighbour);
  assert.equal(mutex.tryLock(), false);
  holder.send('done');
  await holder.join();
  assert.equal(mutex.tryLock(), true);
});

testCleanly('its waiters leave the queues', async () => {
  const [inward, outward, other, semaphore] = [chan(), chan(), chan(), new Semaphore(1)];
  const pid = await doomed(() => {
    inward.recv();
    select({ inward, other });
    outward.send('from the dead');
    semaphore.acquire(2);
  });
  await bringDown(pid);
  assert.deepEqual([inward.trySend(1), other.trySend(1), outward.tryRecv()], [false, false, undefined]);
  assert.equal(semaphore.tryAcquire(), true);
});

testCleanly('messages, locks and permits that were on their way to it are passed on', async () => {
  const [channel, mutex, semaphore, step] = [chan(), new Mutex(), new Semaphore(0), flags()];
  await mutex.lock();
  const pid = await doomed(() => {
    for (let i = 0; i < 3; i++) channel.recv();
    mutex.lock();
    semaphore.acquire(3);
  });
  pid.send('die');
  // The main thread learns of the death only on its event loop.
  Atomics.wait(step, 0, 0, 200);
  for (let i = 0; i < 3; i++) assert.equal(channel.trySend({ i }), true);
  mutex.unlock();
  semaphore.release(3);
  assert.ok(isDeath(await reasonOf(pid)));
  const taken = await Promise.all([channel.recv(), channel.recv(), channel.recv()]);
  assert.deepEqual(taken.map(({ i }) => i).sort(), [0, 1, 2]);
  await Promise.all([mutex.lock(), semaphore.acquire(3)]);
});

testCleanly('a lock or permit whose task had been woken, and had not run, is passed on', async () => {
  const [mutex, semaphore] = [new Mutex(), new Semaphore(0)];
  await mutex.lock();
  const pid = spawn(async () => {
    go(() => mutex.lock());
    go(() => semaphore.acquire());
    await sleep(5);
    [() => mutex.unlock(), () => semaphore.release(), dieHere].map((step) => ({ toString: step })).join();
  }, ALONE);
  assert.ok(isDeath(await reasonOf(pid)));
  await Promise.all([mutex.lock(), semaphore.acquire()]);
});

testCleanly("an answer to a dead asker does not reach the next worker's", async () => {
  const me = self();
  const main = me.pid;
  const pid = await doomed(() => main.ask('first'));
  const first = await me.receive();
  await bringDown(pid);
  const next = isolate(() => main.ask('second'), ALONE);
  const second = await me.receive();
  first.reply('stale');
  second.reply('fresh');
  assert.equal(await next, 'fresh');
});

testCleanly('the next worker with its number is not taken to have its perThread value', async () => {
  const value = perThread(() => currentThread());
  await bringDown(await doomed(() => value()));
  const next = await started((me, ready) => ready() ?? me.receive(), ALONE);
  assert.deepEqual(await value.each((each) => each), []);
  next.send('done');
});

testCleanly("a lock of the runtime's own is taken from a thread that died inside it", async () => {
  const [table, isDying] = [new Table(), flags()];
  table.set('key', 'value');
  const pid = await doomed(async (me) => {
    await me.receive({ match: (message) => message === 'die inside' });
    const dieAtUnlock = 'Atomics.exchange = () => process.reallyExit(Atomics.store(flag, 0, 7)); table.has("key")';
    Reflect.get(Object, 'constructor')('table', 'flag', dieAtUnlock)(table, isDying);
  });
  pid.send('die inside');
  // The main thread has not heard of the death when it wants the lock.
  while (Atomics.load(isDying, 0) === 0) Atomics.wait(isDying, 0, 0, 1);
  assert.equal(table.get('key'), 'value');
  assert.ok(isDeath(await reasonOf(pid)));
});

test('a death by terminate() or by the heap limit is reported once, and the program ends by itself', async () => {
  const source = `
    import { currentThread, go, isolate, spawn } from 'heddle';
    const workers = new Map();
    process.on('worker', (worker) => workers.set(worker.threadId, worker));
    // No guard measures a thread that has no processes, so it is V8 that stops this one.
    const isTaken = new Int32Array(new SharedArrayBuffer(4));
    function fillWorker() {
      while (currentThread() === 0) if (Atomics.load(isTaken, 0)) return;
      if (Atomics.exchange(isTaken, 0, 1) === 0) [{ toString() { for (let list = null; ; ) list = { list }; } }].join();
    }
    console.log(await Promise.all([go(fillWorker), go(fillWorker)]).catch((error) => error.cause.code));
    const pid = spawn(async (me) => {
      const { threadId } = process.getBuiltinModule('node:worker_threads');
      for await (const question of me) question.reply(threadId);
    }, { maxHeap: 2 ** 24 });
    await workers.get(await pid.ask('where')).terminate();
    console.log(await pid.join().catch((error) => error.reason.code), await isolate(() => 2));`;
  // Node lets a dying worker have 16 MB more, and aborts if a larger young generation survives.
  const env = { NODE_OPTIONS: '--max-old-space-size=48 --max-semi-space-size=2' };
  const { code, stdout, stderr } = await runProgram(source, { env });
  assert.equal(stdout, 'ERR_WORKER_OUT_OF_MEMORY\nHEDDLE_THREAD_DIED 2\n', stderr);
  assert.deepEqual(stderr.match(/(?<=a worker thread has died, with ).*?(?=:)/g), [
    '0 processes and 1 task',
    '1 process and 0 tasks',
  ]);
  assert.equal(code, 0);
});

test('a stand-in that was displaced while it started is not counted on when the thread dies', async () => {
  const source = `
    const pid = spawn(async () => {
      const child = spawn(() => {});
      const hasStandIn = () => stats().handoffs > 0 && stats().threads > 2;
      String({ toString() { while (!hasStandIn()); stubborn.burn(2); return ''; } });
      await child.join();
      process.reallyExit(7);
    });
    await reasonOf(pid);
    print(await isolate(() => 'alive'));`;
  const { stdout, stderr } = await runHog(source, { threads: 1, timeout: 20_000 });
  assert.equal(stdout, '"alive"\n', stderr);
});
