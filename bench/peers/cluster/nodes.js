// Starts the programs that a cluster's first node needs, on loopback. They are killed when it exits.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';

export const OTHER_NODES = ['b', 'c'];
export const NATS_SERVER = [...process.env.PATH.split(delimiter), '/usr/sbin']
  .map((folder) => join(folder, 'nats-server'))
  .find(existsSync);

/** Gives the child, and the first match of `ready` in what it prints. */
export async function start(file, args, ready, env = {}) {
  const child = spawn(file, args, { env: { ...process.env, ...env }, timeout: 120_000, killSignal: 'SIGKILL' });
  process.on('exit', () => child.kill('SIGKILL'));
  let output = '';
  const match = new Promise((resolve) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        output += `${line}\n`;
        if (ready.test(line)) resolve(ready.exec(line));
      });
    }
  });
  const end = once(child, 'close').then(() => Promise.reject(new Error(`${file} has ended:\n${output}`)));
  return { child, match: await Promise.race([match, end]) };
}

/** Gives its address. */
export async function startBroker() {
  const store = mkdtempSync('nats-');
  const args = ['-a', '127.0.0.1', '-p', '-1', '-js', '-sd', store];
  const { match } = await start(NATS_SERVER, args, /client connections on (\S+)/);
  process.on('exit', () => rmSync(store, { recursive: true, force: true }));
  return match[1];
}
