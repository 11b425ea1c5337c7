// A TCP proxy on loopback, whose connections can be cut or stalled.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

const HOST = '127.0.0.1';

/** `onData` sees what has just been passed on. */
export async function startProxy(targetPort: number, onData = (_bytes: Buffer) => {}) {
  /** Each is a client's socket and the target's. */
  const pairs = new Set();
  let isRefusing = false;
  const server = createServer({ noDelay: true }, (client) => {
    if (isRefusing) return void client.destroy();
    const pair = [client, connect({ port: targetPort, host: HOST, noDelay: true })];
    pairs.add(pair);
    for (const [index, socket] of pair.entries()) {
      const other = pair[1 - index];
      socket.on('data', (bytes) => other.write(bytes)).on('data', onData);
      socket.on('error', () => {}).on('close', () => pairs.delete(pair) && other.destroy());
    }
  }).listen(0, HOST);
  await once(server, 'listening');
  /** The sockets of all connections, or of one. */
  const socketsOf = (index?: number) => (index === undefined ? [...pairs].flat() : ([...pairs][index] ?? []));
  return {
    servers: `${HOST}:${server.address().port}`,
    /** What is on its way is lost. */
    cut(index?: number) {
      for (const socket of socketsOf(index)) socket.destroy();
    },
    stall(index?: number) {
      for (const socket of socketsOf(index)) socket.pause();
    },
    refuse() {
      isRefusing = true;
    },
    heal() {
      isRefusing = false;
      for (const socket of socketsOf()) socket.resume();
    },
    [Symbol.dispose]() {
      server.close();
      this.cut();
    },
  };
}
