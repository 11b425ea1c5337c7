// Runs programs under the built `heddle` command, each in a process and a folder of its own.
import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');
export const CLI = join(ROOT, 'dist/cli.js');

const scratch = mkdtempSync(join(tmpdir(), 'heddle-test-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

/** Writes the files, given by relative path, to a new folder. Returns the folder. */
export function folderWith(files) {
  const folder = mkdtempSync(join(scratch, 'case-'));
  for (const [name, content] of Object.entries({ 'package.json': '{"type":"module"}', ...files })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** Gives `{ code, signal, stdout, stderr }`. A program that overruns is killed. */
export function node(args, { cwd = ROOT, env = {}, timeout = 60_000 } = {}) {
  const { NODE_TEST_CONTEXT, ...inherited } = process.env;
  const child = spawn(process.execPath, args, { cwd, env: { ...inherited, ...env }, timeout, killSignal: 'SIGKILL' });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  return new Promise((resolve, reject) => {
    child.on('error', reject).on('close', (code, signal) => resolve({ code, signal, ...output }));
  });
}

/** Runs `source` as `app.ts`, beside any other `files`. */
export function runProgram(source, { threads = 2, flags = [], files = {}, ...options } = {}) {
  const cwd = folderWith({ 'app.ts': source, ...files });
  return node([CLI, 'run', '--threads', String(threads), ...flags, 'app.ts'], { cwd, ...options });
}
