// Functions that keep `n` tasks, messages, timers or values alive at once.
import {
  chan,
  freeze,
  go,
  isolate,
  Mutex,
  parallelMap,
  parallelStream,
  scope,
  select,
  self,
  sleep,
  spawn,
  Table,
  yieldNow,
} from 'heddle';
import { serverPool, supervise } from 'heddle/otp';
import { counter, echo, HOUR, range, record, withServer } from './parts.js';

const parked = (n, wait) => range(n).map((i) => go(() => wait(i)));
const sendOne = (value) => isolate(() => value);

export const PILES = {
  tasks: (n) => Promise.all(parked(n, (i) => i)),
  'tasks in a scope with a limit': (n) =>
    scope((tasks) => range(n).map(() => tasks.go(yieldNow)).length, { limit: 100 }),
  async 'cancelled tasks'(n) {
    const tasks = parked(n, () => sleep(HOUR));
    await yieldNow();
    for (const task of tasks) task.cancel();
    await Promise.allSettled(tasks);
  },
  timers: (n) => Promise.all(parked(n, (i) => sleep(i % 7))),
  async 'waiters of a channel'(n) {
    const channel = chan();
    const tasks = parked(n, () => channel.recv());
    for (let i = 0; i < n; i++) await channel.send(i);
    await Promise.all(tasks);
  },
  async 'waiters of a select'(n) {
    const [a, b] = [chan(), chan()];
    const tasks = parked(n, () => select({ a, b }));
    for (let i = 0; i < n; i++) await a.send(i);
    await Promise.all(tasks);
  },
  'waiters of a lock'(n) {
    const mutex = new Mutex();
    return Promise.all(parked(n, () => mutex.run(yieldNow)));
  },
  async 'messages in a channel'(n) {
    const channel = chan(Number.POSITIVE_INFINITY);
    for (let i = 0; i < n; i++) await channel.send(record(i));
    channel.close();
    await isolate(async () => {
      for await (const _ of channel);
    });
  },
  async 'messages in a mailbox'(n) {
    const pid = spawn(async (me) => {
      await me.receive({ match: (message) => message === 'start' });
      for (let i = 0; i < n; i++) await me.receive();
    });
    for (let i = 0; i < n; i++) pid.send(record(i));
    pid.send('start');
    await pid.join();
  },
  'calls in flight': (n) =>
    withServer((server) => Promise.all(range(n).map(() => server.withTimeout(HOUR).call.add(1)))),
  'calls at a bounded mailbox': (n) =>
    withServer((server) => Promise.all(range(n).map(() => server.withTimeout(HOUR).call.add(1))), { mailbox: 10 }),
  processes: (n) => Promise.all(range(n).map((i) => isolate(() => i))),
  async 'monitored processes'(n) {
    const me = self();
    const pids = range(n).map(() => spawn((it) => it.receive()));
    for (const pid of pids) me.monitor(pid);
    for (const pid of pids) pid.send(0);
    for (let i = 0; i < n; i++) await me.receive();
  },
  async 'receivers of one mailbox'(n) {
    const me = self();
    const tasks = parked(n, () => me.receive({ timeout: HOUR }));
    await sleep(1);
    for (let i = 0; i < n; i++) {
      me.pid.send(i);
      await yieldNow();
    }
    await Promise.all(tasks);
  },
  'names of one process': (n) => isolate(() => range(n).map((i) => self().register(`name ${i}`)).length),
  async 'children of a supervisor'(n) {
    const supervisor = await supervise({ children: range(n).map((i) => ({ id: `${i}`, start: () => spawn(echo) })) });
    await supervisor.stop();
  },
  async 'keys of a pool'(n) {
    const pool = await serverPool(counter);
    for (let i = 0; i < n; i++) await pool.get(`key ${i}`).call.add(1);
    await pool.stop();
  },
  'entries of a table': (n) =>
    isolate(() => {
      const table = new Table();
      for (let i = 0; i < n; i++) table.set(`key ${i}`, record(i));
      for (const [key] of table.entries()) table.delete(key);
    }),
  'items of parallelMap': (n) => parallelMap(range(n), record),
  async 'items of parallelStream'(n) {
    for await (const _ of parallelStream(range(n).values(), record));
  },
  'records in a message': (n) => sendOne(range(n).map(record)),
  'keys of an object in a message': (n) => sendOne(Object.fromEntries(range(n).map((i) => [`key ${i}`, i]))),
  'entries of a Map in a message': (n) => sendOne(new Map(range(n).map((i) => [i, record(i)]))),
  'links of a list in a message': (n) => sendOne(range(n).reduce((next, id) => ({ id, next }), null)),
  'channels in a message': (n) => sendOne(range(n).map(() => chan())),
  'hundreds of bytes in a message': (n) => sendOne(['x'.repeat(50 * n), new Uint8Array(50 * n)]),
  'frozen records in a message': (n) => sendOne(freeze(range(n).map(record))),
};
