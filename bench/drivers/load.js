// Arguments: SCENARIO SECONDS SERVER_COMMAND… Starts a server, warms it up, loads it with wrk, and prints the figures.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { openPage } from './open-page.js';

const [scenario, seconds, file, ...args] = process.argv.slice(2);
const SCRIPT = `${import.meta.dirname}/wrk.lua`;
/** For each of its loads: connections, and the path. */
const SCENARIOS = {
  mixed: { light: [16, 'light'], heavy: [4, 'heavy'] },
  light: { light: [16, 'light'] },
  echo: { light: [10_000, 'echo'] },
};

async function wrk(port, [connections, path], duration) {
  // wrk leaves responses that outlast its timeout out of the percentiles.
  const flags = ['-t1', `-c${connections}`, `-d${duration}s`, '--timeout', '20s', '-s', SCRIPT];
  const { stdout } = await promisify(execFile)('wrk', [...flags, `http://127.0.0.1:${port}/${path}`, '--', path]);
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

async function load(port, duration) {
  const loads = Object.entries(SCENARIOS[scenario]);
  return Object.fromEntries(
    await Promise.all(loads.map(async ([name, each]) => [name, await wrk(port, each, duration)])),
  );
}

/** In MiB, with its children. In `Pss` a page that processes share is split between them. */
function memoryOf(pid, kind) {
  const own =
    Number(new RegExp(`^${kind}: +(\\d+)`, 'm').exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]) / 1024;
  const children = readdirSync('/proc').filter((other) => /^\d+$/.test(other) && parentOf(other) === String(pid));
  return children.reduce((sum, child) => sum + memoryOf(child, kind), own);
}

function parentOf(pid) {
  try {
    return /^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1];
  } catch {
    return undefined;
  }
}

const server = spawn(file, args, { stdio: ['ignore', 'pipe', 'pipe'], timeout: 100_000, killSignal: 'SIGKILL' });
const page = openPage(server);
try {
  const port = parseInt(await once(server.stdout, 'data'), 10);
  await load(port, Math.ceil(seconds / 3));
  // The server still works for the clients that have left.
  await new Promise((resolve) => setTimeout(resolve, scenario === 'light' ? 0 : 700));
  const loads = await load(port, seconds);
  const errors = Object.values(loads).reduce((sum, each) => sum + each.errors, 0);
  console.log(
    JSON.stringify({
      result: `${errors} errors`,
      ...loads,
      pageAnswers: page.answers,
      rss: memoryOf(server.pid, 'Rss'),
      pss: memoryOf(server.pid, 'Pss'),
    }),
  );
} finally {
  server.kill('SIGKILL');
}
