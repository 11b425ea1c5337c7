// What net/handles.ts takes from Node that its docs do not promise.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { PassThrough } from 'node:stream';
import { test } from 'node:test';
import { backlogMarkOf, bind, copyOf, suspendFlow } from '../src/net/handles.ts';
import { eventually, HERE, open, pause } from './support/net.ts';

test('a bound handle accepts nothing, and its copies listen and close by themselves', async () => {
  const { port, handle } = await bind(HERE);
  const early = await open({ port });
  const [first, second] = [await copyOf(handle.fd), await copyOf(handle.fd)];
  first.close();
  handle.close();
  const server = createServer((socket) => socket.end('accepted')).listen(second);
  assert.equal(await early.all(), 'accepted');
  await once(server.close(), 'close');
  await assert.rejects(open({ port }), { code: 'ECONNREFUSED' });
});

test('a flow that was suspended goes on, unless the stream has been paused since', async () => {
  for (const isPaused of [false, true]) {
    const chunks = [];
    const stream = new PassThrough().on('data', (chunk) => chunks.push(String(chunk)));
    await pause(1);
    const resume = suspendFlow(stream);
    stream.write('held');
    await pause(1);
    assert.deepEqual(chunks, []);
    if (isPaused) stream.pause();
    resume();
    await pause(1);
    assert.deepEqual(chunks, isPaused ? [] : ['held']);
  }
});

test("a socket's backlog shows the progress of one large write", async () => {
  const server = createServer().listen(HERE);
  await once(server, 'listening');
  const [client, [socket]] = await Promise.all([open(server.address()), once(server, 'connection')]);
  assert.equal(backlogMarkOf(socket), undefined);
  socket.write(Buffer.alloc(100e6));
  const before = backlogMarkOf(socket);
  await eventually(() => {
    client.read();
    return backlogMarkOf(socket) > before;
  });
  for (const end of [socket, client]) end.destroy();
  server.close();
});
