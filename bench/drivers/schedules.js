// Explores a small scenario, two tasks that call a server, and prints the schedules tried in a second.
import { go, yieldNow } from 'heddle';
import { startServer } from 'heddle/otp';
import { explore } from 'heddle/testing';

async function scenario() {
  const counter = await startServer(() => ({
    value: 0,
    add() {
      return ++this.value;
    },
  }));
  const add = async (turns) => {
    for (let turn = 0; turn < turns; turn++) await yieldNow();
    await counter.call.add();
  };
  await Promise.all([go(() => add(0)), go(() => add(6))]);
  if ((await counter.call.add()) !== 3) throw new Error('An update was lost');
}

const runs = Number(process.argv[2]);
const start = performance.now();
await explore(scenario, { runs });
console.log(JSON.stringify({ rate: (1000 * runs) / (performance.now() - start), result: runs }));
