// What Node has no public way to do with a socket. It is all undocumented, and `test/net-handles.test.ts` checks it.
//
// Each thread listens on a descriptor of its own for the same socket, because Node aborts when one that several threads
// poll is closed. Node has no `dup`, but a child process can inherit a descriptor and send it back.
import type { ListenOptions, Server, Socket } from 'node:net';
import type { Readable } from 'node:stream';

/** libuv's handle of a socket. */
export interface Handle {
  readonly fd: number;
  readonly bytesWritten: number;
  readonly writeQueueSize: number;
  close(): void;
}

/** The system may lower it. */
export const BACKLOG = 4096;

const handleOf = (holder: Server | Socket): Handle | null => Reflect.get(holder, '_handle');

const SEND_BACK = `const socket = new net.Socket({ fd: 3, readable: false, writable: false });
  process.send(0, socket._handle, () => process.disconnect());`;

/** The copy accepts nothing until a server listens on it. The descriptor may be closed as soon as this returns. */
export function copyOf(descriptor: number): Promise<Handle> {
  const child = process.getBuiltinModule('node:child_process').spawn(process.execPath, ['-e', SEND_BACK], {
    stdio: ['ignore', 'ignore', 'inherit', descriptor, 'ipc'],
    env: { ...process.env, NODE_OPTIONS: '' },
  });
  return new Promise((resolve, reject) => {
    let copy: Handle | undefined;
    child.on('error', reject).on('message', (_message, handle) => {
      copy ??= handle as unknown as Handle;
    });
    // Until then the child keeps the port open.
    child.on('close', () =>
      copy ? resolve(copy) : reject(new Error('The child process that copies a socket has failed')),
    );
  });
}

/** Opens a port. Connections wait in the system's queue: the server is closed before the event loop can poll it. */
export function bind(address: ListenOptions): Promise<{ port: number; handle: Handle }> {
  if (process.platform === 'win32') throw new Error('Windows cannot share a listening socket between threads');
  const server = process.getBuiltinModule('node:net').createServer();
  return new Promise((resolve, reject) => {
    server.on('error', reject).listen({ ...address, backlog: BACKLOG, exclusive: true }, () => {
      const { port } = server.address() as { port: number };
      try {
        copyOf((handleOf(server) as Handle).fd).then((handle) => resolve({ port, handle }), reject);
      } catch (error) {
        reject(error);
      }
      server.close();
    });
  });
}

/** Unlike after `pause`, the result can tell whether the program has paused or resumed the stream since, and yields to that. */
export function suspendFlow(stream: Readable): (() => void) | undefined {
  if (stream.readableFlowing !== true) return undefined;
  Reflect.set(stream, 'readableFlowing', null);
  return () => void (stream.readableFlowing === null && stream.resume());
}

/** It changes while the peer reads. Nothing, if the system has taken all that was written. */
export function backlogMarkOf(socket: Socket): number | undefined {
  const handle = handleOf(socket);
  return handle?.writeQueueSize ? handle.bytesWritten - handle.writeQueueSize : undefined;
}
