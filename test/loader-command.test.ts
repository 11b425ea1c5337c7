// The `heddle` command and `heddle/register`: arguments, bad input, exit codes and signals.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { CLI, folderWith, node, ROOT } from './support/run.ts';

const PROCESSORS = "import { stats } from 'heddle'; console.log(stats().processors);";
const heddle = (args, source = '', env = {}) => node([CLI, ...args], { cwd: folderWith({ 'app.js': source }), env });

describe('the command', { concurrency: 2 }, () => {
  const REFUSALS = [
    [['run', '--fast', 'app.js'], /Unknown option --fast/],
    [['run', '--threads', '0', 'app.js'], /--threads must be a whole number from 1 to \d+, not "0"/],
    [['run', '--threads=1.5', 'app.js'], /--threads .* not "1.5"/],
    [['run', '--threads', '-1', 'app.js'], /--threads/],
    [['run', '--threads', 'app.js'], /--threads .* not "app.js"/],
    [['run', '--explain=yes', 'app.js'], /--explain/],
    [['run', 'missing.ts'], /no file "missing.ts"/],
    [['run', '.'], /no file "."/],
    [['run', 'app.js/inner.js'], /app\.js\/inner\.js/],
    [['run'], /Name the file/],
    [['app.js'], /Unknown command "app.js"/],
    [[], /Usage: heddle run/],
  ];
  for (const [args, message] of REFUSALS) {
    test(`refuses \`heddle ${args.join(' ')}\``, async () => {
      const { code, stdout, stderr } = await heddle(args, "console.log('ran')");
      assert.deepEqual([code, stdout], [9, '']);
      assert.match(stderr, message);
      assert.doesNotMatch(stderr, /\n +at /);
    });
  }

  test('prints its help and its version', async () => {
    assert.match((await heddle(['--help'])).stdout, /^Usage: heddle run/);
    const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
    assert.equal((await heddle(['--version'])).stdout, `${version}\n`);
  });

  test('passes on all that follows the file', async () => {
    const args = ['--threads', '0', '--help', '--', '', 'a b', '-x'];
    const source = 'console.log(JSON.stringify([process.argv[1] === import.meta.filename, ...process.argv.slice(2)]))';
    assert.deepEqual(JSON.parse((await heddle(['run', 'app.js', ...args], source)).stdout), [true, ...args]);
  });

  test('takes the number of threads from --threads, then from HEDDLE_THREADS', async () => {
    const env = { HEDDLE_THREADS: '5' };
    assert.equal((await heddle(['run', 'app.js'], PROCESSORS, env)).stdout, '5\n');
    assert.equal((await heddle(['run', '--threads', '3', 'app.js'], PROCESSORS, env)).stdout, '3\n');
    const { code, stderr } = await heddle(['run', 'app.js'], PROCESSORS, { HEDDLE_THREADS: 'many' });
    assert.equal(code, 9);
    assert.match(stderr, /^heddle: HEDDLE_THREADS must be .* not "many"\n$/);
  });

  test('lets child_process.fork run TypeScript that uses Heddle', async () => {
    const cwd = folderWith({
      'app.js': "import { fork } from 'node:child_process'; fork('child.ts');",
      'child.ts': "import { go } from 'heddle'; console.log(await go((): number => 42));",
    });
    assert.equal((await node([CLI, 'run', 'app.js'], { cwd })).stdout, '42\n');
  });
});

describe('a program ends as under plain Node', { concurrency: 2 }, () => {
  const ENDINGS = {
    'by setting exitCode': 'process.exitCode = 3',
    'by process.exit': "process.on('exit', (code) => console.log(code)); process.exit(4)",
    'by a throw': "process.on('exit', (code) => console.log(code)); throw new Error('no')",
    'by a throw, with an exit listener that changes the code':
      "process.on('exit', () => { process.exitCode = 5 }); throw 1",
    'by a rejection': "Promise.reject(new Error('no')); setTimeout(() => console.log('late'), 1000)",
    'by a throw that it handles': "process.on('uncaughtException', (error) => console.log(error)); throw 'caught'",
    'by a throw that it monitors':
      "process.on('uncaughtExceptionMonitor', (error) => console.log(error)); throw 'seen'",
    'in an await that never ends': 'await new Promise(() => {})',
    'after more work from beforeExit': "process.once('beforeExit', () => setTimeout(() => console.log('more')))",
    'by a signal': "setInterval(() => {}, 1000); process.kill(process.pid, 'SIGTERM')",
    'by a signal that it handles': `const timer = setInterval(() => {}, 1000);
      process.on('SIGINT', () => { console.log('bye'); clearInterval(timer); }); process.kill(process.pid, 'SIGINT')`,
  };
  for (const [name, source] of Object.entries(ENDINGS)) {
    test(name, async () => {
      const cwd = folderWith({ 'app.js': source });
      const ending = async (args) => ({ ...(await node(args, { cwd })), stderr: undefined });
      assert.deepEqual(await ending([CLI, 'run', 'app.js']), await ending(['app.js']));
    });
  }

  test('by a signal, while tasks spin on every thread', async () => {
    const source = `import { go, sleep, stats } from 'heddle';
      for (let i = 0; i < 4; i++) go(() => { for (;;); });
      process.on('SIGINT', () => process.exit(130));
      while (stats().migrations + stats().steals === 0) await sleep(1);
      process.kill(process.pid, 'SIGINT');`;
    assert.equal((await heddle(['run', '--threads', '2', 'app.js'], source)).code, 130);
  });
});

describe('in a project that has Heddle in node_modules', { concurrency: 2 }, () => {
  const cwd = folderWith({
    'app.ts': `import { onWorker } from './on-worker.ts';
      import { currentThread } from 'heddle';
      console.log(await onWorker((): number => currentThread()));`,
    'on-worker.ts': readFileSync(join(ROOT, 'test/support/on-worker.ts')),
    'plain.js': "import { go } from 'heddle'; go(() => 1);",
    'parent.js': `import { Worker } from 'node:worker_threads';
      new Worker('./child.js').on('error', (error) => console.log(error.message));`,
    'child.js': "throw new Error('from a worker of its own');",
  });
  const installed = join(cwd, 'node_modules/heddle');
  mkdirSync(installed, { recursive: true });
  for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(installed, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(installed, 'node_modules'));
  const env = { HEDDLE_THREADS: '2' };

  test('--import heddle/register runs tasks on workers', async () => {
    const { stdout, stderr } = await node(['--import', 'heddle/register', 'app.ts'], { cwd, env });
    assert.deepEqual([stdout, stderr], ['1\n', '']);
  });

  test('so does NODE_OPTIONS, together with the command', async () => {
    const options = { cwd, env: { ...env, NODE_OPTIONS: '--import heddle/register' } };
    const { stdout, stderr } = await node([join(installed, 'dist/cli.js'), 'run', 'app.ts'], options);
    assert.deepEqual([stdout, stderr], ['1\n', '']);
  });

  test("the program's own Worker still hands its error to its parent", async () => {
    const { code, stdout } = await node(['--import', 'heddle/register', 'parent.js'], { cwd });
    assert.deepEqual([code, stdout], [0, 'from a worker of its own\n']);
  });

  test('go without the loader says how to start the program', async () => {
    const { code, stderr } = await node(['plain.js'], { cwd });
    assert.equal(code, 1);
    assert.match(stderr, /heddle run app\.ts.*node --import heddle\/register app\.ts/);
  });
});
