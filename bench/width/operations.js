// Every public operation, as a function that does it `n` times. Those that start a process take its options too.
import {
  after,
  Binary,
  Cond,
  chan,
  currentSignal,
  currentThread,
  fairGroup,
  freeze,
  go,
  isolate,
  localChan,
  Mutex,
  Once,
  parallelMap,
  perThread,
  RWMutex,
  registered,
  Semaphore,
  scope,
  select,
  self,
  sleep,
  spawn,
  stats,
  Table,
  taskLocal,
  ticker,
  trySelect,
  WaitGroup,
  whereis,
  yieldNow,
} from 'heddle';
import { serverNamed, serverPool, supervise } from 'heddle/otp';
import { counter, echo, HOUR, range, record, withServer } from './parts.js';

const local = taskLocal();
const encoder = perThread(() => new TextEncoder());

async function askAll(n, message, options) {
  const pid = spawn(echo, options);
  for (let i = 0; i < n; i++) await pid.ask(message);
  pid.kill();
}

export const OPERATIONS = {
  async 'go, await'(n) {
    for (let i = 0; i < n; i++) await go(() => i);
  },
  async 'go with options'(n) {
    const group = fairGroup();
    for (let i = 0; i < n; i++) await go(() => i, { name: 'task', group, priority: 'high' });
  },
  async 'go, cancel'(n) {
    for (let i = 0; i < n; i++) {
      const task = go(() => sleep(HOUR));
      task.cancel();
      await Promise.allSettled([task]);
    }
  },
  async 'scope of one'(n) {
    for (let i = 0; i < n; i++) await scope((tasks) => void tasks.go(() => i), { timeout: HOUR });
  },
  async yieldNow(n) {
    for (let i = 0; i < n; i++) await yieldNow();
  },
  async 'currentSignal, currentThread'(n) {
    for (let i = 0; i < n; i++) if (currentSignal().aborted || currentThread() < 0) return;
  },
  async stats(n) {
    for (let i = 0; i < n; i++) stats();
  },
  async 'taskLocal run, get'(n) {
    for (let i = 0; i < n; i++) local.run(i, () => local.get());
  },
  async perThread(n) {
    for (let i = 0; i < n; i++) encoder();
  },
  async 'chan, close'(n) {
    for (let i = 0; i < n; i++) chan(1).close();
  },
  async 'send, recv'(n) {
    const channel = chan(1);
    for (let i = 0; i < n; i++) {
      await channel.send(record(i));
      await channel.recv();
    }
  },
  async 'trySend, tryRecv'(n) {
    const channel = chan(1);
    for (let i = 0; i < n; i++) if (channel.trySend(record(i))) channel.tryRecv();
  },
  async 'unbuffered send, for await'(n) {
    const channel = chan();
    go(async () => {
      for (let i = 0; i < n; i++) await channel.send(i);
      channel.close();
    });
    for await (const _ of channel);
  },
  async 'localChan send, recv'(n) {
    const channel = localChan(1);
    for (let i = 0; i < n; i++) {
      await channel.send(record(i));
      await channel.recv();
    }
  },
  async select(n) {
    const [a, b] = [chan(1), chan(1)];
    for (let i = 0; i < n; i++) await select({ a, b, offer: a.offer(i) });
  },
  async trySelect(n) {
    const [a, b] = [chan(1), chan(1)];
    for (let i = 0; i < n; i++) trySelect({ a, b, offer: a.offer(i) });
  },
  async 'select with after'(n) {
    const channel = chan();
    go(async () => {
      for (let i = 0; i < n; i++) await channel.send(i);
    });
    for (let i = 0; i < n; i++) await select({ channel, late: after(HOUR) });
  },
  async 'ticker, dispose'(n) {
    for (let i = 0; i < n; i++) ticker(HOUR)[Symbol.dispose]();
  },
  async 'Mutex lock, unlock'(n) {
    const mutex = new Mutex();
    for (let i = 0; i < n; i++) {
      await mutex.lock();
      mutex.unlock();
    }
  },
  async 'Mutex run'(n) {
    const mutex = new Mutex();
    for (let i = 0; i < n; i++) await mutex.run(() => i);
  },
  async 'RWMutex readLock, readUnlock'(n) {
    const mutex = new RWMutex();
    for (let i = 0; i < n; i++) {
      await mutex.readLock();
      mutex.readUnlock();
    }
  },
  async 'Semaphore acquire, release'(n) {
    const semaphore = new Semaphore(1);
    for (let i = 0; i < n; i++) {
      await semaphore.acquire();
      semaphore.release();
    }
  },
  async 'WaitGroup add, done, wait'(n) {
    const group = new WaitGroup();
    for (let i = 0; i < n; i++) {
      group.add();
      go(() => group.done());
      await group.wait();
    }
  },
  async 'Cond wait, signal'(n) {
    const mutex = new Mutex();
    const cond = new Cond(mutex);
    await mutex.lock();
    for (let i = 0; i < n; i++) {
      go(() => mutex.run(() => cond.signal()));
      await cond.wait();
    }
  },
  async 'Once run'(n) {
    const once = new Once();
    for (let i = 0; i < n; i++) await once.run(() => i);
  },
  async freeze(n) {
    for (let i = 0; i < n; i++) freeze(record(i));
  },
  async 'Binary from, slice'(n) {
    const bytes = new Uint8Array(1000);
    for (let i = 0; i < n; i++) Binary.from(bytes).slice(10, 900).at(0);
  },
  async 'Table set, get'(n) {
    const table = new Table();
    for (let i = 0; i < n; i++) {
      table.set(i & 1023, record(i));
      table.get(i & 1023);
    }
  },
  async 'Table update'(n) {
    const table = new Table();
    for (let i = 0; i < n; i++) table.update('hits', (hits = 0) => hits + 1);
  },
  async isolate(n, options) {
    for (let i = 0; i < n; i++) await isolate(() => i, options);
  },
  async 'isolate with a capture and a timeout'(n, options) {
    for (let i = 0; i < n; i++) {
      const value = record(i);
      await isolate(() => value, { ...options, timeout: HOUR });
    }
  },
  async 'spawn, join'(n, options) {
    for (let i = 0; i < n; i++) await spawn(() => i, options).join();
  },
  async 'spawn, monitor, kill'(n, options) {
    const me = self();
    for (let i = 0; i < n; i++) {
      const pid = spawn((it) => it.receive(), options);
      me.monitor(pid);
      pid.kill();
      await me.receive();
    }
  },
  async 'send to self, receive'(n) {
    const me = self();
    for (let i = 0; i < n; i++) {
      me.pid.send(record(i));
      await me.receive();
    }
  },
  async 'selective receive'(n) {
    const me = self();
    for (let i = 0; i < n; i++) {
      me.pid.send(record(i));
      await me.receive({ match: ({ id }) => id === i, timeout: HOUR });
    }
  },
  async 'link, unlink'(n, options) {
    const [me, pid] = [self(), spawn(echo, options)];
    for (let i = 0; i < n; i++) {
      me.link(pid);
      me.unlink(pid);
    }
    await pid.ask(0);
    pid.kill();
  },
  ask: (n, options) => askAll(n, record(0), options),
  'ask with a hundred records': (n, options) => askAll(n, range(100).map(record), options),
  'registered, whereis': (n) =>
    withServer(
      async () => {
        for (let i = 0; i < n; i++) if (registered('counter')) await whereis('counter');
      },
      { name: 'counter' },
    ),
  call: (n, options) =>
    withServer(async (server) => {
      for (let i = 0; i < n; i++) await server.call.add(1);
    }, options),
  cast: (n, options) =>
    withServer((server) => {
      for (let i = 0; i < n; i++) server.cast.add(1);
    }, options),
  'call by name': (n) =>
    withServer(
      async () => {
        for (let i = 0; i < n; i++) await serverNamed('counter').call.add(1);
      },
      { name: 'counter' },
    ),
  async 'call through a pool'(n, options) {
    const pool = await serverPool(counter, options);
    for (let i = 0; i < n; i++) await pool.get(`key ${i & 15}`).call.add(1);
    await pool.stop();
  },
  async 'startServer, stop'(n, options) {
    for (let i = 0; i < n; i++) await withServer(() => {}, options);
  },
  async 'startChild, stopChild'(n, options) {
    const supervisor = await supervise({ children: [] });
    for (let i = 0; i < n; i++) {
      await supervisor.startChild({ id: `${i}`, start: () => spawn(echo, options) });
      await supervisor.stopChild(`${i}`);
    }
    await supervisor.stop();
  },
  async 'parallelMap of three'(n, options) {
    for (let i = 0; i < n; i++) await parallelMap([1, 2, 3], (item) => item * 2, options);
  },
};
