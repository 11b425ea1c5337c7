// Runs a program that never ends by itself, so that a test can signal it and wait for what it prints.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { CLI, folderWith } from './run.ts';

const IMPORTS =
  "import { chan, Cond, currentThread, dump, go, isolate, Mutex, Once, RWMutex, scope, select, Semaphore, self, sleep, spawn, stats, WaitGroup } from 'heddle'; import { serverNamed, serverPool, startServer } from 'heddle/otp';";
/** So that a program that is stuck outlives no test. */
const LIMIT = 60_000;

/** The source starts on line 1 of `app.ts`. The folder is left out of what it prints. It is killed when `body` ends. */
export async function watched(source, { threads = 2, env = {}, flags = [] }, body) {
  const cwd = folderWith({ 'app.ts': IMPORTS + source });
  const { NODE_TEST_CONTEXT, ...inherited } = process.env;
  const child = spawn(process.execPath, [...flags, CLI, 'run', '--threads', String(threads), 'app.ts'], {
    cwd,
    env: { ...inherited, ...env },
    timeout: LIMIT,
    killSignal: 'SIGKILL',
  });
  const ended = once(child, 'close');
  const raw = { stdout: '', stderr: '' };
  let onNews = () => {};
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      raw[name] += text;
      onNews();
    });
  }
  const program = {
    ended,
    signal: (name) => child.kill(name),
    get stdout() {
      return raw.stdout;
    },
    get stderr() {
      return raw.stderr.replaceAll(`file://${cwd}/`, '').replaceAll(`${cwd}/`, '');
    },
    async until(name, pattern) {
      while (!pattern.test(program[name])) {
        const news = new Promise((resolve) => (onNews = resolve));
        if ((await Promise.race([news, ended])) && !pattern.test(program[name]))
          throw new Error(`It ended without printing ${pattern}:\n${raw.stdout}\n${raw.stderr}`);
      }
    },
  };
  try {
    return await body(program);
  } finally {
    child.kill('SIGKILL');
    await ended;
  }
}
