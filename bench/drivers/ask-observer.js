// Times each kind of question that the observer's page asks of a program with many processes. Arguments: the command
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

const QUESTIONS = [
  '',
  'processes?sort=cpu',
  'processes?sort=reductions',
  'processes?sort=mailbox',
  'processes?sort=id&limit=500',
  'processes?sort=name',
  'processes?search=SESSION/99',
  'process?id=1000',
  'tree',
];

const [file, ...args] = process.argv.slice(2);
const program = spawn(file, args, { env: { ...process.env, HEDDLE_OBSERVE: '1' } });
const [[greeting]] = await Promise.all([once(createInterface(program.stderr), 'line'), once(program.stdout, 'data')]);
const [address] = greeting.match(/http:\S+/);

/** A thread that is collecting its garbage may be silent, and the time goes on until all have answered. */
async function ask(question) {
  for (;;) {
    const text = await (await fetch(address + question)).text();
    const answer = question === '' ? {} : JSON.parse(text);
    if (!answer.silentThreads?.length) return answer;
  }
}

try {
  const times = {};
  for (const question of QUESTIONS) {
    const start = performance.now();
    await ask(question);
    times[question] = performance.now() - start;
  }
  const { matches } = await ask('processes?search=session');
  console.log(JSON.stringify({ result: matches, ms: Math.max(...Object.values(times)), times }));
} finally {
  program.kill('SIGKILL');
}
