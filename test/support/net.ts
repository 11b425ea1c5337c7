// Clients for tests of servers. Everything is on loopback.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { CLI, folderWith } from './run.ts';

export const HERE = { port: 0, host: '127.0.0.1' };

export const flags = (count = 4) => new Int32Array(new SharedArrayBuffer(4 * count));
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export async function eventually(isTrue) {
  while (!(await isTrue())) await pause(3);
}

/** On a connection of its own, unless it is given an agent. Gives `{ status, headers, text }`. */
export function get({ port }, path = '/', { body = undefined, send = request, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const method = body === undefined ? 'GET' : 'POST';
    send({ host: HERE.host, port, path, method, agent: false, ...options }, (response) => {
      const { statusCode: status, headers } = response;
      response.toArray().then((chunks) => resolve({ status, headers, text: String(Buffer.concat(chunks)) }), reject);
    })
      .on('error', reject)
      .end(body);
  });
}

export const textAt = async (...args) => (await get(...args)).text;

/** One of Node's sockets. `all` gives what has come by the time it closes, for whatever reason. */
export async function open({ port }, options = {}) {
  const socket = connect({ host: HERE.host, port, noDelay: true, ...options });
  await once(socket, 'connect');
  socket.on('error', () => {});
  const closed = new Promise((resolve) => socket.on('close', resolve));
  async function all() {
    const chunks = [];
    socket.on('data', (chunk) => chunks.push(chunk)).resume();
    await closed;
    return String(Buffer.concat(chunks));
  }
  return Object.assign(socket, { all });
}

export const untilRefused = (server) =>
  eventually(() =>
    open(server).then(
      (socket) => void socket.destroy(),
      () => true,
    ),
  );

export const head = (path, ...lines) => [`GET ${path} HTTP/1.1`, 'Host: test', ...lines, '', ''].join('\r\n');

/** Starts a program that prints a line with its port. `stop` gives `{ code, stdout, stderr }` of the rest. */
export async function startServer(args, { cwd = undefined, threads = 2 } = {}) {
  const { NODE_TEST_CONTEXT, ...env } = process.env;
  const options = { cwd, env, timeout: 60_000, killSignal: 'SIGKILL' };
  const child = spawn(process.execPath, [CLI, 'run', '--threads', String(threads), ...args], options);
  const ended = once(child, 'close');
  const server = {
    port: 0,
    pid: child.pid,
    stdout: '',
    stderr: '',
    stop,
    [Symbol.dispose]: () => child.kill('SIGKILL'),
  };
  child.stderr.on('data', (text) => {
    server.stderr += text;
  });
  const lines = createInterface({ input: child.stdout });
  // Several lines may come in one chunk.
  lines.once('line', () =>
    lines.on('line', (line) => {
      server.stdout += `${line}\n`;
    }),
  );
  const [first] = await Promise.race([once(lines, 'line'), ended]);
  assert.equal(typeof first, 'string', server.stderr);
  server.port = Number(first.match(/\d{4,5}/)[0]);
  async function stop(signal = 'SIGTERM') {
    child.kill(signal);
    const [code] = await ended;
    return { code, stdout: server.stdout, stderr: server.stderr };
  }
  return server;
}

const PRELUDE = `
  import { chan, currentThread, go, isolate, perThread, sleep, stats } from 'heddle';
  import { listen, serve } from 'heddle/net';
  const HERE = ${JSON.stringify(HERE)};
`;

/** The source's last statement leaves its `server`. */
export const startSource = (source, options = {}) =>
  startServer(['app.ts'], {
    cwd: folderWith({ 'app.ts': `${PRELUDE}${source};\nconsole.log(server.port);` }),
    ...options,
  });
