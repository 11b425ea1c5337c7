import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { Agent, createServer } from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { Cancelled, chan, currentThread, go, IsolationError, isolate, perThread, self, sleep, stats } from 'heddle';
import { serve } from 'heddle/net';
import { eventually, flags, get, HERE, head, open, pause, textAt, untilRefused } from './support/net.ts';
import { reasonOf, testCleanly } from './support/processes.ts';
import { folderWith } from './support/run.ts';

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
const answer = (text) => (_request, response) => response.end(text);

/** A pool that is not compiled. One of its steps sets the gate's second flag, and waits for its first. */
const lender = (...args) =>
  new Function(
    'step, gate, tell',
    `const pass = async (name) => { while (name === step && Atomics.store(gate, 1, 1) && !Atomics.load(gate, 0)) await new Promise((wake) => setTimeout(wake, 2)); };
    const client = { query: () => pass('query').then(() => tell('ended')), release: (error) => tell(error ? 'broken' : 'released') };
    return { connect: () => pass('connect').then(() => client) };`,
  )(...args);

function spinUntil(flag, index) {
  while (Atomics.load(flag, index) === 0);
}

testCleanly('create runs once on each thread, and each request is a process on one of them', async () => {
  const threads = chan(100);
  const pids = chan(100);
  await using _server = await serve(() => {
    threads.trySend(currentThread());
    return (_request, response) => {
      pids.trySend(self().pid);
      response.end(String(currentThread()));
    };
  }, HERE);
  const made = new Set(await times(threads.length, () => threads.recv()));
  assert.deepEqual([made.size, made.has(0), threads.length], [stats().processors, false, 0]);
  for (const thread of await times(20, () => textAt(_server))) assert.ok(made.has(Number(thread)));
  const seen = new Set(await times(20, () => pids.recv()));
  assert.equal(seen.size, 20);
  for (const pid of seen) assert.equal(await reasonOf(pid), 'normal');
});

testCleanly('connections that come at once are spread over the threads', async () => {
  await using server = await serve(() => (_request, response) => response.end(`<${currentThread()}>`), HERE);
  // On a busy machine one thread may take a whole burst before another has a core.
  let spread = 0;
  for (let burst = 0; burst < 20 && spread < 2; burst++) {
    const sockets = await times(64, () => open(server));
    for (const socket of sockets) socket.write(head('/', 'Connection: close'));
    const answers = await Promise.all(sockets.map((socket) => socket.all()));
    spread = new Set(answers.map((text) => text.match(/<\d+>/)[0])).size;
  }
  assert.ok(spread > 1);
});

testCleanly('a request that computes is preempted, also after it has read its body', async () => {
  const flag = flags();
  await using server = await serve(
    () => async (request, response) => {
      let length = 0;
      if (request.url === '/iterate') for await (const chunk of request) length += chunk.length;
      else if (request.url === '/listen') {
        request.on('data', (chunk) => {
          length += chunk.length;
        });
        await new Promise((resolve) => request.on('end', resolve));
      }
      if (request.url !== '/') {
        Atomics.add(flag, 0, 1);
        spinUntil(flag, 1);
      }
      response.end(String(length));
    },
    HERE,
  );
  const paths = ['/iterate', '/listen', '/at-once'];
  const heavy = times(24, (i) => textAt(server, paths[i % 3], { body: i % 3 === 2 ? undefined : 'x'.repeat(200_000) }));
  await eventually(() => Atomics.load(flag, 0) === 24);
  assert.deepEqual(await times(8, () => textAt(server)), Array(8).fill('0'));
  Atomics.store(flag, 1, 1);
  assert.deepEqual(await heavy, Array(8).fill(['200000', '200000', '0']).flat());
});

testCleanly("a preempted request's callbacks wait for its next await, in order", async () => {
  const flag = flags();
  await using server = await serve(
    () => async (request, response) => {
      const log = [];
      request.on('data', log.push.bind(log, 'data'));
      const ended = new Promise((resolve) => request.on('end', resolve));
      response.write('[', () => log.push('written'));
      Atomics.store(flag, 0, 1);
      spinUntil(flag, 1);
      const during = log.length;
      await ended;
      response.end(`${during} ${log.includes('written')} ${log.filter(Buffer.isBuffer).join('')}]`);
    },
    HERE,
  );
  const socket = await open(server);
  socket.write(head('/', 'Content-Length: 3', 'Connection: close'));
  await eventually(() => Atomics.load(flag, 0));
  for (const letter of 'abc') {
    socket.write(letter);
    await pause(10);
  }
  Atomics.store(flag, 1, 1);
  assert.match(await socket.all(), /0 true abc]/);
});

