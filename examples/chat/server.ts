// Each connection is a process, with one task that listens to the client and one that writes to it.
import { on } from 'node:events';
import { createServer, type Server as HttpServer } from 'node:http';
import { chan, Exited, go } from 'heddle';
import type { Server, ServerPool } from 'heddle/otp';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Message, Outbox, Room } from './room.ts';

const OUTBOX_SIZE = 1024;
const MAX_MESSAGE_BYTES = 4096;
const POLICY_VIOLATION = 1008;
const TRY_AGAIN_LATER = 1013;

export function chatServer(rooms: ServerPool<string, Room>): HttpServer {
  const server = createServer((_request, response) => response.writeHead(426).end('This is a WebSocket server\n'));
  new WebSocketServer({ server, maxPayload: MAX_MESSAGE_BYTES }).on('connection', (socket, request) => {
    // ws closes the connection itself after a bad frame.
    socket.on('error', () => {});
    const [, room, name] = /^\/(\w{1,32})\?name=(\w{1,32})$/.exec(request.url ?? '') ?? [];
    if (room === undefined) return socket.close(POLICY_VIOLATION, 'Connect to /ROOM?name=NAME');
    socket.pause();
    go(() => attend(socket, rooms.get(room), name));
  });
  return server;
}

/** It is cancelled when the socket closes. */
async function attend(socket: WebSocket, room: Server<Room>, name: string): Promise<void> {
  const outbox: Outbox = chan<Message>(OUTBOX_SIZE);
  try {
    await room.call.join(outbox);
    go(() => relay(socket, room, name));
    for await (const message of outbox) await new Promise((sent) => socket.send(JSON.stringify(message), sent));
    socket.close(TRY_AGAIN_LATER);
  } finally {
    if (!outbox.closed) room.cast.leave(outbox);
  }
}

/** The socket is paused while messages wait for the room, so a fast talker is slowed down. */
async function relay(socket: WebSocket, room: Server<Room>, from: string): Promise<void> {
  const messages = on(socket, 'message', { highWaterMark: 16 });
  socket.resume();
  try {
    await room.call.say({ from, text: 'has joined' });
    for await (const [data] of messages) await room.call.say({ from, text: String(data) });
  } catch (error) {
    // A room that has ended has closed the outbox, and ws closes the connection after an error of its own.
    if (!(error instanceof Exited) && socket.readyState === socket.OPEN) throw error;
  }
}
