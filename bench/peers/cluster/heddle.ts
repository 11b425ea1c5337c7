// Three Heddle nodes. With $BROKER it is one of the two that only join.
import { go, isolate, Question, type Self, self, spawn, stats } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { startServer } from 'heddle/otp';
import { HEDDLE_CLI } from '../../runner/commands.js';
import { CLIENTS, runPeer, times, total } from '../harness.js';
import { OTHER_NODES, start, startBroker } from './nodes.js';

const { BROKER, NAME = 'a' } = process.env;
const servers = BROKER ?? (await startBroker());
const cluster = await joinCluster({ servers, cluster: 'bench', name: NAME, timeout: 30_000 });
if (BROKER) console.error('joined');
else await lead();

async function sink(me: Self<{ id: number; name: string } | Question>) {
  let count = 0;
  for await (const mail of me) {
    if (mail instanceof Question) return mail.reply(count);
    if (mail.id === count) count++;
  }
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
