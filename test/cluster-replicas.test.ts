// A cluster on three NATS servers outlasts any one of them.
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

test('messages and names go on while each of three servers is down in turn', {
  ...withNats,
  timeout: 240_000,
}, async (t) => {
  const ports = await freePorts(3);
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`);
  const all = await Promise.all(
    ports.map((port) =>
      startBroker({
        config: `server_name: s${port}, cluster { name: c, listen: "127.0.0.1:${port}", routes: [${routes}] }`,
      }),
    ),
  );
  t.after(() => Promise.all(all.map((broker) => broker.kill())));
  const options = { servers: all.map(({ servers }) => servers), cluster: 'copies', replicas: 3, ...PATIENT };
  await using _other = await startNode({ ...options, name: 'b' });
  const cluster = await joinCluster({ ...options, name: 'a' });
  const [on] = await cluster.peers({ atLeast: 1 });
  const log = (await startServer(() => new Log(), { on })).withTimeout(60_000);
  let sent = 0;
  for (const broker of all) {
    for (let i = 0; i < 1000; i++) log.cast.add(sent++);
    await broker.kill();
    for (let i = 0; i < 1000; i++) log.cast.add(sent++);
    assert.equal(await log.call.total(), sent);
    const name = `after ${broker.port}`;
    const named = await startServer(() => new Log(), { on, name, global: true });
    assert.equal(await whereis(name, { timeout: 60_000 }), named.pid);
    await broker.start();
  }
  await cluster.leave({ drain: false });
});
