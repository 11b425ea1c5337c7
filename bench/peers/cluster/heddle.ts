// Three Heddle nodes. With $BROKER it is one of the two that only join.
import { go, isolate, Question, type Self, self, sleep, spawn, stats } from 'heddle';
import { type ClusterNode, joinCluster } from 'heddle/cluster';
import { startServer } from 'heddle/otp';
import { HEDDLE_CLI } from '../../runner/commands.js';
import { CLIENTS, runPeer, times, total } from '../harness.js';
import { OTHER_NODES, start, startBroker } from './nodes.js';

const { BROKER, NAME = 'a' } = process.env;
const servers = BROKER ?? (await startBroker());
const cluster = await joinCluster({ servers, cluster: 'bench', name: NAME, timeout: 30_000 });

async function sink(me: Self<{ id: number; name: string } | Question>) {
  let count = 0;
  for await (const mail of me) {
    if (mail instanceof Question) return mail.reply(count);
    if (mail.id === count) count++;
  }
}

/** 10,000 records, which are 1 MB as JSON, and a check of the order of each sender's casts. */
class Store {
  records = new Map(
    times(10_000, (id: number) => [id, { id, name: `user ${id}`, note: String(id).padEnd(56, '.'), score: id / 8 }]),
  );
  counts = [0, 0, 0];

  add(sender: number, count: number): void {
    if (count === this.counts[sender] + 1) this.counts[sender] = count;
  }

  count(sender: number): number {
    return this.counts[sender];
  }
}

/** Returns how many moves were made, or 0 if a cast was lost. Each node casts some 5,000 times a second. */
async function moveStore(n: number, figures: { ms?: number }, nodes: ClusterNode[]): Promise<number> {
  const server = await startServer(() => new Store());
  // An overloaded machine gives a bad figure, and not an error.
  const timeout = 60_000;
  const store = server.withTimeout(timeout);
  const senders = nodes.map((on, sender) =>
    spawn(
      async (me: Self<string>) => {
        let count = 0;
        for (; me.tryReceive() === undefined; await sleep(2))
          for (let i = 0; i < 10; i++) store.cast.add(sender, ++count);
        return count === (await store.call.count(sender));
      },
      { on },
    ),
  );
  const caller = spawn(async (me: Self<string>) => {
    await me.receive();
    let longest = 0;
    for (; me.tryReceive() === undefined; await sleep(1)) {
      const start = performance.now();
      await store.call.count(0);
      longest = Math.max(longest, performance.now() - start);
    }
    return longest;
  });
  await sleep(200);
  caller.send('start');
  for (let i = 1; i <= n; i++, await sleep(50)) await cluster.move(server.pid, nodes[i % nodes.length], { timeout });
  for (const pid of [caller, ...senders]) pid.send('stop');
  figures.ms = await caller.join();
  const isWhole = (await Promise.all(senders.map((pid) => pid.join()))).every(Boolean);
  await server.stop();
  return isWhole ? n : 0;
}

async function lead() {
  const args = [HEDDLE_CLI, 'run', '--threads', String(stats().processors), import.meta.filename];
  const startNode = (name: string) => start(process.execPath, args, /joined/, { BROKER: servers, NAME: name });
  const programs = await Promise.all(OTHER_NODES.map(startNode));
  const nodes = await cluster.peers({ atLeast: 2 });
  const adders = await Promise.all(
    nodes.map((on) => startServer(() => ({ add: ({ amount }: { amount: number }) => amount + 1 }), { on })),
  );

  const callFrom = async (lanes: number, n: number) => {
    const callers = times(lanes, (lane: number) => {
      const adder = adders[lane % 2];
      return go(async () => {
        let sum = 0;
        for (let i = lane; i < n; i += lanes) sum += (await adder.call.add({ amount: i })) - i;
        return sum;
      });
    });
    return total(await Promise.all(callers));
  };

  await runPeer({
    'cluster-send': (n: number) =>
      isolate(async () => {
        const [b, c] = nodes.map((on) => spawn(sink, { on }));
        for (let id = 0; id < n / 2; id++) {
          b.send({ id, name: 'message' });
          c.send({ id, name: 'message' });
        }
        return (await b.ask<number>('count')) + (await c.ask<number>('count'));
      }),
    'cluster-calls': (n: number) => callFrom(CLIENTS, n),
    'cluster-call': (n: number) => callFrom(1, n),
    'cluster-move': (n: number, figures: object) => moveStore(n, figures, [cluster.node, ...nodes]),
    /** The warm-up kills one node, and the run the other. */
    async 'cluster-death'(n: number) {
      self().monitor(adders.pop()?.pid as never);
      programs.pop()?.child.kill('SIGKILL');
      await self().receive();
      return n;
    },
  });
  process.exit();
}

if (BROKER) console.error('joined');
else await lead();
