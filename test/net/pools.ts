// Arguments: the URL of a database, `express` or `compiled`, and a timeout. Each thread has a pool of two connections.
import { perThread } from 'heddle';
import { serve } from 'heddle/net';
import pg from 'pg';
import { Registry } from 'prom-client';

const [connectionString, kind, timeout] = process.argv.slice(2);
const registry = perThread(() => new Registry());
const pool = perThread(
  () => new pg.Pool({ connectionString, max: 2 }).on('remove', () => console.log('a connection was closed')),
  { dispose: (own) => own.removeAllListeners('remove').end() },
);

async function lease(request, response) {
  const client = await pool().connect();
  try {
    await client.query('select pg_sleep($1)', [request.url.split('=')[1]]);
    response.end('done');
  } finally {
    client.release();
  }
}

const create = kind === 'express' ? async () => (await import('./shop.ts')).createApp(pool, registry) : () => lease;
const server = await serve(create, { port: 0, host: '127.0.0.1', timeout: Number(timeout) });

process.on('SIGUSR2', async () => {
  const busy = await pool.each((own) => own.totalCount - own.idleCount + own.waitingCount);
  console.log(`${busy.reduce((sum, count) => sum + count)} in use`);
});
console.log(server.port);
