import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'node:test';
import fc from 'fast-check';
import {
  Cancelled,
  chan,
  currentThread,
  go,
  IsolationError,
  isolate,
  scope,
  self,
  sleep,
  spawn,
  TimedOut,
} from 'heddle';
import { dial, listen } from 'heddle/net';
import { Inflow } from '../src/net/inflow.ts';
import { eventually, flags, HERE, open, pause, startSource, untilRefused } from './support/net.ts';
import { reasonOf, testCleanly } from './support/processes.ts';

const to = ({ port }) => ({ ...HERE, port });

async function echo(connection) {
  for await (const chunk of connection) await connection.write(chunk);
}

async function readAll(connection) {
  const chunks = [];
  for await (const chunk of connection) chunks.push(chunk);
  return Buffer.concat(chunks);
}

async function linesOf(connection) {
  const lines = [];
  for await (const line of connection.lines()) lines.push(line);
  return lines;
}

/** One of Node's servers, and the first socket that it accepts. */
async function plainServer() {
  const server = createServer({ allowHalfOpen: true, pauseOnConnect: true }).listen(HERE);
  await once(server, 'listening');
  const accepted = once(server, 'connection').then(([socket]) => {
    server.close();
    return socket.on('error', () => {});
  });
  return { port: server.address().port, accepted };
}

for (const [place, run] of [
  ['plain code', (body) => body()],
  ['a task', go],
  ['a process', isolate],
]) {
  testCleanly(`ten megabytes come back whole, and the end of each side is heard, in ${place}`, async () => {
    await using server = await listen(echo, HERE);
    const isSame = await run(async () => {
      const data = Buffer.from(Uint32Array.from({ length: 2_500_000 }, (_, i) => i).buffer);
      await using connection = await dial(to(server));
      const back = readAll(connection);
      await connection.write(data);
      await connection.closeWrite();
      return [data.equals(await back), await connection.read(), connection.remotePort === server.port];
    });
    assert.deepEqual(isSame, [true, undefined, true]);
  });
}

testCleanly(
  'each connection has a process, a copy of the captures, and a thread that is not the main one',
  async () => {
    const seen = ['first'];
    const pids = chan(10);
    await using server = await listen(async (connection) => {
      seen.push('next');
      await pids.send(self().pid);
      await connection.write(`${seen} ${currentThread() > 0} ${await self().receive()}`);
    }, HERE);
    for (const word of ['a', 'b']) {
      await using connection = await dial(to(server));
      (await pids.recv()).send(word);
      assert.equal(String(await readAll(connection)), `first,next true ${word}`);
    }
  },
);

testCleanly(
  'a handler answers after the end of its input, and writes that are not awaited keep their order',
  async () => {
    await using server = await listen(async (connection) => {
      const lines = await linesOf(connection);
      connection.write('x'.repeat(8e6));
      for (const line of lines) connection.write(`<${line}>`);
      await connection.close();
    }, HERE);
    const socket = await open(server);
    socket.end('grüß\r\n\na\rb\nlast');
    assert.equal(await socket.all(), `${'x'.repeat(8e6)}<grüß><><a\rb><last>`);
  },
);

