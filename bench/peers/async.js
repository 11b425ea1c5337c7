// Plain async/await on one thread.
import { Channel, go, Mutex, select, WaitGroup } from './async-primitives.js';
import { CLIENTS, residentBytes, runPeer, sleep, times, total } from './harness.js';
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

const goAll = (n, task) => Promise.all(times(n, (i) => go(() => task(i))));

// The parent's buffer has room for all ten children, so these sends never wait.
function skynetStart(parent, first, size) {
  go(size === 1 ? () => parent.send(first) : () => void skynetNode(parent, first, size));
}

async function skynetNode(parent, first, size) {
  const children = new Channel(10);
  const step = size / 10;
  for (let i = 0; i < 10; i++) skynetStart(children, first + i * step, step);
  let sum = 0;
  for (let i = 0; i < 10; i++) sum += await children.recv();
  parent.send(sum);
}

async function fib(n) {
  if (n <= 20) return fibSequential(n);
  const left = go(() => fib(n - 1));
  const right = await fib(n - 2);
  return (await left) + right;
}

async function tree(from, to) {
  if (to - from === 1) return treeLeaf(from);
  const split = treeSplit(from, to);
  const left = go(() => tree(from, split));
  const right = await tree(split, to);
  return ((await left) + right) | 0;
}

function generate(from, to, capacity, make) {
  const output = new Channel(capacity);
  go(async () => {
    for (let i = from; i < to; i++) await output.send(make(i));
    output.close();
  });
  return output;
}

function stage(input, transform) {
  const output = new Channel(input.capacity);
  go(async () => {
    for (let value = await input.recv(); value !== undefined; value = await input.recv()) {
      const result = transform(value);
      if (result !== undefined) await output.send(result);
    }
    output.close();
  });
  return output;
}

await runPeer({
  async spawn(n) {
    const group = new WaitGroup(n);
    const task = () => group.done();
    for (let i = 0; i < n; i++) go(task);
    await group.finished;
    return n;
  },

  async skynet(n) {
    const root = new Channel(1);
    skynetStart(root, 0, n);
    return root.recv();
  },

  pingpong(n) {
    const ping = new Channel();
    const pong = new Channel();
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

  async ring(n) {
    const links = times(503, () => new Channel());
    const winner = new Channel();
    goAll(links.length, async (i) => {
      const input = links[i];
      const output = links[(i + 1) % links.length];
      for (let token = await input.recv(); token !== undefined; token = await input.recv()) {
        if (token === 0) return winner.send(i + 1);
        await output.send(token - 1);
      }
    });
    await links[0].send(n);
    const id = await winner.recv();
    for (const link of links) link.close();
    return id;
  },

  async mpmc(n) {
    const channel = new Channel(128);
    const sums = goAll(4, async () => {
      let sum = 0;
      for (let value = await channel.recv(); value !== undefined; value = await channel.recv()) sum += value;
      return sum;
    });
    await goAll(4, async (producer) => {
      for (let i = producer; i < n; i += 4) await channel.send(i);
    });
    channel.close();
    return total(await sums);
  },

  async select(n) {
    const channels = times(4, () => new Channel());
    goAll(4, async (producer) => {
      for (let i = producer; i < n; i += 4) await channels[producer].send(i);
    });
    let sum = 0;
    for (let i = 0; i < n; i++) sum += await select(channels);
    return sum;
  },

  async call(n) {
    const requests = new Channel(CLIENTS); // Room for every client, so no send waits.
    go(async () => {
      let count = 0;
      for (let request = await requests.recv(); request !== undefined; request = await requests.recv()) {
        if (request.op === 'add') count += request.amount;
        request.resolve(count);
      }
    });
    const call = (op, amount, note) => new Promise((resolve) => requests.send({ op, amount, note, resolve }));
    await goAll(CLIENTS, async (client) => {
      for (let i = client; i < n; i += CLIENTS) await call('add', 1, 'deposit');
    });
    const count = await call('get', 0, '');
    requests.close();
    return count;
  },

  async idle(n, figures) {
    const before = await residentBytes();
    const gate = new Channel();
    const parked = new WaitGroup(n);
    const group = new WaitGroup(n);
    const task = async () => {
      parked.done();
      await gate.recv();
      group.done();
    };
    const start = () => void task(); // nobody joins it, so keep no promise chain
    for (let i = 0; i < n; i++) go(start);
    await parked.finished;
    figures.bytesPerTask = ((await residentBytes()) - before) / n;
    gate.close();
    await group.finished;
    return n;
  },

  async timers(n) {
    const group = new WaitGroup(n);
    const task = async (ms) => {
      await sleep(ms);
      group.done();
    };
    for (let i = 0; i < n; i++) task((i % 100) + 1); // suspends at once: needs no go()
    await group.finished;
    return n;
  },

  async mutex(n) {
    const mutex = new Mutex();
    let count = 0;
    await goAll(100, async (worker) => {
      for (let i = share(n, 100, worker); i > 0; i--) {
        await mutex.lock();
        count++;
        mutex.unlock();
      }
    });
    return count;
  },

  fib: (n) => fib(n),

  async fanout(n) {
    const group = new WaitGroup(n);
    let sum = 0;
    for (let i = 0; i < n; i++) {
      go(() => {
        sum = (sum + fanoutTask(i)) | 0;
        group.done();
      });
    }
    await group.finished;
    return sum >>> 0;
  },

  async latency(ms, figures) {
    const deadline = now() + ms;
    const lateUs = probeLateness(sleep, deadline);
    figures.spinnersRan = total(await goAll(SPINNERS, () => spin(deadline)));
    figures.lateUs = await lateUs;
    return ms;
  },

  async pipeline(n) {
    const orders = generate(0, n, 64, makeOrder);
    const invoices = stage(stage(stage(orders, addPrice), keepSales), addTax);
    let cents = 0;
    for (let invoice = await invoices.recv(); invoice !== undefined; invoice = await invoices.recv()) {
      cents += invoice.cents;
    }
    return cents;
  },

  async sieve(limit) {
    let candidates = generate(2, limit, 0, (number) => number);
    let sum = 0;
    for (;;) {
      const prime = await candidates.recv();
      if (prime === undefined) return sum;
      sum += prime;
      candidates = stage(candidates, (number) => (number % prime === 0 ? undefined : number));
    }
  },

  tree: async (n) => (await tree(0, n)) >>> 0,
});
