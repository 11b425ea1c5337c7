// Arguments: http, express or echo, and then single, cluster or piscina. It prints its port.
import cluster from 'node:cluster';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { availableParallelism } from 'node:os';
import { fibSequential } from '../kernels.js';
import { expressApp, HEAVY, HOST, sendText } from './routes.js';

const [kind, mode] = process.argv.slice(2);
const threads = Number(process.env.POOL_THREADS) || availableParallelism();

async function heavyFunction() {
  if (mode !== 'piscina') return async () => fibSequential(HEAVY);
  const { Piscina } = await import('piscina');
  const filename = new URL('../kernels.js', import.meta.url).href;
  const pool = new Piscina({
    filename,
    name: 'fibSequential',
    minThreads: threads,
    maxThreads: threads,
    recordTiming: false,
  });
  return () => pool.run(HEAVY);
}

async function makeServer() {
  if (kind === 'echo') return createTcpServer({ noDelay: true }, (socket) => socket.on('error', () => {}).pipe(socket));
  const heavy = await heavyFunction();
  if (kind === 'express') return createServer(await expressApp(heavy));
  return createServer((request, response) => {
    if (request.url === '/heavy') heavy().then((result) => sendText(response, String(result)));
    else sendText(response, 'ok');
  });
}

if (mode === 'cluster' && cluster.isPrimary) {
  let starting = threads;
  for (let i = 0; i < threads; i++) cluster.fork().on('listening', ({ port }) => --starting === 0 && console.log(port));
} else {
  const server = await makeServer();
  server.listen({ port: 0, host: HOST, backlog: 4096 }, () => cluster.isPrimary && console.log(server.address().port));
}
