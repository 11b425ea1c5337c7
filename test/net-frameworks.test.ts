// Real frameworks and their companions, from the applications in `net/`.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { WebSocket } from 'ws';
import { eventually, get, pause, startServer, textAt } from './support/net.ts';
import { startPostgres, withPostgres } from './support/postgres.ts';

const start = (file, ...args) => startServer([join(import.meta.dirname, 'net', file), ...args]);
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
const withoutStalls = (stderr) => stderr.replace(/^heddle: .* has been stuck for a second .*\n( {4}at .*\n)*/gm, '');

async function connect({ port }) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}`);
  await once(socket, 'open');
  return socket;
}

async function ask(socket, text) {
  socket.send(text);
  return String((await once(socket, 'message'))[0]);
}

for (const way of ['serve', 'plain']) {
  describe(way === 'serve' ? 'through serve' : 'on a plain Node server', { concurrency: 2 }, () => {
    for (const framework of ['express', 'fastify', 'hono']) {
      test(`${framework} routes, parses, isolates and handles its own errors`, async () => {
        using server = await start('main.ts', `${framework}.ts`, way);
        const options = (i) => ({ body: `# Title ${i}`, headers: { 'Content-Type': 'text/plain' } });
        const pages = await times(10, (i) => textAt(server, '/render', options(i)));
        assert.deepEqual(
          pages,
          Array.from({ length: 10 }, (_, i) => `<h1>Title ${i}</h1>\n`),
        );
        const stuck = textAt(server, '/stuck');
        assert.deepEqual(await times(10, () => textAt(server)), Array(10).fill('light'));
        assert.equal(await stuck, 'timeout');
        const { status, text } = await get(server, '/throw');
        assert.deepEqual([status, text], [418, 'handled']);
        if (way === 'serve') {
          await eventually(() => server.stdout !== '');
          assert.equal((await get({ port: Number(server.stdout.match(/\d{4,5}/)[0]) }, '/never')).status, 503);
        }
        const { code, stderr } = await server.stop();
        assert.deepEqual([code, withoutStalls(stderr)], [143, '']);
      });
    }

    test('ws isolates its heavy messages', async () => {
      using server = await start('main.ts', 'ws.ts', way, '2500');
      const [first, second] = await times(2, () => connect(server));
      const stuck = ask(first, '');
      assert.deepEqual([await ask(second, '*hi*'), await textAt(server)], ['<p><em>hi</em></p>\n', 'light']);
      assert.equal(await stuck, 'timeout');
      if (way === 'plain') return;
      first.send('crash');
      await once(first, 'close');
      // It has outlived both the crash and the timeout of a request.
      await pause(2500);
      assert.equal(await ask(second, 'on'), '<p>on</p>\n');
      second.close();
      const { code, stderr } = await server.stop();
      assert.match(withoutStalls(stderr), /^heddle: the process "GET \/" crashed\nError: asked for\n( +at .*\n)+$/);
      assert.equal(code, 143);
    });
  });
}

test('companions', withPostgres, async (context) => {
  await using database = await startPostgres();

  await context.test(
    'pg, zod, pino and prom-client work on every thread, with the context of each request',
    async () => {
      using server = await start('pools.ts', database.url, 'express', '30000');
      const order = (id) => get(server, '/orders', { body: JSON.stringify({ id }), headers: { 'X-Id': id } });
      const answers = await times(60, order);
      assert.deepEqual(
        answers.map(({ text }) => JSON.parse(text).id),
        [...answers.keys()],
      );
      assert.equal((await order('seven')).status, 400);
      assert.match(
        await textAt(server, '/metrics'),
        /^orders{valid="true"} 60\norders{valid="false"} 1$|^orders{valid="false"} 1\norders{valid="true"} 60$/m,
      );
      const { code, stdout, stderr } = await server.stop();
      const lines = stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      assert.deepEqual(
        lines.sort((a, b) => a.id - b.id),
        answers.map((_, id) => ({ level: 30, request: String(id), id })),
      );
      assert.deepEqual([code, stderr], [143, '']);
    },
  );

  for (const kind of ['express', 'compiled']) {
    await context.test(`${kind} requests that time out neither close nor leak a pooled connection`, async () => {
      using server = await start('pools.ts', database.url, kind, '200');
      // The first ones open the connections, and the others time out as they wait for one.
      const answers = await times(12, () => get(server, '/lease?seconds=0.3'));
      assert.deepEqual(
        answers.map(({ status }) => status),
        Array(12).fill(503),
      );
      await eventually(async () => {
        process.kill(server.pid, 'SIGUSR2');
        await pause(50);
        return server.stdout.endsWith('\n0 in use\n') || server.stdout === '0 in use\n';
      });
      await eventually(async () => (await textAt(server, '/lease?seconds=0')) === 'done');
      const { code, stdout, stderr } = await server.stop();
      assert.deepEqual([code, stdout.includes('closed'), stderr], [143, false, '']);
    });
  }
});