test('lines and chunks are the same however the bytes are split', () => {
  const piece = fc.constantFrom('\n', '\r\n', '\r', 'a', 'é', '😀', 'word');
  const property = fc.property(fc.array(piece), fc.array(fc.nat(6)), fc.nat(4), (pieces, sizes, count) => {
    const text = pieces.join('');
    const bytes = Buffer.from(text);
    const inflow = new Inflow();
    const lines = [];
    for (let at = 0, i = 0; at < bytes.length; ) {
      const end = Math.min(at + 1 + (sizes[i++] ?? 99), bytes.length);
      inflow.add(bytes.subarray(at, end));
      at = end;
      for (let line = ''; lines.length < count && line !== undefined; ) {
        line = inflow.takeLine(1000, false);
        if (line !== undefined) lines.push(line);
      }
    }
    const rest = [];
    for (let chunk = inflow.takeChunk(); chunk; chunk = inflow.takeChunk()) rest.push(chunk);
    const parts = text.split('\n');
    const whole = Math.min(count, parts.length - 1);
    assert.deepEqual(
      lines,
      parts.slice(0, whole).map((line) => line.replace(/\r$/, '')),
    );
    assert.deepEqual([String(Buffer.concat(rest)), inflow.size], [parts.slice(whole).join('\n'), 0]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

testCleanly('a read that is cancelled takes nothing, not even of half a line', async () => {
  const server = await plainServer();
  await using connection = await dial(to(server));
  const socket = await server.accepted;
  await assert.rejects(
    scope(() => connection.read(), { timeout: 5 }),
    TimedOut,
  );
  socket.write('ha');
  await assert.rejects(
    scope(() => linesOf(connection), { timeout: 20 }),
    TimedOut,
  );
  socket.end('lf\nrest').resume();
  for await (const line of connection.lines()) {
    assert.equal(line, 'half');
    break;
  }
  assert.equal(String(await readAll(connection)), 'rest');
});

testCleanly(
  'a write waits for the peer. Cancelled, it is sent whole if it had begun, and else not at all',
  async () => {
    const server = await plainServer();
    await using connection = await dial(to(server));
    const socket = await server.accepted;
    const first = go(() => connection.write('a'.repeat(30e6)));
    const second = go(() => connection.write('b'));
    await sleep(30);
    for (const task of [first, second]) task.cancel();
    for (const task of [first, second]) await assert.rejects(task, Cancelled);
    const received = socket.toArray();
    await connection.write('c');
    await connection.close();
    assert.ok(String(Buffer.concat(await received)) === `${'a'.repeat(30e6)}c`);
    socket.end();
    await assert.rejects(connection.write('d'), /The connection is closed/);
  },
);

testCleanly('writes that still wait when the handler returns are sent', async () => {
  await using server = await listen((connection) => {
    for (const text of ['x'.repeat(8e6), 'y'.repeat(8e6), 'end']) connection.write(text);
  }, HERE);
  assert.ok((await (await open(server)).all()) === `${'x'.repeat(8e6)}${'y'.repeat(8e6)}end`);
});

testCleanly('a close does not wait for a write that has timed out', async () => {
  const server = await plainServer();
  const connection = await dial(to(server));
  await assert.rejects(async () => {
    await using _closed = connection;
    await scope(() => connection.write(Buffer.alloc(30e6)), { timeout: 100 });
  }, TimedOut);
  (await server.accepted).destroy();
});

testCleanly('what a process has written and closed arrives whole, though the peer still sends', async () => {
  const server = await plainServer();
  const address = to(server);
  const sending = isolate(async () => {
    await using connection = await dial(address);
    await connection.write(Buffer.alloc(500_000));
  });
  const socket = await server.accepted;
  await Promise.race([sending, pause(1000)]);
  socket.write('unasked');
  assert.equal(Buffer.concat(await socket.toArray()).length, 500_000);
  await sending;
});

testCleanly('an end that comes before the caller of dial has run again is heard', async () => {
  await using server = await listen(() => {}, HERE);
  const address = to(server);
  const read = await isolate(async () => {
    const reading = (async () => (await dial(address)).read())();
    for (const end = performance.now() + 100; performance.now() < end; );
    return await reading;
  });
  assert.equal(read, undefined);
});

testCleanly('a handler that does not read holds its client back', async () => {
  const gate = chan();
  await using server = await listen(async (connection) => {
    await gate.recv();
    await connection.write(String((await readAll(connection)).length));
  }, HERE);
  const socket = await open(server);
  socket.end(Buffer.alloc(60e6));
  await pause(100);
  assert.ok(socket.writableLength > 0);
  await gate.send(0);
  assert.equal(await socket.all(), '60000000');
});

testCleanly('a handler that spins stalls no other, and its timeout ends it', async () => {
  const spinning = flags();
  await using server = await listen(
    async (connection) => {
      if (String(await connection.read()) !== 'spin') return connection.write('fine');
      Atomics.add(spinning, 0, 1);
      try {
        for (;;);
      } finally {
        Atomics.add(spinning, 1, 1);
      }
    },
    { ...HERE, timeout: 2000 },
  );
  const hogs = await Promise.all(Array.from({ length: 8 }, () => open(server)));
  for (const hog of hogs) hog.write('spin');
  await eventually(() => Atomics.load(spinning, 0) === 8);
  const socket = await open(server);
  socket.write('hello');
  assert.deepEqual([await socket.all(), Atomics.load(spinning, 1)], ['fine', 0]);
  for (const hog of hogs) assert.equal(await hog.all(), '');
  assert.equal(Atomics.load(spinning, 1), 8);
});

testCleanly('a reset cancels the process, and is no crash', async () => {
  const pids = chan(2);
  await using server = await listen(async (connection) => {
    const first = await connection.read();
    await pids.send(self().pid);
    await (String(first) === 'read' ? connection.read() : sleep(1e6));
  }, HERE);
  for (const word of ['read', 'sleep']) {
    const socket = await open(server);
    socket.write(word);
    const pid = await pids.recv();
    socket.resetAndDestroy();
    assert.equal(await reasonOf(pid), 'noconnection');
  }
});

testCleanly("a process's connections and ports end with it, and the port can be opened again at once", async () => {
  const server = await plainServer();
  const ports = chan(1);
  const address = to(server);
  const pid = spawn(async (me) => {
    const connection = await dial(address);
    await ports.send((await listen(echo, HERE)).port);
    await me.receive();
    await connection.close();
  });
  const port = await ports.recv();
  const socket = await server.accepted;
  pid.kill();
  await reasonOf(pid);
  await using again = await listen((connection) => connection.write('again'), to({ port }));
  assert.equal(await (await open(again)).all(), 'again');
  assert.deepEqual(await socket.toArray(), []);
  socket.end();
});

testCleanly('close lets a connection finish, and ends one that outlasts the grace', async () => {
  const server = await listen(echo, HERE);
  const [quick, slow] = [await open(server), await open(server)];
  const closing = server.close({ grace: 1e6 });
  await untilRefused(server);
  quick.end('still here');
  assert.equal(await quick.all(), 'still here');
  await Promise.all([closing, server.close({ grace: 10 })]);
  assert.equal(await slow.all(), '');
  await isolate(() => server.close());
  await assert.rejects(dial(to(server)), { code: 'ECONNREFUSED' });
});

testCleanly('bad input is refused by name', async () => {
  await assert.rejects(listen(echo, {}), /"port" is missing/);
  await assert.rejects(listen(echo, { port: '80' }), /"port" must be a whole number from 0 to 65535, not '80'/);
  await assert.rejects(listen(echo, { ...HERE, patience: 0 }), /"patience" must be/);
  await assert.rejects(listen(null, HERE), /listen's first argument must be a function/);
  await assert.rejects(dial({ port: 1, timeout: 1 }), /Unknown option "timeout"/);
  let count = 0;
  await assert.rejects(
    listen(() => count++, HERE),
    IsolationError,
  );
  await using server = await listen(echo, HERE);
  await assert.rejects(listen(echo, to(server)), {
    code: 'EADDRINUSE',
    message: new RegExp(`in use 127.0.0.1:${server.port}`),
  });
  await using connection = await dial(to(server));
  await assert.rejects(connection.write(7), /write's data must be a Uint8Array or a string, not 7/);
  assert.throws(() => isolate(() => connection.read()), IsolationError);
});

test('an endless line, a slow line and a client that never reads meet their limits', async () => {
  using server = await startSource(`
    const server = await listen(async (connection) => {
      try {
        for await (const line of connection.lines()) {
          if (line === 'crash') throw new URIError('asked for');
          do await connection.write(line === 'flood' ? 'x'.repeat(1e5) : line.length + '\\n');
          while (line === 'flood');
        }
      } catch (error) {
        if (error instanceof URIError) throw error;
        console.log(error.message);
      }
    }, { ...HERE, patience: 1000 })`);
  const [endless, slow, deaf, crashing, fair] = await Promise.all(Array.from({ length: 5 }, () => open(server)));
  endless.write('x'.repeat(2 ** 20 + 1));
  const dripping = setInterval(() => slow.write('x'), 20);
  deaf.write('flood\n');
  crashing.write('crash\n');
  assert.deepEqual(await Promise.all([endless.all(), slow.all(), crashing.all()]), ['', '', '']);
  clearInterval(dripping);
  await eventually(() => server.stdout.includes('read nothing'));
  deaf.destroy();
  fair.end(`${'x'.repeat(2 ** 18)}\r\n`);
  assert.equal(await fair.all(), `${2 ** 18}\n`);
  const { code, stdout, stderr } = await server.stop();
  assert.deepEqual(stdout.trim().split('\n').sort(), [
    'A line has taken more than 1000 ms to come. The option "patience" sets that limit',
    'A line is longer than 1048576 bytes. The option "maxLine" sets that limit',
    'The peer has read nothing for 1000 ms',
  ]);
  assert.match(
    stderr,
    /^heddle: the process "connection from 127.0.0.1:\d+" crashed\nURIError: asked for\n( +at .*\n)+$/,
  );
  assert.equal(code, 143);
});
