// An Express application with its usual companions.
import { AsyncLocalStorage } from 'node:async_hooks';
import express from 'express';
import { isolate, sleep } from 'heddle';
import pino from 'pino';
import { AggregatorRegistry, Counter } from 'prom-client';
import { z } from 'zod';

const Order = z.object({ id: z.number().int() });
const storage = new AsyncLocalStorage();
const log = pino({ base: null, timestamp: false, mixin: () => ({ ...storage.getStore() }) });

/** Both are `perThread` values of the main program's. */
export function createApp(pool, registry) {
  const orders = new Counter({ name: 'orders', help: 'Orders', labelNames: ['valid'], registers: [registry()] });
  return express()
    .use((request, _response, next) => storage.run({ request: request.get('X-Id') }, next))
    .post('/orders', express.json({ type: () => true }), async (request, response) => {
      const { data, success } = Order.safeParse(request.body);
      orders.inc({ valid: String(success) });
      if (!success) return response.sendStatus(400);
      const { rows } = await pool().query('select $1::int as id', [data.id]);
      await sleep(1);
      const { id } = rows[0];
      log.info({ id: await isolate(() => id) });
      response.json(rows[0]);
    })
    .get('/metrics', async (_request, response) => {
      const parts = await registry.each((own) => own.getMetricsAsJSON());
      response.send(await AggregatorRegistry.aggregate(parts).metrics());
    })
    .get('/lease', async (request, response) => {
      const client = await pool().connect();
      try {
        await client.query('select pg_sleep($1)', [request.query.seconds]);
        await sleep(1);
        response.send('done');
      } finally {
        client.release();
      }
    })
    .use((_error, _request, response, _next) => response.sendStatus(500));
}