testCleanly(
  'a preempted request misses no event that it is about to listen for, and holds its client back',
  async () => {
    const flag = flags();
    await using server = await serve(
      () => (request, response) => {
        let length = 0;
        request.on('data', (chunk) => {
          length += chunk.length;
        });
        Atomics.add(flag, 0, 1);
        spinUntil(flag, 1);
        request.on('end', () => response.end(`<${length}>`));
      },
      HERE,
    );
    const [empty, large] = await times(2, () => open(server));
    empty.write(head('/', 'Connection: close'));
    large.write(head('/', 'Connection: close', 'Content-Length: 30000000') + 'x'.repeat(30e6));
    await eventually(() => Atomics.load(flag, 0) === 2);
    await pause(300);
    const unsent = large.writableLength;
    Atomics.store(flag, 1, 1);
    assert.match(await empty.all(), /<0>$/);
    assert.match(await large.all(), /<30000000>$/);
    assert.ok(unsent > 0);
  },
);

testCleanly("a callback gives its result at once in a request that has begun to use its thread's state", async () => {
  const flag = flags();
  const own = perThread(() => []);
  const useLater = async () => {
    Atomics.store(flag, 0, 1);
    spinUntil(flag, 1);
    own();
  };
  await using server = await serve(
    () => (request, response) => {
      useLater();
      const order = [];
      request.once('ping', () => order.push('heard'));
      request.resume().on('end', () => {
        request.emit('ping');
        response.end(String(order));
      });
    },
    HERE,
  );
  const text = textAt(server);
  await eventually(() => Atomics.load(flag, 0));
  await pause(20);
  Atomics.store(flag, 1, 1);
  assert.equal(await text, 'heard');
});

testCleanly("requests that share their thread's state do not interleave between awaits", async () => {
  await using server = await serve(() => {
    const shared = { inside: 0 };
    return (_request, response) => {
      shared.inside++;
      for (const end = performance.now() + 3; performance.now() < end; );
      response.end(String(shared.inside--));
    };
  }, HERE);
  assert.deepEqual(await times(40, () => textAt(server)), Array(40).fill('1'));
});

testCleanly('a timeout gives 503 at once, cancels the tasks, and drops what the handler says after', async () => {
  const events = chan(10);
  await using server = await serve(
    () => async (request, response) => {
      response.setHeader('Set-Cookie', 'secret');
      if (request.url === '/begun') response.write('half');
      try {
        await isolate(() => {
          for (;;);
        });
      } catch (error) {
        while (response.write('endless'));
        response.writeHead(200).end('late');
        events.trySend(error instanceof Cancelled && error.cause);
      }
    },
    { ...HERE, timeout: 300 },
  );
  const { status, headers, text } = await get(server);
  assert.deepEqual([status, headers['set-cookie'], text], [503, undefined, 'Service Unavailable\n']);
  assert.equal(await events.recv(), 'timeout');
  assert.equal((await get(server, '/', { method: 'HEAD' })).status, 503);
  await assert.rejects(get(server, '/begun'), { code: 'ECONNRESET' });
  const old = await open(server);
  old.resume().write('GET /begun HTTP/1.0\r\n\r\n');
  const [hadError] = await new Promise((resolve) => old.on('close', (...args) => resolve(args)));
  assert.equal(hadError, true);
});

testCleanly('a client that goes away cancels its requests: waiting, spinning or queued behind another', async () => {
  const pids = chan(10);
  await using server = await serve(
    () => async (request) => {
      await pids.send(self().pid);
      if (request.url === '/spin') for (;;);
      await sleep(1e6);
    },
    HERE,
  );
  const socket = await open(server);
  socket.write(head('/wait') + head('/spin') + head('/wait'));
  const started = await times(3, () => pids.recv());
  socket.destroy();
  for (const pid of started) assert.equal(await reasonOf(pid), 'noconnection');
});

