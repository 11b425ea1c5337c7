// Compiled as a user's code would be. Each has `count` units of 20 µs, and gives how many it has done.
import { go, spawn } from 'heddle';

/** `tick` takes two simulated microseconds. */
function work(tick) {
  for (let i = 0; i < 10; i++) tick();
  return 1;
}

const sum = (numbers) => numbers.reduce((a, b) => a + b);

async function fanOut(count, tick) {
  const tasks = [];
  for (let i = 0; i < count; i++) tasks.push(go(() => work(tick)));
  return sum(await Promise.all(tasks));
}

/** Half of its tasks are leaves. */
async function tree(count, tick) {
  if (count === 1) return work(tick);
  const halves = [go(() => tree(count >> 1, tick)), go(() => tree(count - (count >> 1), tick))];
  return (await halves[0]) + (await halves[1]);
}

const PROCESSES = 128;

/** In each round every process sends one message, to another process than in the round before. */
async function relay(me, rounds, tick) {
  const peers = await me.receive({ match: Array.isArray });
  let done = 0;
  for (let round = 0; round < rounds; round++) {
    peers[round % peers.length].send({ round });
    await me.receive();
    done += work(tick);
  }
  return done;
}

async function messages(count, tick) {
  const rounds = count / PROCESSES;
  const pids = Array.from({ length: PROCESSES }, () => spawn((me) => relay(me, rounds, tick)));
  for (const [index, pid] of pids.entries()) pid.send([1, 32, 63, 94].map((step) => pids[(index + step) % PROCESSES]));
  return sum(await Promise.all(pids.map((pid) => pid.join())));
}

export const run = (name, count, tick) => {
  const workload = { 'fan-out': fanOut, tree, messages }[name];
  return go(() => workload(count, tick), { parallel: true });
};
