// The workloads as a user of Heddle would write them.
import { type Channel, chan, go, Mutex, select, sleep, WaitGroup } from 'heddle';
import { residentBytes, runPeer, times, total } from './harness.js';
import {
  addPrice,
  addTax,
  fanoutTask,
  fibSequential,
  keepSales,
  makeOrder,
  now,
  probeLateness,
  SPINNERS,
  share,
  spin,
  treeLeaf,
  treeSplit,
} from './kernels.js';

type Figures = Record<string, number | number[]>;

const sharedCounter = () => new Uint32Array(new SharedArrayBuffer(4));

async function goAll(count: number, body: (i: number) => unknown) {
  const group = new WaitGroup();
  group.add(count);
  for (let i = 0; i < count; i++) {
    go(async () => {
      await body(i);
      group.done();
    });
  }
  await group.wait();
  return count;
}

async function skynet(parent: Channel<number>, first: number, size: number) {
  if (size === 1) return await parent.send(first);
  const children = chan<number>(10);
  const step = size / 10;
  for (let i = 0; i < 10; i++) go(() => skynet(children, first + i * step, step));
  let sum = 0;
  for (let i = 0; i < 10; i++) sum += await children.recv();
  await parent.send(sum);
}

async function fib(n: number): Promise<number> {
  if (n <= 20) return fibSequential(n);
  const left = go(() => fib(n - 1));
  const right = await fib(n - 2);
  return (await left) + right;
}

async function tree(from: number, to: number): Promise<number> {
  if (to - from === 1) return treeLeaf(from);
  const split = treeSplit(from, to);
  const left = go(() => tree(from, split));
  const right = await tree(split, to);
  return ((await left) + right) | 0;
}

function generate<T>(from: number, to: number, capacity: number, make: (i: number) => T) {
  const output = chan<T>(capacity);
  go(async () => {
    for (let i = from; i < to; i++) await output.send(make(i));
    output.close();
  });
  return output;
}

function stage<T, R>(input: Channel<T>, transform: (value: T) => R | undefined) {
  const output = chan<R>(input.capacity);
  go(async () => {
    for await (const value of input) {
      const result = transform(value);
      if (result !== undefined) await output.send(result);
    }
    output.close();
  });
  return output;
}

async function sieve(limit: number) {
  let candidates = generate(2, limit, 0, (number) => number);
  let sum = 0;
  for (;;) {
    const { closed, value: prime } = await select({ candidates });
    if (closed) return sum;
    sum += prime;
    candidates = stage(candidates, (number) => (number % prime === 0 ? undefined : number));
  }
}

await runPeer({
  spawn: (n: number) => go(() => goAll(n, () => {})),

  skynet(n: number) {
    const root = chan<number>(1);
    go(() => skynet(root, 0, n));
    return root.recv();
  },

  pingpong(n: number) {
    const ping = chan<number>();
    const pong = chan<number>();
    go(async () => {
      for (let i = 0; i < n; i++) await pong.send((await ping.recv()) + 1);
    });
    return go(async () => {
      let value = 0;
      for (let i = 0; i < n; i++) {
        await ping.send(value + 1);
        value = await pong.recv();
      }
      return value;
    });
  },

  async ring(n: number) {
    const links = Array.from({ length: 503 }, () => chan<number>());
    const winner = chan<number>();
    links.forEach((input, i) => {
      const output = links[(i + 1) % links.length];
      go(async () => {
        for await (const token of input) {
          if (token === 0) return await winner.send(i + 1);
          await output.send(token - 1);
        }
      });
    });
    await links[0].send(n);
    const id = await winner.recv();
    for (const link of links) link.close();
    return id;
  },

  async mpmc(n: number) {
    const queue = chan<number>(128);
    const consume = async () => {
      let sum = 0;
      for await (const value of queue) sum += value;
      return sum;
    };
    const sums = [go(consume), go(consume), go(consume), go(consume)];
    await goAll(4, async (producer) => {
      for (let i = producer; i < n; i += 4) await queue.send(i);
    });
    queue.close();
    return total(await Promise.all(sums));
  },

  select(n: number) {
    const [a, b, c, d] = [0, 1, 2, 3].map((producer) => {
      const source = chan<number>();
      go(async () => {
        for (let i = producer; i < n; i += 4) await source.send(i);
      });
      return source;
    });
    return go(async () => {
      let sum = 0;
      for (let i = 0; i < n; i++) sum += (await select({ a, b, c, d })).value ?? 0;
      return sum;
    });
  },

  async idle(n: number, figures: Figures) {
    const before = await residentBytes();
    const gate = chan<void>();
    const parked = new WaitGroup();
    parked.add(n);
    const done = go(() =>
      goAll(n, async () => {
        parked.done();
        await select({ gate });
      }),
    );
    await parked.wait();
    figures.bytesPerTask = ((await residentBytes()) - before) / n;
    gate.close();
    return done;
  },

  timers: (n: number) => go(() => goAll(n, (i) => sleep((i % 100) + 1))),

  async mutex(n: number) {
    const mutex = new Mutex();
    const count = sharedCounter();
    await goAll(100, async (task) => {
      for (let i = share(n, 100, task); i > 0; i--) {
        await mutex.lock();
        count[0]++;
        mutex.unlock();
      }
    });
    return count[0];
  },

  fib: (n: number) => go(() => fib(n)),

  async fanout(n: number) {
    const sum = sharedCounter();
    await go(() => goAll(n, (i) => Atomics.add(sum, 0, fanoutTask(i))));
    return sum[0];
  },

  async latency(ms: number, figures: Figures) {
    const deadline = now() + ms;
    const lateUs = go(() => probeLateness(sleep, deadline));
    figures.spinnersRan = total(await Promise.all(times(SPINNERS, () => go(() => spin(deadline)))));
    figures.lateUs = await lateUs;
    return ms;
  },

  pipeline(n: number) {
    const orders = generate(0, n, 64, makeOrder);
    const invoices = stage(stage(stage(orders, addPrice), keepSales), addTax);
    return go(async () => {
      let cents = 0;
      for await (const invoice of invoices) cents += invoice.cents;
      return cents;
    });
  },

  sieve: (limit: number) => go(() => sieve(limit)),

  tree: async (n: number) => (await go(() => tree(0, n))) >>> 0,
});
