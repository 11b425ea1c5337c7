// Keeps so many named processes waiting, until its standard input ends. Argument: COUNT
import { spawn, yieldNow } from 'heddle';

const count = Number(process.argv[2]);
const SPAWNERS = 4;

async function spawnShare(first) {
  for (let index = first; index < count; index += SPAWNERS) spawn((me) => me.receive(), { name: `session/${index}` });
  await yieldNow();
}

await Promise.all(Array.from({ length: SPAWNERS }, (_, first) => spawn(() => spawnShare(first)).join()));
console.log('ready');
process.stdin.resume();
