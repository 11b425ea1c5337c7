import express from 'express';
import { render } from './work.ts';

export const app = express()
  .get('/', (_request, response) => response.send('light'))
  .get('/never', () => {})
  .get('/stuck', async (_request, response) => response.send(await render('', 400).catch((error) => error.reason)))
  .get('/throw', () => {
    throw new Error('handled');
  })
  .post('/render', express.text({ type: () => true }), async (request, response) =>
    response.send(await render(request.body)),
  )
  .use((error, _request, response, _next) => response.status(418).send(error.message));
