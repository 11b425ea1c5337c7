// What the HTTP servers share. `heavy` gives fib(35), or a promise of it.
export const HEAVY = 35;
export const HOST = '127.0.0.1';

export function sendText(response, text) {
  response.writeHead(200, { 'Content-Type': 'text/plain', 'Content-Length': text.length }).end(text);
}

export async function expressApp(heavy) {
  const { default: express } = await import('express');
  return express()
    .get('/light', (_request, response) => response.send('ok'))
    .get('/heavy', async (_request, response) => response.send(String(await heavy())));
}
