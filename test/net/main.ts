// Arguments: an application's file, and `serve` or `plain`.
import { createServer } from 'node:http';
import { serve } from 'heddle/net';

const [file, way] = process.argv.slice(2);
const address = { port: 0, host: '127.0.0.1' };

if (way === 'serve') {
  console.log((await serve(async () => (await import(`./${file}`)).app, { ...address, timeout: 2500 })).port);
} else {
  const { app } = await import(`./${file}`);
  const server = typeof app === 'function' ? createServer(app) : app;
  server.listen(address, () => console.log(server.address().port));
}