testCleanly('work that is left when the response has gone runs to its end', async () => {
  const done = chan(10);
  await using server = await serve(
    () => (_request, response) => {
      go(async () => done.send(await sleep(30).then(() => 'task')));
      setTimeout(async () => done.send(await isolate(() => 'timer')), 150);
      response.end('early');
    },
    HERE,
  );
  assert.equal(await textAt(server), 'early');
  assert.deepEqual([await done.recv(), await done.recv()].sort(), ['task', 'timer']);
});

testCleanly('the timers of a request that fails are cleared', async () => {
  const ticks = flags();
  const pids = chan(1);
  await using server = await serve(
    () => () => {
      setInterval(() => Atomics.add(ticks, 0, 1) === 2 && pids.trySend(self().pid), 1);
    },
    HERE,
  );
  const socket = await open(server);
  socket.write(head('/'));
  const pid = await pids.recv();
  socket.destroy();
  await reasonOf(pid);
  const count = Atomics.load(ticks, 0);
  await pause(30);
  assert.equal(Atomics.load(ticks, 0), count);
});

testCleanly('AsyncLocalStorage holds for each request, and reaches no other', async () => {
  await using server = await serve(() => {
    const storage = new AsyncLocalStorage();
    return async (request, response) => {
      const before = storage.getStore();
      storage.enterWith(request.url);
      await sleep(2);
      await isolate(() => 0);
      await new Promise((resolve) => setTimeout(resolve, 1));
      response.end(`${before} ${storage.getStore()}`);
    };
  }, HERE);
  const agent = new Agent({ keepAlive: true, maxSockets: 4 });
  const answers = await times(60, (i) => textAt(server, `/${i}`, { agent }));
  agent.destroy();
  assert.deepEqual(
    answers,
    Array.from({ length: 60 }, (_, i) => `undefined /${i}`),
  );
});

testCleanly('a whole server keeps its TLS, its settings and its other listeners', async () => {
  const folder = folderWith({});
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test';
  execFileSync('openssl', request.split(' '), { cwd: folder, stdio: 'ignore' });
  const [key, cert] = ['key', 'cert'].map((name) => readFileSync(join(folder, name), 'utf8'));
  await using server = await serve(
    () =>
      https
        .createServer({ key, cert, keepAliveTimeout: 77_000 }, (_request, response) => response.setHeader('X-First', 1))
        .on('request', async (request, response) => request.url === '/' && response.end(`${request.socket.encrypted}`))
        .on('checkContinue', function (request, response) {
          this.emit('request', request, response);
        }),
    { ...HERE, timeout: 1000 },
  );
  const agent = new https.Agent({ keepAlive: true, ca: cert, servername: 'test' });
  const { headers, text } = await get(server, '/', { send: https.request, agent });
  assert.deepEqual([text, headers['x-first'], headers['keep-alive']], ['true', '1', 'timeout=77']);
  assert.equal(await textAt(server, '/', { send: https.request, agent, headers: { Expect: '100-continue' } }), 'true');
  assert.equal((await get(server, '/never', { send: https.request, agent })).status, 503);
  agent.destroy();
});

testCleanly('a slow head, a client that never reads and a flood of pipelined requests meet their limits', async () => {
  const pids = chan(1);
  await using server = await serve(
    () => async (request, response) => {
      if (request.url === '/large') pids.trySend(self().pid);
      if (request.url === '/large') response.write(Buffer.alloc(50e6));
      await sleep(1e6);
    },
    { ...HERE, patience: 1000 },
  );
  const [slow, deaf, flood, long] = await times(4, () => open(server));
  const dripping = setInterval(() => slow.write('X: y\r\n'), 20);
  slow.write('GET / HTTP/1.1\r\n');
  deaf.write(head('/large'));
  flood.write(head('/').repeat(300));
  long.write(`GET /${'x'.repeat(20_000)}`);
  const answers = await Promise.all([slow.all(), flood.all(), long.all()]);
  clearInterval(dripping);
  assert.deepEqual(
    answers.map((text) => text.slice(0, 12)),
    ['HTTP/1.1 408', '', 'HTTP/1.1 431'],
  );
  assert.equal(await reasonOf(await pids.recv()), 'noconnection');
  deaf.destroy();
});

