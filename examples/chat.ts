// A WebSocket chat on all cores, with a supervised server for each room: heddle run chat.ts [PORT]
import { serve } from 'heddle/net';
import { serverPool } from 'heddle/otp';
import { Room } from './chat/room.ts';
import { chatServer } from './chat/server.ts';

const rooms = await serverPool(() => new Room(), { idle: 3_600_000 });
const listener = await serve(() => chatServer(rooms), { port: Number(process.argv[2] ?? 3000), host: '127.0.0.1' });

// Heddle's own shutdown would wait for the sockets to close before it stopped the rooms, which are what closes them.
async function shutDown() {
  await Promise.all([listener.close({ grace: 2000 }), rooms.stop()]);
  process.exit();
}

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, shutDown);
console.log(`Join a room at ws://127.0.0.1:${listener.port}/ROOM?name=NAME`);
