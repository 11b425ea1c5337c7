// Runs a program with the observer, and asks that what the page would.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { createInterface } from 'node:readline';
import { get, pause } from './net.ts';
import { CLI, folderWith } from './run.ts';

const PRELUDE = [
  "import { chan, currentThread, go, self, sleep, spawn, stats } from 'heddle';",
  "import { serverPool, startServer, supervise } from 'heddle/otp';",
  "const cues = (await import('node:readline')).createInterface(process.stdin)[Symbol.asyncIterator]();",
  'const cue = () => cues.next();',
].join(' ');

/** The source starts on line 1 of `app.ts`. `next()` lets it past one `await cue()`, and it lives until `finish()`. */
export async function observe(source, { threads = 2, args = [CLI, 'run', '--observe'], env = {} } = {}) {
  const { NODE_TEST_CONTEXT, ...inherited } = process.env;
  const child = spawn(process.execPath, [...args, 'app.ts'], {
    cwd: folderWith({ 'app.ts': PRELUDE + source }),
    env: { ...inherited, HEDDLE_THREADS: String(threads), ...env },
    timeout: 120_000,
    killSignal: 'SIGKILL',
  });
  const ended = once(child, 'close');
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const [first] = await Promise.race([once(createInterface(child.stderr), 'line'), ended]);
  const [, address] = /^heddle: observer at (\S+)$/.exec(first) ?? assert.fail(first);
  const { port, pathname } = new URL(address);
  const checkAlive = () => assert.deepEqual([child.exitCode, child.signalCode], [null, null]);

  async function ask(path) {
    const { status, text } = await get({ port }, pathname + path);
    assert.equal(status, 200, text);
    return JSON.parse(text);
  }

  /** Asks until `pick` finds something in an answer that no thread is missing from, and gives that. */
  async function until(path, pick) {
    for (; ; await pause(10)) {
      checkAlive();
      const answer = await ask(path);
      const found = answer.silentThreads.length === 0 && pick(answer);
      if (found) return found;
    }
  }

  async function* news() {
    const [response] = await once(request(`${address}news`, { agent: false }).end(), 'response');
    try {
      for await (const line of createInterface(response)) if (line) yield JSON.parse(line.slice('data: '.length));
    } finally {
      response.destroy();
    }
  }

  return {
    address,
    port,
    pathname,
    ask,
    until,
    news,
    row: (name, isReady = (_row) => true) =>
      until(`processes?search=${encodeURIComponent(name)}`, ({ rows }) => rows.find(isReady)),
    /** A stream's first event has all that is kept. */
    async untilNews(isReady) {
      for (; ; await pause(20)) {
        const events = news();
        const { value } = await events.next();
        await events.return();
        if (isReady(value)) return value;
      }
    },
    line: async () => (await lines.next()).value,
    next: () => child.stdin.write('\n'),
    async finish() {
      child.stdin.end();
      return (await ended)[0];
    },
    kill: () => child.kill('SIGKILL'),
    [Symbol.dispose]: () => child.kill('SIGKILL'),
  };
}
