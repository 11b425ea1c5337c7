// Servers that crash, stick, die and shut down, each in a program of its own.
import assert from 'node:assert/strict';
import { Agent } from 'node:http';
import { test } from 'node:test';
import { eventually, get, head, open, pause, startSource, textAt } from './support/net.ts';
import { folderWith, runProgram } from './support/run.ts';

const CRASHES = {
  '/throw': "throw new Error('secret')",
  '/reject': "await sleep(1); throw new Error('secret')",
  '/not-an-error': "throw 'secret'",
  '/listener': "request.on('end', () => { throw new Error('secret'); }).resume()",
  '/async-listener': "request.on('end', async () => { await null; throw new Error('secret'); }).resume()",
  '/task': "go(() => { throw new Error('secret'); })",
  '/promise': "Promise.reject(new Error('secret'))",
  '/timer': "later(() => { throw new Error('secret'); })",
};

for (const [kind, state] of [
  ['with heaps of their own', ''],
  ["in their thread's heap", 'count.requests++;'],
]) {
  test(`each way to crash gives 500 and one report, for requests ${kind}`, async () => {
    const routes = Object.entries(CRASHES).map(
      ([path, code]) => `if (request.url === '${path}?token') { ${code}; return; }`,
    );
    using server = await startSource(`
      const later = (callback) => setTimeout(callback, 1);
      const server = await serve(() => {
        const count = { requests: 0 };
        return async (request, response) => {
          ${state}
          ${routes.join('\n')}
          if (request.url === '/after') response.on('finish', () => { throw new Error('secret'); });
          response.end('fine');
        };
      }, HERE)`);
    for (const path of Object.keys(CRASHES)) {
      const { status, text } = await get(server, `${path}?token`);
      assert.deepEqual([path, status, text], [path, 500, 'Internal Server Error\n']);
    }
    assert.equal(await textAt(server, '/after'), 'fine');
    assert.equal(await textAt(server), 'fine');
    await eventually(() => server.stderr.split('crashed').length > Object.keys(CRASHES).length + 1);
    const { code, stderr } = await server.stop();
    const reports = [...stderr.matchAll(/^heddle: (.*) crashed\n.*secret/gm)].map(([, who]) => who);
    const expected = [...Object.keys(CRASHES).map((path) => `the process "GET ${path}"`), 'a process'];
    assert.deepEqual([code, reports.sort(), stderr.match(/^heddle/gm).length], [143, expected.sort(), expected.length]);
  });
}

test("an error that Node raises later for a request is reported, and ends nobody else's", async () => {
  using server = await startSource(`
    const server = await serve(() => async (request, response) => {
      if (request.url === '/upload') {
        const body = request.toArray();
        console.log('reading');
        await sleep(1e6);
        await body;
      }
      response.end('fine');
      if (request.url === '/twice') response.end('again');
    }, HERE)`);
  for (let i = 0; i < 10; i++) assert.equal(await textAt(server, '/twice'), 'fine');
  const socket = await open(server);
  socket.write(head('/upload', 'Content-Length: 5'));
  await eventually(() => server.stdout.includes('reading'));
  socket.destroy();
  await eventually(() => server.stderr.includes('aborted'));
  assert.equal(await textAt(server), 'fine');
  const { code, stderr } = await server.stop();
  assert.deepEqual([code, stderr.match(/ crashed\n.*write after end/g).length], [143, 10]);
});

/** What a test only looks at goes through `server`, where a slow machine cannot make it time out. */
const BOTH_PORTS = `
  const { port } = await serve(create, { ...HERE, timeout: 300 });
  const server = await serve(() => {
    const handle = create();
    return (request, response) => (request.url === '/port' ? response.end(String(port)) : handle(request, response));
  }, HERE)`;
const strictPortOf = async (server) => ({ port: Number(await textAt(server, '/port')) });

const STICKY = `
  const stick = () => /^(a+)+$/.test('a'.repeat(50) + 'b');
  const die = perThread(() => process.reallyExit(7));
  const create = () => (request, response) => {
    if (request.url !== '/') console.log(request.url);
    if (request.url === '/stick') stick();
    if (request.url === '/stick-in-listener') return request.on('end', () => stick()).resume();
    if (request.url === '/die') die();
    if (request.url === '/hoard') for (const all = []; ; ) all.push(new Uint8Array(1e7));
    response.end(String(currentThread()));
  };`;

test('a request that is stuck in a regex, or hoards, is ended, and its thread goes on', async () => {
  using server = await startSource(`${STICKY} ${BOTH_PORTS}`, { threads: 1 });
  const strict = await strictPortOf(server);
  const agent = new Agent({ keepAlive: true });
  const thread = await textAt(server, '/', { agent });
  assert.equal((await get(strict, '/stick')).status, 503);
  assert.equal((await get(strict, '/stick-in-listener')).status, 503);
  assert.ok([500, 503].includes((await get(strict, '/hoard')).status));
  assert.equal(await textAt(server, '/', { agent }), thread);
  agent.destroy();
  assert.doesNotMatch((await server.stop()).stderr, /died/);
});