testCleanly('close answers what has been accepted, sends it whole, and ends idle connections', async () => {
  const gate = chan();
  const server = await serve(
    () => async (request, response) => {
      if (request.url === '/wait') await gate.recv();
      response.end(request.url === '/large' ? Buffer.alloc(30e6, 'x') : 'done');
    },
    HERE,
  );
  const [idle, silent, waiting, large, unfinished] = await times(5, () => open(server));
  idle.write(head('/'));
  waiting.write(head('/wait'));
  large.write(head('/large'));
  unfinished.write('GET / HT');
  const closing = server.close({ grace: 50_000 });
  await pause(300);
  unfinished.write(head('/').slice(8));
  await gate.send(0);
  for (const socket of [waiting, unfinished]) assert.match(await socket.all(), /Connection: close.*done$/s);
  assert.equal((await large.all()).split('\r\n\r\n')[1].length, 30e6);
  assert.match(await idle.all(), /done$/);
  assert.equal(await silent.all(), '');
  await closing;
  await assert.rejects(get(server), { code: 'ECONNREFUSED' });
});

testCleanly('close answers all pipelined requests, and only the last answer ends the connection', async () => {
  const [started, gate] = [chan(10), chan()];
  const server = await serve(
    () => async (_request, response) => {
      await started.send(0);
      await gate.recv();
      response.end();
    },
    HERE,
  );
  const socket = await open(server);
  socket.write(head('/').repeat(2));
  await times(2, () => started.recv());
  const closing = server.close({ grace: 50_000 });
  await untilRefused(server);
  socket.write(head('/').repeat(2));
  await times(2, () => started.recv());
  await times(4, () => gate.send(0));
  const said = (await socket.all()).match(/(?<=Connection: )\S+/g);
  assert.deepEqual(said, ['keep-alive', 'keep-alive', 'keep-alive', 'close']);
  await closing;
});

testCleanly('what outlasts the grace of a close gets 503, and a second close may shorten that', async () => {
  const started = chan(1);
  const server = await serve(
    () => async () => {
      await started.send(0);
      await sleep(1e6);
    },
    { ...HERE, grace: 1e6 },
  );
  const pending = get(server);
  await started.recv();
  await Promise.all([server.close(), server.close({ grace: 10 })]);
  assert.equal((await pending).status, 503);
});

testCleanly('what cannot serve is refused with its cause, and leaves the port free', async () => {
  const first = await serve(() => answer('first'), HERE);
  const address = { ...HERE, port: first.port };
  await assert.rejects(
    serve(() => answer('second'), address),
    { code: 'EADDRINUSE' },
  );
  assert.equal(await textAt(first), 'first');
  await first.close();
  await assert.rejects(
    serve(() => Promise.reject(new URIError('no app')), address),
    URIError,
  );
  await assert.rejects(
    serve(() => ({ fetch() {} }), address),
    /must give a request listener.*not \[Object\].*Hono/,
  );
  await assert.rejects(
    serve(() => createServer().listen(0).unref(), address),
    /Take out its call of `listen`/,
  );
  await assert.rejects(
    serve(() => answer('x'), { ...address, maxLine: 1 }),
    /Unknown option "maxLine"/,
  );
  const agent = new Agent();
  await assert.rejects(
    serve(() => answer(String(agent)), address),
    IsolationError,
  );
  const cancelled = go(() => serve(() => answer('never'), address));
  cancelled.cancel();
  await assert.rejects(cancelled, Cancelled);
  await using last = await serve(() => answer('last'), address);
  assert.equal(await textAt(last), 'last');
});

for (const [title, step, grace, expected] of [
  ['that comes after its request was cancelled is released', 'connect', 1e6, 'released'],
  ['is released only once its call has ended', 'query', 1e6, 'ended released'],
  ['whose request is killed in a call is released as broken', 'query', 1, 'ended broken'],
]) {
  testCleanly(`a lease ${title}`, async () => {
    const [gate, events] = [flags(), chan(10)];
    await using server = await serve(
      () => {
        const pool = lender(step, gate, (event) => events.trySend(event));
        return async (request) => {
          request.socket.on('close', () => Atomics.store(gate, 2, 1));
          const client = await pool.connect();
          try {
            for (;;) await client.query();
          } finally {
            client.release();
          }
        };
      },
      { ...HERE, grace },
    );
    const socket = await open(server);
    socket.write(head('/'));
    await eventually(() => Atomics.load(gate, 1));
    socket.destroy();
    await eventually(() => Atomics.load(gate, 2) && (grace > 1 || stats().processes === 1));
    Atomics.store(gate, 0, 1);
    assert.equal((await times(expected.split(' ').length, () => events.recv())).join(' '), expected);
  });
}
