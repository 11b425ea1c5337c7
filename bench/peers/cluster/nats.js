// Plain NATS requests, as JSON, to two programs that reply. With $BROKER it is one of those.
import { connect } from '@nats-io/transport-node';
import { CLIENTS, runPeer, sumInLanes } from '../harness.js';
import { OTHER_NODES, start, startBroker } from './nodes.js';

const { BROKER, NAME } = process.env;
const servers = BROKER ?? (await startBroker());
const nats = await connect({ servers, noAsyncTraces: true });

if (BROKER) {
  nats.subscribe(NAME, { callback: (_, request) => request.respond(JSON.stringify(request.json().amount + 1)) });
  await nats.flush();
  console.error('joined');
} else {
  const startNode = (name) =>
    start(process.execPath, [import.meta.filename], /joined/, { BROKER: servers, NAME: name });
  await Promise.all(OTHER_NODES.map(startNode));
  const callFrom = (lanes, n) =>
    sumInLanes(n, lanes, async (i) => {
      const reply = await nats.request(OTHER_NODES[(i % lanes) % 2], JSON.stringify({ amount: i }), { timeout: 5000 });
      return reply.json() - i;
    });
  await runPeer({ 'cluster-calls': (n) => callFrom(CLIENTS, n), 'cluster-call': (n) => callFrom(1, n) });
  process.exit();
}
