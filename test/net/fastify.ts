import Fastify from 'fastify';
import { render } from './work.ts';

const fastify = Fastify()
  .get('/', async () => 'light')
  .get('/never', () => {})
  .get('/stuck', () => render('', 400).catch((error) => error.reason))
  .get('/throw', async () => {
    throw new Error('handled');
  })
  .post('/render', async (request) => render(request.body))
  .setErrorHandler((error, _request, reply) => reply.status(418).send(error.message));
await fastify.ready();

export const app = fastify.server;
