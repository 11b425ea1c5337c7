import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';
import { render } from './work.ts';

export const app = createServer((_request, response) => response.end('light'));

new WebSocketServer({ server: app }).on('connection', (socket) => {
  socket.on('message', async (data) => {
    if (String(data) === 'crash') throw new Error('asked for');
    socket.send(await render(String(data), data.length === 0 ? 400 : undefined).catch((error) => error.reason));
  });
});
