// Arguments: an application's file, `serve` or `plain`, and perhaps a timeout.
// With `serve` and no timeout it then prints a second port, for the same routes with a short one.
import { createServer } from 'node:http';
import { serve } from 'heddle/net';

const [file, way, timeout] = process.argv.slice(2);
const address = { port: 0, host: '127.0.0.1' };
const load = async () => (await import(`./${file}`)).app;
const routesOf = (app) => (typeof app === 'function' ? app : app.listeners('request')[0]);

if (way === 'serve') {
  console.log((await serve(load, { ...address, timeout: timeout && Number(timeout) })).port);
  if (!timeout) console.log((await serve(async () => routesOf(await load()), { ...address, timeout: 200 })).port);
} else {
  const app = await load();
  const server = typeof app === 'function' ? createServer(app) : app;
  server.listen(address, () => console.log(server.address().port));
}
