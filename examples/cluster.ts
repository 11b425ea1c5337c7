// Counts primes on every node of a cluster, and gives a dead node's work to another.
//   nats-server -js -a 127.0.0.1
//   heddle run examples/cluster.ts 127.0.0.1:4222             (in as many terminals as you like)
//   heddle run examples/cluster.ts 127.0.0.1:4222 50000000
import { Exited, isolate } from 'heddle';
import { type ClusterNode, joinCluster } from 'heddle/cluster';

const PIECES = 32;

function countPrimes(from: number, to: number): number {
  let count = 0;
  for (let n = Math.max(from, 2); n < to; n++) {
    let divisor = 2;
    while (divisor * divisor <= n && n % divisor !== 0) divisor++;
    if (divisor * divisor > n) count++;
  }
  return count;
}

const [servers, bound] = process.argv.slice(2);
const cluster = await joinCluster({ servers, cluster: 'primes' });

if (bound === undefined) console.log(`${cluster.node.name} waits for work`);
else {
  const edge = (piece: number) => Math.round((Number(bound) * piece) / PIECES);
  const pieces = Array.from({ length: PIECES }, (_, piece) => [edge(piece), edge(piece + 1)]);
  let primes = 0;

  async function work(on: ClusterNode): Promise<void> {
    for (let piece = pieces.pop(); piece; piece = pieces.pop()) {
      const [from, to] = piece;
      try {
        const count = await isolate(() => countPrimes(from, to), { on });
        primes += count;
      } catch (error) {
        if (!(error instanceof Exited && error.reason === 'noconnection')) throw error;
        pieces.push(piece);
        return console.log(`${on.name} is down`);
      }
    }
  }

  const nodes = [cluster.node, ...(await cluster.peers())];
  await Promise.all(nodes.map(work));
  // What was given back after the others had finished.
  await work(cluster.node);
  console.log(`${primes} primes below ${bound}, counted on ${nodes.length} nodes`);
  await cluster.leave();
}