test('a request that times out while it loads a module still cleans up', async () => {
  const folder = folderWith({ 'slow.cjs': 'for (const end = Date.now() + 900; Date.now() < end; );' });
  using server = await startSource(
    `const load = perThread(() => process.getBuiltinModule('node:module').createRequire(${JSON.stringify(`${folder}/`)}));
    const server = await serve(() => async () => {
      try {
        load()('./slow.cjs');
        await sleep(1e6);
      } finally {
        await sleep(1);
        console.log('cleaned up');
      }
    }, { ...HERE, timeout: 300 })`,
    { threads: 1 },
  );
  assert.equal((await get(server)).status, 503);
  assert.equal((await server.stop()).stdout, 'cleaned up\n');
});

for (const threads of [1, 2]) {
  test(`a stuck thread of ${threads} gets no new connections, keeps no port from opening, and a shutdown ends it`, async () => {
    const source = `${STICKY} const start = () => serve(create, { ...HERE, grace: 50 });
      process.on('SIGUSR2', async () => console.log((await start()).port));
      const server = await start()`;
    using server = await startSource(source, { threads });
    const stuck = await open(server);
    stuck.write(head('/stick'));
    await eventually(() => server.stdout.includes('/stick'));
    for (const { status } of await Promise.all(Array.from({ length: 40 }, () => get(server))))
      assert.equal(status, 200);
    process.kill(server.pid, 'SIGUSR2');
    await eventually(() => /\d+/.test(server.stdout));
    assert.equal((await get({ port: Number(server.stdout.match(/\d+/)[0]) })).status, 200);
    assert.equal((await server.stop()).code, 143);
    assert.doesNotMatch(await stuck.all(), / 200 /);
  });

  test(`a thread of ${threads} that dies is replaced, and no later connection is lost`, async () => {
    using server = await startSource(`${STICKY} const server = await serve(create, HERE)`, { threads });
    for (let round = 0; round < 3; round++) {
      await assert.rejects(get(server, '/die'), { code: 'ECONNRESET' });
      for (let i = 0; i < 10; i++) assert.equal((await get(server)).status, 200);
    }
    const { code, stderr } = await server.stop();
    assert.deepEqual([code, stderr.match(/a worker thread has died/g).length], [143, 3]);
  });
}

test('SIGTERM under load loses no request that was accepted, and what requests need stops after them', async () => {
  using server = await startSource(`
    const numbers = chan();
    go(async () => { for (let i = 0; ; i++) await numbers.send(i); });
    const server = await serve(() => async (request, response) => {
      await sleep(request.url === '/slow' ? 400 : 5);
      response.end(String(await numbers.recv()));
    }, HERE)`);
  const agent = new Agent({ keepAlive: true });
  const statuses = [];
  async function client(path) {
    for (;;) {
      const { status, headers } = await get(server, path, { agent });
      statuses.push(status);
      if (headers.connection === 'close') return;
    }
  }
  const clients = Promise.all(Array.from({ length: 20 }, (_, i) => client(i < 4 ? '/slow' : '/')));
  await eventually(() => statuses.length > 200);
  const { code, stderr } = await server.stop();
  await clients;
  assert.deepEqual([code, stderr, [...new Set(statuses)]], [143, '', [200]]);
});

test('memory stays flat over requests that end in every way', async () => {
  using server = await startSource(
    `const create = () => async (request, response) => {
      const ballast = new Array(20_000).fill(request.url);
      if (request.url === '/heap') {
        process.getBuiltinModule('node:v8').setFlagsFromString('--expose-gc');
        process.getBuiltinModule('node:vm').runInNewContext('gc')();
        return response.end(JSON.stringify([process.memoryUsage().heapUsed, stats().processes]));
      }
      response.on('close', () => ballast.length);
      if (request.url !== '/') await new Promise(() => {});
      response.end();
    }; ${BOTH_PORTS}`,
    { threads: 1 },
  );
  const strict = await strictPortOf(server);
  async function round() {
    const leave = async () => {
      const socket = await open(server);
      socket.end(head('/leave'));
      await socket.all();
    };
    await Promise.all(Array.from({ length: 100 }, () => [get(server), get(strict, '/never'), leave()]).flat());
    await pause(20);
    return JSON.parse(await textAt(server, '/heap'));
  }
  const [before] = await round();
  await round();
  const [after, processes] = await round();
  // The ballast of 600 requests is 96 MB.
  assert.ok(after - before < 4e6 && processes < 10, `${before} bytes, then ${after}, with ${processes} processes`);
});

test('a program ends by itself once its ports are closed, and a port in use is one clear error', async () => {
  const source = `
    import { serve } from 'heddle/net';
    const create = () => (request, response) => response.end();
    const server = await serve(create, { port: 0, host: '127.0.0.1' });
    if (process.env.TWICE) await serve(create, { port: server.port, host: '127.0.0.1' });
    await server.close();`;
  assert.deepEqual(await runProgram(source), { code: 0, signal: null, stdout: '', stderr: '' });
  const { code, stderr } = await runProgram(source, { env: { TWICE: '1' } });
  assert.deepEqual(
    [code, stderr.match(/^Error: .*(?=:\d+$)/gm)],
    [1, ['Error: listen EADDRINUSE: address already in use 127.0.0.1']],
  );
});
