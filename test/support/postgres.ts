// A PostgreSQL of the tests' own, from Debian's package, on a free port of loopback.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { HERE } from './net.ts';

const VERSIONS = '/usr/lib/postgresql';
const programs = (existsSync(VERSIONS) ? readdirSync(VERSIONS) : [])
  .map((version) => join(VERSIONS, version, 'bin'))
  .find((folder) => existsSync(join(folder, 'initdb')));

/** The options of a test that needs it. */
export const withPostgres = { skip: programs === undefined && 'needs PostgreSQL: apt-get install postgresql' };

async function freePort() {
  const server = createServer().listen(HERE);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Gives its `url`. */
export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), 'heddle-postgres-'));
  const idOf = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: idOf('-u'), gid: idOf('-g') } : {};
  if (user.uid) chownSync(folder, user.uid, user.gid);
  const options = { cwd: folder, env: { LC_ALL: 'C' }, ...user };
  execFileSync(join(programs, 'initdb'), ['-D', folder, '-U', 'test', '-A', 'trust', '--no-sync'], options);
  const port = await freePort();
  const args = ['-D', folder, '-h', HERE.host, '-p', port, '-k', '', '-F'];
  const child = spawn(join(programs, 'postgres'), args, { ...options, timeout: 120_000, killSignal: 'SIGQUIT' });
  const ended = once(child, 'close');
  let log = '';
  await new Promise((resolve, reject) => {
    child.stderr.on('data', (text) => {
      log += text;
      if (log.includes('ready to accept connections')) resolve();
    });
    ended.then(() => reject(new Error(log)), reject);
  });
  return {
    url: `postgres://test@${HERE.host}:${port}/postgres`,
    async [Symbol.asyncDispose]() {
      child.kill('SIGQUIT');
      await ended;
      rmSync(folder, { recursive: true });
    },
  };
}
