import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { render } from './work.ts';

const hono = new Hono()
  .get('/', (context) => context.text('light'))
  .get('/never', () => new Promise(() => {}))
  .get('/stuck', async (context) => context.text(await render('', 400).catch((error) => error.reason)))
  .get('/throw', () => {
    throw new Error('handled');
  })
  .post('/render', async (context) => context.text(await render(await context.req.text())))
  .onError((error, context) => context.text(error.message, 418));

export const app = getRequestListener(hono.fetch);
