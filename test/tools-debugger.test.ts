// Breakpoints and stacks under `--inspect`, through a real inspector session.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { CLI, folderWith, node } from './support/run.ts';
import { debug } from './tools/debugger.ts';

const FILES = {
  'work.ts': `import { sleep } from 'heddle';
interface Order { where: string }
export async function work({ where }: Order): Promise<void> {
  const size: number = where.length;
  if (size > 0) {
    await sleep(1);
  }
  for (const turn of [1, 2]) {
    if (turn === 1) {
      continue;
    }
    console.log(new Error().stack?.split('\\n')[1], where);
  }
  return;
}`,
  'app.ts': `import { go, isolate } from 'heddle';
import { work } from './work.ts';
await work({ where: 'main' });
await go(() => work({ where: 'task' }));
await isolate(() => work({ where: 'process' }));`,
};
const RUN = [CLI, 'run', '--threads', '1', 'app.ts'];

test('each breakpoint stops once on its line, outside tasks, in a task and in a process', async () => {
  const lines = [4, 5, 6, 10, 12, 14];
  const plan = { file: 'work.ts', lines, watch: 'where', whilePaused: () => setTimeout(30) };
  const { code, stops, stdout, stderr } = await debug(RUN, folderWith(FILES), plan);
  const stopsIn = (value, onWorker) => lines.map((line) => ({ line, value, onWorker }));
  assert.deepEqual(stops, [...stopsIn('main', false), ...stopsIn('task', false), ...stopsIn('process', true)]);
  assert.match(stdout, /^( {4}at work \(file:\S+\/work\.ts:12:17\) \w+\n){3}$/);
  assert.doesNotMatch(stderr, /heddle:/);
  assert.equal(code, 0);
});

test('with no inspector, twins carry no source map', async () => {
  const source = `import { Session } from 'node:inspector';
    import { go } from 'heddle';
    await go(async () => {});
    const session = new Session();
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => {
      if (/^heddle-twins:.*app/.test(params.url)) console.log(JSON.stringify(params.sourceMapURL));
    });
    session.post('Debugger.enable');`;
  assert.equal((await node(RUN, { cwd: folderWith({ 'app.ts': source }) })).stdout, '""\n');
});
