// A cluster on three NATS servers outlasts the one that its nodes use.
// It runs only with NATS_REPLICAS=1: about one time in twenty, a server of the three does not stay up as they start.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { whereis } from 'heddle';
import { joinCluster } from 'heddle/cluster';
import { startServer } from 'heddle/otp';
import { PATIENT, startBroker, startNode, withNats } from './support/cluster.ts';

async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

class Log {
  count = 0;

  add(number) {
    if (number === this.count) this.count++;
  }

  total() {
    return this.count;
  }
}

const SETTINGS = { skip: withNats.skip || (!process.env.NATS_REPLICAS && 'needs NATS_REPLICAS=1'), timeout: 120_000 };

test('messages and names go on through the other two', SETTINGS, async (t) => {
  const ports = await freePorts(3);
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`);
  const all = await Promise.all(
    ports.map((port) =>
      startBroker({
        config: `server_name: s${port}, cluster { name: c, listen: "127.0.0.1:${port}", routes: [${routes}] }`,
      }),
    ),
  );
  let leave = async () => {};
  t.after(() => leave().finally(() => Promise.all(all.map((broker) => broker.kill()))));
  // The first server tells its clients of the others.
  const options = { servers: all[0].servers, cluster: 'copies', replicas: 3, ...PATIENT };
  await using _other = await startNode({ ...options, name: 'b' });
  const cluster = await joinCluster({ ...options, name: 'a' });
  leave = () => cluster.leave({ drain: false });
  const [on] = await cluster.peers({ atLeast: 1 });
  const log = (await startServer(() => new Log(), { on, name: 'before', global: true })).withTimeout(60_000);
  for (let number = 0; number < 2000; number++) {
    if (number === 1000) await all[0].kill();
    log.cast.add(number);
  }
  assert.equal(await log.call.total(), 2000);
  const { pid } = await startServer(() => new Log(), { on, name: 'after', global: true });
  assert.equal(await whereis('after', { timeout: 60_000 }), pid);
});
