// Argument: http, express or echo. It prints its port.
import { isolate } from 'heddle';
import { listen, serve } from 'heddle/net';
import { fibSequential } from '../kernels.js';
import { expressApp, HEAVY, HOST, sendText } from './routes.js';

const options = { port: 0, host: HOST };

const servers = {
  http: () =>
    serve(
      () => (request, response) => sendText(response, request.url === '/heavy' ? String(fibSequential(HEAVY)) : 'ok'),
      options,
    ),
  express: () => serve(() => expressApp(() => isolate(() => fibSequential(HEAVY))), options),
  echo: () =>
    listen(async (connection) => {
      for await (const chunk of connection) await connection.write(chunk);
    }, options),
};

console.log((await servers[process.argv[2] as keyof typeof servers]()).port);
