// The workloads of processes as a user of Heddle would write them. Those that Erlang has keep its shape.
import { fairGroup, go, isolate, type Pid, parallelMap, type Self, self, spawn, stats } from 'heddle';
import { startServer } from 'heddle/otp';
import { CLIENTS, IN_FLIGHT, residentBytes, runPeer, sumInLanes, times, total } from './harness.js';
import { countWork, fanoutTask, increment, now, share } from './kernels.js';
import { END_OF_BURST, messageWorkloads, readerOf } from './messages.js';

type Figures = Record<string, unknown>;

const RING_SIZE = 503;
const BACKLOG = 100_000;
/** Work is counted only after this many milliseconds, so that the group that starts first gains nothing. */
const LEAD_IN = 200;

class Counter {
  count = 0;

  apply(request: { op: 'add' | 'get'; amount: number; note: string }) {
    if (request.op === 'add') this.count += request.amount;
    return this.count;
  }
}

/** Starts a server, lets `use` deposit into it, and gives its count. */
async function withCounter(use: (deposit: (count: number) => Promise<void>) => Promise<unknown>) {
  const counter = await startServer(() => new Counter());
  await use(async (count) => {
    for (let i = 0; i < count; i++) await counter.call.apply({ op: 'add', amount: 1, note: 'deposit' });
  });
  const count = await counter.call.apply({ op: 'get', amount: 0, note: '' });
  await counter.stop();
  return count;
}

/** Each run gets a fresh process, so no heap or mailbox carries over. */
const drive = <R>(driver: (me: Self<number>) => R) => spawn(driver).join();

/** Sums the next `count` messages. */
async function gather(me: Self<number>, count: number) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += await me.receive();
  return sum;
}

function startSkynet(parent: Pid<number>, first: number, size: number) {
  spawn<number>(async (me) => {
    if (size === 1) return parent.send(first);
    const step = size / 10;
    for (let i = 0; i < 10; i++) startSkynet(me.pid, first + i * step, step);
    parent.send(await gather(me, 10));
  });
}

type RingMessage = { next: Pid<RingMessage> } | number | 'stop';

async function relay(me: Self<RingMessage>, id: number, parent: Pid<number>) {
  const { next } = await me.receive({ match: (message) => typeof message === 'object' });
  for (;;) {
    const token = await me.receive();
    if (typeof token !== 'number') return;
    if (token === 0) return parent.send(id);
    next.send(token - 1);
  }
}

/** Times only the calls: filling the mailbox is not what is measured. */
async function callWithBacklog(backlog: number, n: number, figures: Figures) {
  const { ms, count } = await drive(async (me) => {
    for (let i = 0; i < backlog; i++) me.pid.send(i);
    let ms = 0;
    const count = await withCounter(async (deposit) => {
      const start = now();
      await deposit(n);
      ms = now() - start;
    });
    if ((await gather(me, backlog)) !== (backlog * (backlog - 1)) / 2) throw new Error('The backlog was disturbed');
    return { ms, count };
  });
  figures.ms = ms;
  return count;
}

function connect(kind: string) {
  const main = self<number>();
  const parent = main.pid;
  const receiver = spawn<unknown>(async (me) => {
    const read = readerOf(kind);
    let sum = 0;
    for await (const message of me) {
      if (message === END_OF_BURST) {
        parent.send(sum);
        sum = 0;
      } else sum += read(message);
    }
  });
  return { send: (message: unknown) => receiver.send(message), nextReply: () => main.receive() };
}

/** Reports the work that each group got done, which does not rely on the scheduler's own accounts. */
async function compete(plans: { nice: number; processes: number }[], ms: number, figures: Figures) {
  const from = now() + LEAD_IN;
  const until = from + ms;
  const groups = plans.map(async ({ nice, processes }) => {
    const group = fairGroup({ nice });
    const counts = await Promise.all(times(processes, () => isolate(() => countWork(from, until), { group })));
    return { nice, processes, work: total(counts) };
  });
  figures.groups = await Promise.all(groups);
  return ms;
}

/** Enough processes for a group to use any share of this machine. */
const enoughProcesses = () => Math.max(10, stats().processors);

const sumIsolated = (n: number, lanes: number) => sumInLanes(n, lanes, (i: number) => isolate(() => increment(i)));

await runPeer({
  call: (n: number) =>
    withCounter((deposit) =>
      Promise.all(times(CLIENTS, (client: number) => go(() => deposit(share(n, CLIENTS, client))))),
    ),

  'process-spawn': (n: number) =>
    drive((me) => {
      const parent = me.pid;
      for (let i = 0; i < n; i++) spawn(() => parent.send(1));
      return gather(me, n);
    }),

  'process-skynet': (n: number) =>
    drive((me) => {
      startSkynet(me.pid, 0, n);
      return gather(me, 1);
    }),

  'process-ring': (n: number) =>
    drive(async (me) => {
      const parent = me.pid;
      const ring: Pid<RingMessage>[] = [];
      for (let id = 1; id <= RING_SIZE; id++) ring.push(spawn<RingMessage>((member) => relay(member, id, parent)));
      for (const [i, pid] of ring.entries()) pid.send({ next: ring[(i + 1) % RING_SIZE] });
      ring[0].send(n);
      const winner = await me.receive();
      for (const pid of ring) pid.send('stop');
      return winner;
    }),

  async 'process-idle'(n: number, figures: Figures) {
    const { bytes, ended } = await drive(async (me) => {
      const parent = me.pid;
      const wait = async (child: Self<'go'>) => {
        parent.send(1);
        await child.receive();
        parent.send(1);
      };
      const before = await residentBytes();
      const children: Pid<'go'>[] = [];
      for (let i = 0; i < n; i++) children.push(spawn(wait));
      await gather(me, n); // All have started, and wait.
      const bytes = (await residentBytes()) - before;
      for (const child of children) child.send('go');
      return { bytes, ended: await gather(me, n) };
    });
    figures.bytesPerTask = bytes / n;
    return ended;
  },

  'isolate-serial': (n: number) => sumIsolated(n, 1),
  'isolate-concurrent': (n: number) => sumIsolated(n, IN_FLIGHT),

  async 'parallel-map'(n: number) {
    const items = times(n, (i: number) => i);
    return total(await parallelMap(items, fanoutTask)) >>> 0;
  },

  ...messageWorkloads(connect),

  'call-backlog': (n: number, figures: Figures) => callWithBacklog(BACKLOG, n, figures),
  'call-no-backlog': (n: number, figures: Figures) => callWithBacklog(0, n, figures),

  'fair-groups'(ms: number, figures: Figures) {
    const plans = [1, 10, 100].map((scale) => ({ nice: 0, processes: scale * enoughProcesses() }));
    return compete(plans, ms, figures);
  },

  nice(ms: number, figures: Figures) {
    const plans = [-5, 0, 5].map((nice) => ({ nice, processes: enoughProcesses() }));
    return compete(plans, ms, figures);
  },
});
